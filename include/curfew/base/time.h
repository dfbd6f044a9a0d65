/* Instants and durations are distinct types, so that the compiler refuses to mix them. Sums saturate. */
#pragma once

#include <stdckdint.h>
#include <stdint.h>

#include "curfew/base/text.h"

struct duration {
    int64_t ns;
};

/* On the monotonic clock. */
struct instant {
    int64_t ns;
};

/* Since 1970. For logs and absolute header values, never for timers. */
struct wall_time {
    int64_t ns;
};

constexpr int64_t NS_PER_US = 1000;
constexpr int64_t NS_PER_MS = 1'000'000;
constexpr int64_t NS_PER_SECOND = 1'000'000'000;

/* `none` in a configuration: a limit that is never reached. */
#define FOREVER ((struct duration){INT64_MAX})
#define NEVER ((struct instant){INT64_MAX})

/* Parsed values saturate here, at about 31 years, which leaves room to add several without overflow. */
#define LONGEST_DURATION ((struct duration){INT64_C(1'000'000'000) * NS_PER_SECOND})

static inline struct duration milliseconds(int64_t count)
{
    return (struct duration){count * NS_PER_MS};
}

static inline struct duration seconds(int64_t count)
{
    return (struct duration){count * NS_PER_SECOND};
}

static inline int64_t duration_to_ms(struct duration duration)
{
    return duration.ns / NS_PER_MS;
}

static inline bool duration_is_finite(struct duration duration)
{
    return duration.ns != INT64_MAX;
}

static inline bool duration_less(struct duration a, struct duration b)
{
    return a.ns < b.ns;
}

static inline struct duration duration_min(struct duration a, struct duration b)
{
    return a.ns < b.ns ? a : b;
}

static inline struct duration duration_max(struct duration a, struct duration b)
{
    return a.ns > b.ns ? a : b;
}

static inline struct duration duration_add(struct duration a, struct duration b)
{
    int64_t sum;
    return ckd_add(&sum, a.ns, b.ns) ? FOREVER : (struct duration){sum};
}

/* Never negative, and FOREVER stays FOREVER. */
static inline struct duration duration_subtract(struct duration a, struct duration b)
{
    if (!duration_is_finite(a))
        return a;
    return (struct duration){a.ns > b.ns ? a.ns - b.ns : 0};
}

static inline struct instant instant_add(struct instant start, struct duration duration)
{
    return (struct instant){duration_add((struct duration){start.ns}, duration).ns};
}

static inline struct instant instant_min(struct instant a, struct instant b)
{
    return a.ns < b.ns ? a : b;
}

static inline struct instant instant_max(struct instant a, struct instant b)
{
    return a.ns > b.ns ? a : b;
}

static inline bool instant_is_set(struct instant instant)
{
    return instant.ns != INT64_MAX;
}

static inline bool instant_reached(struct instant when, struct instant now)
{
    return when.ns <= now.ns;
}

/* Zero once `when` has passed; FOREVER until NEVER. */
static inline struct duration time_until(struct instant when, struct instant now)
{
    return duration_subtract((struct duration){when.ns}, (struct duration){now.ns});
}

static inline struct duration time_since(struct instant start, struct instant now)
{
    return time_until(now, start);
}

/* A decimal count of `unit`, such as "12" or "0.25". Rounds down, and saturates at LONGEST_DURATION. */
bool duration_parse_decimal(struct text text, struct duration unit, struct duration *duration);

/* "250ms", "1.5s", "1m30s", "500 ms". The units are ns, us, ms, s, m, h and d. */
bool duration_parse(struct text text, struct duration *duration);

struct duration_string {
    char string[32];
};

/* As a configuration would spell it: "250ms", "1.5s", "2m", "none". */
struct duration_string duration_format(struct duration duration);

/* Where time comes from. Tests supply their own. */
struct clock {
    struct instant (*now)(const struct clock *clock);
    struct wall_time (*wall)(const struct clock *clock);
};

extern const struct clock system_clock;
