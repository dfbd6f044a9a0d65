/* How long a request may take, and how long an upstream is told that it has. */
#pragma once

#include "curfew/policy/rules.h"

struct allowance {
    struct duration allowed;
    bool set_by_caller; /* false also when the route capped the caller */
};

/* `asked` is the smallest value among the caller's deadline headers, or FOREVER if it sent none. */
struct allowance budget_allow(const struct budget_rules *rules, struct duration asked);

/* In whole milliseconds, rounded down. FOREVER when there is no limit, and then nothing is told. */
struct duration budget_told(struct instant limit, struct instant now, struct duration margin);

/* Whether an attempt that starts at `start` could be told at least min_budget. */
bool budget_fits_attempt(const struct budget_rules *rules, struct instant deadline, struct instant start,
                         struct duration margin);

/* Whether an upstream that gave up after `elapsed` did so because of what it was told. */
bool budget_was_used_up(struct duration told, struct duration elapsed);
