#include "attempt.h"
#include "curfew/base/memory.h"
#include "curfew/proxy/terms.h"
#include "curfew/proxy/trace.h"
#include "forward.h"
#include "measure.h"
#include "reply.h"

enum {
    ALWAYS_REPLAYABLE = 64 << 10,
    LONGEST_REQUEST_ID = 128,
};

bool exchange_is_due(struct exchange *exchange, struct instant when)
{
    if (instant_reached(when, exchange_now(exchange)))
        return true;
    exchange->wake_at = instant_min(exchange->wake_at, when);
    return false;
}

bool exchange_enforces(struct exchange *exchange, enum reason reason)
{
    if (!exchange_route(exchange)->observe)
        return true;
    if (exchange->record.would_reason == REASON_OK)
        exchange->record.would_reason = reason;
    return false;
}

bool exchange_timer_fired(struct exchange *exchange, struct instant when, enum reason reason)
{
    return exchange_is_due(exchange, when) && exchange_enforces(exchange, reason);
}

bool exchange_is_idle(struct exchange *exchange, const struct stream *upstream, struct duration limit)
{
    const struct stream *client = exchange->client;
    upstream = upstream ? upstream : client;
    if (!exchange_is_due(exchange, instant_add(instant_max(client->last_moved, upstream->last_moved), limit)))
        return false;
    /* Asking the kernel costs system calls, so it is left until our own count says that nothing has moved. */
    struct instant last_activity = instant_max(stream_last_activity(client), stream_last_activity(upstream));
    return exchange_timer_fired(exchange, instant_add(last_activity, limit), REASON_IDLE_TIMEOUT);
}

static enum reason reason_of_fault(enum stream_fault fault)
{
    switch (fault) {
    case STREAM_INVALID:
        return REASON_BAD_REQUEST;
    case STREAM_HEAD_TOO_LARGE:
        return REASON_HEAD_TOO_LARGE;
    case STREAM_HEAD_TOO_SLOW:
        return REASON_CLIENT_TOO_SLOW;
    default:
        return REASON_CLIENT_LEFT;
    }
}

bool exchange_client_failed(struct exchange *exchange, enum phase phase, struct failure *failure)
{
    const struct stream *client = exchange->client;
    if (client->fault || exchange->proxy->stopping) {
        *failure = (struct failure){reason_of_fault(client->fault), phase, client->fault_detail};
        return true;
    }
    *failure = (struct failure){REASON_BODY_TOO_LARGE, phase, NULL};
    return exchange->record.route &&
           exchange->upload.received + buffer_length(&client->incoming.data) > exchange_route(exchange)->max_body;
}

static void release_client(struct exchange *exchange)
{
    if (exchange->client)
        stream_close(exchange->client);
    exchange->client = NULL;
}

static struct attempt *find_protected(const struct exchange *exchange)
{
    struct attempt *attempt = exchange->chosen ? exchange->chosen : exchange->course.running[0];
    return attempt && attempt_is_protected(exchange, attempt) ? attempt : NULL;
}

enum exchange_state exchange_fail(struct exchange *exchange, struct failure failure)
{
    struct exchange_record *record = &exchange->record;
    struct attempt *protected = find_protected(exchange);
    record->outcome = failure;
    course_end(exchange, protected, failure.reason);
    if (protected) {
        exchange->chosen = protected;
        attempt_go_on_alone(protected);
        record->delivered = true;
    }

    if (failure.reason == REASON_CLIENT_LEFT)
        record->status = record->status ? record->status : (uint16_t)reason_info(failure.reason)->status;
    else if (record->status)
        reply_between_messages(exchange);
    else
        reply_with_failure(exchange);
    release_client(exchange);
    return protected ? EXCHANGE_FINISHING : EXCHANGE_OVER;
}

static enum exchange_state refuse(struct exchange *exchange, enum reason reason, enum phase phase)
{
    return exchange_fail(exchange, (struct failure){reason, phase, NULL});
}

