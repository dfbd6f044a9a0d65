#include "curfew/policy/limit.h"

#include <sys/param.h>

#define LANE_MEMORY 16
#define ROUND_ANSWERS 16
#define ALARM_LEVEL 16

void limit_init(struct limit *limit)
{
    *limit = (struct limit){.slowdown = 1, .calmest = 1e9, .onset.cause = "it has not begun"};
}

static double seconds_since(struct instant start, struct instant now)
{
    return duration_to_seconds(time_since(start, now));
}

void limit_open(struct limit *limit)
{
    limit->phase = LIMIT_OPEN;
    limit->tentative = false;
    limit->slowdown = 1;
    limit->slow_rounds = 0;
}

static void enter(struct limit *limit, enum limit_phase phase, double permits, struct instant now)
{
    limit->phase = phase;
    limit->permits = MAX(permits, 1);
    limit->phase_began_at = limit->needed_at = now;
    limit->round = (struct limit_round){.began_at = now};
    limit->alarm = 0;
    limit->slow_rounds = 0;
}

static void begin_episode(struct limit *limit, struct limit_onset onset, double harmful_delay)
{
    limit->episode++;
    limit->onset = onset;
    limit->harmful_delay = harmful_delay;
}

static bool lane_is_failing(const struct limit_lane *lane)
{
    return lane->missing > 0.6;
}

bool limit_covers(struct limit *limit, struct limit_lane *lane, struct instant now)
{
    if (limit->phase == LIMIT_STEERING && seconds_since(limit->needed_at, now) > MAX(2, 20 * limit->latency)) {
        limit_open(limit);
        return false;
    }
    if (lane_is_failing(lane) || lane->latency - lane->base > MAX(lane->base / 2, limit->harmful_delay))
        lane->episode = limit->episode;
    return lane->episode == limit->episode;
}

static void lane_note_answer(struct limit_lane *lane, double latency, double gap, bool open)
{
    bool settled = lane->answers == LANE_MEMORY;
    lane->answers += !settled;
    lane->latency += (latency - lane->latency) / lane->answers;
    lane->longest = MAX(latency, lane->longest - latency / LANE_MEMORY);
    if (latency > lane->patience && lane->patience > 0)
        lane->patience = latency;

    if (lane->base == 0 || (open && (!settled || lane->latency < lane->base)))
        lane->base = MAX(lane->latency, 1e-6);
    else if (open)
        lane->base += (lane->latency - lane->base) * MIN(gap / 4, 1.0 / LANE_MEMORY);
}

static void measure(struct limit *limit, struct instant now)
{
    enter(limit, LIMIT_MEASURING, limit->knee / 2, now);
}

static void watch(struct limit *limit, const struct limit_round *mean, unsigned in_flight, struct instant now)
{
    limit->knee = MAX(mean->company * MIN(1, mean->base / mean->latency), 0.9 * limit->knee);
    limit->calmest = MIN(limit->calmest, mean->latency);
    bool slow = mean->latency > 3 * limit->calmest + 0.1 && mean->latency * mean->urgency < 1.0 / 8;
    limit->slow_rounds = slow ? limit->slow_rounds + 1 : 0;
    if (limit->slow_rounds < 2 || in_flight < mean->company)
        return;
    begin_episode(limit, (struct limit_onset){"latency kept rising", in_flight, mean->latency},
                  (mean->latency - mean->base) / 2);
    limit->calmest = mean->latency;
    limit->tentative = true;
    measure(limit, now);
}

static double allowed_delay(double base, double urgency)
{
    return MIN(0.2 / urgency, 4 * base + 0.005);
}

static void conclude(struct limit *limit, const struct limit_round *mean, struct instant now)
{
    if (limit->tentative && mean->latency > 0.5 * limit->onset.latency) {
        limit_open(limit);
        return;
    }
    limit->tentative = false;
    limit->slowdown = mean->latency / mean->base;
    limit->base = limit->calmest = mean->latency;
    limit->usual_misses = (double)mean->misses / mean->answers;
    double growth = 1 + allowed_delay(mean->latency, mean->urgency) / mean->latency;
    enter(limit, LIMIT_STEERING, MAX(limit->knee, limit->permits) * MIN(growth, 1.5), now);
}

static void steer(struct limit *limit, const struct limit_round *mean, struct instant now)
{
    limit->slowdown = MIN(limit->slowdown, mean->latency / mean->base);
    double base = limit->base = mean->base * limit->slowdown;
    double allowed = allowed_delay(base, mean->urgency);
    double delay = mean->latency - base;
    double ratio = (base + allowed) / mean->latency;
    limit->knee = MAX(mean->company * base / mean->latency, 0.9 * limit->knee);

    if (delay <= allowed) {
        if (delay < allowed / 4)
            ratio = MAX(ratio, MIN(2, 1 + 0.5 / mean->urgency / base));
        limit->permits = MAX(limit->permits, mean->peak_company * MIN(ratio, 2));
        limit->slow_rounds = 0;
        return;
    }
    limit->permits = MAX(1, MIN(limit->permits, mean->company * ratio));
    if (++limit->slow_rounds >= 6)
        measure(limit, now);
}

