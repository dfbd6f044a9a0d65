/* Decides which attempts an exchange makes. A retry, a hedge and a fallback differ only in when and where they start.
 */
#include "attempt.h"
#include "curfew/base/calendar.h"
#include "curfew/config/apply.h"
#include "curfew/config/rungs.h"
#include "curfew/policy/budget.h"

static const struct leg *current_leg(const struct exchange *exchange)
{
    return &exchange->record.route->legs.items[exchange->course.leg];
}

static bool leg_fits(const struct exchange *exchange, const struct leg *leg)
{
    return budget_fits_attempt(&exchange_route(exchange)->budget, exchange_enforced_deadline(exchange),
                               exchange_now(exchange), leg->upstream->config->margin);
}

static struct attempt *any_running(const struct course *course)
{
    return course->running[0] ? course->running[0] : course->running[1];
}

static void begin_leg(struct exchange *exchange, uint16_t leg)
{
    struct course *course = &exchange->course;
    *course = (struct course){
        .held = course->held,
        .worst = course->worst,
        .leg = leg,
        .next_start = exchange_now(exchange),
        .next_is_counted = true,
        .hedge_at = NEVER,
    };
}

void course_begin(struct exchange *exchange)
{
    begin_leg(exchange, 0);
}

static enum phase course_phase(const struct exchange *exchange)
{
    const struct course *course = &exchange->course;
    enum phase furthest = PHASE_ARRIVAL;
    for (size_t i = 0; i < MOST_AT_ONCE; i++)
        if (course->running[i] && attempt_phase(course->running[i]) > furthest)
            furthest = attempt_phase(course->running[i]);
    return furthest == PHASE_ARRIVAL && course->tries + course->leg > 0 ? PHASE_BACKOFF : furthest;
}

void course_end(struct exchange *exchange, struct attempt *survivor, enum reason reason)
{
    struct course *course = &exchange->course;
    struct attempt **slots[] = {&course->running[1], &course->running[0], &course->held};
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        struct attempt *attempt = *slots[i];
        *slots[i] = nullptr;
        if (!attempt || attempt == survivor)
            continue;
        if (!survivor && slots[i] != &course->held)
            attempt_record(exchange, attempt);
        attempt_end(exchange, attempt, reason);
    }
}

static void start_next(struct exchange *exchange)
{
    struct course *course = &exchange->course;
    const struct leg *leg = current_leg(exchange);
    course->running[0] = attempt_new(exchange, leg, course->tries > 0, course->next_needs_new_connection);
    course->tries += course->next_is_counted;
    course->next_start = NEVER;
    if (!course->hedged &&
        route_may_hedge(exchange_route(exchange), exchange->idempotent, exchange->record.request->websocket))
        course->hedge_at = instant_add(exchange_now(exchange), leg_hedge_delay(leg, &exchange_route(exchange)->hedge));
}

static bool start_hedge(struct exchange *exchange)
{
    struct course *course = &exchange->course;
    const struct leg *leg = current_leg(exchange);
    const struct attempt *first = course->running[0];
    if (!first || course->running[1] || !exchange_await(exchange, course->hedge_at))
        return false;
    /* Two attempts cannot share a body that is still arriving. The hedge waits for its end. */
    if (first->state == ATTEMPT_SENT ? !exchange->upload.ended : !flow_is_drained(&exchange->client->incoming))
        return false;
    course->hedge_at = NEVER;
    if (!upload_is_replayable(&exchange->upload) ||
        course->tries >= retry_most_tries_with_hedge(&exchange_route(exchange)->retry) || !leg_fits(exchange, leg) ||
        !upstream_allow_hedge(leg->upstream, exchange_now(exchange)))
        return false;
    course->running[1] = attempt_new(exchange, leg, true, false);
    course->hedged = true;
    course->tries++;
    exchange->record.hedges++;
    return true;
}

static bool is_worth_another_try(const struct exchange *exchange, const struct head *response)
{
    const struct route_config *route = exchange_route(exchange);
    if (!route->retry.enabled && !route->fallback.count && !exchange->course.hedged)
        return false;
    return status_set_has(&route->retry.statuses, response->status) || rpc_grpc_status(response) == GRPC_UNAVAILABLE;
}

