/* Everything that `curfew check` has to say about some files. */
#pragma once

#include "curfew/config/config.h"
#include "curfew/config/finding.h"

struct hop {
    const struct config *config;
    const struct route_config *route;
};

/* Some request of the outer route goes to an upstream that is named after the inner file, and takes the inner route. */
struct chain_link {
    struct hop outer, inner;
    const struct upstream_config *upstream;
    struct duration told;    /* by the outer hop */
    struct duration allowed; /* by the inner hop, when it is told that */
};

/* All zeroes is the start. */
struct review {
    ARRAY_OF(struct config *) files; /* those that could be read */
    struct findings findings;
    struct buffer links;
};

/* Reads the files and judges each, and then the chains that they form. */
void review_files(struct review *review, char *const *paths, size_t count);
void review_clear(struct review *review);

static inline size_t review_link_count(const struct review *review)
{
    return buffer_length(&review->links) / sizeof(struct chain_link);
}

static inline const struct chain_link *review_link(const struct review *review, size_t index)
{
    return (const struct chain_link *)(const void *)review->links.block + index;
}

/* The ladders and chains, without the findings. */
void review_print(const struct review *review, struct buffer *out);
void review_print_json(const struct review *review, struct buffer *out);
