/* Whole files, and picking facts out of what other programs print. */
#pragma once

#include "curfew/base/buffer.h"

/* These two leave the cause in errno. A file's first 16 MiB are read. */
bool file_read(const char *path, struct buffer *content);
bool file_write(const char *path, struct text content);

void folder_remove(const char *path);

/* Valid until the buffer next changes. */
const char *buffer_string(struct buffer *buffer);

/* The rest of the line on which the label first stands, trimmed. Empty if it stands nowhere. */
struct text text_after(struct text text, const char *label);

/* 0 if there is none. */
uint64_t number_after(struct text text, const char *label);
