/*
 * One seeded run: random routes, requests and answers, with faults injected between any two turns of the loop.
 *
 *   storm_plan.c      what is random about routes, requests and answers
 *   storm.c           the run, and the faults
 *   storm_promises.c  what must hold whatever happened
 */
#pragma once

#include "hop.h"
#include "origin.h"

constexpr int STORM_ORIGINS = 3;
constexpr int STORM_FIRST_PORT = 9001;
constexpr int STORM_ROUTES = 3;
constexpr int STORM_MOST_CALLS = 12;
constexpr int STORM_MOST_FAULTS = 8;

/* What is known of one call besides its own struct. */
struct dossier {
    char path[8];
    char fields[160];
    struct duration asked; /* or FOREVER */
    bool has_key, is_grpc;

    /* As they were for its exchange, since a reload may change them. Their pointers go stale. */
    bool was_routed;
    struct route_config route;
    struct upstream_config upstream;
};

/* Over many runs, to show that they reach what they are meant to. */
struct storm_tally {
    uint64_t calls, retries, hedges, faults;
    uint64_t reasons[REASON_COUNT];
};

struct storm {
    struct world *world;
    struct random *random;
    struct hop *hop;
    struct origin *origins[STORM_ORIGINS];
    struct dossier dossiers[STORM_MOST_CALLS];
    unsigned trouble_percent; /* of answers */
    size_t largest_body;
    const char *pool_idle; /* a reload keeps it, since a connection that is idle already does not hear of a change */

    unsigned turns_per_fault, faults;
    bool has_deafened, has_reloaded;
    /* Times when the loop did not run. */
    struct {
        struct instant from, to;
    } stalls[STORM_MOST_FAULTS];
    size_t stall_count;
};

/* Aborts at the first broken promise. */
void storm_run(uint64_t seed, struct storm_tally *tally, bool narrates);

static inline bool storm_chance(struct storm *storm, unsigned percent)
{
    return random_below(storm->random, 100) < percent;
}

#define STORM_PICK(storm, type, ...) \
    ((type[]){__VA_ARGS__})[random_below((storm)->random, sizeof((type[]){__VA_ARGS__}) / sizeof(type))]

/* Mostly on a coarse grid, so that events fall together with each other and with deadlines. */
struct duration storm_plan_delay(struct storm *storm);
struct weather storm_plan_weather(struct storm *storm);
/* Appends YAML and a terminator. */
void storm_plan_config(struct storm *storm, struct buffer *yaml);
struct request storm_plan_request(struct storm *storm, struct dossier *dossier);
struct reaction storm_plan_answer(struct delivery *delivery);

/* A connection whose client broke off, or that a fault hit, may lose replies. */
static inline void storm_mark_disturbed(struct speaker *client)
{
    client->context = client;
}

void storm_check_call(const struct storm *storm, const struct call *call);
/* Wakes every task of the hop for no reason, and requires that nothing moves. */
void storm_check_rest(struct world *world);
