#include "arena.h"

#include <stdlib.h>

#include "curfew/base/macros.h"
#include "curfew/base/memory.h"

constexpr int CHUNK_SIZE = 32 << 10;

struct chunk {
    struct chunk *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

struct adoption {
    struct adoption *next;
    void *resource;
    void (*release)(void *);
};

struct arena {
    struct chunk *chunks;
    struct adoption *adoptions;
};

struct arena *arena_new(void)
{
    return allocate_zeroed(1, sizeof(struct arena));
}

void arena_free(struct arena *arena)
{
    for (const struct adoption *adoption = arena->adoptions; adoption; adoption = adoption->next)
        adoption->release(adoption->resource);
    while (arena->chunks) {
        struct chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    free(arena);
}

void *arena_allocate(struct arena *arena, size_t count, size_t size)
{
    const size_t alignment = alignof(max_align_t);
    size_t needed = (count * size + alignment - 1) / alignment * alignment;
    struct chunk *chunk = arena->chunks;
    if (!chunk || chunk->size - chunk->used < needed) {
        size_t room = size_max(needed, CHUNK_SIZE);
        chunk = allocate_zeroed(1, sizeof *chunk + room);
        chunk->size = room;
        chunk->next = arena->chunks;
        arena->chunks = chunk;
    }
    chunk->used += needed;
    return chunk->bytes + chunk->used - needed;
}

void *arena_copy(struct arena *arena, struct text bytes)
{
    void *copy = arena_allocate(arena, bytes.length + 1, 1);
    return bytes.length ? memcpy(copy, bytes.data, bytes.length) : copy;
}

struct text arena_text(struct arena *arena, struct text text)
{
    return (struct text){arena_copy(arena, text), text.length};
}

struct text arena_converted_text(struct arena *arena, struct text text, char (*convert)(char))
{
    char *copy = arena_copy(arena, text);
    for (size_t i = 0; i < text.length; i++)
        copy[i] = convert(copy[i]);
    return (struct text){copy, text.length};
}

void arena_adopt(struct arena *arena, void *resource, void (*release)(void *))
{
    struct adoption *adoption = ARENA_NEW(arena, struct adoption);
    *adoption = (struct adoption){arena->adoptions, resource, release};
    arena->adoptions = adoption;
}
