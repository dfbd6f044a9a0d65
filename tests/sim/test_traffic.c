/* What retries, hedges, balancing and ejection do to a stream of requests. Each test prints what it measured. */
#include <math.h>
#include <stdlib.h>

#include "curfew/base/memory.h"
#include "scene.h"

constexpr int SERVERS = 3;

struct fleet {
    struct world *world;
    struct hop *hop;
    struct origin *origins[SERVERS];
};

#define USUAL ((struct reaction){.after = milliseconds(10), .status = 200})

static struct fleet fleet_new(const char *route_keys)
{
    struct fleet fleet = {.world = world_new(1)};
    for (size_t i = 0; i < SERVERS; i++) {
        fleet.origins[i] = origin_new(fleet.world, 9001 + i, HTTP1);
        ORIGIN_ANSWERS(fleet.origins[i], USUAL);
    }
    fleet.hop =
        hop_new(fleet.world,
                "listen: 127.0.0.1:8080\n"
                "upstreams:\n"
                "  api: {servers: ['http://127.0.0.1:9001', 'http://127.0.0.1:9002', 'http://127.0.0.1:9003']}\n"
                "routes: {upstream: api, %s}\n",
                route_keys);
    return fleet;
}

static double deliveries_per_call(const struct world *world)
{
    return (double)world->deliveries / (double)world_call_count(world);
}

static double share_of_first(const struct fleet *fleet)
{
    return fleet->origins[0]->requests / (double)fleet->world->deliveries;
}

static double share_that_succeeded(const struct world *world, size_t from, size_t to)
{
    size_t count = 0;
    for (size_t i = from; i < to; i++)
        count += call_succeeded(world_call(world, i));
    return (double)count / (double)(to - from);
}

static int compare_durations(const void *a, const void *b)
{
    const struct duration *left = a, *right = b;
    return duration_less(*right, *left) - duration_less(*left, *right);
}

static double p99_ms(const struct world *world)
{
    size_t count = world_call_count(world);
    struct duration *latencies = allocate_zeroed(count, sizeof *latencies);
    for (size_t i = 0; i < count; i++)
        latencies[i] = call_latency(world_call(world, i));
    qsort(latencies, count, sizeof *latencies, compare_durations);
    struct duration p99 = latencies[count * 99 / 100];
    free(latencies);
    return (double)p99.ns / NS_PER_MS;
}

static void play_load(struct world *world, struct request request, double per_second, int64_t seconds_long)
{
    offer_load(world, request, per_second, seconds(seconds_long));
    world_run_out(world);
}

static void three_hops_retry_at_one_layer_only(void **)
{
    const struct reaction failures[] = {{.status = 503}, {.ending = THEN_RESET}, NO_ANSWER};
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        struct world *world = world_new(i);
        ORIGIN_ANSWERS(origin_new(world, FRONT_PORT + 3, HTTP1), failures[i]);
        for (int port = FRONT_PORT; port < FRONT_PORT + 3; port++)
            hop_new(world,
                    "{listen: '127.0.0.1:%d', upstreams: {next: {servers: 'http://127.0.0.1:%d'}},"
                    " routes: {upstream: next, budget: 2s, retry: {attempts: 3%s}}}",
                    port, port + 1, port == FRONT_PORT + 2 ? ", try_timeout: 100ms" : "");
        struct call *call = call_start(world, GET);
        world_run_out(world);
        assert_int_equal(call->delivery_count, 3);
        assert_in_range(call_response(call)->status, 502, 504);
        world_free(world);
    }
}

static void sustained_failure_adds_under_a_quarter_to_the_load(void **)
{
    struct fleet fleet = fleet_new("budget: 1s, retry: {attempts: 3}");
    for (size_t i = 0; i < SERVERS; i++)
        ORIGIN_ANSWERS(fleet.origins[i], {.after = milliseconds(2), .status = 503});
    play_load(fleet.world, GET, 1000, 10);
    double load = deliveries_per_call(fleet.world);
    print_message("%.3f times the offered load\n", load);
    assert_true(load > 1.1 && load <= 1.25);
    world_free(fleet.world);
}

static struct reaction answer_with_a_slow_tail(struct delivery *delivery)
{
    bool is_slow = random_below(&delivery->conversation.world->random, 100) < 2;
    double spread = 0.8 + 0.4 * random_fraction(&delivery->conversation.world->random);
    return (struct reaction){.after = {(int64_t)((is_slow ? 500 : 10 * spread) * NS_PER_MS)}, .status = 200};
}

