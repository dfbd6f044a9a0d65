/* What a scenario can measure. */
#pragma once

#include "figures.h"
#include "rig.h"

struct column {
    const char *figure, *heading;
    int decimals;
};

/*
 * A machine's speed drifts from second to second. For a measure made of these steps all the proxies can be up at once
 * and take short turns, so that they share the drift. Each step is given the same state, at first all zeroes.
 */
struct turns {
    size_t state_size;
    bool (*begin)(struct rig *rig, void *state);
    bool (*take)(struct rig *rig, void *state);                    /* false once it wants no more, or has failed */
    bool (*finish)(struct rig *rig, void *state, json_t *results); /* whenever begin() succeeded */
};

struct measure {
    const char *name;
    /* Starts the rig, and appends an object of figures for each of the scenario's windows, or else just one. */
    bool (*run)(struct rig *rig, json_t *results);
    const struct turns *turns; /* in place of `run` */
    bool is_cost;              /* the first column is a cost, to be divided by that of the best peer */
    struct column columns[12];
};

extern const struct measure cpu_measure, expiry_measure, scrape_measure, tunnel_measure;
extern const struct measure memory_measure, lateness_measure, departure_measure, goodput_measure;

/* nullptr if there is no such measure. */
const struct measure *measure_named(const char *name);

/* Starts the rig and plans the scenario's client, which is a command line of `curfew-lab load`, for `observe`. */
bool measure_with_traffic(struct rig *rig, bool (*observe)(struct rig *, struct traffic *, json_t *), json_t *results);

bool measure_send_traffic(struct rig *rig, struct traffic *traffic);
