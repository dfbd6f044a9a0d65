/* Holds what `curfew check` prints against the real proxy, over random policies and failures. */
#include "curfew/advice/ladder.h"
#include "curfew/config/load.h"
#include "scene.h"

constexpr int SEEDS = 1500;
constexpr int CALLS_PER_SEED = 6;
constexpr int UPSTREAMS = 3;
constexpr int SERVERS_PER_UPSTREAM = 2;
constexpr int FIRST_PORT = 9001;

/* The timer wheel ticks this often, so each timer in a row can add as much. */
#define TICK milliseconds(1)

struct trial {
    uint64_t seed;
    struct world *world;
    struct origin *origins[UPSTREAMS * SERVERS_PER_UPSTREAM];
    struct buffer yaml;
    struct config *config;
    const struct route_config *route;
};

static bool one_in(struct random *random, uint64_t count)
{
    return random_below(random, count) == 0;
}

/* With a fraction, since on a clock that stands still a tie at a whole millisecond falls the other way. */
static double draw_ms(struct random *random, unsigned least, unsigned most)
{
    return least + random_fraction(random) * (most - least);
}

static void draw_retry(struct random *random, struct buffer *yaml)
{
    buffer_printf(yaml, "  retry:\n    attempts: %d\n    keyed_writes: %s\n    backoff: %fms\n",
                  1 + (int)random_below(random, 4), one_in(random, 2) ? "true" : "false",
                  one_in(random, 4) ? 0 : draw_ms(random, 1, 150));
    if (!one_in(random, 4))
        buffer_printf(yaml, "    try_timeout: %fms\n", draw_ms(random, 80, 600));
}

static void draw_route(struct random *random, struct buffer *yaml)
{
    static const char *const fallbacks[] = {"[]", "[]", "[u1]", "[u1, u2]"};
    buffer_printf(yaml, "routes:\n- upstream: u0\n  budget: %fms\n  min_budget: %dms\n  fallback: %s\n",
                  draw_ms(random, 100, 2500), 1 + (int)random_below(random, 40), fallbacks[random_below(random, 4)]);
    if (!one_in(random, 4))
        draw_retry(random, yaml);
    if (one_in(random, 3))
        buffer_printf(yaml, "  first_byte: %fms\n", draw_ms(random, 20, 600));
    if (one_in(random, 3))
        buffer_printf(yaml, "  hedge: %fms\n", draw_ms(random, 5, 400));
    else if (one_in(random, 8))
        buffer_append(yaml, TEXT("  hedge: auto\n"));
    if (one_in(random, 8))
        buffer_append(yaml, TEXT("  finish_within: 5s\n"));
    if (one_in(random, 4))
        buffer_append(yaml, TEXT("  idempotent: true\n"));
}

static void draw_upstream(struct trial *trial, int index)
{
    struct random *random = &trial->world->random;
    enum protocol protocol = one_in(random, 2) ? HTTP1 : HTTP2;
    buffer_printf(&trial->yaml, "  u%d:\n    margin: %dms\n    servers:\n", index, (int)random_below(random, 30));
    for (int i = index * SERVERS_PER_UPSTREAM; i < (index + 1) * SERVERS_PER_UPSTREAM; i++) {
        trial->origins[i] = origin_new(trial->world, (uint16_t)(FIRST_PORT + i), protocol);
        buffer_printf(&trial->yaml, "    - %s://127.0.0.1:%d\n", protocol == HTTP1 ? "http" : "h2c", FIRST_PORT + i);
    }
}

static struct trial begin_trial(uint64_t seed, struct reaction (*script)(struct delivery *))
{
    struct trial trial = {.seed = seed, .world = world_new(seed)};
    buffer_append(&trial.yaml, TEXT("listen: 127.0.0.1:8080\nupstreams:\n"));
    for (int i = 0; i < UPSTREAMS; i++)
        draw_upstream(&trial, i);
    draw_route(&trial.world->random, &trial.yaml);
    for (size_t i = 0; i < COUNT_OF(trial.origins); i++)
        trial.origins[i]->script = script;
    hop_new(trial.world, "%.*s", TEXT_ARGUMENTS(buffer_text(&trial.yaml)));
    trial.config = config_load_text(buffer_text(&trial.yaml), "ladder.yaml", &(struct buffer){});
    trial.route = trial.config->routes.items;
    return trial;
}

static void end_trial(struct trial *trial)
{
    config_free(trial->config);
    buffer_clear(&trial->yaml);
    world_free(trial->world);
}

static void require(const struct trial *trial, bool holds, const char *claim, int64_t printed, int64_t actual)
{
    REQUIRE(holds, "seed %llu: %s is printed as %lld, but was %lld with\n%.*s", (unsigned long long)trial->seed, claim,
            (long long)printed, (long long)actual, TEXT_ARGUMENTS(buffer_text(&trial->yaml)));
}

/* A GET, a POST, or a POST with a key. */
static struct call *play(struct trial *trial, struct ladder *ladder)
{
    struct random *random = &trial->world->random;
    bool is_post = one_in(random, 3), has_key = is_post && one_in(random, 2);
    struct ladder_request request = ladder_usual_request(trial->route);
    request.idempotent = trial->route->idempotent || !is_post;
    request.has_key = has_key;
    *ladder = ladder_build(trial->route, request);
    struct call *call =
        call_start(trial->world, (struct request){.protocol = one_in(random, 2) ? HTTP1 : HTTP2,
                                                  .method = is_post ? "POST" : "GET",
                                                  .fields = has_key ? "Idempotency-Key: k\n" : nullptr});
    world_run_for(trial->world, seconds(8));
    REQUIRE(call->records == 1, "seed %llu: the call did not end", (unsigned long long)trial->seed);
    return call;
}

