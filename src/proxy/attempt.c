#include "attempt.h"

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "curfew/config/apply.h"
#include "curfew/policy/budget.h"
#include "forward.h"
#include "lesson.h"
#include "trace_attempt.h"

static const struct upstream_config *upstream_of(const struct attempt *attempt)
{
    return attempt->permit.leg->upstream->config;
}

struct attempt *attempt_new(struct exchange *exchange, const struct leg *leg, bool repeat, bool wants_new_connection)
{
    const struct route_config *route = exchange_route(exchange);
    struct instant now = exchange_now(exchange);
    struct attempt *attempt = MEMORY_NEW(struct attempt);
    attempt->permit.leg = leg;
    attempt->permit.ticket = (struct ticket){
        .useless_at =
            instant_add(now, duration_subtract(time_until(exchange->deadline, now), leg->upstream->config->margin)),
        .priority = route->priority,
        .repeat = repeat,
        .observed = route->observe,
    };
    attempt->outcome = TICKET_UNSENT;
    attempt->created = now;
    attempt->started = attempt->sent_at = NEVER;
    attempt->told = attempt->first_byte = FOREVER;
    attempt->wants_new_connection = wants_new_connection;
    return attempt;
}

bool attempt_was_delivered(const struct attempt *attempt)
{
    const struct stream *stream = attempt_stream(attempt);
    return stream && (stream->sent || stream->heard) && stream->fault != STREAM_REFUSED && !attempt->disowned;
}

enum phase attempt_phase(const struct attempt *attempt)
{
    if (!instant_is_set(attempt->started))
        return PHASE_QUEUE;
    if (!instant_is_set(attempt->sent_at))
        return PHASE_CONNECT;
    const struct stream *stream = attempt_stream(attempt);
    bool has_body_to_send = attempt->fed > 0 || !stream->outgoing.ended;
    return has_body_to_send && !instant_is_set(stream->all_sent) ? PHASE_UPLOAD : PHASE_RESPONSE;
}

bool attempt_awaits_client(const struct exchange *exchange, const struct attempt *attempt)
{
    const struct stream *stream = attempt_stream(attempt);
    return attempt->state == ATTEMPT_SENT && exchange->client && !exchange->client->incoming.ended &&
           flow_has_room(&exchange->client->incoming) && !(exchange->awaits_continue && attempt->fed == 0) &&
           attempt->fed == exchange->upload.received && flow_has_room(&stream->outgoing) && !stream->backlogged;
}

struct instant attempt_try_limit(const struct exchange *exchange, const struct attempt *attempt)
{
    return instant_add(attempt->started, exchange_route(exchange)->retry.try_timeout);
}

struct instant attempt_finish_limit(const struct exchange *exchange, const struct attempt *attempt)
{
    return instant_add(attempt->sent_at, exchange_route(exchange)->finish_within);
}

bool attempt_is_protected(const struct exchange *exchange, const struct attempt *attempt)
{
    const struct stream *stream = attempt_stream(attempt);
    return duration_is_finite(exchange_route(exchange)->finish_within) && instant_is_set(attempt->sent_at) &&
           !stream->incoming.ended && !stream->fault &&
           !instant_reached(attempt_finish_limit(exchange, attempt), exchange_now(exchange));
}

bool attempt_is_withheld(struct exchange *exchange, struct attempt *attempt)
{
    struct deputy *deputy = exchange->deputy;
    return deputy && attempt->response &&
           deputy->withholds(deputy, attempt->response, attempt->lease.stream, attempt_was_delivered(attempt));
}

void attempt_go_on_alone(struct attempt *attempt)
{
    if (attempt->state == ATTEMPT_FAILED)
        attempt->state = ATTEMPT_SENT;
}

static bool used_up_told(const struct exchange *exchange, const struct attempt *attempt)
{
    return budget_was_used_up(attempt->told, time_since(attempt->sent_at, exchange_now(exchange)));
}

bool attempt_ran_out(const struct exchange *exchange, const struct attempt *attempt, const struct head *head)
{
    return head && (head->status == 504 || rpc_grpc_status(head) == GRPC_DEADLINE_EXCEEDED) &&
           used_up_told(exchange, attempt);
}

