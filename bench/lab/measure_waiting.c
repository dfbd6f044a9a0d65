/* What a proxy does with requests whose upstream does not answer. */
#include <poll.h>
#include <unistd.h>

#include "measure.h"

enum {
    DEPARTURES = 200,
    SETTLING_WATCHES = 3,
    PATIENCE_MS = 2000,
};

struct memory_watch {
    const struct rig *rig;
    struct family proxy;
    unsigned watches_when_full;
    uint64_t resident;
};

static bool watch_memory(const struct traffic *traffic, void *context)
{
    struct memory_watch *watch = context;
    if (watch->rig->upstreams[0].tally->open == traffic->count && ++watch->watches_when_full == SETTLING_WATCHES)
        watch->resident = family_resident_bytes(&watch->proxy);
    return !watch->resident && traffic->finished == 0 && !was_interrupted();
}

static const char *latest_outcome(const struct traffic *traffic)
{
    return traffic->outcomes[traffic->outcome_count - 1];
}

static bool weigh(struct rig *rig, struct traffic *traffic, json_t *results)
{
    struct memory_watch watch = {rig, .proxy = family_of(rig->hops[rig->hop_count - 1])};
    double before = (double)family_resident_bytes(&watch.proxy);
    traffic->watch = watch_memory;
    traffic->context = &watch;
    if (!measure_send_traffic(rig, traffic))
        return false;
    if (!watch.resident)
        return rig_fail(rig, "a request ended (%s) when %zu of %zu had reached the upstream", latest_outcome(traffic),
                        (size_t)rig->upstreams[0].tally->requests, traffic->count);
    json_t *figures = json_object();
    figure_set(figures, "kib_each", ((double)watch.resident - before) / 1024 / (double)traffic->count);
    figure_set(figures, "idle_mib", before / (1 << 20));
    figure_set(figures, "full_mib", (double)watch.resident / (1 << 20));
    return json_array_append_new(results, figures) == 0;
}

static bool measure_memory(struct rig *rig, json_t *results)
{
    return measure_with_traffic(rig, weigh, results);
}

/* `sent` is read before the write and `finished` after the read, so nothing that is on time can look early. */
static bool time_expiries(struct rig *rig, struct traffic *traffic, json_t *results)
{
    if (!measure_send_traffic(rig, traffic))
        return false;
    struct series lateness = {0};
    size_t early = 0;
    for (const struct sample *sample = traffic->samples; sample < traffic->samples + traffic->count; sample++) {
        double late = in_ms(sample->finished) - in_ms(sample->sent) - figure_get(rig->values, "budget_ms");
        series_add(&lateness, late);
        early += late < 0;
        if (sample->status != 504)
            rig_fail(rig, "a request ended with \"%s\" and not with a 504", traffic->outcomes[sample->outcome]);
    }
    json_t *figures = json_pack("{sI}", "early", (json_int_t)early);
    figure_set(figures, "late_min_ms", series_quantile(&lateness, 0));
    figure_set(figures, "late_p50_ms", series_quantile(&lateness, 0.5));
    figure_set(figures, "late_p99_ms", series_quantile(&lateness, 0.99));
    json_array_append_new(results, figures);
    series_clear(&lateness);
    return buffer_is_empty(&rig->problem);
}

static bool measure_lateness(struct rig *rig, json_t *results)
{
    return measure_with_traffic(rig, time_expiries, results);
}

static bool await_input(int descriptor)
{
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, PATIENCE_MS) == 1;
}

/* Returns the upstream's end of the connection on which the request arrived, or -1. */
static int pass_request(const struct rig *rig, int client)
{
    int listener = rig->upstreams[0].listener;
    dprintf(client, "GET / HTTP/1.1\r\nHost: lab\r\n\r\n");
    int upstream = await_input(listener) ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (upstream < 0)
        return -1;
    struct buffer head = {0};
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

static bool measure_departures(struct rig *rig, json_t *results)
{
    struct series delays = {0};
    bool is_sound = rig_start_proxy(rig);
    for (size_t i = 0; i < DEPARTURES && is_sound; i++)
        is_sound = rig_is_sound(rig) && time_departure(rig, &delays);
    json_t *figures = json_object();
    figure_set(figures, "closed_p50_us", series_quantile(&delays, 0.5));
    figure_set(figures, "closed_p99_us", series_quantile(&delays, 0.99));
    json_array_append_new(results, figures);
    series_clear(&delays);
    return is_sound;
}

const struct measure memory_measure = {
    "memory",
    measure_memory,
    true,
    {{"kib_each", "KiB each", 2}, {"idle_mib", "idle MiB", 1}, {"full_mib", "full MiB", 1}},
};

const struct measure lateness_measure = {
    "lateness",
    measure_lateness,
    true,
    {{"late_p99_ms", "p99 ms", 2}, {"late_p50_ms", "p50 ms", 2}, {"late_min_ms", "least ms", 2}, {"early", "early", 0}},
};

const struct measure departure_measure = {
    "departure",
    measure_departures,
    true,
    {{"closed_p50_us", "median µs", 0}, {"closed_p99_us", "p99 µs", 0}},
};
