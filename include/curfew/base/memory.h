/*
 * Allocation. Every function here ends the process when memory runs out: what one peer can make us hold is
 * bounded, and Linux overcommits, so a recovery path would be one that never runs.
 */
#pragma once

#include <stddef.h>

#include "curfew/base/text.h"

/* For what the request path takes and gives back: blocks recycled through the calling thread's free lists. */
void *memory_take(size_t size);
void *memory_take_zeroed(size_t size);
void memory_give(void *block, size_t size);

#define MEMORY_NEW(type) ((type *)memory_take_zeroed(sizeof(type)))
#define MEMORY_DELETE(pointer) memory_give(pointer, sizeof(*(pointer)))

/* How many bytes a block taken for `size` really has. */
size_t memory_usable_size(size_t size);

/* Blocks that this thread took, less those that it gave back. */
ptrdiff_t memory_blocks_in_use(void);

/* A thread calls this before it ends. */
void memory_drop_free_lists(void);

/* For long-lived things, released with free(). */
void *allocate_zeroed(size_t count, size_t size);
char *allocate_string(struct text text);

/* For the result of a library's own allocator. */
void *require_memory(void *block);
