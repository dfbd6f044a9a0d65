#include "overload_cases.h"

#include <math.h>

static double pick(struct dice *dice, double typical, double least, double most)
{
    return dice->typical ? typical : least * pow(most / least, random_fraction(&dice->random));
}

static double capacity(const struct scenario *scenario)
{
    double shares = 0, work = 0;
    for (const struct flow *flow = scenario->flows; flow < scenario->flows + MOST_FLOWS; flow++) {
        shares += flow->share;
        work += flow->own_pool ? 0 : flow->share * flow->service * (1 - flow->instant - flow->stuck);
    }
    return scenario->slots * fmax(scenario->queues, 1) * shares / work;
}

/* Adds a phase, and judges it once the backlog that forms before the first miss can have drained. */
static void add_phase(struct scenario *scenario, double load, double slowdown)
{
    double start = 0, deadline = 0;
    int index = 0;
    for (; scenario->phases[index].length > 0; index++)
        start += scenario->phases[index].length;
    for (int flow = 0; flow < MOST_FLOWS; flow++)
        deadline = fmax(deadline, scenario->flows[flow].deadline);

    double settling = fmax(3, (load + 3) * deadline);
    double length = settling + fmax(6, 10 * deadline);
    scenario->phases[index] = (struct phase){.length = length, .rate = load * capacity(scenario), .slowdown = slowdown};
    scenario->judged[index] = (struct span){start + settling, start + length};
}

static struct scenario loaded(struct scenario scenario, double load)
{
    add_phase(&scenario, load, 1);
    return scenario;
}

static struct scenario service(double slots, double time, double deadline)
{
    return (struct scenario){
        .rules.mode = CONCURRENCY_AUTO,
        .slots = (unsigned)lround(slots),
        .flows = {{.share = 1, .service = time, .deadline = deadline}},
    };
}

/* Typically 8 slots of 20 ms, and a deadline of 200 ms. */
static struct scenario ordinary(struct dice *dice)
{
    double time = pick(dice, 0.02, 0.01, 0.06);
    double slots = pick(dice, 8, 3, 24);
    struct scenario scenario = service(slots, time, time * pick(dice, 10, 8, 16));
    scenario.flows[0].spread = pick(dice, 0, 0.01, 0.3);
    return scenario;
}

static struct scenario unlimited(struct dice *dice, double rate)
{
    struct scenario scenario = ordinary(dice);
    scenario.slots = 0;
    scenario.phases[0] = (struct phase){.length = 10, .rate = rate};
    scenario.judged[0] = (struct span){0, INFINITY};
    return scenario;
}

/* The second flow becomes a copy of the first, with this share of arrivals. */
static struct flow *split(struct scenario *scenario, double share)
{
    scenario->flows[1] = scenario->flows[0];
    scenario->flows[0].share = 1 - share;
    scenario->flows[1].share = share;
    return &scenario->flows[1];
}

static struct scenario overloaded(struct scenario scenario, struct dice *dice)
{
    return loaded(scenario, pick(dice, 2, 1.5, 4));
}

struct scenario twice_capacity(struct dice *dice)
{
    return loaded(ordinary(dice), pick(dice, 2, 1.8, 3));
}

static struct scenario five_times(struct dice *dice)
{
    return loaded(ordinary(dice), pick(dice, 5, 3, 7));
}

static struct scenario ten_times(struct dice *dice)
{
    return loaded(ordinary(dice), pick(dice, 10, 7, 12));
}

static struct scenario slightly_over(struct dice *dice)
{
    struct scenario scenario = loaded(ordinary(dice), pick(dice, 1.2, 1.15, 1.5));
    scenario.phases[0].length += 10;
    scenario.judged[0] = (struct span){10, scenario.phases[0].length};
    return scenario;
}

static struct scenario slowing(struct dice *dice)
{
    struct scenario scenario = ordinary(dice);
    scenario.flows[0].spread /= 3;
    double load = pick(dice, 2, 1.5, 3);
    add_phase(&scenario, load, 1);
    add_phase(&scenario, load, pick(dice, 0.6, 0.2, 0.65) * scenario.flows[0].deadline / scenario.flows[0].service);
    add_phase(&scenario, load, 1);
    return scenario;
}

static struct scenario obedient(struct dice *dice)
{
    struct scenario scenario = ordinary(dice);
    scenario.obeys_cancellation = true;
    return overloaded(scenario, dice);
}

