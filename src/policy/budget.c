#include "curfew/policy/budget.h"

struct allowance budget_allow(const struct budget_rules *rules, struct duration asked)
{
    if (!duration_is_finite(asked))
        return (struct allowance){rules->budget, false};
    struct duration callers = duration_subtract(asked, rules->reply_margin);
    if (duration_less(rules->max_budget, callers))
        return (struct allowance){rules->max_budget, false};
    return (struct allowance){callers, true};
}

struct duration budget_told(struct instant limit, struct instant now, struct duration margin)
{
    struct duration left = duration_subtract(time_until(limit, now), margin);
    return duration_is_finite(left) ? milliseconds(duration_to_ms(left)) : left;
}

bool budget_fits_attempt(const struct budget_rules *rules, struct instant deadline, struct instant start,
                         struct duration margin)
{
    return !duration_less(budget_told(deadline, start, margin), rules->min_budget);
}

bool budget_was_used_up(struct duration told, struct duration elapsed)
{
    return duration_is_finite(told) && elapsed.ns >= told.ns / 10 * 9;
}
