/*
 * Fills in configurations and command lines. {{name}} is a value. These lines are directives, and they nest:
 *
 *     #if NAME  ...  #else  ...  #end        NAME is set, and is not false or zero
 *     #each ITEM NAME  ...  #end             over an array, or from 1 to a number
 *     #cannot REASON                         stops: the proxy cannot do what the values ask for
 */
#pragma once

#include <jansson.h>

#include "curfew/base/buffer.h"

enum expansion {
    EXPANDED,
    EXPANSION_DECLINED,
    EXPANSION_FAILED,
};

/* Unless it expanded, *out holds the reason and nothing else. */
enum expansion template_expand(struct text template, json_t *values, struct buffer *out);

bool value_is_set(const json_t *values, const char *name);

/* A command line. All zeroes is empty. */
struct words {
    char **items; /* up to a nullptr */
    size_t count;
};

void words_add(struct words *words, struct text word);

/* White space separates words, unless they are in single quotes. */
void words_split(struct words *words, struct text line);

void words_clear(struct words *words);
