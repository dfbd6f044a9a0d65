#include "curfew/policy/admission.h"
#include "testing.h"

static struct {
    struct admission admission;
    struct admission_lane lane;
    struct instant now;
    struct ticket tickets[2 * ADMISSION_QUEUE_BOUND];
    size_t used;
} fixture;

static void begin(enum concurrency_mode mode, unsigned limit)
{
    fixture.now = (struct instant){NS_PER_SECOND};
    fixture.used = 0;
    admission_init(&fixture.admission, (struct concurrency_rules){mode, limit});
    admission_lane_init(&fixture.lane);
}

static void pass(int64_t ms)
{
    fixture.now = instant_add(fixture.now, milliseconds(ms));
}

/* A budget of 0 is no deadline. */
static struct ticket *arrive_as(struct ticket model, int64_t budget_ms, enum admission_verdict expected)
{
    struct ticket *ticket = &fixture.tickets[fixture.used++];
    *ticket = model;
    ticket->lane = model.lane ? model.lane : &fixture.lane;
    ticket->useless_at = budget_ms > 0 ? instant_add(fixture.now, milliseconds(budget_ms)) : NEVER;
    assert_int_equal(admission_arrive(&fixture.admission, ticket, fixture.now), expected);
    return ticket;
}

static struct ticket *arrive(int64_t budget_ms, enum admission_verdict expected)
{
    return arrive_as((struct ticket){.priority = PRIORITY_NORMAL}, budget_ms, expected);
}

static void leave(struct ticket *ticket, enum ticket_outcome outcome)
{
    admission_leave(&fixture.admission, ticket, outcome, fixture.now);
}

static void expect_next(const struct ticket *ticket, enum admission_verdict verdict)
{
    assert_ptr_equal(admission_next(&fixture.admission, fixture.now), ticket);
    assert_int_equal(ticket_verdict(ticket), verdict);
}

static void expect_quiet(void)
{
    assert_null(admission_next(&fixture.admission, fixture.now));
}

static struct admission_status status(void)
{
    return admission_status(&fixture.admission);
}

static void answer_one_by_one(int count, int64_t latency_ms)
{
    while (count-- > 0) {
        struct ticket *ticket = arrive(60000, ADMISSION_GO);
        pass(latency_ms);
        leave(ticket, TICKET_ANSWERED);
    }
}

static void end_a_crowd(enum ticket_outcome outcome)
{
    struct ticket *first = &fixture.tickets[fixture.used];
    for (int count = 0; count < 50; count++)
        arrive(200, ADMISSION_GO);
    pass(200);
    for (int index = 0; index < 50; index++)
        leave(first + index, outcome);
}

static void a_passing_queue_is_served_in_order(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    struct ticket *running = arrive(5000, ADMISSION_GO);
    struct ticket *older = arrive(5000, ADMISSION_WAIT);
    arrive(5000, ADMISSION_WAIT);
    expect_quiet();
    pass(10);
    leave(running, TICKET_ANSWERED);
    expect_next(older, ADMISSION_GO);
    expect_quiet();
    assert_int_equal(status().in_flight, 1);
    assert_int_equal(status().queued, 1);
}

static void a_standing_queue_is_served_newest_first(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    struct ticket *running = arrive(5000, ADMISSION_GO);
    struct ticket *older = arrive(5000, ADMISSION_WAIT);
    pass(150);
    struct ticket *newer = arrive(5000, ADMISSION_WAIT);
    leave(running, TICKET_ANSWERED);
    expect_next(newer, ADMISSION_GO);
    leave(newer, TICKET_ANSWERED);
    expect_next(older, ADMISSION_GO);
}

/* Each caller asks again as soon as it is answered, so the queue neither grows nor empties. */
static void a_lasting_queue_that_fits_the_budget_starves_nobody(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    struct ticket *running = arrive(5000, ADMISSION_GO);
    for (int count = 0; count < 20; count++)
        arrive(5000, ADMISSION_WAIT);
    for (int count = 0; count < 1000; count++) {
        pass(20);
        leave(running, TICKET_ANSWERED);
        running = admission_next(&fixture.admission, fixture.now);
        assert_int_equal(ticket_verdict(running), ADMISSION_GO);
        arrive(5000, ADMISSION_WAIT);
        expect_quiet();
    }
}

