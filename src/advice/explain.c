#include "curfew/advice/explain.h"

#include "curfew/config/apply.h"
#include "curfew/config/rungs.h"
#include "curfew/http/target.h"
#include "curfew/policy/retry.h"
#include "curfew/proxy/terms.h"
#include "writing.h"

struct story {
    const struct config *config;
    const struct head *head;
    const struct route_config *route;
    struct terms terms;
    struct ladder_request request;
    struct buffer *out;
};

static void begin_line(const struct story *story, const char *topic)
{
    buffer_printf(story->out, "%-10s", topic);
}

static void print_list(struct buffer *out, const char *name, const struct text *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s%s", i ? " or " : name, items[i].data);
}

static void tell_route(const struct story *story)
{
    const struct match_config *match = &story->route->match;
    struct buffer *out = story->out;
    begin_line(story, "route");
    buffer_printf(out, "\"%s\" (%s:%u)\n", story->route->name.data, story->config->path.data,
                  source_position(story->route->source).line);
    begin_line(story, "because");
    buffer_printf(out, "it is the most specific that matches: %s %s", match->exact ? "path" : "prefix",
                  match->path.data);
    print_list(out, ", host ", match->hosts.items, match->hosts.count);
    print_list(out, ", method ", match->methods.items, match->methods.count);
    for (size_t i = 0; i < match->headers.count; i++)
        buffer_printf(out, ", header %s", match->headers.items[i].name.text.data);
    buffer_append_byte(out, '\n');
}

static void tell_refusal(const struct story *story, enum reason reason, const char *detail)
{
    const struct reason_info *info = reason_info(reason);
    begin_line(story, "answer");
    buffer_printf(story->out, "%u %s, not sent. %s%s%s.\n", info->status, info->label.data, info->sentence,
                  detail ? ": " : "", detail ? detail : "");
}

static void tell_deadline(const struct story *story)
{
    const struct terms *terms = &story->terms;
    struct buffer *out = story->out;
    begin_line(story, "deadline");
    if (terms->source)
        buffer_printf(out, "%s, set by the header %s: its %s less the reply_margin of %s", SPELL(terms->allowed),
                      terms->source->name.text.data, SPELL(terms->asked), SPELL(story->route->budget.reply_margin));
    else if (duration_is_finite(terms->asked))
        buffer_printf(out, "%s, set by the route's %s, which caps the %s that the caller asks for",
                      SPELL(terms->allowed), source_find(story->route->source, "max_budget") ? "max_budget" : "budget",
                      SPELL(terms->asked));
    else
        buffer_printf(out, "%s, set by the route's budget, since no header asks for another", SPELL(terms->allowed));
    buffer_printf(out, "%s\n", story->route->observe ? "; observed, not enforced" : "");
}

/* People expect these to count, and they do only when the file lists them. */
static void tell_ignored_headers(const struct story *story)
{
    HEAD_FOR_EACH (each, story->head) {
        const struct deadline_header *known = deadline_headers_find(known_deadline_headers, each.field.name);
        if (known && !deadline_headers_find(story->config->deadline_headers, each.field.name)) {
            begin_line(story, "ignored");
            buffer_printf(story->out, "%s, because it is not in deadline_headers\n", known->name.text.data);
        }
    }
}

static void tell_upstream(const struct story *story)
{
    const struct route_config *route = story->route;
    struct text target = head_part(story->head, HEAD_TARGET);
    target = target_skip_segments(target, route->strip_prefix ? story->terms.choice.matched_segments : 0);
    begin_line(story, "upstream");
    buffer_printf(story->out, "%s gets %s%.*s\n", route->upstream->name.data,
                  route->strip_prefix && !text_starts_with(target, TEXT("/")) ? "/" : "", TEXT_ARGUMENTS(target));

    struct duration told = ladder_first_told(route, route->upstream, story->request);
    const char *limit = duration_is_finite(route->finish_within)                        ? "finish_within"
                        : duration_less(route->retry.try_timeout, story->terms.allowed) ? "try_timeout"
                                                                                        : "the time left";
    begin_line(story, "told");
    if (duration_is_finite(told))
        buffer_printf(story->out, "Request-Timeout-Ms: %lld at most, which is %s less the margin of %s\n",
                      (long long)duration_to_ms(told), limit, SPELL(route->upstream->margin));
    else
        buffer_printf(story->out, "nothing, because %s\n",
                      route->observe             ? "the route only observes"
                      : story->request.websocket ? "a WebSocket outlives its handshake"
                                                 : "there is no deadline");
}

