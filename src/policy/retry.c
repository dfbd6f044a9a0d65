#include "curfew/policy/retry.h"

constexpr int MOST_REFUSALS = 4;
constexpr int MOST_DOUBLINGS = 6;
constexpr int REQUESTS_PER_TOKEN = 5;
/* A calm hour must not pay for a storm of retries. */
constexpr int MOST_EARNED = 100 * REQUESTS_PER_TOKEN;

#define RESERVE_TOKEN_TIME milliseconds(100)
#define RESERVE_SPAN seconds(1)

bool retry_is_safe(const struct retry_rules *rules, bool idempotent, bool has_key)
{
    return idempotent || (rules->keyed_writes && has_key);
}

unsigned retry_most_tries(const struct retry_rules *rules)
{
    return rules->enabled ? rules->attempts : 2;
}

unsigned retry_most_tries_with_hedge(const struct retry_rules *rules)
{
    return rules->attempts > 2 ? rules->attempts : 2;
}

struct duration retry_longest_backoff(const struct retry_rules *rules, unsigned tries)
{
    struct duration longest = rules->backoff;
    for (unsigned doublings = 0; doublings + 1 < tries && doublings < MOST_DOUBLINGS; doublings++)
        longest = duration_add(longest, longest);
    return longest;
}

static enum retry_verdict judge(const struct retry_rules *rules, const struct retry_facts *facts)
{
    if (facts->cause == CAUSE_FINAL)
        return RETRY_NOT_ASKED_FOR;
    if (!facts->replayable)
        return RETRY_NO_REPLAY;
    if (facts->delivered && !retry_is_safe(rules, facts->idempotent, facts->has_key))
        return RETRY_UNSAFE;
    if (facts->cause == CAUSE_UNREACHABLE && facts->has_untried_server)
        return RETRY_ELSEWHERE;
    if (facts->cause == CAUSE_REFUSED && facts->refusals < MOST_REFUSALS)
        return RETRY_ELSEWHERE;
    if (facts->tries >= retry_most_tries(rules))
        return RETRY_NO_ATTEMPTS_LEFT;
    if (facts->cause == CAUSE_STALE_CONNECTION && !facts->repeated_stale)
        return RETRY_ON_NEW_CONNECTION;
    if (!rules->enabled)
        return RETRY_NOT_ASKED_FOR;
    return facts->vetoed ? RETRY_VETOED : RETRY_AFTER_BACKOFF;
}

struct retry_decision retry_decide(const struct retry_rules *rules, const struct retry_facts *facts, struct instant now,
                                   struct random *random)
{
    struct retry_decision decision = {.verdict = judge(rules, facts)};
    if (!retry_verdict_is_yes(decision.verdict))
        return decision;
    if (decision.verdict == RETRY_AFTER_BACKOFF) {
        struct duration jittered = {
            (int64_t)random_below(random, (uint64_t)retry_longest_backoff(rules, facts->tries).ns)};
        decision.backoff = facts->pushback.ns ? facts->pushback : jittered;
    }

    /* An attempt that cannot finish only loads a struggling upstream. */
    struct duration needed = duration_add(decision.backoff, facts->shortest_attempt);
    if (duration_less(time_until(facts->deadline, now), needed))
        decision.verdict = RETRY_NO_TIME;
    return decision;
}

void retry_allowance_note_request(struct retry_allowance *allowance)
{
    allowance->earned += allowance->earned < MOST_EARNED;
}

bool retry_allowance_take(struct retry_allowance *allowance, struct instant now)
{
    struct instant full_at = instant_add(instant_max(allowance->reserve_full_at, now), RESERVE_TOKEN_TIME);
    if (!duration_less(RESERVE_SPAN, time_until(full_at, now))) {
        allowance->reserve_full_at = full_at;
        return true;
    }
    if (allowance->earned < REQUESTS_PER_TOKEN)
        return false;
    allowance->earned -= REQUESTS_PER_TOKEN;
    return true;
}