struct failure attempt_stream_failure(const struct exchange *exchange, const struct attempt *attempt, enum phase phase)
{
    const struct stream *stream = attempt_stream(attempt);
    switch (stream->fault) {
    case STREAM_TLS_FAILED:
        return (struct failure){REASON_TLS_FAILED, phase, stream->fault_detail};
    case STREAM_INVALID:
    case STREAM_HEAD_TOO_LARGE:
        return (struct failure){REASON_UPSTREAM_INVALID, phase, stream->fault_detail};
    default:
        /* Some gRPC servers reset a stream when its deadline passes. UNAVAILABLE would invite a retry. */
        if (rpc_is_grpc(exchange->rpc) && used_up_told(exchange, attempt))
            return (struct failure){REASON_UPSTREAM_DEADLINE, phase, nullptr};
        return (struct failure){REASON_UPSTREAM_CLOSED, phase, stream->fault_detail};
    }
}

static void fail(struct attempt *attempt, enum reason reason, enum retry_cause cause, const char *detail)
{
    attempt->failure = (struct failure){reason, attempt_phase(attempt), detail};
    attempt->cause = cause;
    attempt->state = ATTEMPT_FAILED;
}

static void start(struct exchange *exchange, struct attempt *attempt)
{
    if (instant_is_set(attempt->started))
        return;
    attempt->started = exchange_now(exchange);
    exchange->record.attempts++;
    if (ticket_shed_phrase(&attempt->permit.ticket))
        exchange_enforces(exchange, REASON_OVERLOADED);
}

static void await_connection(struct exchange *exchange, struct attempt *attempt)
{
    if (exchange_await(exchange, instant_add(attempt->started, upstream_of(attempt)->connect_timeout)))
        fail(attempt, REASON_CONNECT_TIMEOUT, CAUSE_UNREACHABLE, nullptr);
    else if (exchange_timer_fired(exchange, attempt_try_limit(exchange, attempt), REASON_TRY_TIMEOUT))
        fail(attempt, REASON_TRY_TIMEOUT, CAUSE_NO_ANSWER, nullptr);
}

/* A server that only speaks HTTP/2 cannot take the offer, so it gets the request without it. */
static bool carries_websocket(const struct exchange *exchange, const struct attempt *attempt)
{
    const struct destination *destination = &attempt->permit.server->destination;
    return exchange->record.request->websocket && (destination->tls || !destination->http2);
}

static void request_connection(struct exchange *exchange, struct attempt *attempt)
{
    struct pool *pool = proxy_pool_for(exchange->proxy, attempt->permit.leg->upstream, attempt->permit.server,
                                       carries_websocket(exchange, attempt));
    lease_request(&attempt->lease, pool, &exchange->task, attempt->wants_new_connection);
    attempt->state = ATTEMPT_CONNECTING;
}

static void claim(struct exchange *exchange, struct attempt *attempt)
{
    struct instant review_at;
    enum permit_status status =
        permit_claim(&attempt->permit, &exchange->task, &exchange->course.tried, &exchange->proxy->random, &review_at);
    if (status != PERMIT_QUEUED && status != PERMIT_SHED && status != PERMIT_NO_SERVER)
        start(exchange, attempt);
    switch (status) {
    case PERMIT_QUEUED:
        exchange->wake_at = instant_min(exchange->wake_at, review_at);
        break;
    case PERMIT_RESOLVING:
        await_connection(exchange, attempt);
        break;
    case PERMIT_GRANTED:
        request_connection(exchange, attempt);
        break;
    case PERMIT_SHED:
        fail(attempt, REASON_OVERLOADED, CAUSE_FINAL, ticket_shed_phrase(&attempt->permit.ticket));
        break;
    default:
        fail(attempt, status == PERMIT_NO_SERVER ? REASON_NO_SERVER : REASON_DNS_FAILED, CAUSE_FINAL, nullptr);
    }
}

/* Fails the attempt, and returns false, unless enough time is left to be worth sending. */
static bool check_time_to_send(struct exchange *exchange, struct attempt *attempt, struct instant now)
{
    const struct budget_rules *rules = &exchange_route(exchange)->budget;
    struct duration margin = upstream_of(attempt)->margin;
    if (exchange->deputy && instant_reached(exchange->deputy->send_by, now))
        fail(attempt, REASON_DEADLINE_EXCEEDED, CAUSE_FINAL,
             "the claim on its receipt ran out before it could be sent");
    else if (!budget_fits_attempt(rules, exchange->deadline, now, margin) &&
             exchange_enforces(exchange, REASON_DEADLINE_EXCEEDED))
        fail(attempt, REASON_DEADLINE_EXCEEDED, CAUSE_FINAL, nullptr);
    else if (!budget_fits_attempt(rules, attempt_try_limit(exchange, attempt), now, margin) &&
             exchange_enforces(exchange, REASON_TRY_TIMEOUT))
        fail(attempt, REASON_TRY_TIMEOUT, CAUSE_NO_ANSWER, nullptr);
    return attempt->state != ATTEMPT_FAILED;
}

