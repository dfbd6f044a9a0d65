/* The kinds of load that admission is held to, and the figure that each must reach. */
#pragma once

#include "curfew/base/random.h"
#include "overload_figures.h"

constexpr int MOST_REQUIREMENTS = 3;
constexpr int OVERLOAD_CASE_COUNT = 45;

/* Gives each case its typical numbers, or others drawn from a range around them. */
struct dice {
    bool typical;
    struct random random;
};

struct requirement {
    const struct figure *figure;
    double least;
};

struct overload_case {
    const char *name;
    struct scenario (*build)(struct dice *dice);
    struct requirement requirements[MOST_REQUIREMENTS];
};

extern const struct overload_case overload_cases[OVERLOAD_CASE_COUNT];

struct scenario twice_capacity(struct dice *dice);