static double p99_with_a_slow_tail(const char *route_keys, double *load)
{
    struct fleet fleet = fleet_new(route_keys);
    for (size_t i = 0; i < SERVERS; i++)
        fleet.origins[i]->script = answer_with_a_slow_tail;
    play_load(fleet.world, GET, 500, 20);
    double p99 = p99_ms(fleet.world);
    *load = deliveries_per_call(fleet.world);
    world_free(fleet.world);
    return p99;
}

static void hedging_cuts_the_tail_tenfold_for_little(void **)
{
    double load, plain = p99_with_a_slow_tail("budget: 2s", &load);
    double hedged = p99_with_a_slow_tail("budget: 2s, hedge: auto", &load);
    print_message("p99 from %.1f ms to %.1f ms, for %.1f%% more requests\n", plain, hedged, 100 * (load - 1));
    assert_true(hedged <= plain / 10);
    assert_true(load <= 1.06);
}

static void recovers_within_two_seconds_of_a_server_hanging(void **)
{
    struct fleet fleet = fleet_new("budget: 500ms");
    offer_load(fleet.world, GET, 1000, seconds(2));
    ORIGIN_ANSWERS(fleet.origins[0], NO_ANSWER);
    size_t first_of_second[7];
    for (size_t second = 0; second < COUNT_OF(first_of_second); second++) {
        first_of_second[second] = world_call_count(fleet.world);
        offer_load(fleet.world, GET, 1000, seconds(1));
    }
    double worst = 1;
    for (size_t second = 1; second + 1 < COUNT_OF(first_of_second); second++)
        worst = fmin(worst, share_that_succeeded(fleet.world, first_of_second[second], first_of_second[second + 1]));
    print_message("%.2f%% succeed in the first second, and %.2f%% in the worst after it\n",
                  100 * share_that_succeeded(fleet.world, first_of_second[0], first_of_second[1]), 100 * worst);
    assert_true(worst >= 0.99);
    assert_true(hop_standing(fleet.hop, 0, 0).ejected);
    world_free(fleet.world);
}

static double share_of_one_that(struct reaction reacts, double per_second)
{
    struct fleet fleet = fleet_new("budget: 1s");
    ORIGIN_ANSWERS(fleet.origins[0], reacts);
    play_load(fleet.world, GET, per_second, (int64_t)(4000 / per_second));
    double share = share_of_first(&fleet);
    print_message("%.2f%% of the traffic at %.0f a second\n", 100 * share, per_second);
    world_free(fleet.world);
    return share;
}

static void a_server_ten_times_slower_gets_under_a_tenth(void **)
{
    const struct reaction slow = {.after = milliseconds(100), .status = 200};
    assert_true(share_of_one_that(slow, 1000) < 0.1);
    assert_true(share_of_one_that(slow, 20) < 0.1);
}

static void a_server_that_fails_fast_attracts_nothing(void **)
{
    assert_true(share_of_one_that((struct reaction){.status = 503}, 1000) < 0.01);
    assert_true(share_of_one_that((struct reaction){.ending = THEN_RESET}, 1000) < 0.01);
    /* This may be one caller's quota, so it keeps its turn, but no more than that. */
    assert_true(share_of_one_that((struct reaction){.status = 429}, 1000) < 0.34);
}

static void unfair_waits_eject_nobody(void **)
{
    const struct request unfair[] = {
        {.fields = "Request-Timeout-Ms: 30\n"},
        {.patience = milliseconds(20)},
        {.method = "POST", .body.size = 10, .ending = THEN_STALL},
    };
    for (size_t i = 0; i < COUNT_OF(unfair); i++) {
        struct fleet fleet = fleet_new("budget: 1s");
        ORIGIN_ANSWERS(fleet.origins[0], {.after = milliseconds(40), .status = 200});
        play_load(fleet.world, GET, 100, 1);
        play_load(fleet.world, unfair[i], 100, 5);
        assert_true(share_that_succeeded(fleet.world, 0, world_call_count(fleet.world)) < 0.99);
        assert_int_equal(hop_standing(fleet.hop, 0, 0).demerits, 0);
        assert_text_equal(buffer_text(&fleet.world->diagnostics), "");
        world_free(fleet.world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_hops_retry_at_one_layer_only),
        cmocka_unit_test(sustained_failure_adds_under_a_quarter_to_the_load),
        cmocka_unit_test(hedging_cuts_the_tail_tenfold_for_little),
        cmocka_unit_test(recovers_within_two_seconds_of_a_server_hanging),
        cmocka_unit_test(a_server_ten_times_slower_gets_under_a_tenth),
        cmocka_unit_test(a_server_that_fails_fast_attracts_nothing),
        cmocka_unit_test(unfair_waits_eject_nobody),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