/* The connection is ready and its task runs later in this same turn, so what the head tells is fresh. */
static void send_head(struct exchange *exchange, struct attempt *attempt)
{
    struct instant now = scheduler_read_clock(exchange->task.scheduler);
    if (!check_time_to_send(exchange, attempt, now))
        return;
    attempt->sent_at = now;
    if (!carries_websocket(exchange, attempt))
        attempt->told = route_time_to_tell(exchange_route(exchange), upstream_of(attempt), exchange->deadline,
                                           attempt->started, now);
    attempt->state = ATTEMPT_SENT;
    struct head *head = forward_request_head(exchange, &attempt->permit, attempt->told);
    attempt->lease.stream->must_finish = duration_is_finite(exchange_route(exchange)->finish_within);
    attempt->carried_key = head_value(head, FIELD_IDEMPOTENCY_KEY).length > 0;
    head->websocket = carries_websocket(exchange, attempt);
    if (exchange->record.trace)
        trace_attempt_sent(exchange, attempt, head);
    stream_send_head(attempt->lease.stream, head);
}

/* A refused connection explains itself, but these need an operator and the caller may not be one. */
static void complain(struct exchange *exchange, const struct attempt *attempt)
{
    if (diagnostic_is_due(&exchange->proxy->next_complaint, exchange_now(exchange)))
        diagnose("upstream %s: cannot use %s: %s", upstream_of(attempt)->name.data,
                 attempt->permit.server->label.string, attempt->lease.detail);
}

static void connect_to_server(struct exchange *exchange, struct attempt *attempt)
{
    static const enum reason reasons[] = {
        [LEASE_UNREACHABLE] = REASON_CONNECT_REFUSED,
        [LEASE_TLS_FAILED] = REASON_TLS_FAILED,
        [LEASE_NOT_HTTP2] = REASON_UPSTREAM_INVALID,
        [LEASE_NO_RESOURCES] = REASON_OVERLOADED,
    };
    enum lease_state state = attempt->lease.state;
    if (state == LEASE_GRANTED) {
        send_head(exchange, attempt);
    } else if (state == LEASE_WAITING) {
        await_connection(exchange, attempt);
    } else {
        fail(attempt, reasons[state], state == LEASE_NO_RESOURCES ? CAUSE_FINAL : CAUSE_UNREACHABLE,
             attempt->lease.detail);
        if (state != LEASE_UNREACHABLE)
            complain(exchange, attempt);
    }
}

static void take_response(struct exchange *exchange, struct attempt *attempt, struct head *response)
{
    struct instant now = exchange_now(exchange), all_sent = attempt->lease.stream->all_sent;
    attempt->state = ATTEMPT_ANSWERED;
    attempt->response = response;
    attempt->status = response->status;
    attempt->first_byte = time_since(!instant_is_set(all_sent) ? attempt->sent_at : all_sent, now);
    attempt->disowned = upstream_of(attempt)->trust_delivery &&
                        text_equal(head_value(response, FIELD_CURFEW_DELIVERY), TEXT("not-sent"));

    struct lesson lesson = lesson_of_response(exchange, attempt);
    attempt->outcome = lesson.outcome;
    permit_answered(&attempt->permit, &lesson, now);
}

static void pass_informational(struct exchange *exchange, struct head *head)
{
    bool is_wanted = exchange->client && (head->status != 100 || exchange->awaits_continue);
    exchange->awaits_continue &= head->status != 100;
    if (is_wanted)
        stream_send_head(exchange->client, head);
    else
        head_free(head);
}

static enum retry_cause cause_of_fault(const struct attempt *attempt)
{
    const struct stream *stream = attempt_stream(attempt);
    if (!attempt_was_delivered(attempt))
        return CAUSE_REFUSED;
    return stream->reused && !stream->heard ? CAUSE_STALE_CONNECTION : CAUSE_NO_ANSWER;
}

