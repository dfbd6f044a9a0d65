#include "curfew/base/macros.h"
#include "curfew/policy/balance.h"
#include "curfew/policy/budget.h"
#include "curfew/policy/hedge.h"
#include "curfew/policy/retry.h"
#include "testing.h"

static struct instant at_ms(int64_t ms)
{
    return (struct instant){(1000000 + ms) * NS_PER_MS};
}

static void a_caller_can_shorten_a_budget_and_lengthen_it_only_to_the_cap(void **)
{
    const struct budget_rules rules = {milliseconds(500), seconds(2), milliseconds(1), milliseconds(5)};
    assert_int_equal(duration_to_ms(budget_allow(&rules, FOREVER).allowed), 500);
    assert_int_equal(duration_to_ms(budget_allow(&rules, milliseconds(300)).allowed), 295);
    assert_int_equal(duration_to_ms(budget_allow(&rules, milliseconds(3)).allowed), 0);
    assert_true(budget_allow(&rules, seconds(1)).set_by_caller);
    assert_int_equal(duration_to_ms(budget_allow(&rules, seconds(9)).allowed), 2000);
    assert_false(budget_allow(&rules, seconds(9)).set_by_caller);

    struct instant just_after_arrival = {at_ms(0).ns + 1};
    assert_int_equal(budget_told(at_ms(500), just_after_arrival, milliseconds(10)).ns, 489 * NS_PER_MS);
    assert_true(budget_fits_attempt(&rules, at_ms(11), at_ms(0), milliseconds(10)));
    assert_false(budget_fits_attempt(&rules, at_ms(11), just_after_arrival, milliseconds(10)));
}

static void only_what_is_safe_and_fits_is_retried(void **)
{
    const struct retry_rules none = {.attempts = 1}, three = {.enabled = true, .attempts = 3};
    const struct retry_rules keyed = {.enabled = true, .attempts = 2, .keyed_writes = true};
    const struct {
        const struct retry_rules *rules;
        struct retry_facts facts;
        enum retry_verdict verdict;
    } cases[] = {
        {&none, {.cause = CAUSE_UNREACHABLE, .has_untried_server = true}, RETRY_ELSEWHERE},
        {&none, {.cause = CAUSE_UNREACHABLE}, RETRY_NOT_ASKED_FOR},
        {&none, {.cause = CAUSE_REFUSED}, RETRY_ELSEWHERE},
        {&none, {.cause = CAUSE_REFUSED, .refusals = 4}, RETRY_NOT_ASKED_FOR},
        {&none, {.cause = CAUSE_STALE_CONNECTION, .delivered = true, .idempotent = true}, RETRY_ON_NEW_CONNECTION},
        {&none, {.cause = CAUSE_STALE_CONNECTION, .delivered = true}, RETRY_UNSAFE},
        {&three, {.cause = CAUSE_NO_ANSWER, .delivered = true, .has_key = true}, RETRY_UNSAFE},
        {&keyed, {.cause = CAUSE_NO_ANSWER, .delivered = true, .has_key = true}, RETRY_AFTER_BACKOFF},
        {&three, {.cause = CAUSE_STATUS, .idempotent = true, .vetoed = true}, RETRY_VETOED},
        {&three, {.cause = CAUSE_STATUS, .idempotent = true, .tries = 2}, RETRY_NO_ATTEMPTS_LEFT},
        {&three, {.cause = CAUSE_STATUS, .idempotent = true, .pushback = milliseconds(89)}, RETRY_AFTER_BACKOFF},
        {&three, {.cause = CAUSE_STATUS, .idempotent = true, .pushback = milliseconds(90)}, RETRY_NO_TIME},
    };
    struct random random = {1};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct retry_facts facts = cases[i].facts;
        facts.tries++;
        facts.replayable = true;
        facts.deadline = at_ms(100);
        facts.shortest_attempt = milliseconds(11);
        assert_int_equal(retry_decide(cases[i].rules, &facts, at_ms(0), &random).verdict, cases[i].verdict);
        facts.replayable = false;
        assert_int_equal(retry_decide(cases[i].rules, &facts, at_ms(0), &random).verdict, RETRY_NO_REPLAY);
    }
}

static void the_allowance_is_a_fifth_of_requests_and_ten_a_second(void **)
{
    struct retry_allowance allowance = {};
    unsigned granted = 0;
    for (int ms = 0; ms < 10000; ms++) {
        retry_allowance_note_request(&allowance);
        while (retry_allowance_take(&allowance, at_ms(ms)))
            granted++;
    }
    assert_in_range(granted, 2100, 2110);
}

