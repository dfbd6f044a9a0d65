#include <stdlib.h>

#include "curfew/state/meter.h"
#include "testing.h"

static void a_bound_belongs_to_the_bucket_below_it(void **)
{
    assert_int_equal(histogram_bucket_of(0), 0);
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++) {
        assert_int_equal(histogram_bucket_of(histogram_bounds[i]), i);
        assert_int_equal(histogram_bucket_of(histogram_bounds[i] + 1), i + 1);
    }
    assert_int_equal(histogram_bucket_of(UINT64_MAX), HISTOGRAM_BOUNDS);
}

static void quantiles_are_interpolated(void **)
{
    struct histogram histogram = {};
    assert_int_equal(histogram_quantile(&histogram, 0.5), 0);
    for (uint64_t value = 1000; value <= 100000; value += 1000)
        histogram.counts[histogram_bucket_of(value)]++;
    assert_in_range(histogram_quantile(&histogram, 0.45), 44999, 45000);
    assert_in_range(histogram_quantile(&histogram, 0.99), 98999, 99000);
    histogram.counts[HISTOGRAM_BOUNDS] = 1000;
    assert_int_equal(histogram_quantile(&histogram, 0.5), histogram_bounds[HISTOGRAM_BOUNDS - 1]);
}

static void count_expiry(struct meter *meter, size_t thread, uint64_t latency)
{
    struct tally *tally = meter_tally(meter, thread);
    tally_add(tally, METER_ENDED, 1);
    tally_count(tally, METER_BY_PHASE, REASON_DEADLINE_EXCEEDED, PHASE_QUEUE);
    tally_sample(tally, METER_LATENCY, latency);
}

static void tallies_are_added_up(void **)
{
    struct meter *meter = meter_new(3);
    assert_true(meter_is_unused(meter));
    count_expiry(meter, 0, 5);
    tally_count(meter_tally(meter, 2), METER_BY_PHASE, REASON_OVERLOADED, PHASE_QUEUE);
    count_expiry(meter, 2, 7);

    struct meter_row *rows;
    assert_int_equal(meter_rows(meter, METER_BY_PHASE, &rows), 2);
    assert_true(rows[0].reason == REASON_DEADLINE_EXCEEDED && rows[0].count == 2 && rows[1].count == 1);
    assert_int_equal(meter_histogram(meter, METER_LATENCY).sum, 12);
    assert_int_equal(meter_recent(meter).shed, 1);
    free(rows);
    meter_release(meter);
}

static void the_past_leaves_what_is_recent(void **)
{
    struct meter *meter = meter_new(1);
    count_expiry(meter, 0, 5000000);
    for (size_t i = 1; i < METER_MARKS; i++)
        meter_mark(meter);
    count_expiry(meter, 0, 1000);
    assert_int_equal(meter_recent(meter).requests, 2);

    meter_mark(meter);
    struct meter_summary recent = meter_recent(meter);
    assert_true(recent.requests == 1 && recent.expiries[PHASE_QUEUE] == 1);
    assert_int_equal(histogram_quantile(&recent.latency, 1), 1000);
    assert_int_equal(meter_counter(meter, METER_ENDED), 2);
    meter_release(meter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bound_belongs_to_the_bucket_below_it),
        cmocka_unit_test(quantiles_are_interpolated),
        cmocka_unit_test(tallies_are_added_up),
        cmocka_unit_test(the_past_leaves_what_is_recent),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
