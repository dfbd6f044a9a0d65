#include "curfew/base/memory.h"

#include <stdio.h>
#include <stdlib.h>

/*
 * Small sizes go up in the steps that malloc() itself takes, after its own 8 bytes, which keeps a waiting request
 * small. From 1 KiB they double.
 */
constexpr int STEP = 16;
constexpr int MALLOC_OVERHEAD = 8;
constexpr int STEPPED_BITS = 10;
constexpr int LARGEST_STEPPED = (1 << STEPPED_BITS) - MALLOC_OVERHEAD;
constexpr int STEPPED_CLASSES = (1 << STEPPED_BITS) / STEP;
constexpr int RECYCLED_BITS = 18;
constexpr int CLASSES = STEPPED_CLASSES + RECYCLED_BITS - STEPPED_BITS + 1;
constexpr int MOST_BLOCKS_KEPT = 512;
constexpr int MOST_BYTES_KEPT = 16 << 20;

struct free_block {
    struct free_block *next;
};

static thread_local struct free_list {
    struct free_block *first;
    size_t count;
} free_lists[CLASSES];

static thread_local ptrdiff_t blocks_in_use;

void *require_memory(void *block)
{
    if (!block) {
        fputs("curfew: out of memory\n", stderr);
        abort();
    }
    return block;
}

static unsigned bits_to_hold(size_t size)
{
    return 64 - (unsigned)__builtin_clzll(size - 1);
}

static size_t steps_to_hold(size_t size)
{
    return (size + MALLOC_OVERHEAD - 1) / STEP;
}

size_t memory_usable_size(size_t size)
{
    if (size <= LARGEST_STEPPED)
        return steps_to_hold(size) * STEP + MALLOC_OVERHEAD;
    return size <= 1 << RECYCLED_BITS ? (size_t)1 << bits_to_hold(size) : size;
}

/* nullptr for sizes that are not recycled. */
static struct free_list *free_list_for(size_t size)
{
#ifdef CURFEW_PLAIN_MALLOC
    const size_t largest = 0;
#else
    const size_t largest = 1 << RECYCLED_BITS;
#endif
    if (size > largest)
        return nullptr;
    if (size <= LARGEST_STEPPED)
        return &free_lists[steps_to_hold(size)];
    return &free_lists[STEPPED_CLASSES + bits_to_hold(size) - STEPPED_BITS];
}

INLINE_ACROSS_FILES void *memory_take(size_t size)
{
    struct free_list *list = free_list_for(size);
    blocks_in_use++;
    if (!list || !list->first)
        return require_memory(malloc(list ? memory_usable_size(size) : size));
    struct free_block *block = list->first;
    list->first = block->next;
    list->count--;
    /* System calls have swept the cache since that one was given back. */
    __builtin_prefetch(list->first, 1);
    return block;
}

INLINE_ACROSS_FILES void *memory_take_zeroed(size_t size)
{
    return memset(memory_take(size), 0, size);
}

INLINE_ACROSS_FILES void memory_give(void *block, size_t size)
{
    struct free_list *list = free_list_for(size);
    blocks_in_use--;
    if (!list || list->count >= MOST_BLOCKS_KEPT || list->count * size >= MOST_BYTES_KEPT) {
        free(block);
        return;
    }
    struct free_block *spare = block;
    spare->next = list->first;
    list->first = spare;
    list->count++;
}

ptrdiff_t memory_blocks_in_use(void)
{
    return blocks_in_use;
}

void memory_drop_free_lists(void)
{
    for (struct free_list *list = free_lists; list < free_lists + CLASSES; list++) {
        while (list->first) {
            struct free_block *block = list->first;
            list->first = block->next;
            free(block);
        }
        list->count = 0;
    }
}

void *allocate_zeroed(size_t count, size_t size)
{
    return require_memory(calloc(count ? count : 1, size));
}

char *allocate_string(struct text text)
{
    return require_memory(strndup(text.length ? text.data : "", text.length));
}
