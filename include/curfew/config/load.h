#pragma once

#include "curfew/base/buffer.h"
#include "curfew/config/config.h"
#include "curfew/config/finding.h"

/* Both return nullptr after appending every error to *errors, one to a line. */
struct config *config_load_file(const char *path, struct buffer *errors);

/* `path` names the text in errors, and relative paths start at its folder. */
struct config *config_load_text(struct text yaml, const char *path, struct buffer *errors);

/*
 * For looking at a file rather than running it. These give the same errors as findings, and return nullptr only if some
 * value could not be read: routes that cannot work are still there to be described.
 */
struct config *config_examine_file(const char *path, struct findings *findings);
struct config *config_examine_text(struct text yaml, const char *path, struct findings *findings);

void config_free(struct config *config);