static struct scenario wide(struct dice *dice)
{
    double time = pick(dice, 0.05, 0.04, 0.1);
    struct scenario scenario = service(pick(dice, 64, 32, 128), time, time * pick(dice, 10, 10, 15));
    scenario.flows[0].spread = pick(dice, 0.7, 0.4, 0.8);
    return loaded(scenario, pick(dice, 3, 2, 4));
}

static struct scenario narrow(struct dice *dice)
{
    double time = pick(dice, 0.005, 0.003, 0.01);
    struct scenario scenario = service(pick(dice, 2, 1, 4), time, pick(dice, 0.1, 0.08, 0.2));
    return loaded(scenario, pick(dice, 3, 2, 4));
}

static struct scenario slow(struct dice *dice)
{
    double time = pick(dice, 1, 0.4, 2);
    struct scenario scenario = service(pick(dice, 4, 3, 8), time, time * pick(dice, 5, 4, 8));
    scenario.flows[0].spread = pick(dice, 0, 0.01, 0.2);
    return loaded(scenario, pick(dice, 3, 2, 4));
}

static struct scenario cpu_bound(struct dice *dice)
{
    double time = pick(dice, 0.01, 0.005, 0.02);
    struct scenario scenario = service(pick(dice, 4, 2, 8), time, time * pick(dice, 30, 15, 40));
    scenario.time_sliced = true;
    return overloaded(scenario, dice);
}

static struct scenario two_routes(struct dice *dice)
{
    double time = pick(dice, 0.005, 0.003, 0.01);
    struct scenario scenario = service(pick(dice, 8, 6, 16), time, pick(dice, 0.1, 0.08, 0.2));
    struct flow *heavy = split(&scenario, pick(dice, 0.5, 0.04, 0.7));
    heavy->lane = 1;
    heavy->service = pick(dice, 0.1, 0.05, 0.15);
    heavy->deadline = 10 * heavy->service;
    return loaded(scenario, pick(dice, 2, 1.8, 3));
}

static struct scenario many_routes(struct dice *dice)
{
    struct scenario scenario = ordinary(dice);
    scenario.flows[0].routes = (unsigned)pick(dice, 50, 5, 100);
    return overloaded(scenario, dice);
}

static struct scenario surge(struct dice *dice)
{
    struct scenario scenario = ordinary(dice);
    double calm = pick(dice, 0.6, 0.3, 0.7);
    add_phase(&scenario, calm, 1);
    add_phase(&scenario, pick(dice, 3, 2, 5), 1);
    add_phase(&scenario, calm, 1);
    scenario.judged[0] = scenario.judged[2] = (struct span){};
    return scenario;
}

static struct scenario after_surge(struct dice *dice)
{
    struct scenario scenario = surge(dice);
    double end = scenario.judged[1].to;
    scenario.judged[1] = (struct span){end + 0.5, end + 1.5};
    scenario.judged[2] = (struct span){end + 1.5, INFINITY};
    return scenario;
}

static struct scenario cache_hits(struct dice *dice)
{
    struct scenario scenario = ordinary(dice);
    scenario.flows[0].instant = pick(dice, 0.1, 0.05, 0.6);
    return overloaded(scenario, dice);
}

static struct scenario mixed_deadlines(struct dice *dice)
{
    struct scenario scenario = ordinary(dice);
    split(&scenario, pick(dice, 0.5, 0.3, 0.6))->deadline *= pick(dice, 10, 3, 12);
    return overloaded(scenario, dice);
}

static struct scenario hidden_queues(struct dice *dice)
{
    struct scenario scenario = ordinary(dice);
    scenario.slots = (unsigned)pick(dice, 8, 2, 10);
    scenario.queues = (unsigned)pick(dice, 4, 2, MOST_QUEUES);
    return overloaded(scenario, dice);
}

static struct scenario long_deadline(struct dice *dice)
{
    struct scenario scenario = ordinary(dice);
    double deadline = scenario.flows[0].deadline = pick(dice, 30, 5, 40);
    scenario.phases[0] = (struct phase){.length = 3 * deadline, .rate = pick(dice, 2, 1.3, 4) * capacity(&scenario)};
    scenario.judged[0] = (struct span){0, 3 * deadline};
    return scenario;
}

static struct scenario callers_leave(struct dice *dice)
{
    struct scenario scenario = ordinary(dice);
    scenario.flows[0].route_budget = pick(dice, 10, 1, 60);
    return overloaded(scenario, dice);
}