static struct duration read_retry_after(const struct exchange *exchange, struct text value)
{
    struct duration wait = {};
    struct wall_time date;
    if (!duration_parse_decimal(value, seconds(1), &wait) && calendar_parse_http(value, &date))
        wait = duration_subtract((struct duration){date.ns},
                                 (struct duration){scheduler_wall_time(exchange->task.scheduler).ns});
    return wait;
}

static void read_advice(const struct exchange *exchange, const struct head *response, struct retry_facts *facts)
{
    struct duration wait = {};
    facts->vetoed |=
        head_has(response, FIELD_CURFEW_ATTEMPTS) || head_lists(response, FIELD_X_SHOULD_RETRY, TEXT("false"));
    /* In gRPC a pushback that is negative or unreadable means "do not retry". */
    if (head_has(response, FIELD_GRPC_RETRY_PUSHBACK_MS))
        facts->vetoed |=
            !duration_parse_decimal(head_value(response, FIELD_GRPC_RETRY_PUSHBACK_MS), milliseconds(1), &wait);
    else if (!duration_parse_decimal(head_value(response, FIELD_RETRY_AFTER_MS), milliseconds(1), &wait))
        wait = read_retry_after(exchange, head_value(response, FIELD_RETRY_AFTER));
    facts->pushback = duration_max(facts->pushback, wait);
}

/* Where no deadline is enforced, a server's "come back tomorrow" must still not hold the caller until then. */
static struct instant retry_horizon(const struct exchange *exchange, struct duration shortest_attempt)
{
    const struct route_config *route = exchange_route(exchange);
    struct duration patience = duration_is_finite(route->budget.budget) ? route->budget.budget : route->first_byte;
    struct instant deadline = exchange_enforced_deadline(exchange);
    return instant_is_set(deadline) ? deadline
                                    : instant_add(exchange_now(exchange), duration_add(patience, shortest_attempt));
}

static struct retry_facts gather_facts(struct exchange *exchange, const struct attempt *attempt)
{
    const struct course *course = &exchange->course;
    struct upstream *upstream = current_leg(exchange)->upstream;
    struct retry_facts facts = {
        .cause = attempt->response ? CAUSE_STATUS : attempt->cause,
        .delivered = attempt_was_delivered(attempt),
        .idempotent = exchange->idempotent,
        .has_key = attempt->carried_key,
        .replayable = upload_is_replayable(&exchange->upload),
        .has_untried_server = attempt->cause == CAUSE_UNREACHABLE && upstream_has_untried(upstream, course->tried),
        .repeated_stale = course->repeated_stale,
        .tries = course->tries,
        .refusals = course->refusals,
        .shortest_attempt = route_shortest_attempt(exchange_route(exchange), upstream->config),
    };
    facts.deadline = retry_horizon(exchange, facts.shortest_attempt);
    if (attempt->response)
        read_advice(exchange, attempt->response, &facts);
    /* Of an attempt and its hedge, the one that failed first has not been heard yet. */
    if (course->hedged && course->held && course->held->permit.leg == attempt->permit.leg)
        read_advice(exchange, course->held->response, &facts);
    return facts;
}

static bool plan_retry(struct exchange *exchange, const struct attempt *attempt)
{
    struct course *course = &exchange->course;
    struct instant now = exchange_now(exchange);
    struct retry_facts facts = gather_facts(exchange, attempt);
    struct retry_decision decision =
        retry_decide(&exchange_route(exchange)->retry, &facts, now, &exchange->proxy->random);
    if (!retry_verdict_is_yes(decision.verdict) ||
        (decision.verdict == RETRY_AFTER_BACKOFF && !upstream_allow_retry(current_leg(exchange)->upstream, now)))
        return false;
    course->next_start = instant_add(now, decision.backoff);
    course->next_is_counted = decision.verdict != RETRY_ELSEWHERE;
    course->next_needs_new_connection = decision.verdict == RETRY_ON_NEW_CONNECTION;
    course->repeated_stale |= decision.verdict == RETRY_ON_NEW_CONNECTION;
    course->refusals += facts.cause == CAUSE_REFUSED;
    exchange->record.retries++;
    return true;
}

