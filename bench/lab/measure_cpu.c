/*
 * The proxy's CPU time over the work that reached the upstreams, both read in the middle of a run so that neither
 * connecting nor closing counts. A client is stopped while it is another proxy's turn. Its own report then has to
 * confirm that the work was real.
 */
#include <math.h>
#include <unistd.h>

#include "bouncer.h"
#include "client_report.h"
#include "files.h"
#include "measure.h"

#define USUAL_TURN milliseconds(50)
#define WARM_UP milliseconds(200)
#define COOL_DOWN milliseconds(50)

/* A client that stops has requests under way, which it does not count. */
constexpr int MOST_UNDER_WAY = 1024;
/* By then every connection has been made, however slow the handshakes. */
constexpr int WARM_UP_WORK = 256;
constexpr int FEWEST_TURNS = 4;

typedef uint64_t work_counter(const struct tally *tally);

struct reading {
    struct duration busy; /* how long the client has been let run */
    struct duration cpu;
    uint64_t work;
};

struct stint {
    work_counter *counter;
    struct family proxy;
    pid_t client;
    struct duration length, turn;
    struct instant client_ends;
    struct reading first, last;
    bool is_warm;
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

static struct file_name client_output(const struct rig *rig)
{
    return rig_file(rig, "client", 0, "out");
}

static json_int_t seconds_to_run(const struct rig *rig)
{
    return json_integer_value(json_object_get(rig->values, "seconds"));
}

static bool add_figures(json_t *results, struct reading first, struct reading last)
{
    double work = (double)(last.work - first.work), cpu = in_seconds(duration_subtract(last.cpu, first.cpu));
    double elapsed = in_seconds(duration_subtract(last.busy, first.busy));
    json_t *figures = json_object();
    figure_set(figures, "cpu_us", 1e6 * cpu / work);
    figure_set(figures, "rate", work / elapsed);
    figure_set(figures, "busy_percent", 100 * cpu / elapsed);
    json_array_append_new(results, figures);
    return work > 0;
}

static bool confirm(struct rig *rig, uint64_t work, bool expects_errors)
{
    struct client_report report = client_report_read(client_output(rig).string);
    uint64_t wrong = expects_errors ? report.responses - report.error_responses : report.error_responses;
    double tolerated = fmax(figure_get(rig->values, "tolerated_percent"), 0) / 100 * (double)report.responses;
    if (report.responses == 0)
        return rig_fail_with_output(rig, "the client got no response", client_output(rig).string);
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

/* 0 if it cannot be. */
static pid_t start_client(struct rig *rig)
{
    struct words words = {};
    pid_t client =
        rig_client_words(rig, &words) ? process_start(words.items, rig->load_placement, client_output(rig).string) : 0;
    words_clear(&words);
    return client;
}

static pid_t start_bouncer(const struct rig *rig)
{
    pid_t client = process_fork(rig->load_placement, client_output(rig).string);
    if (client == 0) {
        fputs(bounce_messages(rig), stderr);
        _exit(1);
    }
    return client;
}

static bool await_client(struct rig *rig, pid_t client)
{
    int status = process_wait(client, seconds(10 + seconds_to_run(rig)));
    rig->is_skipped = status == STATUS_NOT_FOUND;
    return rig_is_sound(rig) &&
           (status == 0 || rig_fail_with_output(rig, "the client failed", client_output(rig).string));
}

static bool begin_counting(struct rig *rig, struct stint *stint, work_counter *counter)
{
    json_int_t turn_ms = json_integer_value(json_object_get(rig->values, "turn_ms"));
    stint->counter = counter;
    stint->length = seconds(seconds_to_run(rig));
    stint->turn = duration_min(turn_ms > 0 ? milliseconds(turn_ms) : USUAL_TURN,
                               (struct duration){stint->length.ns / FEWEST_TURNS});
    return rig_start(rig) && write_upload(rig);
}

static bool begin_answers(struct rig *rig, void *stint)
{
    return begin_counting(rig, stint, good_answers);
}

static bool begin_expiries(struct rig *rig, void *stint)
{
    return begin_counting(rig, stint, deliveries);
}

static bool begin_messages(struct rig *rig, void *stint)
{
    return begin_counting(rig, stint, echoed_messages);
}

/* A client goes by the clock on the wall, so it is told to last for everybody's turns. */
static bool begin_first_turn(struct rig *rig, struct stint *stint)
{
    json_object_set_new(rig->values, "seconds", json_integer(seconds_to_run(rig) * (json_int_t)rig->seats));
    stint->client_ends = instant_add(clock_now(), seconds(seconds_to_run(rig)));
    stint->client = stint->counter == echoed_messages ? start_bouncer(rig) : start_client(rig);
    return stint->client != 0;
}

/* Just before a turn, by when the work of the last one has drained. */
static void take_reading(const struct rig *rig, struct stint *stint)
{
    struct reading *last = &stint->last;
    if (!stint->is_warm)
        stint->proxy = family_of(rig->hops[rig->hop_count - 1]);
    last->cpu = family_cpu_time(&stint->proxy);
    last->work = count_work(rig, stint->counter);
    if (stint->is_warm)
        return;
    stint->first = *last;
    stint->is_warm =
        last->busy.ns >= WARM_UP.ns && (last->work >= WARM_UP_WORK || last->busy.ns >= stint->length.ns / 2);
}

static bool take_turn(struct rig *rig, void *state)
{
    struct stint *stint = state;
    if (!stint->client && !begin_first_turn(rig, stint))
        return false;
    take_reading(rig, stint);
    struct instant start = clock_now();
    if (duration_less(time_until(stint->client_ends, start), duration_add(stint->turn, COOL_DOWN)))
        return false;
    process_hold(stint->client, false);
    bool goes_on = pause_for(stint->turn);
    process_hold(stint->client, true);
    stint->last.busy = duration_add(stint->last.busy, time_since(start, clock_now()));
    return goes_on && !process_has_ended(stint->client);
}

static bool finish_under_client(struct rig *rig, void *state, json_t *results)
{
    const struct stint *stint = state;
    if (!stint->client)
        return false;
    process_hold(stint->client, false);
    return await_client(rig, stint->client) &&
           confirm(rig, count_work(rig, stint->counter), stint->counter == deliveries) &&
           (add_figures(results, stint->first, stint->last) ||
            rig_fail(rig, "no request reached the upstream while the proxy was timed"));
}

static bool finish_messages(struct rig *rig, void *state, json_t *results)
{
    const struct stint *stint = state;
    bool went_well = add_figures(results, stint->first, stint->last) && !process_has_ended(stint->client);
    process_end(stint->client);
    return rig_is_sound(rig) && (went_well || rig_fail_with_output(rig, "messages stopped", client_output(rig).string));
}

/* For what the proxy answers by itself, where only the client can count. So this is over the whole run. */
static bool measure_own_answers(struct rig *rig, json_t *results)
{
    if (!rig_start(rig))
        return false;
    struct family proxy = family_of(rig->hops[rig->hop_count - 1]);
    struct instant start = clock_now();
    struct reading first = {.cpu = family_cpu_time(&proxy)};
    pid_t client = start_client(rig);
    if (!client || !await_client(rig, client))
        return false;
    struct reading last = {time_since(start, clock_now()), family_cpu_time(&proxy),
                           client_report_read(client_output(rig).string).responses};
    return confirm(rig, last.work, false) && add_figures(results, first, last);
}

static const struct turns answer_turns = {sizeof(struct stint), begin_answers, take_turn, finish_under_client};
static const struct turns expiry_turns = {sizeof(struct stint), begin_expiries, take_turn, finish_under_client};
static const struct turns message_turns = {sizeof(struct stint), begin_messages, take_turn, finish_messages};

#define CPU_COLUMNS(unit) {{"cpu_us", "CPU µs", 2}, {"rate", unit "/s", 0}, {"busy_percent", "busy %", 0}}

const struct measure cpu_measure = {"cpu", .turns = &answer_turns, true, CPU_COLUMNS("requests")};
const struct measure expiry_measure = {"expiry", .turns = &expiry_turns, true, CPU_COLUMNS("expiries")};
const struct measure tunnel_measure = {"tunnel", .turns = &message_turns, true, CPU_COLUMNS("echoes")};
const struct measure scrape_measure = {"scrape", measure_own_answers, .is_cost = true, CPU_COLUMNS("scrapes")};
