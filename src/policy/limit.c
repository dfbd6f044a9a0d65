/*
 *            misses               an answer              a round
 *   OPEN ------------> DRAINING ------------> MEASURING ---------> STEERING
 *     \                                        ^     ^                 |
 *      `--------- latency keeps rising --------'     `- base is stale -'
 *
 * Misses lead to DRAINING from any phase, and any phase ends in OPEN once nothing has waited for a while.
 */
#include "curfew/policy/limit.h"

#include <math.h>
#include <sys/param.h>

#include "limit_lane.h"
#include "limit_round.h"

/* The fewest plain misses that set a limit, and how many of them one sign of health cancels. */
constexpr int ALARM_LEVEL = 12;
constexpr int ALARM_RELIEF = 3;

constexpr int SLOW_ROUNDS = 3;
constexpr int CALM_ROUNDS = 8;
constexpr int ROUNDS_BETWEEN_MEASUREMENTS = 200;

/* Few upstreams form a queue with this many in flight. */
constexpr int FEW_PERMITS = 4;

void limit_init(struct limit *limit)
{
    *limit = (struct limit){.slowdown = 1, .calmest = INFINITY, .onset.cause = "no limit has been needed"};
}

void limit_open(struct limit *limit)
{
    limit->phase = LIMIT_OPEN;
    limit->tentative = false;
    limit->in_flight = limit->all_in_flight;
    limit->slowdown = 1;
    limit->slow_rounds = 0;
}

static bool covers(const struct limit *limit, const struct limit_lane *lane)
{
    return limit->phase == LIMIT_OPEN || lane->episode == limit->episode;
}

static void cover(struct limit *limit, struct limit_lane *lane)
{
    if (covers(limit, lane))
        return;
    lane->episode = limit->episode;
    limit->in_flight += lane->in_flight;
}

void limit_acquire(struct limit *limit, struct limit_lane *lane, double budget)
{
    /* A limit on trial lets mostly the hasty through. */
    if (!limit->tentative)
        lane_learn_budget(lane, budget);
    lane->in_flight++;
    limit->all_in_flight++;
    limit->in_flight += covers(limit, lane);
}

void limit_release(struct limit *limit, struct limit_lane *lane)
{
    lane->in_flight--;
    limit->all_in_flight--;
    limit->in_flight -= covers(limit, lane);
}

/* Permits given all at once would come back all at once, and one more request would wait for a whole service time. */
static void raise_permits(struct limit *limit, struct instant now)
{
    double step = limit->goal * seconds_since(limit->raised_at, now) / MAX(limit->latency, SHORTEST_TIME);
    limit->permits = MIN(limit->goal, limit->permits + step);
    limit->raised_at = now;
}

static void set_goal(struct limit *limit, double goal)
{
    limit->goal = MAX(goal, 1);
    limit->permits = MIN(limit->permits, limit->goal);
}

static void enter(struct limit *limit, enum limit_phase phase, double goal, struct instant now)
{
    set_goal(limit, goal);
    limit->phase = phase;
    limit->phase_began_at = limit->needed_at = now;
    limit->round = (struct limit_round){};
    limit->rounds = limit->slow_rounds = 0;
    limit->alarm = 0;
}

/* A lane joins when a request arrives on it, so that no list of lanes is needed. */
static void begin_episode(struct limit *limit, const char *cause, double latency, struct instant now)
{
    limit->onset = (struct limit_onset){
        .cause = cause,
        .at = now,
        .in_flight = limit->in_flight,
        .latency = latency,
        .abrupt = limit->calm_rounds >= CALM_ROUNDS,
    };
    limit->calm_rounds = 0;
    limit->episode++;
    limit->in_flight = 0;
    limit->permits = INFINITY;
}

bool limit_arrive(struct limit *limit, struct limit_lane *lane, struct instant now)
{
    if (seconds_since(limit->needed_at, now) > MAX(2, 10 * limit->latency)) {
        limit_open(limit);
        return false;
    }
    if (!covers(limit, lane) && lane_shares_trouble(lane, &limit->onset, now))
        cover(limit, lane);
    raise_permits(limit, now);
    limit->onset.arrivals += covers(limit, lane);
    return covers(limit, lane);
}