static void priority_comes_first_and_then_first_attempts(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    struct ticket *running = arrive(5000, ADMISSION_GO);
    for (enum priority priority = PRIORITY_LOW; priority < PRIORITY_COUNT; priority++) {
        arrive_as((struct ticket){.priority = priority, .repeat = true}, 5000, ADMISSION_WAIT);
        arrive_as((struct ticket){.priority = priority}, 5000, ADMISSION_WAIT);
    }
    for (size_t index = fixture.used - 1; index > 0; index--) {
        leave(running, TICKET_UNSENT);
        running = &fixture.tickets[index];
        expect_next(running, ADMISSION_GO);
    }
}

static void a_ticket_that_leaves_the_queue_is_never_sent(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    struct ticket *running = arrive(5000, ADMISSION_GO);
    leave(arrive(5000, ADMISSION_WAIT), TICKET_ABANDONED);
    assert_int_equal(status().queued, 0);
    leave(running, TICKET_ANSWERED);
    leave(running, TICKET_ANSWERED);
    expect_quiet();
    assert_int_equal(status().in_flight, 0);
}

static void a_ticket_is_shed_when_it_can_no_longer_finish(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    answer_one_by_one(20, 80);
    struct ticket *running = arrive(5000, ADMISSION_GO);
    arrive(50, ADMISSION_SHED);
    struct ticket *reviewed = arrive(300, ADMISSION_WAIT);
    struct ticket *unreviewed = arrive(300, ADMISSION_WAIT);
    struct instant due = admission_review_at(&fixture.admission, reviewed);
    assert_in_range(duration_to_ms(time_until(due, fixture.now)), 200, 220);

    assert_int_equal(admission_review(&fixture.admission, reviewed, fixture.now), ADMISSION_WAIT);
    fixture.now = due;
    assert_int_equal(admission_review(&fixture.admission, reviewed, fixture.now), ADMISSION_SHED);
    assert_string_equal(ticket_shed_phrase(reviewed), "too little time was left for the upstream to answer");
    leave(running, TICKET_ANSWERED);
    expect_next(unreviewed, ADMISSION_SHED);
    assert_int_equal(status().shed, 3);
}

static void the_lowest_is_shed_as_soon_as_its_turn_cannot_come(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    answer_one_by_one(100, 100);
    arrive(1000, ADMISSION_GO);
    arrive(1000, ADMISSION_WAIT);
    struct ticket *low = arrive_as((struct ticket){.priority = PRIORITY_LOW}, 1000, ADMISSION_WAIT);
    for (int count = 0; count < 7; count++)
        arrive(1000, ADMISSION_WAIT);
    expect_quiet();
    arrive(1000, ADMISSION_WAIT);
    expect_next(low, ADMISSION_SHED);
    expect_quiet();
}

static void the_queue_is_bounded_without_deadlines(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    arrive(0, ADMISSION_GO);
    struct ticket *oldest = arrive(0, ADMISSION_WAIT);
    assert_int_equal(time_until(admission_review_at(&fixture.admission, oldest), fixture.now).ns, seconds(60).ns);
    for (int count = 0; count < ADMISSION_QUEUE_BOUND; count++) {
        expect_quiet();
        arrive(0, ADMISSION_WAIT);
    }
    expect_next(oldest, ADMISSION_SHED);
    assert_string_equal(ticket_shed_phrase(oldest), "the queue was full");
}

static void retry_after_is_the_time_that_the_queue_needs(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    assert_int_equal(admission_retry_after(&fixture.admission).ns, seconds(1).ns);
    answer_one_by_one(100, 100);
    arrive(0, ADMISSION_GO);
    for (int count = 0; count < 45; count++)
        arrive(0, ADMISSION_WAIT);
    assert_int_equal(admission_retry_after(&fixture.admission).ns, seconds(5).ns);
}

static void a_stream_holds_a_permit_only_under_a_number(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    struct ticket *stream = arrive(0, ADMISSION_GO);
    admission_answered(&fixture.admission, stream, fixture.now);
    struct ticket *waiting = arrive(0, ADMISSION_WAIT);
    expect_quiet();
    leave(stream, TICKET_ABANDONED);
    expect_next(waiting, ADMISSION_GO);

    begin(CONCURRENCY_AUTO, 0);
    stream = arrive(0, ADMISSION_GO);
    admission_answered(&fixture.admission, stream, fixture.now);
    assert_int_equal(status().in_flight, 0);
    leave(stream, TICKET_ANSWERED);
    assert_int_equal(status().in_flight, 0);
}

