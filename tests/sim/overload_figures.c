#include "overload_figures.h"

#include <math.h>
#include <stdlib.h>

constexpr int ANY_FLOW = MOST_FLOWS;

static bool within(struct span span, double time)
{
    return time >= span.from && time < span.to;
}

static double count(const struct history *history, struct span span, unsigned flow, enum fate_kind kind)
{
    double total = 0;
    for (const struct fate *fate = history->fates; fate < history->fates + history->count; fate++)
        total += within(span, fate->arrived_at) && (flow == ANY_FLOW || fate->flow == flow) && fate->kind == kind;
    return total;
}

static double part_of_deadline_used(const struct run *run, const struct fate *fate)
{
    return (fate->ended_at - fate->arrived_at) / run->scenario->flows[fate->flow].deadline;
}

static double measure_goodput(const struct run *run, struct span span)
{
    double work = 0;
    for (const struct fate *fate = run->history.fates; fate < run->history.fates + run->history.count; fate++)
        if (fate->kind == FATE_ANSWERED && within(span, fate->ended_at))
            work += fate->work;
    return work / (run->scenario->slots * fmax(run->scenario->queues, 1) * (span.to - span.from));
}

static double measure_worst_second(const struct run *run, struct span span)
{
    double worst = INFINITY;
    for (int second = (int)span.from; second + 1 <= span.to; second++)
        worst = fmin(worst, measure_goodput(run, (struct span){second, second + 1}));
    return worst;
}

static double measure_against_none(const struct run *run, struct span span)
{
    struct scenario unlimited = *run->scenario;
    unlimited.rules.mode = CONCURRENCY_NONE;
    struct history control = simulate(&unlimited, run->seed);
    double expected = count(&control, span, 0, FATE_ANSWERED);
    free(control.fates);
    return count(&run->history, span, 0, FATE_ANSWERED) / expected;
}

static double measure_answered(const struct run *run, struct span span)
{
    double answers = count(&run->history, span, 0, FATE_ANSWERED);
    return answers / (answers + count(&run->history, span, 0, FATE_MISSED) + count(&run->history, span, 0, FATE_SHED));
}

static double measure_share_of_answers(const struct run *run, struct span span)
{
    return count(&run->history, span, 0, FATE_ANSWERED) / count(&run->history, span, ANY_FLOW, FATE_ANSWERED);
}

static double measure_prompt_answers(const struct run *run, struct span span)
{
    double prompt = 0;
    for (const struct fate *fate = run->history.fates; fate < run->history.fates + run->history.count; fate++)
        prompt +=
            fate->kind == FATE_ANSWERED && within(span, fate->arrived_at) && part_of_deadline_used(run, fate) < 0.5;
    return prompt / count(&run->history, span, ANY_FLOW, FATE_ANSWERED);
}

static double measure_left_when_shed(const struct run *run, struct span span)
{
    double left = 0;
    for (const struct fate *fate = run->history.fates; fate < run->history.fates + run->history.count; fate++)
        if (fate->kind == FATE_SHED && within(span, fate->arrived_at))
            left += 1 - part_of_deadline_used(run, fate);
    return left / count(&run->history, span, ANY_FLOW, FATE_SHED);
}

const struct figure goodput = {"goodput", measure_goodput};
const struct figure worst_second = {"goodput in the worst second", measure_worst_second};
const struct figure against_none = {"answers against no limit", measure_against_none};
const struct figure answered = {"answered", measure_answered};
const struct figure share_of_answers = {"share of answers", measure_share_of_answers};
const struct figure prompt_answers = {"answers within half the deadline", measure_prompt_answers};
const struct figure left_when_shed = {"deadline left when shed", measure_left_when_shed};

double figure_of(const struct figure *figure, const struct run *run)
{
    double worst = INFINITY;
    for (int index = 0; index < MOST_PHASES; index++) {
        struct span span = run->scenario->judged[index];
        if (span.to == 0)
            continue;
        double measured = figure->measure(run, span);
        worst = fmin(worst, isnan(measured) ? 0 : measured);
    }
    return 100 * worst;
}
