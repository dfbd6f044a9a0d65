/* Open-loop load. Every arrival is planned beforehand, so a slow answer never holds up the next request. */
#pragma once

#include "curfew/base/buffer.h"
#include "settings.h"

struct traffic_phase {
    struct duration start;
    double rate;
    uint64_t burst; /* requests that all come at the start */
};

struct deadline_mix {
    struct chance items[8]; /* the shares add up to one */
    size_t count;
};

struct traffic_settings {
    const char *url, *method, *ca;
    struct string_list headers;
    uint64_t body_size, seed;
    struct traffic_phase phases[32], draft;
    size_t phase_count;
    struct duration duration;
    struct deadline_mix deadlines;
    struct chance leaving;
    bool http2, steady, hides_deadline, json;
    bool is_numbered; /* for the upstream's ledger */
};

enum {
    OUTCOME_PENDING,
    OUTCOME_GOOD,
};

constexpr int MOST_OUTCOMES = 64;
constexpr int MOST_REQUESTS = 10'000'000;

/* One request. The times count from the start of the run. */
struct sample {
    struct duration scheduled, started, sent, finished;
    struct duration deadline; /* from `scheduled` */
    uint16_t status;
    uint8_t outcome;
    bool leaves;
};

struct traffic {
    struct traffic_settings settings;
    struct sample *samples;
    size_t count, started, finished, good;
    struct instant start;
    struct duration elapsed;
    char outcomes[MOST_OUTCOMES][64];
    size_t outcome_count;

    /* Optional. Called ten times a second; false ends the run. */
    bool (*watch)(const struct traffic *traffic, void *context);
    void *context;
    bool stops_at_interrupt;
};

/* Reads the settings and plans the arrivals. Says what is wrong. */
bool traffic_plan(struct traffic *traffic, char **words);

/* Returns when every request has ended. Says what is wrong. */
bool traffic_run(struct traffic *traffic);

void traffic_clear(struct traffic *traffic);
