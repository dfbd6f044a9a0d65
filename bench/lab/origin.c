#include <errno.h>
#include <jansson.h>
#include <signal.h>
#include <stdlib.h>

#include "call.h"
#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "curfew/net/socket.h"

#define PAUSE_WHEN_FULL milliseconds(5)

constexpr int STREAMS_PER_CONNECTION = 1000;

static bool parse_address(struct text text, void *value)
{
    struct text host, port;
    uint64_t number;
    if (text_starts_with(text, TEXT("unix:")))
        return address_from_path(text_skip(text, strlen("unix:")), value);
    return authority_split(text, &host, &port) && text_to_number(port, &number) && number <= UINT16_MAX &&
           address_from_ip(host, (uint16_t)number, value);
}

static bool start_phase(struct text text, void *value)
{
    struct origin_settings *settings = value;
    struct duration previous = settings->draft.start;
    if (settings->phase_count + 1 == COUNT_OF(settings->phases))
        return false;
    settings->phases[settings->phase_count++] = settings->draft;
    settings->draft.ramp = seconds(0);
    return duration_parse(text, &settings->draft.start) && duration_less(previous, settings->draft.start);
}

static const struct value_type address_type = {parse_address, "an IP address and a port, such as 127.0.0.1:9000"};
static const struct value_type phase_type = {start_phase, "a duration that is longer each time, 31 times at most"};

static const struct setting table[] = {
    {"listen", &address_type, offsetof(struct origin_settings, listen)},
    {"cert", &string_type, offsetof(struct origin_settings, tls.cert)},
    {"key", &string_type, offsetof(struct origin_settings, tls.key)},
    {"after", &phase_type, 0},
    {"ramp", &time_type, offsetof(struct origin_settings, draft.ramp)},
    {"slots", &count_type, offsetof(struct origin_settings, slots)},
    {"cores", &count_type, offsetof(struct origin_settings, cores)},
    {"queue", &count_type, offsetof(struct origin_settings, queue)},
    {"seed", &count_type, offsetof(struct origin_settings, seed)},
    {"obey-deadlines", &switch_type, offsetof(struct origin_settings, obeys_deadlines)},
    {"obey-cancellation", &switch_type, offsetof(struct origin_settings, obeys_cancellation)},
    {"verbose", &switch_type, offsetof(struct origin_settings, verbose)},
    {"json", &switch_type, offsetof(struct origin_settings, json)},
    {},
};

bool origin_settings_read(struct origin_settings *settings, char **words)
{
    *settings = (struct origin_settings){.draft.behaviour = DEFAULT_BEHAVIOUR};
    parse_address(TEXT("127.0.0.1:9000"), &settings->listen);
    struct setting_group groups[] = {{table, settings}, {behaviour_settings, &settings->draft.behaviour}};
    if (!settings_read(words, groups, COUNT_OF(groups)))
        return false;
    settings->phases[settings->phase_count++] = settings->draft;
    if (!settings->tls.cert != !settings->tls.key)
        diagnose("--cert and --key go together");
    else if (settings->queue && !settings->slots)
        diagnose("--queue needs --slots");
    else
        return true;
    return false;
}

char *tally_format(const struct tally *tally)
{
    json_t *object = json_pack("{sI sI sI sI sI sI sI sI}", "requests", (json_int_t)tally->requests, "answered",
                               (json_int_t)tally->answered, "errors", (json_int_t)tally->errors, "cancelled",
                               (json_int_t)tally->cancelled, "expired", (json_int_t)tally->expired, "open",
                               (json_int_t)tally->open, "worked_ms", (json_int_t)tally->worked_ns / NS_PER_MS,
                               "wasted_ms", (json_int_t)tally->wasted_ns / NS_PER_MS);
    char *string = require_memory(json_dumps(object, JSON_COMPACT));
    json_decref(object);
    return string;
}

static void accept_connections(struct origin *origin)
{
    struct entrance entrance = {.tls = origin->tls};
    int descriptor;
    while ((descriptor = socket_accept(origin->listener, &entrance.peer, true)) >= 0) {
        struct transport *transport = socket_adopt(origin->loop, descriptor, &origin->task);
        if (transport)
            service_adopt(&origin->service, transport, &entrance);
    }
    if (descriptor != -EAGAIN)
        task_wake_at(&origin->task, instant_add(task_now(&origin->task), PAUSE_WHEN_FULL));
}

static void stop(struct origin *origin)
{
    if (origin->service.state != SERVICE_STOPPED) {
        transport_close(origin->listener);
        service_stop(&origin->service);
        calls_wake_all(origin);
    }
    if (list_is_empty(&origin->calls) && list_is_empty(&origin->service.connections))
        loop_stop(origin->loop);
}

static void run(struct task *task)
{
    struct origin *origin = CONTAINER_OF(task, struct origin, task);
    if (origin->stop_signals)
        stop(origin);
    else
        accept_connections(origin);
}

static void note_connection_closed(struct service *service)
{
    if (service->state == SERVICE_STOPPED)
        task_wake(&CONTAINER_OF(service, struct origin, service)->task);
}

static void prepare(struct origin *origin, int listener)
{
    const struct origin_settings *settings = origin->settings;
    struct scheduler *scheduler = loop_scheduler(origin->loop);
    origin->random = settings->seed ? (struct random){settings->seed} : random_from_system();
    origin->first_request = NEVER;
    list_init(&origin->calls);
    task_init(&origin->task, scheduler, run);
    origin->listener = require_memory(socket_adopt(origin->loop, listener, &origin->task));

    origin->service.accept = call_accept;
    origin->service.connection_closed = note_connection_closed;
    origin->service.limits = DEFAULT_SERVICE_LIMITS;
    origin->service.limits.streams = STREAMS_PER_CONNECTION;
    origin->station = (struct station){call_work_needed, .slots = settings->slots, .cores = settings->cores};
    station_init(&origin->station, scheduler);
    loop_watch_signal(origin->loop, SIGINT, &origin->task, &origin->stop_signals);
    loop_watch_signal(origin->loop, SIGTERM, &origin->task, &origin->stop_signals);
}

bool origin_serve(const struct origin_settings *settings, int listener, struct tally *tally, const char *greeting)
{
    struct origin origin = {.settings = settings, .tally = tally};
    struct tls_error tls_error;
    int error;
    if (settings->tls.cert && !(origin.tls = tls_context_for_listener(&settings->tls, 1, &tls_error))) {
        diagnose("%s", tls_error.message);
        return false;
    }
    origin.loop = loop_new(&error);
    if (origin.loop) {
        /* A slot that is freed late would lower the capacity that a proxy is judged against. */
        if (settings->slots)
            loop_wake_exactly(origin.loop);
        service_init(&origin.service, loop_scheduler(origin.loop));
        prepare(&origin, listener);
        if (greeting)
            diagnose("%s", greeting);
        loop_run(origin.loop);
        loop_free(origin.loop);
    } else {
        diagnose("cannot start an event loop: %s", strerror(error));
    }
    tls_context_release(origin.tls);
    return origin.loop != nullptr;
}