static bool has_usable_request_id(const struct head *request)
{
    size_t count = 0;
    HEAD_FOR_EACH_OF (each, request, field_name(FIELD_X_REQUEST_ID)) {
        struct text id = each.field.value;
        if (count++ || each.field.hop_by_hop || id.length == 0 || id.length > LONGEST_REQUEST_ID ||
            !text_is_made_of(id, "-_.:=+/@;,|#~"))
            return false;
    }
    return count == 1;
}

static void ensure_request_id(struct head *request, struct random *random)
{
    if (has_usable_request_id(request))
        return;
    char id[32];
    uint64_t bits = 0;
    for (size_t i = 0; i < sizeof id; i++, bits >>= 4) {
        bits = i % 16 ? bits : random_next(random);
        id[i] = "0123456789abcdef"[bits % 16];
    }
    head_set(request, FIELD_X_REQUEST_ID, (struct text){id, sizeof id});
}

/* Beyond a small amount, a body is kept only where the route could use it again. */
static uint64_t choose_keep_limit(const struct exchange *exchange)
{
    const struct route_config *route = exchange_route(exchange);
    bool may_repeat = route->retry.enabled || route->hedge.mode != HEDGE_NONE || route->fallback.count;
    bool is_safe = exchange->idempotent || route->retry.keyed_writes;
    uint64_t limit = may_repeat && is_safe && route->max_body != NO_SIZE_LIMIT ? route->max_body : ALWAYS_REPLAYABLE;
    return exchange->record.request->content_length > (int64_t)limit ? 0 : limit;
}

static void accept_terms(struct exchange *exchange, const struct terms *terms)
{
    struct exchange_record *record = &exchange->record;
    record->route = &exchange->pin->generation->routes[terms->choice.route->index];
    record->budget = terms->allowed;
    record->budget_source = terms->source;
    exchange->deadline = instant_add(record->began, terms->allowed);
    exchange->headers_read = terms->headers_read;
    exchange->matched_segments = (uint16_t)terms->choice.matched_segments;
    exchange->idempotent = terms->idempotent;
    exchange->awaits_continue =
        record->request->version != HTTP_1_0 && head_lists(record->request, FIELD_EXPECT, TEXT("100-continue"));
    exchange->upload.keep_limit = choose_keep_limit(exchange);
    measure_start(exchange);
}

static enum exchange_state begin_attempts(struct exchange *exchange)
{
    const struct route_config *route = exchange_route(exchange);
    if (!budget_fits_attempt(&route->budget, exchange->deadline, exchange_now(exchange), route->upstream->margin) &&
        exchange_enforces(exchange, REASON_DEADLINE_EXCEEDED))
        return refuse(exchange, REASON_DEADLINE_EXCEEDED, PHASE_ARRIVAL);
    course_begin(exchange);
    return EXCHANGE_ATTEMPTING;
}

static enum exchange_state arrive(struct exchange *exchange)
{
    struct exchange_record *record = &exchange->record;
    struct failure failure;
    if (exchange->client->fault != STREAM_CLOSED && exchange_client_failed(exchange, PHASE_ARRIVAL, &failure))
        return exchange_fail(exchange, failure);

    struct terms terms = terms_of_request(exchange_config(exchange), record->request, exchange->task.scheduler->clock,
                                          time_since(record->began, exchange_now(exchange)));
    if (terms.choice.route)
        accept_terms(exchange, &terms);
    if (exchange_client_failed(exchange, PHASE_ARRIVAL, &failure))
        return exchange_fail(exchange, failure);
    if (terms.refusal.reason == REASON_BAD_DEADLINE ? exchange_enforces(exchange, REASON_BAD_DEADLINE)
                                                    : terms.refusal.reason != REASON_OK)
        return exchange_fail(exchange, terms.refusal);

    if (record->peer.surplus)
        return exchange_fail(exchange,
                             (struct failure){REASON_OVERLOADED, PHASE_ARRIVAL, "this proxy is at limits.connections"});
    uint64_t hops;
    if (forward_hops_left(record->request, &hops) && hops == 0) {
        reply_as_last_hop(exchange);
        return EXCHANGE_OVER;
    }
    bool head_came_late = terms.allowed.ns > 0 && instant_reached(exchange->deadline, exchange->head_complete);
    if (head_came_late && exchange_enforces(exchange, REASON_CLIENT_TOO_SLOW))
        return refuse(exchange, REASON_CLIENT_TOO_SLOW, PHASE_ARRIVAL);
    enum exchange_state next = begin_attempts(exchange);
    bool collects = duration_is_finite(exchange_route(exchange)->finish_within);
    return next == EXCHANGE_ATTEMPTING && collects ? EXCHANGE_COLLECTING : next;
}