double limit_expected_latency(const struct limit *limit, const struct limit_lane *lane)
{
    /* A lane may still remember a backlog that is gone, and one whose requests are all shed never learns better. */
    if (limit->phase == LIMIT_STEERING)
        return MIN(lane->latency, lane->base * limit->slowdown + MAX(0, limit->latency - limit->base));
    return lane->latency;
}

bool limit_spares(struct limit *limit, const struct limit_lane *lane, double budget)
{
    if (limit->tentative && budget > 4 * limit->onset.latency)
        limit_open(limit);
    return limit->tentative ? !lane_often_misses(lane) : limit->phase == LIMIT_OPEN;
}

void limit_note_departure(struct limit *limit, struct limit_lane *lane, double waited)
{
    if (!limit->tentative)
        return;
    lane->patience = MAX(lane->patience, waited);
    limit_open(limit);
}

/* Enough queue to keep the upstream busy, and little enough to leave most of the budget. */
static double allowed_delay(const struct limit *limit, const struct summary *round)
{
    return MIN(round->spare / 7, 4 * limit->base + 0.005);
}

static bool is_as_usual(const struct summary *round)
{
    return round->latency - round->error < 1.25 * round->base;
}

static void update_capacity(struct limit *limit, const struct summary *round)
{
    limit->base = round->base * limit->slowdown;
    limit->rate += (round->rate - limit->rate) / (limit->rate > 0 ? 4 : 1);

    /* By Little's law, the part of what was in flight that was being served rather than waiting. */
    double served = round->company * MIN(1, limit->base / (round->latency + round->error / 2));
    limit->knee = MAX(limit->knee, served);
}

/*
 * A queue that is fed too fast keeps growing, while work that has slowed levels off. The rise is counted from the
 * second slow round, since the first may be partly quick. Callers may wait far less than their budget says, so while
 * there is time in hand only a steep rise that lasts for a whole latency will do.
 */
static bool is_climbing(struct limit *limit, const struct summary *round, struct instant now)
{
    struct limit_mark mark = limit->mark;
    double span = seconds_since(mark.at, now);
    double rise = round->latency - round->error - mark.latency;
    if (limit->slow_rounds == 2 || span >= mark.latency)
        limit->mark = (struct limit_mark){now, round->latency};
    if (limit->slow_rounds == 2)
        return false;
    if (round->latency > round->spare / 10)
        return rise > mark.latency / 20;
    return span >= mark.latency && rise > span / 4;
}

static void watch(struct limit *limit, const struct summary *round, struct instant now)
{
    limit->knee *= 0.95;
    update_capacity(limit, round);
    limit->calmest = MIN(limit->calmest, round->latency + round->error);
    limit->calm_rounds = is_as_usual(round) ? MIN(limit->calm_rounds + 1, 4 * CALM_ROUNDS) : limit->calm_rounds / 2;

    /* With a long deadline, misses come far too late. But holding requests back is then free, so try that. */
    bool slow = round->latency - round->error > 3 * limit->calmest + NOTICEABLE && round->latency < round->spare / 5;
    limit->slow_rounds = slow ? limit->slow_rounds + 1 : 0;
    if (limit->slow_rounds < 2 || !is_climbing(limit, round, now) || limit->in_flight < round->company)
        return;
    begin_episode(limit, "latency kept rising", round->latency, now);
    limit->calmest = round->latency;
    limit->tentative = true;
    enter(limit, LIMIT_MEASURING, MIN(limit->knee, limit->rate * limit->base) / 2, now);
}

/* Latency did not fall with the load, or the upstream only paused and is asked for no more than it did before. */
static bool was_false_alarm(const struct limit *limit, const struct summary *round, double demand)
{
    if (limit->tentative && round->latency > 0.6 * limit->onset.latency)
        return true;
    return limit->onset.abrupt && is_as_usual(round) && demand < 1.5 * limit->rate;
}

