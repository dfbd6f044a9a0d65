#include <stdio.h>

#include "storm.h"

#define PICK_NUMBER(...) STORM_PICK(storm, int, __VA_ARGS__)
#define PICK_STRING(...) STORM_PICK(storm, const char *, __VA_ARGS__)

struct duration storm_plan_delay(struct storm *storm)
{
    if (storm_chance(storm, 25))
        return (struct duration){(int64_t)random_below(storm->random, 150 * NS_PER_MS)};
    return milliseconds(PICK_NUMBER(0, 0, 0, 5, 5, 10, 20, 45, 50, 100, 200));
}

struct weather storm_plan_weather(struct storm *storm)
{
    struct weather weather = {};
    weather.latency = milliseconds(PICK_NUMBER(0, 0, 1, 5));
    weather.jitter = milliseconds(PICK_NUMBER(0, 0, 3));
    weather.grain.ns = PICK_NUMBER(1 << TIMER_TICK_BITS, 1 << 20, 1 << 22);
    weather.capacity = (size_t)PICK_NUMBER(0, 0, 0, 50, 1000, 20000);
    weather.split_percent = (unsigned)PICK_NUMBER(0, 20, 70);
    weather.streams = (unsigned)PICK_NUMBER(0, 0, 1, 2);
    weather.window = (unsigned)PICK_NUMBER(0, 0, 0, 100, 5000);
    size_t narrowest =
        size_min(weather.capacity ? weather.capacity : SIZE_MAX, weather.window ? weather.window : SIZE_MAX);
    storm->largest_body = 40 * size_min(narrowest, 10000);
    return weather;
}

static void add_server(struct storm *storm, struct buffer *yaml, size_t origin)
{
    buffer_printf(yaml, "'%s://127.0.0.1:%zu', ", storm->origins[origin]->protocol == HTTP2 ? "h2c" : "http",
                  STORM_FIRST_PORT + origin);
}

static void add_upstreams(struct storm *storm, struct buffer *yaml)
{
    const char *margin = PICK_STRING("10ms", "1ms");
    const char *connect_timeout = PICK_STRING("2s", "30ms");
    const char *concurrency = PICK_STRING("auto", "auto", "none", "1", "2");
    buffer_printf(yaml, "upstreams:\n  api: &api {margin: %s, connect_timeout: %s, concurrency: %s, pool_idle: %s,",
                  margin, connect_timeout, concurrency, storm->pool_idle);
    buffer_append(yaml, TEXT(" servers: ["));
    size_t first = random_below(storm->random, 2);
    add_server(storm, yaml, first);
    if (storm_chance(storm, 50))
        add_server(storm, yaml, first + 1);
    buffer_append(yaml, TEXT("]}\n  spare: {<<: *api, servers: ["));
    add_server(storm, yaml, 2);
    buffer_append(yaml, TEXT("]}\n"));
}

static void maybe_add(struct storm *storm, struct buffer *yaml, unsigned percent, const char *keys)
{
    if (storm_chance(storm, percent))
        buffer_printf(yaml, ", %s", keys);
}

static void add_repetition(struct storm *storm, struct buffer *yaml)
{
    if (storm_chance(storm, 60)) {
        buffer_printf(yaml, ", retry: {attempts: %d", PICK_NUMBER(2, 3, 4));
        maybe_add(storm, yaml, 40, PICK_STRING("try_timeout: 20ms", "try_timeout: 45ms"));
        maybe_add(storm, yaml, 50, "backoff: 1ms");
        maybe_add(storm, yaml, 30, "keyed_writes: true");
        buffer_append_byte(yaml, '}');
    }
    maybe_add(storm, yaml, 35, PICK_STRING("hedge: 5ms", "hedge: 20ms", "hedge: auto"));
    maybe_add(storm, yaml, 30, "fallback: spare");
    maybe_add(storm, yaml, 25, "idempotent: true");
}

static void add_route(struct storm *storm, struct buffer *yaml, size_t index)
{
    buffer_printf(yaml, "- {match: {prefix: /%zu}, upstream: api, budget: %dms", index, PICK_NUMBER(50, 100, 200));
    maybe_add(storm, yaml, 30, "max_budget: 300ms");
    maybe_add(storm, yaml, 20, "min_budget: 5ms");
    maybe_add(storm, yaml, 20, "first_byte: 20ms");
    maybe_add(storm, yaml, 20, "idle: 20ms");
    maybe_add(storm, yaml, 15, PICK_STRING("max_body: 1000", "max_body: 1MiB"));
    maybe_add(storm, yaml, 10, "substitute: {status: 203, body: nothing}");
    maybe_add(storm, yaml, 20, PICK_STRING("priority: low", "priority: high"));
    if (storm_chance(storm, 15)) {
        buffer_append(yaml, TEXT(", finish_within: 400ms"));
        maybe_add(storm, yaml, 30, "retry: {}");
        maybe_add(storm, yaml, 30, "fallback: spare");
    } else {
        maybe_add(storm, yaml, 5, "mode: observe");
        add_repetition(storm, yaml);
    }
    buffer_append(yaml, TEXT("}\n"));
}

