/* A queue of bytes. All zeroes is an empty buffer, and one that is consumed to its end holds no memory. */
#pragma once

#include "curfew/base/macros.h"
#include "curfew/base/text.h"

struct buffer {
    char *block;
    size_t start, end, capacity;
};

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline bool buffer_is_empty(const struct buffer *buffer)
{
    return buffer->end == buffer->start;
}

/* Valid until the buffer next changes. */
static inline struct text buffer_text(const struct buffer *buffer)
{
    return buffer->block ? (struct text){buffer->block + buffer->start, buffer_length(buffer)} : TEXT("");
}

void buffer_grow(struct buffer *buffer, size_t room);

/* Room for at least this many bytes (one or more). buffer_commit() says how many were written. */
ALWAYS_INLINE char *buffer_reserve(struct buffer *buffer, size_t room)
{
    if (buffer->capacity - buffer->end < room)
        buffer_grow(buffer, room);
    ASSUME(buffer->block);
    return buffer->block + buffer->end;
}

static inline void buffer_commit(struct buffer *buffer, size_t count)
{
    buffer->end += count;
}

/* The same, given where the writing ended. */
static inline void buffer_commit_to(struct buffer *buffer, const char *end)
{
    buffer->end = (size_t)(end - buffer->block);
}

ALWAYS_INLINE void buffer_append(struct buffer *buffer, struct text text)
{
    if (text.length == 0)
        return;
    text_copy(buffer_reserve(buffer, text.length), text);
    buffer_commit(buffer, text.length);
}

static inline void buffer_append_byte(struct buffer *buffer, char byte)
{
    *buffer_reserve(buffer, 1) = byte;
    buffer_commit(buffer, 1);
}

ALWAYS_INLINE void buffer_append_number(struct buffer *buffer, uint64_t number)
{
    buffer_commit_to(buffer, text_write_number(buffer_reserve(buffer, sizeof(struct digits)), number));
}

PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);

void buffer_consume(struct buffer *buffer, size_t count);
void buffer_clear(struct buffer *buffer);

/* Moves the first `count` bytes. Moving everything to an empty buffer hands the block over without a copy. */
void buffer_move(struct buffer *to, struct buffer *from, size_t count);

/* Trades a mostly unused block for one that fits, before the contents are kept for long. */
void buffer_shrink(struct buffer *buffer);
