#include "../../src/proxy/attempt.h"
#include "storm.h"
#include "wire.h"

/* One call under examination. */
struct subject {
    const struct storm *storm;
    const struct call *call;
    const struct dossier *dossier;
    const struct route_config *route;
    const struct exchange_record *record;
    const struct message *response;
    struct instant deadline, ended;
};

#define PROMISE(condition, broken) REQUIRE(condition, "call %zu: %s", subject->call->number, broken)

/* The first moment, from this one on, at which the loop was sure to run. */
static struct instant first_chance(const struct storm *storm, struct instant moment)
{
    int64_t grain = storm->world->weather.grain.ns;
    moment.ns = (moment.ns + grain - 1) & -grain;
    for (size_t i = 0; i < storm->stall_count; i++)
        if (instant_reached(storm->stalls[i].from, moment))
            moment = instant_max(moment, storm->stalls[i].to);
    return moment;
}

static bool is_no_later(struct instant moment, struct instant limit)
{
    return instant_reached(moment, limit);
}

/* Whether whatever curfew wrote was read as soon as the network had carried it. */
static bool was_never_held_up(const struct storm *storm)
{
    return !storm->world->has_been_congested && !storm->has_deafened;
}

static bool was_disturbed(const struct subject *subject)
{
    return subject->call->request.connection->context != nullptr;
}

static void check_one_outcome(const struct subject *subject)
{
    const struct call *call = subject->call;
    bool is_whole = has_happened(subject->response->complete_at);
    PROMISE(call->records <= 1, "it has several records");
    /* The record of a head that never came whole may not name its call. */
    bool was_answered = subject->response->status &&
                        !text_equal(message_field(subject->response, "Curfew-Reason"), TEXT("client_too_slow"));
    PROMISE(call->records == 1 || (!call->deliveries && !was_answered), "it has no record");
    if (call->records == 0)
        return;
    if (subject->response->status && !subject->dossier->is_grpc)
        PROMISE(subject->response->status == subject->record->status, "its record has another status");
    enum reason reason = subject->record->outcome.reason;
    bool failed_to_greet = subject->record->outcome.phase == PHASE_CONNECT;
    PROMISE(reason != REASON_BAD_REQUEST && (reason != REASON_UPSTREAM_INVALID || failed_to_greet),
            "valid HTTP was called invalid");
    if (was_disturbed(subject))
        return;
    PROMISE(reason != REASON_CLIENT_LEFT, "its client is said to have left");
    PROMISE(is_whole || subject->record->outcome.phase == PHASE_BODY, "its reply was lost");
}

static void check_budget(const struct subject *subject)
{
    const struct budget_rules *rules = &subject->route->budget;
    struct duration asked = subject->dossier->asked, allowed = rules->budget;
    if (duration_is_finite(asked))
        allowed = duration_min(duration_subtract(asked, rules->reply_margin), rules->max_budget);
    PROMISE(subject->record->budget.ns == allowed.ns, "it was given the wrong budget");
    PROMISE(is_no_later(subject->call->began_at, subject->record->began), "its clock started before it did");
}

static void check_not_late(const struct subject *subject)
{
    /* A head that is itself late is answered when it has come. */
    if (subject->record->outcome.phase == PHASE_ARRIVAL && subject->record->outcome.reason != REASON_OK)
        return;
    struct instant limit = first_chance(subject->storm, subject->deadline);
    if (!duration_is_finite(subject->route->finish_within))
        PROMISE(is_no_later(subject->ended, limit), "it ended after its deadline");
    if (subject->response->status && was_never_held_up(subject->storm))
        PROMISE(is_no_later(subject->response->offered_at, limit), "its reply came after its deadline");
}

static void check_not_early(const struct subject *subject)
{
    const struct route_config *route = subject->route;
    enum phase phase = subject->record->outcome.phase;
    bool is_unsent = phase == PHASE_ARRIVAL || phase == PHASE_QUEUE || phase == PHASE_CONNECT;
    struct duration useless =
        is_unsent ? duration_add(subject->dossier->upstream.margin, route->budget.min_budget) : seconds(0);
    const struct duration shortest[REASON_COUNT] = {
        [REASON_DEADLINE_EXCEEDED] = duration_subtract(subject->record->budget, useless),
        [REASON_TRY_TIMEOUT] = duration_subtract(route->retry.try_timeout, useless),
        [REASON_CONNECT_TIMEOUT] = subject->dossier->upstream.connect_timeout,
        [REASON_FIRST_BYTE_TIMEOUT] = route->first_byte,
        [REASON_IDLE_TIMEOUT] = route->idle,
    };
    PROMISE(!duration_less(subject->record->elapsed, shortest[subject->record->outcome.reason]), "a timer fired early");
}

