/* What is measured of a run. Each is a percentage, and the worst over the scenario's judged spans. */
#pragma once

#include "overload_world.h"

struct run {
    const struct scenario *scenario;
    uint64_t seed;
    struct history history;
};

struct figure {
    const char *name;
    double (*measure)(const struct run *run, struct span span);
};

/* Slot time that went into answers in time, of all slot time. */
extern const struct figure goodput;
/* The same in the worst second. */
extern const struct figure worst_second;
/* The first flow's answers, of those that it gets under `concurrency: none`. */
extern const struct figure against_none;
/* The first flow's answers, of its requests. */
extern const struct figure answered;
/* The first flow's answers, of all answers. */
extern const struct figure share_of_answers;
/* Answers that took under half of the deadline, of all answers. */
extern const struct figure prompt_answers;
/* The mean part of its deadline that a shed request had left. */
extern const struct figure left_when_shed;

double figure_of(const struct figure *figure, const struct run *run);
