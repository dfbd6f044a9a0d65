/* What a configuration says about time and repetition. `none` is FOREVER. */
#pragma once

#include "curfew/base/time.h"

struct budget_rules {
    struct duration budget;
    struct duration max_budget;
    struct duration min_budget; /* at least 1 ms */
    struct duration reply_margin;
};

struct status_set {
    uint64_t bits[600 / 64 + 1];
};

/* Without `retry`: one attempt, no try_timeout, and the default statuses, which `fallback` uses. */
struct retry_rules {
    bool enabled;
    bool keyed_writes;
    unsigned attempts; /* the first one included */
    struct duration try_timeout;
    struct duration backoff;
    struct status_set statuses;
};

struct hedge_rules {
    enum hedge_mode {
        HEDGE_NONE,
        HEDGE_AUTO,
        HEDGE_FIXED,
    } mode;
    struct duration delay;
};

struct concurrency_rules {
    enum concurrency_mode {
        CONCURRENCY_NONE,
        CONCURRENCY_AUTO,
        CONCURRENCY_FIXED,
    } mode;
    unsigned limit;
};

enum priority {
    PRIORITY_LOW,
    PRIORITY_NORMAL,
    PRIORITY_HIGH,
    PRIORITY_COUNT,
};

/* The status is under 600. */
static inline void status_set_add(struct status_set *set, unsigned status)
{
    set->bits[status / 64] |= UINT64_C(1) << status % 64;
}

static inline bool status_set_has(const struct status_set *set, unsigned status)
{
    return status < 600 && set->bits[status / 64] >> status % 64 & 1;
}
