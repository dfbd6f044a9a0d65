/* How soon an upstream learns that the client has left. */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "measure.h"

constexpr int DEPARTURES = 200;
constexpr int PATIENCE_MS = 2000;

static bool await_input(int descriptor)
{
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, PATIENCE_MS) == 1;
}

/* Returns the upstream's end of the connection on which the request arrived, or -1. */
static int pass_request(const struct rig *rig, int client)
{
    int listener = rig->upstreams[0].listener;
    dprintf(client, "GET / HTTP/1.1\r\nHost: lab\r\n\r\n");
    int upstream = await_input(listener) ? accept4(listener, nullptr, nullptr, SOCK_CLOEXEC) : -1;
    if (upstream < 0)
        return -1;
    struct buffer head = {};
    socket_limit_waiting(upstream);
    bool has_arrived = socket_read_head(upstream, &head);
    buffer_clear(&head);
    if (!has_arrived)
        close(upstream);
    return has_arrived ? upstream : -1;
}

/* One thread plays both ends, so that one clock sees the client leave and the upstream learn of it. */
static bool time_departure(struct rig *rig, struct series *delays)
{
    int client = rig_connect(rig);
    if (client < 0)
        return rig_fail(rig, "the proxy refused a connection");
    int upstream = pass_request(rig, client);
    pause_for(milliseconds(3));
    struct instant left = clock_now();
    close(client);
    if (upstream < 0)
        return rig_fail(rig, "a request did not reach the upstream");
    bool is_closed = await_input(upstream) && read(upstream, &(char){0}, 1) <= 0;
    series_add(delays, 1000 * in_ms(time_since(left, clock_now())));
    close(upstream);
    return is_closed || rig_fail(rig, "the upstream was still open %d ms after the client left", PATIENCE_MS);
}

static bool begin(struct rig *rig, void *)
{
    return rig_start_proxy(rig);
}

static bool take_turn(struct rig *rig, void *state)
{
    struct series *delays = state;
    return rig_is_sound(rig) && time_departure(rig, delays) && series_count(delays) < DEPARTURES;
}

static bool finish(struct rig *rig, void *delays, json_t *results)
{
    json_t *figures = json_object();
    figure_set(figures, "closed_p50_us", series_quantile(delays, 0.5));
    figure_set(figures, "closed_p99_us", series_quantile(delays, 0.99));
    json_array_append_new(results, figures);
    series_clear(delays);
    return buffer_is_empty(&rig->problem);
}

static const struct turns turns = {sizeof(struct series), begin, take_turn, finish};

const struct measure departure_measure = {
    "departure",
    .turns = &turns,
    true,
    {{"closed_p50_us", "median µs", 0}, {"closed_p99_us", "p99 µs", 0}},
};
