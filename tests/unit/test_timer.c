#include "curfew/base/random.h"
#include "curfew/base/timer.h"
#include "testing.h"

constexpr int TIMERS = 300;
constexpr int TICK = 1 << TIMER_TICK_BITS;

static struct timer_wheel wheel;
static struct timer timers[TIMERS];

/* From nanoseconds to days, evenly on a logarithmic scale. */
static struct duration any_duration(struct random *random)
{
    return (struct duration){(int64_t)random_below(random, UINT64_C(1) << random_below(random, 48))};
}

static void assert_none_overdue(struct instant now)
{
    struct instant next = timer_wheel_next(&wheel);
    assert_true(next.ns > now.ns);
    for (size_t i = 0; i < TIMERS; i++)
        if (list_is_linked(&timers[i].node))
            assert_true(timers[i].when.ns + TICK > next.ns);
}

static void timers_fire_neither_early_nor_a_tick_late(void **)
{
    struct random random = {1};
    struct instant now = {123456789};
    size_t fired = 0;
    timer_wheel_init(&wheel, now);
    for (size_t i = 0; i < TIMERS; i++)
        timer_init(&timers[i]);

    for (int step = 0; step < 20000; step++) {
        timer_start(&wheel, &timers[random_below(&random, TIMERS)], instant_add(now, any_duration(&random)));
        if (step % 4 == 0)
            timer_stop(&timers[random_below(&random, TIMERS)]);
        now = instant_max(now, instant_min(timer_wheel_next(&wheel), instant_add(now, any_duration(&random))));
        if (step % 1000 == 0)
            now = instant_add(now, any_duration(&random));
        for (struct timer *timer; (timer = timer_wheel_pop(&wheel, now)); fired++)
            assert_true(instant_reached(timer->when, now));
        assert_none_overdue(now);
    }
    assert_true(fired > 5000);
}

static void a_timer_in_the_past_fires_at_once_and_never_stops_one(void **)
{
    struct instant now = {NS_PER_SECOND};
    timer_wheel_init(&wheel, now);
    timer_init(&timers[0]);
    timer_start(&wheel, &timers[0], (struct instant){});
    assert_ptr_equal(timer_wheel_pop(&wheel, now), &timers[0]);
    timer_start(&wheel, &timers[0], instant_add(now, seconds(1)));
    timer_start(&wheel, &timers[0], NEVER);
    assert_int_equal(timer_wheel_next(&wheel).ns, NEVER.ns);
}

static void a_wake_up_waits_only_for_timers_close_behind(void **)
{
    const int64_t start = INT64_C(1) << 30, ticks[] = {10, 13, 16, 17, 40};
    timer_wheel_init(&wheel, (struct instant){start});
    for (size_t i = 0; i < COUNT_OF(ticks); i++) {
        timer_init(&timers[i]);
        timer_start(&wheel, &timers[i], (struct instant){start + ticks[i] * TICK});
    }
    assert_int_equal(timer_wheel_next_gathered(&wheel, 0).ns, start + ticks[0] * TICK);
    assert_int_equal(timer_wheel_next_gathered(&wheel, 6).ns, start + ticks[2] * TICK);
    timer_stop(&timers[2]);
    assert_int_equal(timer_wheel_next_gathered(&wheel, 6).ns, start + ticks[1] * TICK);
    timer_stop(&timers[0]);
    timer_stop(&timers[1]);
    assert_int_equal(timer_wheel_next_gathered(&wheel, 6).ns, start + ticks[3] * TICK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_fire_neither_early_nor_a_tick_late),
        cmocka_unit_test(a_timer_in_the_past_fires_at_once_and_never_stops_one),
        cmocka_unit_test(a_wake_up_waits_only_for_timers_close_behind),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
