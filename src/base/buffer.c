#include "curfew/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "curfew/base/memory.h"

static void rehouse(struct buffer *buffer, size_t size)
{
    size_t capacity = memory_usable_size(size), length = buffer_length(buffer);
    char *block = memory_take(capacity);
    if (buffer->block) {
        text_copy(block, buffer_text(buffer));
        memory_give(buffer->block, buffer->capacity);
    }
    *buffer = (struct buffer){block, 0, length, capacity};
}

void buffer_grow(struct buffer *buffer, size_t room)
{
    size_t length = buffer_length(buffer);
    rehouse(buffer, length + size_max(length, room));
}

void buffer_shrink(struct buffer *buffer)
{
    if (buffer_is_empty(buffer))
        buffer_clear(buffer);
    else if (memory_usable_size(buffer_length(buffer)) <= buffer->capacity / 3 * 2)
        rehouse(buffer, buffer_length(buffer));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(nullptr, 0, format, arguments);
    va_end(arguments);
    if (length <= 0)
        return;

    size_t room = (size_t)length + 1;
    va_start(arguments, format);
    vsnprintf(buffer_reserve(buffer, room), room, format, arguments);
    va_end(arguments);
    buffer_commit(buffer, (size_t)length);
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    buffer->start += count;
    if (buffer_is_empty(buffer))
        buffer_clear(buffer);
}

void buffer_clear(struct buffer *buffer)
{
    if (!buffer->block)
        return;
    memory_give(buffer->block, buffer->capacity);
    *buffer = (struct buffer){};
}

void buffer_move(struct buffer *to, struct buffer *from, size_t count)
{
    if (buffer_is_empty(to) && count == buffer_length(from)) {
        buffer_clear(to);
        *to = *from;
        *from = (struct buffer){};
        return;
    }
    buffer_append(to, text_first(buffer_text(from), count));
    buffer_consume(from, count);
}