static void conclude_measurement(struct limit *limit, const struct summary *round, struct instant now)
{
    double demand = (double)limit->onset.arrivals / MAX(seconds_since(limit->onset.at, now), SHORTEST_TIME);
    if (was_false_alarm(limit, round, demand)) {
        limit_open(limit);
        return;
    }
    limit->tentative = limit->onset.abrupt = false;
    limit->slowdown = round->latency / round->base;
    limit->base = limit->calmest = round->latency;

    double headroom = MAX(1, MIN(limit->rate, demand) / round->rate);
    limit->rate = MAX(limit->rate, round->rate);
    limit->knee = MAX(limit->goal, MIN(limit->knee, round->company * headroom));

    /* Only a fall in the rate of answers shows that the queue was really gone. */
    bool saturated = headroom < 1.25 && round->company >= limit->goal - 1;
    if (saturated && limit->goal > FEW_PERMITS)
        enter(limit, LIMIT_MEASURING, limit->goal / 2, now);
    else
        enter(limit, LIMIT_STEERING, limit->knee * MIN(1.5, 1 + allowed_delay(limit, round) / limit->base), now);
}

/* What would be in flight at the latency aimed for, if the rate of answers stayed as it is. */
static double fitting_permits(const struct limit *limit, const struct summary *round)
{
    return round->company * (limit->base + allowed_delay(limit, round)) / round->latency;
}

static double next_goal(const struct limit *limit, const struct summary *round)
{
    double allowed = allowed_delay(limit, round);
    double delay = round->latency - limit->base;

    /* With no sign of a queue there may be far more room. Each step is small enough for its queue to fit the budget. */
    if (delay < allowed / 4 && round->peak_company > limit->goal - 1)
        return MAX(limit->goal + 0.5, round->company * MIN(1.5, 1 + round->spare / limit->base / 3));
    if (delay < allowed)
        return MAX(limit->goal, fitting_permits(limit, round));
    if (delay - round->error > allowed || round->had_misses)
        return MIN(limit->goal, MAX(fitting_permits(limit, round), 0.85 * limit->knee));
    return limit->goal;
}

/* Latency that stays high below the knee is no queue: the work itself has slowed. */
static bool base_is_stale(const struct limit *limit, const struct summary *round)
{
    bool sped_up = limit->rounds > 1 && round->latency + round->error < 0.75 * limit->base;
    bool far_slower = limit->slow_rounds > 0 && fitting_permits(limit, round) < 0.6 * limit->knee;
    bool old = limit->rounds >= ROUNDS_BETWEEN_MEASUREMENTS && round->company > limit->goal - 1;
    return sped_up || far_slower || old || limit->slow_rounds >= SLOW_ROUNDS;
}

static void steer(struct limit *limit, const struct summary *round, struct instant now)
{
    update_capacity(limit, round);
    set_goal(limit, next_goal(limit, round));

    bool slow = round->latency - limit->base > allowed_delay(limit, round) / 2 && limit->goal < 0.9 * limit->knee;
    limit->slow_rounds = slow ? limit->slow_rounds + 1 : 0;
    if (!base_is_stale(limit, round))
        return;
    limit->rate = MIN(limit->rate, round->rate);
    limit->knee = MIN(limit->knee, limit->goal);
    enter(limit, LIMIT_MEASURING, limit->knee / 2, now);
}

static void end_round(struct limit *limit, struct instant now)
{
    struct summary round = round_end(&limit->round, limit->slowdown, now);
    limit->rounds++;
    limit->latency = round.latency;
    if (limit->phase == LIMIT_OPEN)
        watch(limit, &round, now);
    else if (limit->phase == LIMIT_MEASURING)
        conclude_measurement(limit, &round, now);
    else
        steer(limit, &round, now);
}

static void drain(struct limit *limit, struct limit_lane *lane, const struct limit_sample *miss)
{
    if (limit->phase == LIMIT_OPEN) {
        /* A slow upstream may be overloaded before its first round is over. */
        if (limit->rate == 0 && limit->round.answers > 0)
            end_round(limit, miss->ended_at);
        begin_episode(limit, "requests kept missing their deadlines", miss->elapsed, miss->ended_at);
    } else if (limit->rounds < SLOW_ROUNDS) {
        limit->knee /= 2;
    }
    limit->tentative = false;
    enter(limit, LIMIT_DRAINING, limit->knee > 0 && limit->knee < 3 ? 1 : 2, miss->ended_at);
    cover(limit, lane);
}

