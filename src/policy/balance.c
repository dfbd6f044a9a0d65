#include "curfew/policy/balance.h"

/* A server that keeps losing still gets a request now and then, or nobody would learn that it is better. */
constexpr int MOST_TURNS_PASSED_OVER = 15;
constexpr int CLEARLY_BETTER = 2;

/* Differences well under this are noise. */
constexpr double LATENCY_FLOOR_NS = 2.0 * NS_PER_MS;
constexpr double FAILURE_RATE_NOISE = 0.05;

constexpr size_t NOBODY = SIZE_MAX;

/* Who may be chosen. */
struct filter {
    struct tried_servers excluded;
    bool takes_ejected;
    struct instant now;
};

void balancer_set_servers(struct balancer *balancer, struct standings servers)
{
    balancer->servers = servers;
    balancer->cursor = 0;
    balancer->heaviest = 1;
    for (size_t i = 0; i < servers.count; i++)
        if (servers.items[i]->weight > balancer->heaviest)
            balancer->heaviest = servers.items[i]->weight;
}

static uint64_t bit_of(size_t index)
{
    return UINT64_C(1) << index % 64;
}

static bool passes(const struct balancer *balancer, size_t index, const struct filter *filter)
{
    const struct standing *server = balancer->servers.items[index];
    if (server->down || filter->excluded.bits & bit_of(index))
        return false;
    bool is_due_a_trial = instant_reached(server->trial_at, filter->now) && server->unanswered == 0;
    return !server->ejected || filter->takes_ejected || is_due_a_trial;
}

/* Each visit earns a server its weight, and a turn costs the heaviest weight. Light servers sit out some laps. */
static size_t next_turn(struct balancer *balancer, const struct filter *filter)
{
    struct standing **servers = balancer->servers.items;
    size_t richest = NOBODY;
    for (size_t visits = 0; visits < balancer->servers.count; visits++) {
        size_t index = balancer->cursor;
        balancer->cursor = index + 1 == balancer->servers.count ? 0 : index + 1;
        if (!passes(balancer, index, filter))
            continue;
        servers[index]->credit += servers[index]->weight;
        if (servers[index]->credit >= balancer->heaviest) {
            servers[index]->credit -= balancer->heaviest;
            return index;
        }
        if (richest == NOBODY || servers[index]->credit > servers[richest]->credit)
            richest = index;
    }
    if (richest != NOBODY)
        servers[richest]->credit = 0;
    return richest;
}

static double cost(const struct standing *server, bool knows_latency)
{
    double latency = knows_latency ? (double)server->latency.ns : 0;
    return ((double)server->in_flight / server->weight + 1) * (latency + LATENCY_FLOOR_NS);
}

static bool is_clearly_better(const struct standing *rival, const struct standing *server)
{
    /* A server that fails fast looks idle and quick. */
    if (rival->ejected || rival->failure_rate > server->failure_rate + FAILURE_RATE_NOISE)
        return false;
    bool knows_latency = rival->latency.ns && server->latency.ns;
    return CLEARLY_BETTER * cost(rival, knows_latency) < cost(server, knows_latency);
}

static size_t choose(struct balancer *balancer, const struct filter *filter, struct random *random)
{
    size_t count = balancer->servers.count, first = next_turn(balancer, filter);
    if (first == NOBODY || count == 1)
        return first;
    struct standing *server = balancer->servers.items[first];
    size_t second = (first + 1 + random_below(random, count - 1)) % count;
    /* Ejected servers must not shield a slow one from comparison. */
    while (second != first && !passes(balancer, second, filter))
        second = (second + 1) % count;
    bool needs_sample = server->unanswered == 0 && (server->ejected || server->passed_over >= MOST_TURNS_PASSED_OVER);
    if (needs_sample || !is_clearly_better(balancer->servers.items[second], server)) {
        server->passed_over = 0;
        return first;
    }
    server->passed_over++;
    return second;
}

struct standing *balancer_choose(struct balancer *balancer, struct tried_servers *tried, struct instant now,
                                 struct random *random)
{
    const struct filter filters[] = {
        {.excluded = *tried, .now = now},
        {.excluded = *tried, .takes_ejected = true, .now = now},
        {.now = now},
        {.takes_ejected = true, .now = now},
    };
    for (size_t i = 0; i < sizeof filters / sizeof *filters; i++) {
        size_t index = choose(balancer, &filters[i], random);
        if (index != NOBODY) {
            tried->bits |= bit_of(index);
            return balancer->servers.items[index];
        }
    }
    return nullptr;
}

bool balancer_has_untried(const struct balancer *balancer, struct tried_servers tried)
{
    const struct filter untried = {.excluded = tried, .takes_ejected = true};
    for (size_t i = 0; i < balancer->servers.count; i++)
        if (passes(balancer, i, &untried))
            return true;
    return false;
}
