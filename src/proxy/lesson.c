#include "lesson.h"

static struct duration longest_wait(const struct route_config *route)
{
    return duration_min(route->budget.budget, duration_min(route->retry.try_timeout, route->first_byte));
}

struct lesson lesson_of_response(const struct exchange *exchange, const struct attempt *attempt)
{
    const struct head *response = attempt->response;
    struct lesson lesson = {TICKET_ANSWERED, EVIDENCE_ANSWERED, attempt->first_byte,
                            longest_wait(exchange_route(exchange))};
    int grpc_status = rpc_grpc_status(response);
    if (attempt_ran_out(exchange, attempt, response)) {
        lesson.outcome = TICKET_MISSED;
        lesson.evidence = EVIDENCE_SILENT;
    } else if ((response->status >= 500 && response->status != 501) || grpc_status == GRPC_UNAVAILABLE) {
        lesson.outcome = TICKET_FAILED;
        lesson.evidence = EVIDENCE_ERROR;
    } else if (response->status == 429 || grpc_status == GRPC_RESOURCE_EXHAUSTED) {
        lesson.outcome = TICKET_FAILED;
        lesson.evidence = EVIDENCE_DECLINED;
    }
    return lesson;
}

static struct lesson lesson_of_silence(const struct exchange *exchange, const struct attempt *attempt,
                                       enum reason reason)
{
    struct lesson lesson = {.outcome = TICKET_SUPERSEDED, .longest_wait = longest_wait(exchange_route(exchange))};
    const struct stream *stream = attempt_stream(attempt);
    bool was_sent = instant_is_set(attempt->sent_at);
    bool is_queued = attempt->permit.status == PERMIT_QUEUED;
    struct instant since = was_sent ? stream->all_sent : attempt->started;
    if (was_sent && !instant_is_set(since) && !attempt_awaits_client(exchange, attempt))
        since = stream->last_moved;
    lesson.elapsed = time_since(since, exchange_now(exchange));
    lesson.evidence = lesson.elapsed.ns ? EVIDENCE_SILENT : EVIDENCE_NONE;
    if (!was_sent && !is_queued)
        lesson.outcome = TICKET_UNSENT;
    else if (reason_is_expiry(reason))
        lesson.outcome = TICKET_MISSED;
    else if (reason == REASON_CLIENT_LEFT && (is_queued || lesson.elapsed.ns))
        lesson.outcome = TICKET_ABANDONED;
    return lesson;
}

struct lesson lesson_of_ending(const struct exchange *exchange, const struct attempt *attempt, enum reason reason)
{
    if (attempt->status)
        return (struct lesson){.outcome = attempt->outcome};
    if (attempt->state != ATTEMPT_FAILED)
        return lesson_of_silence(exchange, attempt, reason);
    if (attempt->cause == CAUSE_UNREACHABLE)
        return (struct lesson){.outcome = TICKET_UNSENT, .evidence = EVIDENCE_UNREACHABLE};
    if (reason_is_expiry(attempt->failure.reason))
        return lesson_of_silence(exchange, attempt, attempt->failure.reason);
    if (attempt->cause == CAUSE_NO_ANSWER)
        return (struct lesson){.outcome = TICKET_FAILED, .evidence = EVIDENCE_ERROR};
    return (struct lesson){.outcome = attempt_was_delivered(attempt) ? TICKET_SUPERSEDED : TICKET_UNSENT};
}
