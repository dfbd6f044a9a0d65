/* Where in its file a setting was written. */
#pragma once

#include "curfew/base/text.h"

struct node;

/* Both count from 1. */
struct position {
    unsigned line, column;
};

/* The value under a path of keys, such as "retry.attempts". nullptr if the file left it to its default. */
const struct node *source_find(const struct node *source, const char *keys);

struct position source_position(const struct node *source);

/* A plain value as it was written, with its variables expanded. */
struct text source_text(const struct node *source);