static bool has_receipt(const struct story *story)
{
    return route_keeps_receipt(story->route, story->head) && head_has(story->head, FIELD_IDEMPOTENCY_KEY);
}

static void tell_receipt(const struct story *story)
{
    const struct receipts_config *receipts = &story->route->receipts;
    if (!receipts->enabled)
        return;
    begin_line(story, "receipt");
    if (has_receipt(story))
        buffer_printf(story->out, "its answer is kept for %s, and replayed to the same key\n", SPELL(receipts->keep));
    else
        buffer_printf(story->out, "none; that takes an Idempotency-Key%s\n",
                      receipts->require_key ? ", without which a write gets 400 and is not sent" : "");
}

static const char *describe_safety(const struct story *story)
{
    if (has_receipt(story))
        return "a request with a receipt is sent once, whatever its method";
    if (method_is_idempotent(head_part(story->head, HEAD_METHOD)))
        return "its method is idempotent";
    if (story->request.idempotent)
        return "the route says idempotent: true";
    if (retry_is_safe(&story->route->retry, false, story->request.has_key))
        return "it has an Idempotency-Key and the route says keyed_writes: true";
    return story->route->retry.keyed_writes ? "its method is not idempotent and it has no Idempotency-Key"
                                            : "its method is not idempotent";
}

static void tell_retries(const struct story *story)
{
    const struct retry_rules *retry = &story->route->retry;
    struct buffer *out = story->out;
    begin_line(story, "retry");
    if (!retry_is_safe(retry, story->request.idempotent, story->request.has_key))
        buffer_printf(out, "no, once sent it is not safe to repeat: %s\n", describe_safety(story));
    else if (!retry->enabled)
        buffer_printf(out, "only after a closed keep-alive connection: %s, but the route has no retry\n",
                      describe_safety(story));
    else if (retry->attempts == 1)
        buffer_append(out, TEXT("no, the route allows one attempt\n"));
    else
        buffer_printf(out, "yes, up to %u attempts: %s, so it is safe to repeat\n", retry->attempts,
                      describe_safety(story));
    for (size_t i = 0; i < story->route->fallback.count; i++) {
        begin_line(story, "fallback");
        buffer_printf(out, "%s%s\n", story->route->fallback.items[i]->name.data,
                      story->request.idempotent ? "" : ", only if nothing was sent");
    }
}

static void tell_course(struct story *story)
{
    story->request = (struct ladder_request){
        .allowed = story->terms.allowed,
        .idempotent = story->terms.idempotent && !has_receipt(story),
        .has_key = head_value(story->head, FIELD_IDEMPOTENCY_KEY).length > 0,
        .websocket = story->head->websocket,
    };
    tell_deadline(story);
    tell_ignored_headers(story);
    tell_receipt(story);
    if (ladder_most_deliveries(story->route, story->request) == 0) {
        tell_refusal(story, REASON_DEADLINE_EXCEEDED, "the margin and min_budget leave no time for an attempt");
        return;
    }
    tell_upstream(story);
    tell_retries(story);
    buffer_append_byte(story->out, '\n');
    ladder_print(story->route, story->request, story->out);
}

void explain_request(const struct config *config, const struct head *request, const struct clock *clock,
                     struct buffer *out)
{
    struct terms terms = terms_of_request(config, request, clock, (struct duration){});
    struct story story = {config, request, terms.choice.route, terms, .out = out};
    if (story.route)
        tell_route(&story);
    if (story.route &&
        (terms.refusal.reason == REASON_OK || (terms.refusal.reason == REASON_BAD_DEADLINE && story.route->observe)))
        tell_course(&story);
    else
        tell_refusal(&story, terms.refusal.reason, terms.refusal.detail);
}
