#include "limit_lane.h"

#include <sys/param.h>

/* Averages reach back about this many requests. */
constexpr int MEMORY = 16;

/* A lasting rise in latency becomes the new base in about this many seconds. */
constexpr double BASE_MEMORY = 4.0;

bool lane_took_shortcut(const struct limit_lane *lane, const struct limit_sample *sample)
{
    return sample->kind == SAMPLE_ANSWERED && lane->longest > sample->budget / 2 &&
           sample->elapsed < lane->longest / 16 && sample->elapsed < lane->base;
}

bool lane_overtook(const struct limit_lane *lane, const struct limit_sample *sample)
{
    return !instant_reached(lane->newest_answered, sample->sent_at);
}

bool lane_has_slowed(const struct limit_lane *lane, const struct limit_sample *sample)
{
    return lane->longest > sample->elapsed / 2 && lane->latency > 1.5 * lane->base;
}

bool lane_shares_trouble(struct limit_lane *lane, const struct limit_onset *onset, struct instant now)
{
    if (lane->missing > 0.7)
        return true;
    if (lane->latency - lane->base < MAX(lane->base / 2, onset->latency / 3)) {
        lane->fine_at = now;
        return false;
    }
    /* A stall delays every lane for a moment. */
    return seconds_since(lane->fine_at, now) > MAX(onset->latency / 2, NOTICEABLE);
}

void lane_learn_budget(struct limit_lane *lane, double budget)
{
    /* A few very patient callers must not make the rest look hasty. */
    if (lane->budget > 0)
        lane->budget += (MIN(budget, 8 * lane->budget) - lane->budget) / (budget > lane->budget ? MEMORY : 2 * MEMORY);
    else
        lane->budget = budget;
}

static void learn_outcome(struct limit_lane *lane, const struct limit_sample *sample)
{
    /* On a quiet route the latest outcome is the only fresh one. */
    double staleness = seconds_since(lane->heard_at, sample->ended_at) / sample->budget;
    bool missed = sample->kind != SAMPLE_ANSWERED;
    lane->missing += (missed - lane->missing) * MAX(1.0 / MEMORY, MIN(staleness, 0.75));
    if (lane->missing < 1e-6)
        lane->missing = 0; /* arithmetic on subnormal numbers is slow */
    lane->heard_at = sample->ended_at;
}

static void learn_answer(struct limit_lane *lane, const struct limit_sample *sample)
{
    lane->answers += lane->answers < MEMORY;
    lane->latency += (sample->elapsed - lane->latency) / lane->answers;
    lane->newest_answered = instant_max(lane->newest_answered, sample->sent_at);
    if (lane->base == 0)
        lane->base = sample->elapsed;
    if (lane->patience > 0)
        lane->patience = MAX(lane->patience, sample->elapsed);
}

void lane_learn(struct limit_lane *lane, const struct limit_sample *sample)
{
    bool shortcut = lane_took_shortcut(lane, sample);
    if (sample->kind == SAMPLE_ANSWERED)
        lane->longest = MAX(sample->elapsed, lane->longest - sample->elapsed / MEMORY);
    if (shortcut)
        return;

    learn_outcome(lane, sample);
    if (sample->kind == SAMPLE_ANSWERED)
        learn_answer(lane, sample);
    else if (sample->kind == SAMPLE_ABANDONED)
        lane->patience += (sample->elapsed - lane->patience) / (lane->patience > 0 ? MEMORY : 1);
}

void lane_follow_base(struct limit_lane *lane, struct instant now)
{
    /* The very first answers are the quickest of their kind, but after an overloaded start the next ones have queued.
     */
    if (lane->latency < lane->base || lane->answers < MEMORY / 2)
        lane->base = MIN(lane->latency, 1.15 * lane->base);
    else
        lane->base +=
            (lane->latency - lane->base) * MIN(seconds_since(lane->heard_at, now) / BASE_MEMORY, 1.0 / MEMORY);
}