void storm_plan_config(struct storm *storm, struct buffer *yaml)
{
    buffer_printf(yaml, "listen: {address: '127.0.0.1:8080', half_close: %s}\n", PICK_STRING("leave", "leave", "wait"));
    add_upstreams(storm, yaml);
    buffer_append(yaml, TEXT("routes:\n"));
    for (size_t i = 0; i < STORM_ROUTES; i++)
        add_route(storm, yaml, i);
    buffer_append_byte(yaml, '\0');
}

static struct body plan_body(struct storm *storm)
{
    struct body body = {};
    body.size = storm_chance(storm, 8) ? random_below(storm->random, storm->largest_body)
                                       : (size_t)PICK_NUMBER(0, 1, 10, 100, 2000);
    body.framing = storm_chance(storm, 50) ? BODY_STREAMED : BODY_SIZED;
    body.trailers = storm_chance(storm, 20) ? "x-sum: 1\n" : nullptr;
    if (storm_chance(storm, 30)) {
        body.piece = 1 + body.size / (size_t)PICK_NUMBER(1, 2, 5);
        body.pause = milliseconds(PICK_NUMBER(1, 5, 10, 20, 50));
    }
    return body;
}

static enum ending plan_bad_ending(struct storm *storm)
{
    return STORM_PICK(storm, enum ending, THEN_STALL, THEN_STALL, THEN_CLOSE, THEN_RESET, THEN_CANCEL);
}

static void plan_fields(struct storm *storm, struct dossier *dossier, bool has_body)
{
    char deadline[40] = "";
    dossier->has_key = has_body && storm_chance(storm, 20);
    dossier->is_grpc = has_body && storm_chance(storm, 15);
    dossier->asked = storm_chance(storm, 35) ? milliseconds(PICK_NUMBER(0, 10, 25, 55, 105, 1000)) : FOREVER;
    if (duration_is_finite(dossier->asked))
        snprintf(deadline, sizeof deadline, dossier->is_grpc ? "grpc-timeout: %dm\n" : "request-timeout-ms: %d\n",
                 (int)duration_to_ms(dossier->asked));
    snprintf(dossier->fields, sizeof dossier->fields, "%s%s%s%s", deadline,
             dossier->has_key ? "idempotency-key: k\n" : "", dossier->is_grpc ? "content-type: application/grpc\n" : "",
             has_body && storm_chance(storm, 10) ? "expect: 100-continue\n" : "");
}

struct request storm_plan_request(struct storm *storm, struct dossier *dossier)
{
    struct request request = {.path = dossier->path, .fields = dossier->fields};
    request.protocol = storm_chance(storm, 50) ? HTTP2 : HTTP1;
    request.method = PICK_STRING("GET", "GET", "GET", "HEAD", "POST", "POST", "POST", "PUT");
    bool has_body = request.method[0] == 'P';
    snprintf(dossier->path, sizeof dossier->path, "/%d", (int)random_below(storm->random, STORM_ROUTES));
    plan_fields(storm, dossier, has_body);
    if (has_body)
        request.body = plan_body(storm);
    if (has_body && storm_chance(storm, 10))
        request.ending = plan_bad_ending(storm);
    if (storm_chance(storm, 8))
        request.patience = storm_plan_delay(storm);
    return request;
}

static void plan_error_status(struct storm *storm, struct reaction *answer)
{
    answer->status = (unsigned)PICK_NUMBER(429, 500, 502, 503, 503, 504);
    answer->fields = PICK_STRING("", "", "", "retry-after: 1\n", "retry-after-ms: 10\n", "x-should-retry: false\n",
                                 "curfew-delivery: not-sent\n");
}

static void plan_trouble(struct storm *storm, struct reaction *answer)
{
    switch (random_below(storm->random, 5)) {
    case 0:
        answer->refusal = storm_chance(storm, 50) ? REFUSE_STREAM : REFUSE_WITH_GOAWAY;
        break;
    case 1:
        answer->status = 0;
        answer->ending = plan_bad_ending(storm);
        break;
    case 2:
        answer->ending = plan_bad_ending(storm);
        break;
    default:
        plan_error_status(storm, answer);
        answer->ending = storm_chance(storm, 15) ? plan_bad_ending(storm) : THEN_FINISH;
    }
}

struct reaction storm_plan_answer(struct delivery *delivery)
{
    struct storm *storm = delivery->conversation.world->context;
    struct reaction answer = {.status = 200};
    answer.after = storm_plan_delay(storm);
    answer.early = storm_chance(storm, 20);
    answer.invites = storm_chance(storm, 15);
    answer.body = plan_body(storm);
    if (storm->dossiers[delivery->call->number].is_grpc)
        answer.fields = "content-type: application/grpc\n";
    if (storm_chance(storm, storm->trouble_percent))
        plan_trouble(storm, &answer);
    /* Nobody could tell that a body which ends at a close was cut by one. */
    if (answer.ending != THEN_CLOSE && answer.ending != THEN_CANCEL && storm_chance(storm, 10))
        answer.body.framing = BODY_UNTIL_CLOSE;
    return answer;
}
