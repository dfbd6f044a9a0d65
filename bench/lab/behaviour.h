/* How the imitated service treats a request. */
#pragma once

#include "curfew/base/random.h"
#include "settings.h"

constexpr uint64_t SIZE_OF_REPORT = UINT64_MAX;

struct distribution {
    enum {
        SHAPE_FIXED,
        SHAPE_UNIFORM,
        SHAPE_EXPONENTIAL,
        SHAPE_LOGNORMAL,
        SHAPE_COUNT
    } shape;
    struct duration mean;
};

struct behaviour {
    struct distribution delay;
    struct chance tail;
    double hangs, drops, errors;
    unsigned status, error_status;
    uint64_t size; /* SIZE_OF_REPORT: the body says what the request was told */
    uint64_t pieces;
    struct duration pause; /* between pieces */
};

#define DEFAULT_BEHAVIOUR ((struct behaviour){.status = 200, .error_status = 503, .size = SIZE_OF_REPORT, .pieces = 1})

extern const struct setting behaviour_settings[];

/* Applies the parameters that name a setting. Returns the one whose value is wrong, or nullptr. */
const struct setting *behaviour_override(struct behaviour *behaviour, struct text query);

struct duration distribution_draw(struct distribution distribution, struct random *random);

/* With a mean of one. */
double draw_exponential(struct random *random);

static inline bool happens(double share, struct random *random)
{
    return share > 0 && random_fraction(random) < share;
}