static void check_told(const struct subject *subject, const struct delivery *delivery)
{
    const struct route_config *route = subject->route;
    struct instant offered = delivery_request(delivery)->offered_at;
    struct duration told = milliseconds(delivery_told(delivery));
    struct duration left = duration_min(time_until(subject->deadline, offered), route->retry.try_timeout);
    PROMISE(!instant_reached(subject->deadline, offered), "it was sent after its deadline");
    PROMISE(is_no_later(offered, subject->ended), "it was sent after it had ended");
    PROMISE(!duration_less(told, route->budget.min_budget), "it was sent with less than min_budget");
    left = duration_is_finite(route->finish_within) ? route->finish_within : left;
    PROMISE(!duration_less(left, duration_add(told, subject->dossier->upstream.margin)),
            "it was told more than was left");
}

static void check_cancellation(const struct subject *subject, const struct delivery *delivery)
{
    const struct storm *storm = subject->storm;
    const struct weather *weather = &storm->world->weather;
    struct instant cut = delivery->conversation.cut_at;
    if (has_happened(delivery->answered_at) || delivery->was_refused || !was_never_held_up(storm))
        return;
    struct instant sent = first_chance(storm, subject->ended);
    struct instant arrives = instant_add(sent, duration_add(weather->latency, weather->jitter));
    PROMISE(is_no_later(cut, first_chance(storm, arrives)), "its upstream was left working for nobody");

    bool only_curfew_could_cut =
        storm->faults == 0 && delivery->origin->protocol == HTTP1 && delivery->answer.ending <= THEN_STALL;
    if (duration_is_finite(subject->route->finish_within) && only_curfew_could_cut)
        PROMISE(
            instant_reached(instant_add(delivery_request(delivery)->offered_at, subject->route->finish_within), cut),
            "its work was cancelled before finish_within");
}

static void check_repetition(const struct subject *subject)
{
    const struct route_config *route = subject->route;
    bool is_safe = strcmp(subject->call->request.method, "POST") != 0 || route->idempotent ||
                   (route->retry.keyed_writes && subject->dossier->has_key);
    unsigned count = subject->call->delivery_count;
    PROMISE(is_safe || count <= 1, "a write was delivered twice");
    PROMISE(count <= (route->retry.enabled ? route->retry.attempts : 2) * (1 + route->fallback.count),
            "it was delivered more often than its route allows");
    bool claims_not_sent = text_equal(message_field(subject->response, "Curfew-Delivery"), TEXT("not-sent"));
    PROMISE(count == 0 || subject->call->conversation.reset_code != NGHTTP2_REFUSED_STREAM,
            "it was refused, and yet delivered");
    PROMISE(count == 0 || (subject->record->delivered && !claims_not_sent), "not-sent was claimed falsely");
}

static void check_request_body(const struct subject *subject, const struct delivery *delivery)
{
    const struct message *heard = delivery_request(delivery);
    const struct request *request = &subject->call->request;
    PROMISE(message_body_is_from(heard, subject->call->conversation.tag),
            "its upstream got bytes that are not its own");
    if (has_happened(heard->complete_at))
        PROMISE(request->ending == THEN_FINISH && buffer_length(&heard->body) == request->body.size,
                "its body was cut and looks complete");
}

static void check_response_body(const struct subject *subject)
{
    const struct message *response = subject->response;
    if (!response->status || message_field(response, DELIVERY_FIELD).length == 0) {
        PROMISE(!response->status || message_field(response, "Curfew-Reason").length, "its reply gives no reason");
        return;
    }
    const struct delivery *source = subject->call->deliveries;
    while (source && (int64_t)source->number != message_number(response, DELIVERY_FIELD))
        source = source->earlier;
    PROMISE(source && message_body_is_from(response, source->conversation.tag), "it got another request's response");
    bool ends_in_error = message_number(response, "grpc-status") > 0;
    if (has_happened(response->complete_at) && !subject->call->conversation.expects_no_body && !ends_in_error)
        PROMISE(source->answer.ending == THEN_FINISH && buffer_length(&response->body) == source->answer.body.size,
                "its response was cut and looks complete");
}

