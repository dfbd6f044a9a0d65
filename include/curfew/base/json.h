/* JSON output for the request path, where building a tree would cost more than the request. */
#pragma once

#include "curfew/base/buffer.h"

/* A quoted string that is valid whatever the bytes: those that are not UTF-8 become U+FFFD. */
void json_append_string(struct buffer *out, struct text text);