static void invite_body(struct exchange *exchange)
{
    struct head *invitation = head_new();
    invitation->status = 100;
    stream_send_head(exchange->client, invitation);
    exchange->awaits_continue = false;
}

static enum exchange_state collect(struct exchange *exchange)
{
    struct failure failure;
    if (exchange_client_failed(exchange, PHASE_UPLOAD, &failure))
        return exchange_fail(exchange, failure);
    upload_collect(&exchange->upload, exchange->client);
    if (exchange->upload.ended)
        return begin_attempts(exchange);
    if (exchange->awaits_continue)
        invite_body(exchange);
    if (exchange_timer_fired(exchange, exchange->deadline, REASON_CLIENT_TOO_SLOW) ||
        exchange_is_idle(exchange, NULL, exchange_route(exchange)->idle))
        return refuse(exchange, REASON_CLIENT_TOO_SLOW, PHASE_UPLOAD);
    return EXCHANGE_COLLECTING;
}

/* The one exit. */
static void conclude(struct exchange *exchange)
{
    struct exchange_record *record = &exchange->record;
    if (exchange->chosen)
        attempt_end(exchange, exchange->chosen, record->outcome.reason);
    release_client(exchange);
    record->bytes_in = exchange->upload.received;
    record->elapsed = time_since(record->began, exchange_now(exchange));
    list_remove(&exchange->node);
    measure_end(exchange);
    exchange->proxy->exchange_ended(exchange->proxy, record);

    upload_clear(&exchange->upload);
    head_free(record->request);
    server_release(record->server);
    trace_free(record->trace);
    pin_release(exchange->pin);
    task_retire(&exchange->task);
    MEMORY_DELETE(exchange);
}

static void run(struct task *task)
{
    static enum exchange_state (*const steps[])(struct exchange *) = {
        [EXCHANGE_ARRIVED] = arrive,      [EXCHANGE_COLLECTING] = collect,      [EXCHANGE_ATTEMPTING] = course_advance,
        [EXCHANGE_RELAYING] = relay_body, [EXCHANGE_TUNNELLING] = relay_tunnel, [EXCHANGE_FINISHING] = relay_to_nobody,
    };
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    enum exchange_state before;
    do {
        before = exchange->state;
        exchange->wake_at = NEVER;
        exchange->state = steps[before](exchange);
    } while (exchange->state != before && exchange->state != EXCHANGE_OVER);

    if (exchange->state == EXCHANGE_OVER)
        conclude(exchange);
    else
        task_wake_at(task, exchange->wake_at);
}

void proxy_accept(struct proxy *proxy, struct stream *stream, const struct arrival *arrival)
{
    struct exchange *exchange = MEMORY_NEW(struct exchange);
    struct exchange_record *record = &exchange->record;
    exchange->proxy = proxy;
    exchange->pin = proxy->pin;
    exchange->pin->users++;
    exchange->client = stream;
    exchange->head_complete = arrival->head_complete;
    record->request = flow_take_head(&stream->incoming);
    record->peer = *arrival->peer;
    record->began = arrival->first_byte;
    record->budget = record->told = record->queue = record->connect = record->first_byte = FOREVER;
    exchange->rpc = rpc_protocol_of_request(record->request);
    ensure_request_id(record->request, &proxy->random);
    buffer_shrink(&record->request->records);
    if (exchange_config(exchange)->tracing.enabled)
        record->trace = trace_begin(record->request, exchange_config(exchange)->tracing.sample, &proxy->random);

    list_push_back(&proxy->exchanges, &exchange->node);
    task_init(&exchange->task, proxy->scheduler, run);
    stream->user = &exchange->task;
    task_wake(&exchange->task);
}
