/* A request target's path, as routing sees it. */
#pragma once

#include "curfew/base/buffer.h"

/* Without the query. */
struct text target_path(struct text target);

/* Splits "http://host/path?query". The rest may be empty or start with '?'. False for any other form. */
bool target_split_absolute(struct text target, struct text *authority, struct text *rest);

/* What remains after the first segments, query included. It may be empty or start with '?'. */
struct text target_skip_segments(struct text target, size_t count);

/* Takes the next segment that is not empty, as it was written. */
bool path_cut_segment(struct text *rest, struct text *segment);

/* Appends the one spelling that all equivalent spellings of a segment share. It is never longer. */
void path_normalise_segment(struct text segment, struct buffer *out);

void percent_decode(struct text text, struct buffer *out);

/* Whether any server might read a segment as "." or "..", and so resolve the path to another one. */
bool path_has_dot_segment(struct text path);

/* A host with an optional port, and no user name. */
bool authority_is_valid(struct text authority);