static bool plan_fallback(struct exchange *exchange, const struct attempt *attempt)
{
    const struct route *route = exchange->record.route;
    bool is_safe = exchange->idempotent || !(exchange->record.delivered || attempt_was_delivered(attempt));
    bool is_upstreams_fault = attempt->response || reason_info(attempt->failure.reason)->status >= 500;
    if (!is_safe || !is_upstreams_fault || !upload_is_replayable(&exchange->upload))
        return false;
    for (size_t next = exchange->course.leg + 1; next < route->legs.count; next++) {
        if (leg_fits(exchange, &route->legs.items[next])) {
            begin_leg(exchange, (uint16_t)next);
            return true;
        }
    }
    return false;
}

/* What happened to a request that arrived says more than why a later one could not be sent. */
static unsigned usefulness(struct failure failure)
{
    if (failure.reason == REASON_OK)
        return 0;
    return failure.phase == PHASE_QUEUE ? 1 : failure.phase == PHASE_CONNECT ? 2 : 3;
}

static void drop_held(struct exchange *exchange)
{
    if (exchange->course.held)
        attempt_end(exchange, exchange->course.held, REASON_OK);
    exchange->course.held = nullptr;
}

static void set_aside(struct exchange *exchange, struct attempt *attempt)
{
    struct course *course = &exchange->course;
    /* An earlier refusal would tell the caller that nothing happened, and now something may have. */
    if (attempt->response || (!exchange->idempotent && attempt_was_delivered(attempt)))
        drop_held(exchange);
    if (attempt->response) {
        attempt_hold(exchange, attempt);
        course->held = attempt;
        return;
    }
    if (usefulness(attempt->failure) >= usefulness(course->worst)) {
        course->worst = attempt->failure;
        attempt_record(exchange, attempt);
    }
    attempt_end(exchange, attempt, attempt->failure.reason);
}

static enum exchange_state choose(struct exchange *exchange, struct attempt *attempt)
{
    const struct attempt *first = exchange->course.running[0];
    if (first && attempt->outcome == TICKET_ANSWERED && exchange_route(exchange)->hedge.mode == HEDGE_AUTO)
        leg_record_hedge_latency(first->permit.leg, time_since(first->created, exchange_now(exchange)));
    course_end(exchange, attempt, REASON_OK);
    return relay_begin(exchange, attempt);
}

/* These end the exchange whatever other attempts have found or might find. */
static bool is_decisive(const struct exchange *exchange, const struct attempt *attempt)
{
    enum reason reason = attempt->failure.reason;
    return reason == REASON_CLIENT_TOO_SLOW || attempt_is_protected(exchange, attempt) ||
           (reason == REASON_DEADLINE_EXCEEDED && instant_is_set(attempt->sent_at));
}

static enum exchange_state handle_result(struct exchange *exchange, size_t slot)
{
    struct course *course = &exchange->course;
    struct attempt *attempt = course->running[slot];
    if (attempt->response && !is_worth_another_try(exchange, attempt->response))
        return choose(exchange, attempt);
    if (!attempt->response && is_decisive(exchange, attempt))
        return exchange_fail(exchange, attempt->failure);

    course->running[slot] = nullptr;
    bool goes_on = any_running(course) || plan_retry(exchange, attempt) || plan_fallback(exchange, attempt);
    if (attempt->response && !goes_on)
        return choose(exchange, attempt);
    struct failure failure = attempt->failure;
    set_aside(exchange, attempt);
    if (goes_on)
        return EXCHANGE_ATTEMPTING;
    if (course->held && attempt_resume(exchange, course->held))
        return choose(exchange, course->held);
    return exchange_fail(exchange, failure.reason == REASON_DEADLINE_EXCEEDED ? failure : course->worst);
}

static bool has_whole_response(const struct course *course)
{
    for (size_t i = 0; i < MOST_AT_ONCE; i++) {
        const struct stream *stream = course->running[i] ? attempt_stream(course->running[i]) : nullptr;
        if (stream && stream->incoming.ended)
            return true;
    }
    return false;
}

