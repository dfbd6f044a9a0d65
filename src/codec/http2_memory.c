/* nghttp2 makes many small allocations for each request, and frees without saying the size. */
#include "curfew/base/memory.h"
#include "http2.h"

struct header {
    alignas(max_align_t) size_t size; /* with the header */
};

static void *take(size_t size, void *)
{
    struct header *header = memory_take(sizeof *header + size);
    header->size = sizeof *header + size;
    return header + 1;
}

static void give(void *block, void *)
{
    struct header *header = block;
    if (header)
        memory_give(header - 1, header[-1].size);
}

static void *take_zeroed(size_t count, size_t size, void *unused)
{
    return memset(take(count * size, unused), 0, count * size);
}

static void *resize(void *block, size_t size, void *unused)
{
    const struct header *header = block;
    void *moved = take(size, unused);
    if (header)
        memcpy(moved, block, size_min(size, header[-1].size - sizeof *header));
    give(block, unused);
    return moved;
}

nghttp2_mem http2_allocator = {.malloc = take, .free = give, .calloc = take_zeroed, .realloc = resize};
