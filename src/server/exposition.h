/* The text format of Prometheus, version 0.0.4. */
#pragma once

#include "curfew/base/buffer.h"
#include "curfew/state/histogram.h"

/* Zero it and set `out`. For each sample, add its labels and then its value. */
struct exposition {
    struct buffer *out;
    const char *family;
    struct buffer labels;
};

/* Each of the values must be one of histogram_bounds. */
struct bucket_choice {
    const uint32_t *bounds;
    size_t count;
};

/* The name gets the prefix "curfew_". */
void exposition_family(struct exposition *exposition, const char *name, const char *type, const char *help);
void exposition_label(struct exposition *exposition, const char *name, struct text value);

void exposition_count(struct exposition *exposition, uint64_t count);
void exposition_millionths(struct exposition *exposition, uint64_t millionths);
void exposition_histogram(struct exposition *exposition, const struct histogram *histogram,
                          struct bucket_choice buckets);
