/* Memory and resources that all end together. */
#pragma once

#include "curfew/base/text.h"

struct arena;

struct arena *arena_new(void);
void arena_free(struct arena *arena);

/* Zeroed. */
void *arena_allocate(struct arena *arena, size_t count, size_t size);

#define ARENA_NEW(arena, type) ((type *)arena_allocate(arena, 1, sizeof(type)))

/* The copy is followed by a NUL, and aligned for any type. */
void *arena_copy(struct arena *arena, struct text bytes);
struct text arena_text(struct arena *arena, struct text text);

/* The same, with each byte passed through `convert`. */
struct text arena_converted_text(struct arena *arena, struct text text, char (*convert)(char));

/* Has arena_free() call release(resource). */
void arena_adopt(struct arena *arena, void *resource, void (*release)(void *));