/* The first of the attempt's own timers to have fired, or REASON_OK. */
static enum reason find_expiry(struct exchange *exchange, const struct attempt *attempt)
{
    const struct route_config *route = exchange_route(exchange);
    const struct stream *stream = attempt_stream(attempt);
    if (exchange_timer_fired(exchange, attempt_finish_limit(exchange, attempt), REASON_DEADLINE_EXCEEDED))
        return REASON_DEADLINE_EXCEEDED;
    if (exchange_timer_fired(exchange, attempt_try_limit(exchange, attempt), REASON_TRY_TIMEOUT))
        return REASON_TRY_TIMEOUT;
    if (attempt_phase(attempt) == PHASE_UPLOAD && exchange_is_idle(exchange, stream, route->idle))
        return REASON_IDLE_TIMEOUT;
    /* Nothing wakes us when the last byte leaves, so until then the timer is set as though it were leaving now. */
    struct instant asked_at = stream->outgoing.ended ? instant_min(stream->all_sent, exchange_now(exchange)) : NEVER;
    if (exchange_timer_fired(exchange, instant_add(asked_at, route->first_byte), REASON_FIRST_BYTE_TIMEOUT))
        return REASON_FIRST_BYTE_TIMEOUT;
    return REASON_OK;
}

static void await_response(struct exchange *exchange, struct attempt *attempt)
{
    struct stream *stream = attempt->lease.stream;
    upload_feed(&exchange->upload, exchange->client, stream, &attempt->fed);
    for (struct head *head; (head = flow_take_head(&stream->incoming));) {
        if (!head_is_informational(head)) {
            take_response(exchange, attempt, head);
            return;
        }
        pass_informational(exchange, head);
    }
    if (stream->fault) {
        struct failure failure = attempt_stream_failure(exchange, attempt, PHASE_RESPONSE);
        fail(attempt, failure.reason, cause_of_fault(attempt), failure.detail);
        return;
    }
    enum reason expiry = exchange->client ? find_expiry(exchange, attempt) : REASON_OK;
    if (expiry != REASON_OK && attempt_awaits_client(exchange, attempt))
        fail(attempt, REASON_CLIENT_TOO_SLOW, CAUSE_FINAL, nullptr);
    else if (expiry == REASON_DEADLINE_EXCEEDED)
        fail(attempt, expiry, CAUSE_FINAL, PAST_FINISH_WITHIN);
    else if (expiry != REASON_OK)
        fail(attempt, expiry, CAUSE_NO_ANSWER, nullptr);
}

void attempt_advance(struct exchange *exchange, struct attempt *attempt)
{
    if (attempt->state == ATTEMPT_CLAIMING)
        claim(exchange, attempt);
    if (attempt->state == ATTEMPT_CONNECTING)
        connect_to_server(exchange, attempt);
    if (attempt->state == ATTEMPT_SENT)
        await_response(exchange, attempt);
}

static void release_permit(struct exchange *exchange, struct attempt *attempt, enum reason reason)
{
    if (exchange->record.trace && attempt->permit.status != PERMIT_RELEASED)
        trace_attempt_ended(exchange, attempt, reason);
    struct lesson lesson = lesson_of_ending(exchange, attempt, reason);
    permit_release(&attempt->permit, &lesson, exchange_now(exchange));
    exchange->record.delivered |= attempt_was_delivered(attempt);
}

void attempt_hold(struct exchange *exchange, struct attempt *attempt)
{
    release_permit(exchange, attempt, REASON_OK);
    stream_read_ahead(attempt->lease.stream);
}

bool attempt_resume(const struct exchange *exchange, struct attempt *attempt)
{
    struct stream *stream = attempt->lease.stream;
    struct instant now = exchange_now(exchange);
    stream->last_moved = now;
    return stream->incoming.ended || (!stream->fault && !instant_reached(attempt_try_limit(exchange, attempt), now));
}

static struct duration span(struct instant from, struct instant to, struct instant now)
{
    return !instant_is_set(from) ? FOREVER : time_since(from, instant_min(to, now));
}

void attempt_record(struct exchange *exchange, const struct attempt *attempt)
{
    struct exchange_record *record = &exchange->record;
    struct instant now = exchange_now(exchange);
    if (record->server != attempt->permit.server) {
        server_release(record->server);
        record->server = attempt->permit.server ? server_retain(attempt->permit.server) : nullptr;
    }
    record->upstream = attempt->permit.leg->upstream;
    record->upstream_status = attempt->status;
    record->told = attempt->told;
    record->queue = span(attempt->created, attempt->started, now);
    record->connect = span(attempt->started, attempt->sent_at, now);
    record->first_byte = attempt->first_byte;
}

void attempt_end(struct exchange *exchange, struct attempt *attempt, enum reason reason)
{
    const struct stream *stream = attempt_stream(attempt);
    exchange->record.cancellations += stream && stream->sent && !stream->incoming.ended && !stream->fault;
    release_permit(exchange, attempt, reason);
    lease_end(&attempt->lease);
    server_release(attempt->permit.server);
    head_free(attempt->response);
    MEMORY_DELETE(attempt);
}