static struct scenario two_ranks(struct dice *dice, int priority, bool repeat)
{
    struct scenario scenario = ordinary(dice);
    double load = pick(dice, 2, 1.5, 4);
    struct flow *lesser = split(&scenario, 1 - pick(dice, 0.6, 0.2, 0.7) / load);
    lesser->lane = !repeat;
    lesser->priority = priority;
    lesser->repeat = repeat;
    return loaded(scenario, load);
}

static struct scenario priorities(struct dice *dice)
{
    return two_ranks(dice, -1, false);
}

static struct scenario retries(struct dice *dice)
{
    return two_ranks(dice, 0, true);
}

static struct scenario fixed(struct dice *dice)
{
    struct scenario scenario = ordinary(dice);
    scenario.rules = (struct concurrency_rules){CONCURRENCY_FIXED, scenario.slots};
    scenario.quiet = true;
    return loaded(scenario, pick(dice, 2, 2, 10));
}

static struct scenario fixed_and_callers_leave(struct dice *dice)
{
    struct scenario scenario = fixed(dice);
    scenario.flows[0].route_budget = pick(dice, 10, 1, 60);
    return scenario;
}

static struct scenario healthy(struct dice *dice, double load)
{
    struct scenario scenario = loaded(ordinary(dice), load);
    scenario.phases[0].length = 20;
    scenario.judged[0] = (struct span){0, INFINITY};
    return scenario;
}

static struct scenario busy(struct dice *dice)
{
    return healthy(dice, pick(dice, 0.9, 0.7, 0.93));
}

static struct scenario some_always_miss(struct dice *dice)
{
    struct scenario scenario = unlimited(dice, pick(dice, 500, 30, 3000));
    scenario.flows[0].stuck = pick(dice, 0.4, 0.1, 0.7);
    return scenario;
}

static struct scenario misses_on_many_routes(struct dice *dice)
{
    struct scenario scenario = unlimited(dice, pick(dice, 500, 30, 3000));
    scenario.flows[0].stuck = pick(dice, 0.4, 0.1, 0.4);
    scenario.flows[0].routes = (unsigned)pick(dice, 100, 2, MOST_LANES);
    return scenario;
}

static struct scenario heavy_tail(struct dice *dice)
{
    struct scenario scenario = unlimited(dice, pick(dice, 500, 30, 3000));
    struct flow *flow = scenario.flows;
    flow->spread = pick(dice, 1, 0.3, 2);
    /* The median is so near to the deadline that up to 40% miss. */
    flow->service = flow->deadline * exp(flow->spread * (flow->spread / 2 - pick(dice, 0.25, 0.25, 1.3)));
    return scenario;
}

static struct scenario latency_steps(struct dice *dice)
{
    struct scenario scenario = unlimited(dice, pick(dice, 500, 50, 2000));
    struct flow *flow = scenario.flows;
    flow->spread /= 3;
    flow->deadline *= pick(dice, 1, 1, 10);
    scenario.phases[1] = scenario.phases[0];
    scenario.phases[1].slowdown = pick(dice, 0.75, 0.1, 0.85) * flow->deadline / flow->service;
    return scenario;
}

static struct scenario latency_ramps(struct dice *dice)
{
    struct scenario scenario = latency_steps(dice);
    scenario.phases[1].ramp = pick(dice, 5, 0.5, 10);
    return scenario;
}

static struct scenario with_unsent_deadline(struct scenario scenario)
{
    scenario.flows[0].route_budget = 30;
    return scenario;
}

static struct scenario latency_steps_unsent(struct dice *dice)
{
    return with_unsent_deadline(latency_steps(dice));
}

static struct scenario latency_ramps_unsent(struct dice *dice)
{
    return with_unsent_deadline(latency_ramps(dice));
}

static struct scenario traffic_steps(struct dice *dice)
{
    struct scenario scenario = unlimited(dice, pick(dice, 200, 20, 400));
    scenario.flows[0].service *= pick(dice, 1, 1, 6);
    scenario.phases[1] = (struct phase){.length = 5, .rate = scenario.phases[0].rate * pick(dice, 10, 5, 20)};
    return scenario;
}

static struct scenario cold_burst(struct dice *dice)
{
    struct scenario scenario = unlimited(dice, 20);
    scenario.flows[0].service *= pick(dice, 1, 1, 6);
    scenario.phases[0].burst = (unsigned)pick(dice, 2000, 500, 8000);
    return scenario;
}

