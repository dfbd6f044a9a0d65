#include "limit_round.h"

#include <math.h>
#include <sys/param.h>

void round_add(struct limit_round *round, const struct limit_lane *lane, const struct limit_sample *sample,
               double slowdown)
{
    double budget = lane->patience > 0 ? MIN(sample->budget, lane->patience) : sample->budget;
    double base = lane->base * slowdown;
    if (round->began_at.ns == 0)
        round->began_at = sample->sent_at;
    round->answers++;
    round->had_misses |= sample->kind != SAMPLE_ANSWERED;
    round->company += sample->company;
    round->peak_company = MAX(round->peak_company, sample->company);
    round->latency += sample->elapsed;
    round->longest = MAX(round->longest, sample->elapsed);
    round->base += lane->base;
    round->squared_delay += (sample->elapsed - base) * (sample->elapsed - base);
    round->urgency += 1 / MAX(budget - base, base / 2);
}

bool round_is_over(const struct limit_round *round, bool limiting, struct instant now)
{
    double length = seconds_since(round->began_at, now);
    double count = round->answers;
    if (!limiting)
        return count >= ROUND_ANSWERS && length >= NOTICEABLE / 2;

    /* A slow upstream cannot be kept waiting for a full count. */
    if (count < (length < NOTICEABLE ? ROUND_ANSWERS : ROUND_ANSWERS / 4))
        return false;

    /* Quick answers come first, so a round lasts until all that was in flight has had time to return. */
    return count >= round->company / count && length >= round->longest &&
           length >= MIN(NOTICEABLE, count / round->urgency / 4);
}

struct summary round_end(struct limit_round *round, double slowdown, struct instant now)
{
    double count = round->answers;
    double delay = (round->latency - round->base * slowdown) / count;
    double variance = MAX(0, round->squared_delay / count - delay * delay);
    struct summary summary = {
        .latency = round->latency / count,
        .error = 2 * sqrt(variance / count),
        .base = round->base / count,
        .spare = count / round->urgency,
        .company = round->company / count,
        .had_misses = round->had_misses,
        .peak_company = round->peak_company,
        .rate = count / MAX(seconds_since(round->began_at, now), SHORTEST_TIME),
    };
    *round = (struct limit_round){.began_at = now};
    return summary;
}