static void an_observed_ticket_goes_and_says_what_would_have_happened(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    assert_null(ticket_shed_phrase(arrive_as((struct ticket){.observed = true}, 100, ADMISSION_GO)));
    struct ticket *excess = arrive_as((struct ticket){.observed = true}, 100, ADMISSION_GO);
    assert_non_null(ticket_shed_phrase(excess));
    leave(excess, TICKET_ANSWERED);
    assert_int_equal(status().in_flight, 1);
    assert_int_equal(status().shed, 0);
}

static void a_reload_applies_to_tickets_that_wait(void **)
{
    begin(CONCURRENCY_FIXED, 1);
    arrive(5000, ADMISSION_GO);
    struct ticket *second = arrive(5000, ADMISSION_WAIT);
    struct ticket *third = arrive(5000, ADMISSION_WAIT);
    admission_configure(&fixture.admission, (struct concurrency_rules){CONCURRENCY_FIXED, 2});
    expect_next(second, ADMISSION_GO);
    expect_quiet();
    admission_configure(&fixture.admission, (struct concurrency_rules){.mode = CONCURRENCY_NONE});
    expect_next(third, ADMISSION_GO);
    assert_false(admission_is_limiting(&fixture.admission));
}

static void misses_set_a_limit_that_outlives_a_reload_and_lifts_when_unneeded(void **)
{
    begin(CONCURRENCY_AUTO, 0);
    end_a_crowd(TICKET_MISSED);
    admission_configure(&fixture.admission, (struct concurrency_rules){.mode = CONCURRENCY_AUTO});
    assert_true(status().limiting);
    assert_int_equal(status().limit, 2);
    assert_string_equal(status().cause, "requests kept missing their deadlines");
    assert_in_range(status().in_flight_at_onset, 12, 50);

    pass(3000);
    arrive(200, ADMISSION_GO);
    assert_false(status().limiting);
    assert_int_equal(status().limit, 0);
}

static void a_limit_leaves_an_untroubled_route_alone(void **)
{
    begin(CONCURRENCY_AUTO, 0);
    struct admission_lane other;
    admission_lane_init(&other);
    end_a_crowd(TICKET_ABANDONED);
    arrive(200, ADMISSION_GO);
    arrive(200, ADMISSION_GO);
    arrive(200, ADMISSION_WAIT);
    for (int count = 0; count < 10; count++)
        arrive_as((struct ticket){.lane = &other}, 200, ADMISSION_GO);
}

static void only_misses_under_auto_set_a_limit(void **)
{
    begin(CONCURRENCY_AUTO, 0);
    end_a_crowd(TICKET_FAILED);
    end_a_crowd(TICKET_SUPERSEDED);
    end_a_crowd(TICKET_UNSENT);
    assert_false(status().limiting);

    begin(CONCURRENCY_NONE, 0);
    end_a_crowd(TICKET_MISSED);
    assert_false(status().limiting);
}

static void a_quick_route_is_not_expected_to_take_as_long_as_a_slow_one(void **)
{
    struct limit limit = {.phase = LIMIT_STEERING, .slowdown = 1, .base = 0.1, .latency = 0.12};
    struct limit_lane quick = {.base = 0.005, .latency = 0.095};
    assert_float_equal(limit_expected_latency(&limit, &quick), 0.025, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_passing_queue_is_served_in_order),
        cmocka_unit_test(a_standing_queue_is_served_newest_first),
        cmocka_unit_test(a_lasting_queue_that_fits_the_budget_starves_nobody),
        cmocka_unit_test(priority_comes_first_and_then_first_attempts),
        cmocka_unit_test(a_ticket_that_leaves_the_queue_is_never_sent),
        cmocka_unit_test(a_ticket_is_shed_when_it_can_no_longer_finish),
        cmocka_unit_test(the_lowest_is_shed_as_soon_as_its_turn_cannot_come),
        cmocka_unit_test(the_queue_is_bounded_without_deadlines),
        cmocka_unit_test(retry_after_is_the_time_that_the_queue_needs),
        cmocka_unit_test(a_stream_holds_a_permit_only_under_a_number),
        cmocka_unit_test(an_observed_ticket_goes_and_says_what_would_have_happened),
        cmocka_unit_test(a_reload_applies_to_tickets_that_wait),
        cmocka_unit_test(misses_set_a_limit_that_outlives_a_reload_and_lifts_when_unneeded),
        cmocka_unit_test(a_limit_leaves_an_untroubled_route_alone),
        cmocka_unit_test(only_misses_under_auto_set_a_limit),
        cmocka_unit_test(a_quick_route_is_not_expected_to_take_as_long_as_a_slow_one),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