static void check_times(const struct subject *subject)
{
    check_budget(subject);
    check_not_late(subject);
    check_not_early(subject);
    for (const struct delivery *delivery = subject->call->deliveries; delivery; delivery = delivery->earlier) {
        check_told(subject, delivery);
        check_cancellation(subject, delivery);
    }
}

void storm_check_call(const struct storm *storm, const struct call *call)
{
    const struct dossier *dossier = &storm->dossiers[call->number];
    const struct subject subject = {
        .storm = storm,
        .call = call,
        .dossier = dossier,
        .route = &dossier->route,
        .record = &call->record,
        .response = call_response(call),
        .deadline = instant_add(call->record.began, call->record.budget),
        .ended = instant_add(call->record.began, call->record.elapsed),
    };
    check_response_body(&subject);
    for (const struct delivery *delivery = call->deliveries; delivery; delivery = delivery->earlier)
        check_request_body(&subject, delivery);
    if (dossier->was_routed)
        check_repetition(&subject);
    if (dossier->was_routed && !dossier->route.observe)
        check_times(&subject);
    check_one_outcome(&subject);
}

static void wake_wire(const struct stream *stream)
{
    if (stream && stream->wire)
        task_wake(stream->wire);
}

static bool waits_for_window(const struct stream *stream, bool is_http2)
{
    return is_http2 && stream && !flow_has_room(&stream->outgoing);
}

/*
 * Two of an exchange's alarms are set by an estimate, and a newer one might bring them forward: how long its queue
 * will take, and whether bytes that left a shared connection were its own.
 */
static void wake_exchange(struct exchange *exchange)
{
    const struct attempt *attempts[] = {exchange->course.running[0], exchange->course.running[1], exchange->chosen};
    bool is_http2 = exchange->record.request->version == HTTP_2;
    bool is_queued = false, is_blocked = waits_for_window(exchange->client, is_http2);
    wake_wire(is_http2 ? exchange->client : nullptr);
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        if (!attempts[i])
            continue;
        const struct permit *permit = &attempts[i]->permit;
        is_queued |= permit->status == PERMIT_QUEUED && ticket_verdict(&permit->ticket) == ADMISSION_WAIT;
        is_blocked |=
            waits_for_window(attempt_stream(attempts[i]), permit->server && permit->server->destination.http2);
        wake_wire(attempt_stream(attempts[i]));
    }
    if (!is_queued && !(is_blocked && duration_is_finite(exchange_route(exchange)->idle)))
        task_wake(&exchange->task);
}

/* A request that is pipelined behind one under way may be read now or when its turn comes. */
static bool may_read_ahead(const struct storm *storm, const struct transport *transport)
{
    LIST_FOR_EACH (node, &storm->hop->proxy.exchanges) {
        const struct stream *client = CONTAINER_OF(node, struct exchange, node)->client;
        if (client && client->wire == transport->owner && client->incoming.ended)
            return transport_can_fill(transport) && !transport->peer_closed;
    }
    return false;
}

/* A pool that a reload closes does not tell a link whose socket is full. That one closes when it is next woken. */
static bool may_be_unwanted(const struct storm *storm, const struct wire_end *end)
{
    bool is_link = end->other && CONTAINER_OF(end->other->transport.owner, struct speaker, task)->welcome;
    return storm->has_reloaded && is_link && !end->transport.writable;
}

void storm_check_rest(struct world *world)
{
    const struct storm *storm = world->context;
    void (*before_turn)(struct world *) = world->before_turn;
    uint64_t movements = world->movements;
    LIST_FOR_EACH (node, &world->ends) {
        const struct wire_end *end = CONTAINER_OF(node, struct wire_end, node);
        if (!end->is_scripted && !may_read_ahead(storm, &end->transport) && !may_be_unwanted(storm, end))
            task_wake(end->transport.owner);
    }
    LIST_FOR_EACH (node, &storm->hop->proxy.exchanges)
        wake_exchange(CONTAINER_OF(node, struct exchange, node));
    world->before_turn = nullptr;
    world_settle(world);
    world->before_turn = before_turn;
    REQUIRE(world->movements == movements, "a wake-up was missed");
}
