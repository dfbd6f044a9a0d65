#include <math.h>
#include <stdio.h>

#include "writing.h"

constexpr int TIME_LINE_WIDTH = 32;
constexpr int MOST_WIDENING = 4;
constexpr int LONGEST_LABEL = 24;

struct chart {
    struct buffer *out;
    struct duration scale; /* of the whole width */
};

static int column_of(const struct chart *chart, int64_t ns)
{
    return (int)lround(fmin((double)ns / (double)chart->scale.ns, 1) * TIME_LINE_WIDTH);
}

/* Leaves the line open for a remark. What runs off the end of the time line ends in an arrow. */
static void begin_row(const struct chart *chart, const char *label, struct instant start, struct instant end, char mark)
{
    char bar[TIME_LINE_WIDTH];
    int first = (int)size_min((size_t)column_of(chart, start.ns), TIME_LINE_WIDTH - 1), last = column_of(chart, end.ns);
    memset(bar, ' ', sizeof bar);
    memset(bar + first, mark, last > first ? (size_t)(last - first) : 1);
    if (end.ns > chart->scale.ns)
        bar[TIME_LINE_WIDTH - 1] = '>';
    buffer_printf(chart->out, "  %-15s%8s  |%.*s|", label, SPELL(time_since(start, end)), TIME_LINE_WIDTH, bar);
}

static void print_limit(const struct chart *chart, const char *label, struct duration limit, const char *remark)
{
    begin_row(chart, label, (struct instant){}, (struct instant){limit.ns}, '=');
    buffer_printf(chart->out, "%s\n", remark);
}

static void print_limits(const struct chart *chart, const struct route_config *route, struct duration allowed)
{
    if (duration_is_finite(route->caller_timeout))
        print_limit(chart, "caller_timeout", route->caller_timeout, "");
    if (duration_less(route->budget.budget, route->budget.max_budget))
        print_limit(chart, "max_budget", route->budget.max_budget, "  if a caller's header asks for it");
    print_limit(chart, allowed.ns == route->budget.budget.ns ? "budget" : "allowed", allowed,
                route->observe ? "  observed, not enforced" : "");
    if (duration_is_finite(route->finish_within))
        print_limit(chart, "finish_within", route->finish_within, "  once sent, even if the caller leaves");
}

static void print_rungs(const struct chart *chart, const struct ladder *ladder)
{
    unsigned attempts = 0;
    for (size_t i = 0; i < ladder_rung_count(ladder); i++) {
        const struct rung *rung = ladder_rung(ladder, i);
        if (rung->kind == RUNG_BACKOFF) {
            begin_row(chart, "  backoff", rung->start, rung->end, '.');
            buffer_append(chart->out, TEXT("  at most\n"));
            continue;
        }
        char label[LONGEST_LABEL];
        snprintf(label, sizeof label, "%s %u", rung->kind == RUNG_HEDGE ? "hedge" : "attempt", ++attempts);
        begin_row(chart, label, rung->start, rung->end, '#');
        buffer_printf(chart->out, "  %s is told %s\n", rung->upstream->name.data,
                      duration_is_finite(rung->told) ? SPELL(rung->told) : "nothing");
    }
}

static void print_worst_case(const struct route_config *route, struct ladder_request request,
                             const struct ladder *ladder, struct buffer *out)
{
    if (duration_is_finite(ladder->worst_case))
        buffer_printf(out, "  worst case: a wait of %s", SPELL(ladder->worst_case));
    else
        buffer_append(out, TEXT("  worst case: a wait with no limit"));
    if (duration_less(ladder->longest_hang, ladder->worst_case))
        buffer_printf(out, " (%s if no upstream ever answers)", SPELL(ladder->longest_hang));
    unsigned most = ladder->most_deliveries;
    buffer_printf(out, ", and %u %s", most, plural(most, "delivery", "deliveries"));
    if (most > 1 && !route->retry.enabled && !ladder_may_hedge(route, request) && route->fallback.count == 0)
        buffer_append(out, TEXT(" (a safe request that meets a closed connection is sent again)"));
    buffer_append_byte(out, '\n');
}

/* A limit that is far beyond the attempts would squeeze them into one column, so it runs off the end instead. */
static struct duration widen(struct duration scale, struct duration limit)
{
    return duration_is_finite(limit) && limit.ns / MOST_WIDENING <= scale.ns ? duration_max(scale, limit) : scale;
}

static struct duration choose_scale(const struct route_config *route, struct duration allowed, struct duration hang)
{
    struct duration attempts = duration_min(allowed, hang);
    attempts = duration_is_finite(attempts) ? duration_max(attempts, milliseconds(1)) : seconds(1);
    return duration_max(widen(attempts, allowed), duration_max(widen(attempts, route->budget.max_budget),
                                                               widen(attempts, route->caller_timeout)));
}

void ladder_print(const struct route_config *route, struct ladder_request request, struct buffer *out)
{
    struct ladder ladder = ladder_build(route, request);
    struct chart chart = {out, choose_scale(route, request.allowed, ladder.longest_hang)};
    print_limits(&chart, route, request.allowed);
    print_rungs(&chart, &ladder);
    if (route->hedge.mode == HEDGE_AUTO && ladder_may_hedge(route, request))
        buffer_append(out, TEXT("  a hedge joins an attempt that is among the slowest 5%\n"));
    print_worst_case(route, request, &ladder, out);
    ladder_clear(&ladder);
}