static struct scenario batch(struct dice *dice)
{
    struct scenario scenario = healthy(dice, 0.2);
    scenario.flows[0].deadline = pick(dice, 10, 5, 30);
    scenario.phases[0].burst = (unsigned)(pick(dice, 0.5, 0.1, 0.7) * scenario.flows[0].deadline * capacity(&scenario));
    return scenario;
}

static struct scenario hopeless_deadlines(struct dice *dice)
{
    struct scenario scenario = healthy(dice, pick(dice, 0.5, 0.3, 0.8));
    struct flow *hopeless = split(&scenario, pick(dice, 0.3, 0.1, 0.7));
    hopeless->deadline = hopeless->service * pick(dice, 0.5, 0.2, 1);
    return scenario;
}

static struct scenario hopeless_from_the_start(struct dice *dice)
{
    struct scenario scenario = unlimited(dice, pick(dice, 500, 100, 3000));
    double scale = pick(dice, 10, 1, 20);
    scenario.flows[0].service *= scale;
    scenario.flows[0].deadline *= scale;
    struct flow *hopeless = split(&scenario, pick(dice, 0.3, 0.1, 0.6));
    hopeless->deadline = hopeless->service * pick(dice, 0.1, 0.05, 0.9);
    return scenario;
}

static struct scenario too_slow_for_some(struct dice *dice)
{
    struct scenario scenario = latency_steps(dice);
    struct flow *hasty = split(&scenario, pick(dice, 0.5, 0.1, 0.6));
    hasty->deadline = fmax(hasty->deadline * pick(dice, 0.1, 0.05, 0.3), 2 * hasty->service);
    return scenario;
}

static struct scenario judged_after_hang(struct scenario scenario, double length, double grace)
{
    scenario.hang = (struct span){4, 4 + length};
    scenario.judged[0] = (struct span){scenario.hang.to + grace, scenario.hang.to + grace + 3};
    scenario.phases[0].length = scenario.judged[0].to;
    return scenario;
}

static struct scenario hang(struct dice *dice)
{
    struct scenario scenario = healthy(dice, pick(dice, 0.7, 0.3, 0.8));
    scenario.slots *= dice->typical || random_below(&dice->random, 2);
    return judged_after_hang(scenario, pick(dice, 3, 1, 5), fmax(0.5, 2.5 * scenario.flows[0].deadline));
}

static struct scenario hang_with_misses(struct dice *dice)
{
    struct scenario scenario = some_always_miss(dice);
    scenario.flows[0].stuck = pick(dice, 0.4, 0.1, 0.5);
    scenario.phases[0].rate = pick(dice, 60, 30, 1000);
    return judged_after_hang(scenario, pick(dice, 3, 1, 5), fmax(1, 5 * scenario.flows[0].deadline));
}

static struct scenario pause_when_busy(struct dice *dice)
{
    return judged_after_hang(busy(dice), pick(dice, 0.25, 0.1, 0.5), 1);
}

static struct scenario pause_when_slow(struct dice *dice)
{
    struct scenario scenario = unlimited(dice, pick(dice, 500, 40, 3000));
    struct flow *flow = scenario.flows;
    flow->deadline = pick(dice, 0.2, 0.1, 0.25);
    flow->service = flow->deadline * pick(dice, 0.75, 0.2, 0.8);
    return judged_after_hang(scenario, pick(dice, 0.25, 0.1, 0.5), 1);
}

static struct scenario one_route_hangs(struct dice *dice)
{
    struct scenario scenario = unlimited(dice, pick(dice, 500, 100, 2000));
    struct flow *hung = split(&scenario, pick(dice, 0.5, 0.2, 0.97));
    hung->lane = 1;
    hung->stuck = 1;
    hung->deadline *= pick(dice, 1, 0.5, 4);
    return scenario;
}

static struct scenario one_route_overloaded(struct dice *dice)
{
    struct scenario scenario = ordinary(dice);
    split(&scenario, pick(dice, 0.5, 0.3, 0.9))->lane = 1;
    scenario.flows[0].own_pool = true;
    return overloaded(scenario, dice);
}

