#include "curfew/proxy/trace.h"

#include <inttypes.h>
#include <stdio.h>

#include "curfew/base/memory.h"
#include "curfew/http/trace_context.h"
#include "trace_attempt.h"

/* An id of all zeroes is invalid. */
static struct span_id random_id(struct random *random)
{
    struct span_id id;
    snprintf(id.string, sizeof id.string, "%016" PRIx64, 1 + random_below(random, UINT64_MAX));
    return id;
}

struct trace *trace_begin(const struct head *request, double sample, struct random *random)
{
    struct trace_context callers;
    bool continues = trace_context_read(request, &callers);
    if (continues ? !callers.sampled : random_fraction(random) >= sample)
        return nullptr;
    struct trace *trace = MEMORY_NEW(struct trace);
    trace->id = random_id(random);
    list_init(&trace->attempts);
    if (continues) {
        memcpy(trace->trace_id, callers.trace_id.data, callers.trace_id.length);
        memcpy(trace->parent.string, callers.parent_id.data, callers.parent_id.length);
    } else {
        struct span_id high = random_id(random), low = random_id(random);
        snprintf(trace->trace_id, sizeof trace->trace_id, "%s%s", high.string, low.string);
    }
    return trace;
}

void trace_free(struct trace *trace)
{
    if (!trace)
        return;
    LIST_FOR_EACH (node, &trace->attempts) {
        struct attempt_span *span = CONTAINER_OF(node, struct attempt_span, node);
        MEMORY_DELETE(span);
    }
    MEMORY_DELETE(trace);
}

/* The trace remembers which span is whose, so that attempts that are not traced need no room for it. */
static struct attempt_span *span_of(struct exchange *exchange, const struct attempt *attempt)
{
    struct list *spans = &exchange->record.trace->attempts;
    LIST_FOR_EACH (node, spans)
        if (CONTAINER_OF(node, struct attempt_span, node)->attempt == attempt)
            return CONTAINER_OF(node, struct attempt_span, node);
    struct attempt_span *span = MEMORY_NEW(struct attempt_span);
    span->attempt = attempt;
    span->id = random_id(&exchange->proxy->random);
    list_push_back(spans, &span->node);
    return span;
}

void trace_attempt_sent(struct exchange *exchange, const struct attempt *attempt, struct head *request)
{
    const struct trace *trace = exchange->record.trace;
    char value[sizeof "00-" + sizeof trace->trace_id + sizeof trace->id + sizeof "01"];
    snprintf(value, sizeof value, "00-%s-%s-01", trace->trace_id, span_of(exchange, attempt)->id.string);
    head_set(request, FIELD_TRACEPARENT, text_from_string(value));
    /* Without a valid traceparent, it belongs to no trace. */
    if (!*trace->parent.string)
        head_remove(request, field_name_of(TEXT("tracestate")));
}

static struct failure outcome_of(const struct exchange *exchange, const struct attempt *attempt, enum reason reason)
{
    if (attempt->state == ATTEMPT_FAILED)
        return attempt->failure;
    if (attempt == exchange->chosen)
        return exchange->record.outcome;
    if (attempt->outcome == TICKET_MISSED)
        return (struct failure){REASON_UPSTREAM_DEADLINE, PHASE_RESPONSE, nullptr};
    return (struct failure){reason, attempt_phase(attempt), nullptr};
}

void trace_attempt_ended(struct exchange *exchange, const struct attempt *attempt, enum reason reason)
{
    struct attempt_span *span = span_of(exchange, attempt);
    struct instant now = exchange_now(exchange);
    span->attempt = nullptr;
    span->began = attempt->created;
    span->ended = now;
    span->upstream = attempt->permit.leg->upstream->config;
    if (attempt->permit.server)
        span->server = attempt->permit.server->label;
    span->budget = time_until(exchange->deadline, attempt->created);
    span->told = attempt->told;
    span->queue = time_since(attempt->created, instant_min(attempt->started, now));
    span->connect =
        !instant_is_set(attempt->started) ? FOREVER : time_since(attempt->started, instant_min(attempt->sent_at, now));
    span->outcome = outcome_of(exchange, attempt, reason);
    span->status = attempt->status;
    span->superseded = span->outcome.reason == REASON_OK && !attempt->status;
}