static void the_hedge_delay_sits_just_above_the_bulk_and_follows_it(void **)
{
    const struct hedge_rules rules = {.mode = HEDGE_AUTO};
    struct hedge_estimate estimate = {};
    assert_false(duration_is_finite(hedge_delay(&rules, &estimate)));
    for (int i = 0; i < 3000; i++)
        hedge_estimate_add(&estimate, milliseconds(i % 50 ? 10 : 500));
    assert_in_range(hedge_delay(&rules, &estimate).ns, 10 * NS_PER_MS, 11 * NS_PER_MS);
    for (int i = 0; i < 100; i++)
        hedge_estimate_add(&estimate, milliseconds(80));
    assert_in_range(hedge_delay(&rules, &estimate).ns, 80 * NS_PER_MS, 88 * NS_PER_MS);
}

struct trio {
    struct standing servers[3], *pointers[3];
    struct balancer balancer;
    struct random random;
};

static void trio_init(struct trio *trio, const unsigned weights[3])
{
    *trio = (struct trio){};
    for (size_t i = 0; i < 3; i++) {
        trio->servers[i].weight = weights[i];
        trio->pointers[i] = &trio->servers[i];
    }
    balancer_set_servers(&trio->balancer, (struct standings){trio->pointers, 3});
}

static unsigned share_of(struct trio *trio, size_t index, unsigned requests, struct instant now)
{
    unsigned count = 0;
    for (unsigned i = 0; i < requests; i++)
        count +=
            balancer_choose(&trio->balancer, &(struct tried_servers){}, now, &trio->random) == &trio->servers[index];
    return count;
}

static enum health_change fail_times(struct trio *trio, size_t index, int times, struct instant now)
{
    enum health_change change = HEALTH_UNCHANGED;
    while (times-- > 0)
        change = health_record(trio->balancer.servers, &trio->servers[index], EVIDENCE_UNREACHABLE, seconds(0), now);
    return change;
}

static void equal_servers_share_by_weight_exactly(void **)
{
    struct trio trio;
    trio_init(&trio, (unsigned[]){1, 2, 5});
    assert_int_equal(share_of(&trio, 0, 800, at_ms(0)), 100);
    assert_int_equal(share_of(&trio, 2, 800, at_ms(0)), 500);
}

static void a_failing_server_sits_out_and_returns_but_the_last_stays(void **)
{
    struct trio trio;
    trio_init(&trio, (unsigned[]){1, 1, 1});
    assert_int_equal(fail_times(&trio, 0, 3, at_ms(0)), HEALTH_LOST);
    assert_int_equal(fail_times(&trio, 1, 3, at_ms(0)), HEALTH_LOST);
    assert_int_equal(fail_times(&trio, 2, 30, at_ms(0)), HEALTH_UNCHANGED);
    assert_int_equal(share_of(&trio, 2, 30, at_ms(999)), 30);
    assert_int_equal(share_of(&trio, 0, 3, at_ms(1000)), 1);
    assert_int_equal(health_record(trio.balancer.servers, &trio.servers[0], EVIDENCE_ANSWERED, seconds(0), at_ms(1001)),
                     HEALTH_REGAINED);
}

static void silence_counts_only_after_a_fair_wait(void **)
{
    assert_false(health_wait_was_fair(milliseconds(10), seconds(1), seconds(0)));
    assert_false(health_wait_was_fair(milliseconds(40), seconds(1), milliseconds(1)));
    assert_false(health_wait_was_fair(milliseconds(200), seconds(30), milliseconds(60)));
    assert_true(health_wait_was_fair(milliseconds(240), seconds(30), milliseconds(60)));
    assert_true(health_wait_was_fair(milliseconds(500), seconds(1), seconds(0)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_caller_can_shorten_a_budget_and_lengthen_it_only_to_the_cap),
        cmocka_unit_test(only_what_is_safe_and_fits_is_retried),
        cmocka_unit_test(the_allowance_is_a_fifth_of_requests_and_ten_a_second),
        cmocka_unit_test(the_hedge_delay_sits_just_above_the_bulk_and_follows_it),
        cmocka_unit_test(equal_servers_share_by_weight_exactly),
        cmocka_unit_test(a_failing_server_sits_out_and_returns_but_the_last_stays),
        cmocka_unit_test(silence_counts_only_after_a_fair_wait),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