static enum exchange_state expire(struct exchange *exchange)
{
    const struct attempt *attempt = any_running(&exchange->course);
    bool is_clients_fault = attempt && attempt_awaits_client(exchange, attempt);
    enum reason reason = is_clients_fault ? REASON_CLIENT_TOO_SLOW : REASON_DEADLINE_EXCEEDED;
    return exchange_fail(exchange, (struct failure){reason, course_phase(exchange), nullptr});
}

/* Returns the slot of an attempt that has a result, or MOST_AT_ONCE. */
static size_t advance_attempts(struct exchange *exchange)
{
    for (size_t slot = 0; slot < MOST_AT_ONCE; slot++) {
        struct attempt *attempt = exchange->course.running[slot];
        if (!attempt)
            continue;
        attempt_advance(exchange, attempt);
        if (attempt->state == ATTEMPT_FAILED || (attempt->response && !attempt_is_withheld(exchange, attempt)))
            return slot;
    }
    return MOST_AT_ONCE;
}

/* Whether the caller would now rather have a 202. It gets one only for work that has really gone out. */
static bool is_time_to_accept(struct exchange *exchange)
{
    const struct attempt *attempt = exchange->course.running[0];
    struct instant accept_at = exchange->deputy->accept_at;
    if (!instant_is_set(accept_at) || !attempt || !instant_is_set(attempt->sent_at) ||
        !exchange_await(exchange, instant_min(accept_at, exchange_enforced_deadline(exchange))))
        return false;
    /* The wire wakes nobody when it writes. */
    if (!attempt_was_delivered(attempt))
        exchange_await(exchange, instant_add(exchange_now(exchange), milliseconds(1)));
    return attempt_was_delivered(attempt);
}

/* What ends the wait for a deputised exchange besides the deadline, since its response may be here and withheld. */
static struct failure find_deputys_limit(struct exchange *exchange)
{
    const struct attempt *attempt = exchange->course.running[0];
    struct failure failure = {REASON_OK, course_phase(exchange), nullptr};
    if (is_time_to_accept(exchange))
        failure.reason = REASON_ACCEPTED;
    else if (attempt &&
             exchange_timer_fired(exchange, attempt_finish_limit(exchange, attempt), REASON_DEADLINE_EXCEEDED))
        failure = (struct failure){REASON_DEADLINE_EXCEEDED, failure.phase, PAST_FINISH_WITHIN};
    else if (attempt && attempt->response && !attempt_stream(attempt)->incoming.ended)
        failure = relay_find_cut(exchange, attempt);
    return failure;
}

/* When the worker has nothing else to do, the upstream hears that its work is unwanted before the books are closed. */
static bool cancel_first(struct exchange *exchange)
{
    const struct attempt *attempt = exchange->course.running[0];
    struct stream *stream = attempt ? attempt_stream(attempt) : nullptr;
    if (!stream || stream->doomed || stream->must_finish || !stream->sent || !task_is_alone(&exchange->task))
        return false;
    stream_doom(stream);
    return true;
}

enum exchange_state course_advance(struct exchange *exchange)
{
    struct course *course = &exchange->course;
    struct failure failure;
    if (exchange_client_failed(exchange, course_phase(exchange), &failure))
        return failure.reason == REASON_CLIENT_LEFT && cancel_first(exchange) ? EXCHANGE_ATTEMPTING
                                                                              : exchange_fail(exchange, failure);

    for (;;) {
        bool is_late = exchange_timer_fired(exchange, exchange->deadline, REASON_DEADLINE_EXCEEDED);
        if (!is_late && exchange_await(exchange, course->next_start))
            start_next(exchange);
        /* An answer that is already here in full is better than a 504 sent at the same moment. */
        size_t slot = !is_late || has_whole_response(course) ? advance_attempts(exchange) : MOST_AT_ONCE;
        if (slot < MOST_AT_ONCE) {
            enum exchange_state state = handle_result(exchange, slot);
            if (state != EXCHANGE_ATTEMPTING)
                return state;
        } else if (exchange->deputy && (failure = find_deputys_limit(exchange)).reason != REASON_OK) {
            return exchange_fail(exchange, failure);
        } else if (is_late) {
            return expire(exchange);
        } else if (!start_hedge(exchange)) {
            return EXCHANGE_ATTEMPTING;
        }
    }
}
