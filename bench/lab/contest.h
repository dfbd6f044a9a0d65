/* Runs one scenario against its proxies, taking turns, and sums up the rounds. */
#pragma once

#include <jansson.h>

#include "settings.h"

/* The proxy about which a scenario makes its claims. */
#define SUBJECT "curfew"

/* Another build of it, which runs wherever the subject does. */
#define BASELINE "baseline"

struct contest_rules {
    json_t *proxies;   /* those that are not installed have "missing" */
    json_t *overrides; /* values that outrank all others */
    struct string_list only_proxies, only_cases;
    uint64_t rounds;
};

/* The names of the proxies that take part. */
json_t *contest_entrants(const struct contest_rules *rules, const json_t *scenario);

/*
 * The result has "rows", one for each case, window and proxy. A row has "runs" and their "median", or else says why
 * it "failed" or was "skipped".
 */
json_t *contest_run(const struct contest_rules *rules, json_t *scenario);

/* Adds the medians, each cost's "ratio" to the best peer's, and the verdicts on "claims". */
void contest_judge(json_t *result, const json_t *scenario);
