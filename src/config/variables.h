#pragma once

#include "problems.h"

/*
 * Appends the text with ${NAME} and ${NAME:-default} taken from the environment, and $${ as a literal ${.
 * Stops early once `out` is longer than `limit`. False after reporting a problem.
 */
bool expand_variables(struct text text, size_t limit, struct buffer *out, struct problems *problems,
                      struct position position);
