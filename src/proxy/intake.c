/* An exchange before its first attempt: its terms, the body that finish_within needs whole, and its deputy. */
#include "curfew/proxy/terms.h"
#include "forward.h"
#include "measure.h"
#include "reply.h"

constexpr int ALWAYS_REPLAYABLE = 64 << 10;
constexpr int MOST_KEPT_WITHOUT_RETRIES = 1 << 20;
constexpr int LONGEST_REQUEST_ID = 128;

#define BUDGET_WITHOUT_A_ROUTE seconds(5)

static enum exchange_state refuse(struct exchange *exchange, enum reason reason, enum phase phase)
{
    return exchange_fail(exchange, (struct failure){reason, phase, nullptr});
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
    text_write_hex(id, random_next(random));
    text_write_hex(id + sizeof id / 2, random_next(random));
    head_set(request, FIELD_X_REQUEST_ID, (struct text){id, sizeof id});
}

/* Beyond a small amount, a body is kept only where the route could use it again. */
static uint64_t choose_keep_limit(const struct exchange *exchange)
{
    const struct route_config *route = exchange_route(exchange);
    bool may_repeat = route->retry.enabled || route->hedge.mode != HEDGE_NONE || route->fallback.count;
    bool is_safe = exchange->idempotent || route->retry.keyed_writes;
    uint64_t limit = route->max_body == NO_SIZE_LIMIT ? ALWAYS_REPLAYABLE : route->max_body;
    if (!may_repeat || !is_safe)
        limit = size_min(limit, MOST_KEPT_WITHOUT_RETRIES);
    int64_t declared = exchange->record.request->content_length;
    return declared != LENGTH_UNKNOWN && (uint64_t)declared > limit ? 0 : limit;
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
}

static bool has_time_for_an_attempt(struct exchange *exchange)
{
    const struct route_config *route = exchange_route(exchange);
    return budget_fits_attempt(&route->budget, exchange->deadline, exchange_now(exchange), route->upstream->margin) ||
           !exchange_enforces(exchange, REASON_DEADLINE_EXCEEDED);
}

static enum exchange_state begin_attempts(struct exchange *exchange)
{
    if (!has_time_for_an_attempt(exchange))
        return refuse(exchange, REASON_DEADLINE_EXCEEDED, PHASE_ARRIVAL);
    course_begin(exchange);
    return EXCHANGE_ATTEMPTING;
}

static void hire_deputy(struct exchange *exchange, struct terms *terms)
{
    struct deputy_source *source = exchange->proxy->deputies;
    struct exchange_record *record = &exchange->record;
    if (exchange_config(exchange)->receipt_store.kind == STORE_NONE || terms->refusal.reason == REASON_BAD_REQUEST)
        return;
    exchange->deputy = source->hire(source, exchange->pin->generation, record, &exchange->task, exchange->deadline);
    if (!exchange->deputy)
        return;
    /* The deputy promises that the request is sent once, whatever its method. */
    exchange->idempotent = false;
    if (exchange->deputy->needs_no_route) {
        record->route = nullptr;
        record->budget = FOREVER;
        exchange->deadline = instant_add(record->began, BUDGET_WITHOUT_A_ROUTE);
        terms->refusal.reason = REASON_OK;
    }
}

/* REASON_OK if nothing in the head, or in how it came, stands in the request's way. */
static struct failure examine(struct exchange *exchange)
{
    const struct exchange_record *record = &exchange->record;
    struct failure failure;
    if (exchange->client->fault != STREAM_CLOSED && exchange_client_failed(exchange, PHASE_ARRIVAL, &failure))
        return failure;
    struct terms terms = terms_of_request(exchange_config(exchange), record->request, exchange->task.scheduler->clock,
                                          time_since(record->began, exchange_now(exchange)));
    if (terms.choice.route)
        accept_terms(exchange, &terms);
    hire_deputy(exchange, &terms);
    if (record->route)
        measure_start(exchange);