static struct duration wait_of(const struct call *call)
{
    return time_since(call->began_at, instant_min(call_response(call)->complete_at, call->conversation.cut_at));
}

static struct reaction fail_somehow(struct delivery *delivery)
{
    struct random *random = &delivery->origin->world->random;
    struct duration after = milliseconds(one_in(random, 2) ? 0 : (int64_t)random_below(random, 300));
    switch (random_below(random, 9)) {
    case 0:
        return NO_ANSWER;
    case 1:
        return (struct reaction){.after = after, .ending = THEN_RESET};
    case 2:
        return (struct reaction){.after = after, .ending = THEN_CLOSE};
    case 3:
        return (struct reaction){.after = after, .status = 429, .fields = "retry-after-ms: 400\n"};
    case 4:
        return (struct reaction){.after = after, .status = 200, .body.size = 10, .ending = THEN_STALL};
    case 5:
        return (struct reaction){.refusal = REFUSE_STREAM, .status = 200};
    default:
        return (struct reaction){.after = after, .status = 503};
    }
}

static void upset_listeners(struct trial *trial)
{
    struct random *random = &trial->world->random;
    for (size_t i = 0; i < COUNT_OF(trial->origins); i++)
        trial->origins[i]->listener.state = one_in(random, 8)    ? LISTENER_REFUSES
                                            : one_in(random, 16) ? LISTENER_IGNORES
                                                                 : LISTENER_ACCEPTS;
}

static void no_failure_exceeds_the_worst_case(void **)
{
    unsigned whole_waits = 0, full_repeats = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct trial trial = begin_trial(seed, fail_somehow);
        for (int i = 0; i < CALLS_PER_SEED; i++) {
            upset_listeners(&trial);
            struct ladder ladder;
            const struct call *call = play(&trial, &ladder);
            struct duration wait = wait_of(call);
            require(&trial, duration_less(wait, duration_add(ladder.worst_case, TICK)), "the worst wait",
                    ladder.worst_case.ns, wait.ns);
            require(&trial, call->delivery_count <= ladder.most_deliveries, "the most deliveries",
                    ladder.most_deliveries, call->delivery_count);
            whole_waits += !duration_less(wait, ladder.worst_case);
            full_repeats += call->delivery_count > 2 && call->delivery_count == ladder.most_deliveries;
            ladder_clear(&ladder);
        }
        end_trial(&trial);
    }
    /* Bounds that nothing ever reached would be true and useless. */
    assert_true(whole_waits > SEEDS / 10);
    assert_true(full_repeats > SEEDS / 50);
}

static struct reaction never_answer(struct delivery *)
{
    return NO_ANSWER;
}

static const struct delivery *first_delivery(const struct call *call)
{
    const struct delivery *first = call->deliveries;
    while (first->earlier)
        first = first->earlier;
    return first;
}

/* With no jitter and no hedge to be refused, there is only one way for it to go. */
static bool is_certain(const struct route_config *route, const struct ladder *ladder)
{
    return (route->retry.backoff.ns == 0 || route->retry.attempts == 1) && route->hedge.mode == HEDGE_NONE &&
           duration_less(ladder->longest_hang, ladder->worst_case);
}

static void silent_upstreams_take_what_the_time_line_shows(void **)
{
    unsigned certain = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct trial trial = begin_trial(seed, never_answer);
        struct ladder ladder;
        const struct call *call = play(&trial, &ladder);
        struct duration wait = wait_of(call), lateness = {TICK.ns * 2 * call->delivery_count};
        require(&trial, duration_less(wait, duration_add(ladder.longest_hang, lateness)), "the longest hang",
                ladder.longest_hang.ns, wait.ns);
        if (is_certain(trial.route, &ladder)) {
            require(&trial, !duration_less(wait, ladder.longest_hang), "the only hang", ladder.longest_hang.ns,
                    wait.ns);
            certain++;
        }
        int64_t told = delivery_told(first_delivery(call));
        require(&trial, told == duration_to_ms(ladder.told), "what is told", duration_to_ms(ladder.told), told);
        ladder_clear(&ladder);
        end_trial(&trial);
    }
    assert_true(certain > SEEDS / 20);
}

static struct reaction fail_at_once(struct delivery *)
{
    return (struct reaction){.status = 503};
}

static void quick_failures_reach_the_most_deliveries(void **)
{
    unsigned compared = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct trial trial = begin_trial(seed, fail_at_once);
        const struct retry_rules *retry = &trial.route->retry;
        struct ladder ladder;
        const struct call *call = play(&trial, &ladder);
        if (retry->enabled && retry->backoff.ns == 0 &&
            (retry->attempts > 1 || trial.route->hedge.mode == HEDGE_NONE)) {
            require(&trial, call->delivery_count == ladder.most_deliveries, "the most deliveries",
                    ladder.most_deliveries, call->delivery_count);
            compared++;
        }
        ladder_clear(&ladder);
        end_trial(&trial);
    }
    assert_true(compared > SEEDS / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_failure_exceeds_the_worst_case),
        cmocka_unit_test(silent_upstreams_take_what_the_time_line_shows),
        cmocka_unit_test(quick_failures_reach_the_most_deliveries),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
