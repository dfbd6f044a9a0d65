/* What a scenario can measure. */
#pragma once

#include "figures.h"
#include "rig.h"

struct column {
    const char *figure, *heading;
    int decimals;
};

struct measure {
    const char *name;
    /* Starts the rig, and appends an object of figures for each of the scenario's windows, or else just one. */
    bool (*run)(struct rig *rig, json_t *results);
    bool is_cost; /* the first column is a cost, to be divided by that of the best peer */
    struct column columns[12];
};

extern const struct measure cpu_measure, expiry_measure, scrape_measure, tunnel_measure;
extern const struct measure memory_measure, lateness_measure, departure_measure, goodput_measure;

/* NULL if there is no such measure. */
const struct measure *measure_named(const char *name);

/* Starts the rig and plans the scenario's client, which is a command line of `curfew-lab load`, for `observe`. */
bool measure_with_traffic(struct rig *rig, bool (*observe)(struct rig *, struct traffic *, json_t *), json_t *results);

bool measure_send_traffic(struct rig *rig, struct traffic *traffic);
