/* What a run of traffic comes to. Figures are members of JSON objects; one that has no value is absent. */
#pragma once

#include <jansson.h>

#include "traffic.h"

#define JSON_STYLE (JSON_INDENT(1) | JSON_REAL_PRECISION(6))

/* Numbers whose order is wanted. All zeroes is empty. */
struct series {
    struct buffer numbers;
    bool is_sorted;
};

void series_add(struct series *series, double number);
size_t series_count(const struct series *series);

/* Interpolated between the nearest two. NAN when the series is empty. */
double series_quantile(struct series *series, double fraction);

void series_clear(struct series *series);

/* Ignores a value that is not finite. */
void figure_set(json_t *figures, const char *name, double value);

/* NAN when it is absent. */
double figure_get(const json_t *figures, const char *name);

/* A part of a run. A request belongs to the part in which it was scheduled. */
struct window {
    struct duration from, to;
};

static inline bool window_holds(struct window window, struct duration time)
{
    return !duration_less(time, window.from) && duration_less(time, window.to);
}

json_t *traffic_figures(const struct traffic *traffic, struct window window);

/* How many good answers came in each second of the run. */
json_t *traffic_timeline(const struct traffic *traffic, struct duration length);

void print_json(FILE *out, const json_t *json);
