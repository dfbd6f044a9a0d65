/* Finds what a misspelt name was meant to be. */
#pragma once

#include "problems.h"

struct spelling {
    struct text written;
    struct text nearest; /* empty until a candidate is near enough */
    size_t distance;
};

void spelling_consider(struct spelling *spelling, struct text candidate);

struct hint {
    char string[sizeof(struct quotation) + 32];
};

/* `; did you mean "x"?`, or nothing. */
struct hint spelling_hint(const struct spelling *spelling);