/* Answers have slowed, and more is in flight than can be answered in time at this rate. */
static bool is_swamped(const struct limit *limit, const struct limit_lane *lane, const struct limit_sample *miss)
{
    return lane_has_slowed(lane, miss) && limit->rate > 0 && limit->in_flight > 1.5 * limit->rate * miss->elapsed;
}

/* Positive for a sign of a queue. Only lanes that already miss have a say, so healthy ones neither raise nor mask it.
 */
static double weigh(const struct limit *limit, const struct limit_lane *lane, const struct limit_sample *sample)
{
    bool queued = sample->kind != SAMPLE_ANSWERED && !lane_overtook(lane, sample);
    bool hasty = sample->budget < lane->budget / 2;
    if (queued && hasty)
        return 0;
    if (queued && is_swamped(limit, lane, sample))
        return ALARM_LEVEL / 3.0;
    if (!lane_often_misses(lane) || lane_took_shortcut(lane, sample))
        return 0;
    return queued ? 1 : -ALARM_RELIEF;
}

static void note_miss(struct limit *limit, struct limit_lane *lane, const struct limit_sample *sample)
{
    /* With a budget of only a few service times, a request that queues is never seen to be slow, only to miss. */
    bool just_late = sample->elapsed < 3 * limit->base && lane->base > 0 && !lane_overtook(lane, sample);
    if (limit->phase == LIMIT_STEERING && just_late)
        round_add(&limit->round, lane, sample, limit->slowdown);

    /* The level rises with traffic, because one short stall can make much of what is in flight miss. */
    double level = MAX(ALARM_LEVEL, MIN(limit->rate * sample->elapsed, limit->in_flight) / 3);
    if (limit->phase != LIMIT_DRAINING && limit->alarm >= level)
        drain(limit, lane, sample);
}

static void note_answer(struct limit *limit, const struct limit_lane *lane, const struct limit_sample *sample)
{
    bool shortcut = lane_took_shortcut(lane, sample);
    if (limit->phase == LIMIT_DRAINING) {
        /* A few cache hits do not show that the backlog is gone. */
        if (shortcut && sample->elapsed < lane->base / 2 && ++limit->round.answers < ROUND_ANSWERS)
            return;
        limit->latency = sample->elapsed;
        enter(limit, LIMIT_MEASURING, MAX(limit->goal, MIN(FEW_PERMITS, limit->knee / 2)), sample->ended_at);
    } else if (!shortcut || limit->phase != LIMIT_OPEN) {
        round_add(&limit->round, lane, sample, limit->slowdown);
        if (round_is_over(&limit->round, limit->phase != LIMIT_OPEN, sample->ended_at))
            end_round(limit, sample->ended_at);
    }
}

/* Whether a request's fate is the work of the present phase. */
static bool bears_on_phase(const struct limit *limit, const struct limit_lane *lane, const struct limit_sample *sample)
{
    if (limit->phase == LIMIT_OPEN || (limit->tentative && sample->kind != SAMPLE_ANSWERED))
        return true;
    if (limit->phase != LIMIT_STEERING && sample->company > limit->goal + 1)
        return false;
    return covers(limit, lane) && instant_reached(limit->phase_began_at, sample->sent_at);
}

void limit_record(struct limit *limit, struct limit_lane *lane, const struct limit_sample *sample)
{
    bool answered = sample->kind == SAMPLE_ANSWERED;
    bool hopeless = !answered && sample->elapsed < 1.1 * lane->base * limit->slowdown;
    if (hopeless)
        return;

    /* Weighed first, so that an outcome has no say in whether it is counted. */
    double weight = weigh(limit, lane, sample);
    if (limit->phase != LIMIT_OPEN)
        raise_permits(limit, sample->ended_at);
    else if (answered && !lane_took_shortcut(lane, sample))
        lane_follow_base(lane, sample->ended_at);
    lane_learn(lane, sample);

    /* An upstream that answers another route has not paused. */
    if (answered && !covers(limit, lane) && instant_reached(limit->onset.at, sample->sent_at))
        limit->onset.abrupt = false;
    if (!bears_on_phase(limit, lane, sample))
        return;

    limit->alarm = MAX(0, limit->alarm + weight);
    if (answered)
        note_answer(limit, lane, sample);
    else
        note_miss(limit, lane, sample);
}
