/*
 * The proxy's CPU time over the work that reached the upstreams, both read in the middle of a run so that neither
 * connecting nor closing counts. The client's own report then has to confirm that the work was real.
 */
#include <math.h>
#include <unistd.h>

#include "files.h"
#include "measure.h"

#define WARM_UP milliseconds(300)
#define COOL_DOWN milliseconds(50)
#define CLIENT_OUTPUT "client.out"

enum {
    TUNNELS = 64,
    MESSAGE_SIZE = 128,
    /* A client that stops has requests under way, which it does not count. */
    MOST_UNDER_WAY = 1024,
    /* By then every connection has been made, however slow the handshakes. */
    WARM_UP_WORK = 256,
};

typedef uint64_t work_counter(const struct tally *tally);

struct reading {
    struct instant when;
    struct duration cpu;
    uint64_t work;
};

struct client_report {
    uint64_t responses, error_responses, failures;
};

static uint64_t good_answers(const struct tally *tally)
{
    return tally->answered - tally->errors;
}

static uint64_t deliveries(const struct tally *tally)
{
    return tally->requests;
}

static uint64_t echoed_messages(const struct tally *tally)
{
    return tally->echoed_bytes / MESSAGE_SIZE;
}

static uint64_t count_work(const struct rig *rig, work_counter *counter)
{
    uint64_t work = 0;
    for (size_t i = 0; i < rig->upstream_count; i++)
        work += counter(rig->upstreams[i].tally);
    return work;
}

static struct reading take_reading(const struct rig *rig, const struct family *proxy, work_counter *counter)
{
    return (struct reading){clock_now(), family_cpu_time(proxy), count_work(rig, counter)};
}

static bool add_figures(json_t *results, struct reading first, struct reading last)
{
    double work = (double)(last.work - first.work), cpu = in_seconds(duration_subtract(last.cpu, first.cpu));
    double elapsed = in_seconds(time_since(first.when, last.when));
    json_t *figures = json_object();
    figure_set(figures, "cpu_us", 1e6 * cpu / work);
    figure_set(figures, "rate", work / elapsed);
    figure_set(figures, "busy_percent", 100 * cpu / elapsed);
    json_array_append_new(results, figures);
    return work > 0;
}

static bool sample(struct rig *rig, work_counter *counter, json_t *results)
{
    struct duration length = seconds(json_integer_value(json_object_get(rig->values, "seconds")));
    struct instant half_time = instant_add(clock_now(), (struct duration){length.ns / 2});
    struct instant end = instant_add(clock_now(), duration_subtract(length, COOL_DOWN));
    while (count_work(rig, counter) < WARM_UP_WORK && !instant_reached(half_time, clock_now()) && pause_for(COOL_DOWN))
        continue;
    pause_for(WARM_UP);
    struct family proxy = family_of(rig->hops[rig->hop_count - 1]);
    struct reading first = take_reading(rig, &proxy, counter);
    pause_for(time_until(end, clock_now()));
    return add_figures(results, first, take_reading(rig, &proxy, counter));
}

static struct client_report read_wrk(struct text output)
{
    const char *count = memmem(output.data, output.length, " requests in ", strlen(" requests in "));
    while (count && count > output.data && ascii_is_digit(count[-1]))
        count--;
    struct text errors = text_after(output, "Socket errors:");
    return (struct client_report){
        .responses = count ? number_after(text_skip(output, (size_t)(count - output.data)), "") : 0,
        .error_responses = number_after(output, "Non-2xx or 3xx responses:"),
        .failures = number_after(errors, "connect") + number_after(errors, "read") + number_after(errors, "write") +
                    number_after(errors, "timeout"),
    };
}

static struct client_report read_h2load(struct text output)
{
    struct text requests = text_after(output, "\nrequests:"), statuses = text_after(output, "status codes:");
    return (struct client_report){
        .responses = number_after(requests, "started,"),
        .error_responses = number_after(statuses, "3xx,") + number_after(statuses, "4xx,"),
        .failures = number_after(requests, "failed,") + number_after(requests, "errored,"),
    };
}

static struct client_report read_report(void)
{
    struct buffer output = {0};
    file_read(CLIENT_OUTPUT, &output);
    bool is_h2load = text_after(buffer_text(&output), "status codes:").length;
    struct client_report report = is_h2load ? read_h2load(buffer_text(&output)) : read_wrk(buffer_text(&output));
    buffer_clear(&output);
    return report;
}

static bool confirm(struct rig *rig, uint64_t work, bool expects_errors)
{
    struct client_report report = read_report();
    uint64_t wrong = expects_errors ? report.responses - report.error_responses : report.error_responses;
    double tolerated = fmax(figure_get(rig->values, "tolerated_percent"), 0) / 100 * (double)report.responses;
    if (report.responses == 0)
        return rig_fail_with_output(rig, "the client got no response", CLIENT_OUTPUT);
    if (report.failures || (double)wrong > tolerated)
        return rig_fail(rig, "the client had %zu responses, %zu with the wrong status, and %zu socket errors",
                        (size_t)report.responses, (size_t)wrong, (size_t)report.failures);
    if ((double)work + tolerated < (double)report.responses || work > report.responses + MOST_UNDER_WAY)
        return rig_fail(rig, "the client had %zu responses, but the upstream counted %zu", (size_t)report.responses,
                        (size_t)work);
    return true;
}