    if (exchange_client_failed(exchange, PHASE_ARRIVAL, &failure))
        return failure;
    if (record->peer.surplus)
        return (struct failure){REASON_OVERLOADED, PHASE_ARRIVAL, "this proxy is at limits.connections"};
    if (terms.refusal.reason == REASON_BAD_DEADLINE && !exchange_enforces(exchange, REASON_BAD_DEADLINE))
        terms.refusal.reason = REASON_OK;
    if (terms.refusal.reason != REASON_OK || !record->route)
        return terms.refusal;
    bool head_came_late = terms.allowed.ns > 0 && instant_reached(exchange->deadline, exchange->head_complete);
    bool is_too_slow = head_came_late && exchange_enforces(exchange, REASON_CLIENT_TOO_SLOW);
    return (struct failure){is_too_slow ? REASON_CLIENT_TOO_SLOW : REASON_OK, PHASE_ARRIVAL, nullptr};
}

enum exchange_state intake_arrive(struct exchange *exchange)
{
    struct head *request = exchange->record.request;
    exchange->rpc = rpc_protocol_of_request(request);
    ensure_request_id(request, &exchange->proxy->random);
    buffer_shrink(&request->records);
    struct failure failure = examine(exchange);
    if (failure.reason != REASON_OK)
        return exchange_fail(exchange, failure);
    if (!exchange->record.route)
        return EXCHANGE_CONSULTING;

    uint64_t hops;
    if (forward_hops_left(request, &hops) && hops == 0) {
        reply_as_last_hop(exchange);
        return EXCHANGE_OVER;
    }
    bool collects = duration_is_finite(exchange_route(exchange)->finish_within) && has_time_for_an_attempt(exchange);
    return collects ? EXCHANGE_COLLECTING : begin_attempts(exchange);
}

static void invite_body(struct exchange *exchange)
{
    struct head *invitation = head_new();
    invitation->status = 100;
    stream_send_head(exchange->client, invitation);
    exchange->awaits_continue = false;
}

enum exchange_state intake_collect(struct exchange *exchange)
{
    struct failure failure;
    if (exchange_client_failed(exchange, PHASE_UPLOAD, &failure))
        return exchange_fail(exchange, failure);
    upload_collect(&exchange->upload, exchange->client);
    if (exchange->upload.ended)
        return exchange->deputy ? EXCHANGE_CONSULTING : begin_attempts(exchange);
    if (exchange->awaits_continue)
        invite_body(exchange);
    if (exchange_timer_fired(exchange, exchange->deadline, REASON_CLIENT_TOO_SLOW) ||
        exchange_is_idle(exchange, nullptr, exchange_route(exchange)->idle))
        return refuse(exchange, REASON_CLIENT_TOO_SLOW, PHASE_UPLOAD);
    return EXCHANGE_COLLECTING;
}

enum exchange_state intake_consult(struct exchange *exchange)
{
    struct exchange_record *record = &exchange->record;
    struct failure failure;
    if (exchange_client_failed(exchange, PHASE_QUEUE, &failure))
        return exchange_fail(exchange, failure);
    bool time_is_up =
        exchange_await(exchange, record->route ? exchange_enforced_deadline(exchange) : exchange->deadline);
    struct ruling ruling = exchange->deputy->rule(exchange->deputy, buffer_text(&exchange->upload.kept), time_is_up);
    if (ruling.kind == RULING_PENDING)
        return EXCHANGE_CONSULTING;
    if (ruling.kind == RULING_FORWARD)
        return begin_attempts(exchange);

    if (!record->route && ruling.route) {
        record->route = ruling.route;
        measure_start(exchange);
    }
    record->delivered = ruling.delivered;
    if (ruling.kind == RULING_OWN_REPLY)
        return exchange_fail(exchange, ruling.outcome);
    record->outcome = ruling.outcome;
    reply_with_answer(exchange, &ruling.answer);
    return EXCHANGE_OVER;
}