/* Half of the long requests are streams, and half are polls that keep back even their head. */
static struct scenario streams(struct dice *dice)
{
    struct scenario scenario = healthy(dice, pick(dice, 0.7, 0.3, 0.8));
    double share = pick(dice, 0.05, 0.01, 0.3), length = pick(dice, 5, 1, 10);
    scenario.flows[1] =
        (struct flow){.share = share, .service = 0.01, .deadline = 60, .stream = length, .own_pool = true, .lane = 1};
    scenario.flows[2] = (struct flow){.share = share, .service = length, .deadline = 60, .own_pool = true, .lane = 2};
    return scenario;
}

static struct scenario streams_in_overload(struct dice *dice)
{
    struct scenario scenario = streams(dice);
    scenario.phases[0].rate = pick(dice, 2, 1.5, 4) * capacity(&scenario);
    scenario.judged[0] = (struct span){7, scenario.phases[0].length};
    return scenario;
}

const struct overload_case overload_cases[] = {
    {"healthy at 0.9x", busy, {{&against_none, 99}}},
    {"40% always miss", some_always_miss, {{&against_none, 99}}},
    {"the same on many routes", misses_on_many_routes, {{&against_none, 99}}},
    {"a heavy tail misses", heavy_tail, {{&against_none, 99}}},
    {"latency steps up", latency_steps, {{&against_none, 99}}},
    {"latency ramps up", latency_ramps, {{&against_none, 99}}},
    {"latency steps up, callers just leave", latency_steps_unsent, {{&against_none, 99}}},
    {"latency ramps up, callers just leave", latency_ramps_unsent, {{&against_none, 99}}},
    {"traffic steps up", traffic_steps, {{&against_none, 99}}},
    {"a cold burst", cold_burst, {{&against_none, 99}}},
    {"a batch that fits its deadline", batch, {{&against_none, 99}}},
    {"hopeless deadlines", hopeless_deadlines, {{&against_none, 99}}},
    {"hopeless deadlines, slow service", hopeless_from_the_start, {{&against_none, 99}}},
    {"latency steps past some deadlines", too_slow_for_some, {{&against_none, 99}}},
    {"after a hang", hang, {{&answered, 99}}},
    {"after a hang, 40% always miss", hang_with_misses, {{&against_none, 97}}},
    {"after a pause at 0.9x", pause_when_busy, {{&against_none, 97}}},
    {"after a pause, little slack", pause_when_slow, {{&against_none, 97}}},
    {"beside a hung route", one_route_hangs, {{&against_none, 99}}},
    {"beside an overloaded route", one_route_overloaded, {{&against_none, 99}, {&goodput, 95}}},
    {"beside streams and polls", streams, {{&against_none, 99}}},

    {"1.2x", slightly_over, {{&goodput, 95}}},
    {"2x", twice_capacity, {{&goodput, 95}, {&prompt_answers, 99}, {&left_when_shed, 70}}},
    {"5x", five_times, {{&goodput, 95}, {&prompt_answers, 99}, {&left_when_shed, 80}}},
    {"10x", ten_times, {{&goodput, 95}, {&prompt_answers, 99}, {&left_when_shed, 90}}},
    {"service slows and recovers", slowing, {{&goodput, 90}}},
    {"upstream obeys cancellation", obedient, {{&goodput, 95}}},
    {"many slots, varied times", wide, {{&goodput, 95}}},
    {"few fast slots", narrow, {{&goodput, 95}}},
    {"few slow slots", slow, {{&goodput, 95}}},
    {"CPU-bound", cpu_bound, {{&goodput, 95}}},
    {"a light and a heavy route", two_routes, {{&goodput, 90}}},
    {"many routes", many_routes, {{&goodput, 90}}},
    {"during a surge", surge, {{&goodput, 95}}},
    {"after a surge", after_surge, {{&answered, 99}}},
    {"cache hits", cache_hits, {{&goodput, 85}}},
    {"short and long deadlines", mixed_deadlines, {{&goodput, 90}, {&share_of_answers, 25}}},
    {"hidden queues", hidden_queues, {{&goodput, 85}}},
    {"a long deadline", long_deadline, {{&worst_second, 80}}},
    {"callers just leave", callers_leave, {{&goodput, 95}}},
    {"overload with streams and polls", streams_in_overload, {{&goodput, 95}}},
    {"above low priority", priorities, {{&goodput, 95}, {&answered, 99}}},
    {"first attempts among retries", retries, {{&goodput, 95}, {&answered, 99}}},
    {"a fixed limit", fixed, {{&goodput, 98}, {&prompt_answers, 99}, {&left_when_shed, 70}}},
    {"a fixed limit, callers just leave", fixed_and_callers_leave, {{&goodput, 95}}},
};