static bool round_is_over(const struct limit *limit, struct instant now)
{
    const struct limit_round *round = &limit->round;
    double wanted = limit->phase == LIMIT_MEASURING ? MAX(4, 1.5 * limit->permits) : ROUND_ANSWERS;
    if (limit->phase == LIMIT_STEERING)
        wanted = MIN(wanted, 2 * limit->permits + 2);
    return round->answers >= wanted && seconds_since(round->began_at, now) * round->answers >= round->latency;
}

static void end_round(struct limit *limit, unsigned in_flight, struct instant now)
{
    struct limit_round mean = limit->round;
    mean.company /= mean.answers;
    mean.latency = MAX(mean.latency / mean.answers, 1e-6);
    mean.base /= mean.answers;
    mean.urgency /= mean.answers;
    limit->round = (struct limit_round){.began_at = now};
    limit->latency = mean.latency;
    limit->rate = mean.answers / MAX(seconds_since(mean.began_at, now), 1e-6);

    if (limit->phase == LIMIT_OPEN) {
        limit->base = mean.base;
        watch(limit, &mean, in_flight, now);
    } else if (limit->phase == LIMIT_MEASURING) {
        conclude(limit, &mean, now);
    } else {
        steer(limit, &mean, now);
    }
}

static void note_answer(struct limit *limit, const struct limit_lane *lane, const struct limit_sample *sample,
                        unsigned in_flight, struct instant now)
{
    if (limit->phase == LIMIT_DRAINING) {
        measure(limit, now);
        return;
    }
    double budget = lane->patience > 0 ? MIN(sample->budget, lane->patience) : sample->budget;
    double base = lane->base * limit->slowdown;
    struct limit_round *round = &limit->round;
    round->answers++;
    round->company += sample->company;
    round->peak_company = MAX(round->peak_company, sample->company);
    round->latency += sample->elapsed;
    round->base += lane->base;
    round->urgency += 1 / MAX(budget - base, base / 2);
    if (round_is_over(limit, now))
        end_round(limit, in_flight, now);
}

static void note_miss(struct limit *limit, const struct limit_lane *lane, const struct limit_sample *sample,
                      unsigned in_flight, struct instant now)
{
    limit->round.misses++;
    double level = limit->phase == LIMIT_OPEN ? limit->rate * sample->elapsed / 2 : limit->permits / 2;
    if (limit->phase == LIMIT_DRAINING || !lane_is_failing(lane) || ++limit->alarm < MAX(ALARM_LEVEL, level))
        return;
    if (limit->phase == LIMIT_OPEN)
        begin_episode(limit, (struct limit_onset){"requests kept missing their deadlines", in_flight, sample->elapsed},
                      sample->elapsed / 2);
    else if (limit->phase == LIMIT_MEASURING)
        limit->knee /= 2;
    limit->tentative = false;
    enter(limit, LIMIT_DRAINING, limit->knee < 3 ? 1 : 2, now);
}

void limit_record(struct limit *limit, struct limit_lane *lane, const struct limit_sample *sample, unsigned in_flight,
                  struct instant now)
{
    bool answered = sample->kind == SAMPLE_ANSWERED;
    if (!answered && sample->elapsed < 1.1 * lane->base * limit->slowdown)
        return;

    bool open = limit->phase == LIMIT_OPEN;
    bool instant = answered && lane->longest > sample->budget / 2 && sample->elapsed < lane->longest / 16;
    double gap = seconds_since(lane->heard_at, now);
    lane->heard_at = now;
    if (!instant)
        lane->missing +=
            (!answered - lane->missing) * MAX(1.0 / LANE_MEMORY, MIN(1, gap / (4 * sample->budget + 1e-3)));
    if (answered)
        lane_note_answer(lane, sample->elapsed, gap, open);
    else if (sample->kind == SAMPLE_ABANDONED)
        lane->patience += (sample->elapsed - lane->patience) / (lane->patience > 0 ? LANE_MEMORY : 1);

    if (!open && lane->episode != limit->episode)
        return;
    if (!open && limit->phase != LIMIT_STEERING && !instant_reached(limit->phase_began_at, sample->sent_at))
        return;
    if (!answered) {
        note_miss(limit, lane, sample, in_flight, now);
        return;
    }
    if (!instant && (!open || lane->missing > 0.05))
        limit->alarm = MAX(0, limit->alarm - 3 * (1 + limit->usual_misses));
    note_answer(limit, lane, sample, in_flight, now);
}
