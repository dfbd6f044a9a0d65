#include "attempt.h"
#include "curfew/base/memory.h"
#include "curfew/proxy/terms.h"
#include "curfew/proxy/trace.h"
#include "forward.h"
#include "measure.h"
#include "reply.h"

bool exchange_await(struct exchange *exchange, struct instant when)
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
    return exchange_await(exchange, when) && exchange_enforces(exchange, reason);
}

bool exchange_is_idle(struct exchange *exchange, const struct stream *upstream, struct duration limit)
{
    const struct stream *client = exchange->client;
    upstream = upstream ? upstream : client;
    if (!exchange_await(exchange, instant_add(instant_max(client->last_moved, upstream->last_moved), limit)))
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
    case STREAM_MISDIRECTED:
        return REASON_MISDIRECTED;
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
    *failure = (struct failure){REASON_BODY_TOO_LARGE, phase, nullptr};
    return exchange->record.route &&
           exchange->upload.received + buffer_length(&client->incoming.data) > exchange_route(exchange)->max_body;
}

static void release_client(struct exchange *exchange)
{
    if (exchange->client)
        stream_close(exchange->client);
    exchange->client = nullptr;
}

static struct attempt *find_protected(const struct exchange *exchange)
{
    struct attempt *attempt = exchange->chosen ? exchange->chosen : exchange->course.running[0];
    if (!attempt || !attempt_stream(attempt))
        return nullptr;
    /* A response that came in this same turn has yet to be looked at. */
    bool has_just_ended =
        duration_is_finite(exchange_route(exchange)->finish_within) && attempt_stream(attempt)->incoming.ended;
    return has_just_ended || attempt_is_protected(exchange, attempt) ? attempt : nullptr;
}

enum exchange_state exchange_fail(struct exchange *exchange, struct failure failure)
{
    struct exchange_record *record = &exchange->record;
    struct attempt *protected = find_protected(exchange);
    record->outcome = failure;
    course_end(exchange, protected, failure.reason);
    if (protected) {
        exchange->chosen = protected;
        exchange->state = EXCHANGE_FINISHING;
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

/* The one exit. */
static void conclude(struct exchange *exchange)
{
    struct exchange_record *record = &exchange->record;
    if (exchange->chosen)
        attempt_end(exchange, exchange->chosen, record->outcome.reason);
    release_client(exchange);
    if (exchange->deputy)
        exchange->deputy->dismiss(exchange->deputy, record->delivered);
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
        [EXCHANGE_ARRIVED] = intake_arrive,     [EXCHANGE_COLLECTING] = intake_collect,
        [EXCHANGE_CONSULTING] = intake_consult, [EXCHANGE_ATTEMPTING] = course_advance,
        [EXCHANGE_RELAYING] = relay_body,       [EXCHANGE_TUNNELLING] = relay_tunnel,
        [EXCHANGE_FINISHING] = relay_to_nobody,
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
    if (exchange_config(exchange)->tracing.enabled)
        record->trace = trace_begin(record->request, exchange_config(exchange)->tracing.sample, &proxy->random);

    list_push_back(&proxy->exchanges, &exchange->node);
    task_init(&exchange->task, proxy->scheduler, run);
    stream->user = &exchange->task;
    task_wake(&exchange->task);
}