static bool write_upload(struct rig *rig)
{
    json_int_t size = json_integer_value(json_object_get(rig->values, "upload_bytes"));
    return (file_write("upload.bin", TEXT("")) && truncate("upload.bin", size) == 0) ||
           rig_fail(rig, "cannot write a body of upload_bytes");
}

static bool await_client(struct rig *rig, pid_t client)
{
    int status = process_wait(client, seconds(10 + json_integer_value(json_object_get(rig->values, "seconds"))));
    rig->is_skipped = status == STATUS_NOT_FOUND;
    return rig_is_sound(rig) && (status == 0 || rig_fail_with_output(rig, "the client failed", CLIENT_OUTPUT));
}

static bool measure_under_client(struct rig *rig, work_counter *counter, json_t *results)
{
    struct words words = {0};
    bool is_measured = rig_start(rig) && write_upload(rig) && rig_client_words(rig, &words);
    if (is_measured) {
        pid_t client = process_start(words.items, rig->load_placement, CLIENT_OUTPUT);
        bool saw_work = sample(rig, counter, results);
        is_measured = await_client(rig, client) && confirm(rig, count_work(rig, counter), counter == deliveries) &&
                      (saw_work || rig_fail(rig, "no request reached the upstream while the proxy was timed"));
    }
    words_clear(&words);
    return is_measured;
}

static bool measure_answers(struct rig *rig, json_t *results)
{
    return measure_under_client(rig, good_answers, results);
}

static bool measure_expiries(struct rig *rig, json_t *results)
{
    return measure_under_client(rig, deliveries, results);
}

/* For what the proxy answers by itself, where only the client can count. So this is over the whole run. */
static bool measure_own_answers(struct rig *rig, json_t *results)
{
    struct words words = {0};
    bool is_measured = rig_start(rig) && rig_client_words(rig, &words);
    if (is_measured) {
        struct family proxy = family_of(rig->hops[rig->hop_count - 1]);
        struct reading first = {clock_now(), family_cpu_time(&proxy), 0};
        is_measured = await_client(rig, process_start(words.items, rig->load_placement, CLIENT_OUTPUT));
        struct reading last = {clock_now(), family_cpu_time(&proxy), read_report().responses};
        is_measured = is_measured && confirm(rig, last.work, false) && add_figures(results, first, last);
    }
    words_clear(&words);
    return is_measured;
}

static int open_tunnel(const struct rig *rig)
{
    struct buffer head = {0};
    int descriptor = rig_connect(rig);
    dprintf(descriptor, "GET / HTTP/1.1\r\nHost: lab\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n");
    bool is_open = socket_read_head(descriptor, &head) && number_after(buffer_text(&head), "HTTP/1.1") == 101;
    buffer_clear(&head);
    return is_open ? descriptor : -1;
}

/* Neither wrk nor h2load speaks WebSocket. Returns only if something goes wrong, and says what. */
static const char *bounce_messages(const struct rig *rig)
{
    /* A binary frame with a mask of zeroes, which follows its two bytes of head. */
    const unsigned char message[MESSAGE_SIZE] = {0x82, 0x80 | (MESSAGE_SIZE - 6)};
    unsigned char echo[MESSAGE_SIZE];
    int tunnels[TUNNELS];
    for (size_t i = 0; i < TUNNELS; i++)
        if ((tunnels[i] = open_tunnel(rig)) < 0)
            return "the upgrade was refused";
    for (size_t turn = 0;; turn++) {
        int tunnel = tunnels[turn % TUNNELS];
        if (turn >= TUNNELS &&
            (recv(tunnel, echo, sizeof echo, MSG_WAITALL) != sizeof echo || memcmp(echo, message, sizeof echo) != 0))
            return "a message did not come back";
        if (write(tunnel, message, sizeof message) != sizeof message)
            return "a tunnel was closed";
    }
}

static bool measure_messages(struct rig *rig, json_t *results)
{
    if (!rig_start(rig))
        return false;
    pid_t client = process_fork(rig->load_placement, CLIENT_OUTPUT);
    if (client == 0) {
        fputs(bounce_messages(rig), stderr);
        _exit(1);
    }
    bool went_well = sample(rig, echoed_messages, results) && !process_has_ended(client);
    process_end(client);
    return rig_is_sound(rig) && (went_well || rig_fail_with_output(rig, "messages stopped", CLIENT_OUTPUT));
}

#define CPU_COLUMNS(unit)                            \
    {"cpu_us", "CPU µs", 2}, {"rate", unit "/s", 0}, \
    {                                                \
        "busy_percent", "busy %", 0                  \
    }

const struct measure cpu_measure = {"cpu", measure_answers, true, {CPU_COLUMNS("requests")}};
const struct measure expiry_measure = {"expiry", measure_expiries, true, {CPU_COLUMNS("expiries")}};
const struct measure scrape_measure = {"scrape", measure_own_answers, true, {CPU_COLUMNS("scrapes")}};
const struct measure tunnel_measure = {"tunnel", measure_messages, true, {CPU_COLUMNS("echoes")}};
