#pragma once

#include "curfew/base/buffer.h"
#include "curfew/config/config.h"

/* Both return NULL after appending every error to *errors, one to a line. */
struct config *config_load_file(const char *path, struct buffer *errors);

/* `path` names the text in errors, and relative paths start at its folder. */
struct config *config_load_text(struct text yaml, const char *path, struct buffer *errors);

void config_free(struct config *config);
