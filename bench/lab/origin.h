/* The imitated service. */
#pragma once

#include "behaviour.h"
#include "curfew/base/address.h"
#include "curfew/net/tls_context.h"

/* A request whose X-Request-Id is this and a number has that place in the ledger. */
#define SEQUENCE_PREFIX "lab-"

struct origin_phase {
    struct duration start; /* from the first request */
    struct duration ramp;  /* how long the mean delay takes to get here from the phase before */
    struct behaviour behaviour;
};

struct origin_settings {
    struct address listen;
    struct tls_files tls;
    struct origin_phase phases[32], draft;
    size_t phase_count;
    uint64_t slots, cores, queue; /* 0 for no limit */
    uint64_t seed;
    bool obeys_deadlines, obeys_cancellation;
    bool verbose, json;
};

struct ledger_entry {
    unsigned deliveries;
    struct duration worked;    /* on all of them */
    struct duration on_answer; /* on the one that was answered */
    struct instant last_worked;
};

/* It may lie in memory that another process reads. */
struct tally {
    _Atomic uint64_t requests, answered, errors, cancelled, expired, open;
    _Atomic uint64_t worked_ns, wasted_ns;
    _Atomic uint64_t echoed_bytes;
    size_t ledger_size;
    struct ledger_entry ledger[];
};

/* Says what is wrong. */
bool origin_settings_read(struct origin_settings *settings, char **words);

/* Takes over a listening descriptor, prints any greeting once ready, and serves until SIGINT or SIGTERM. */
bool origin_serve(const struct origin_settings *settings, int listener, struct tally *tally, const char *greeting);

/* A JSON object, to be released with free(). */
char *tally_format(const struct tally *tally);
