#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The struct that holds *pointer as its member. */
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

/* For the few functions that shrink to almost nothing once their arguments are known. */
#define ALWAYS_INLINE [[gnu::always_inline]] static inline

/* The same for an ordinary definition, through link-time optimisation. */
#define INLINE_ACROSS_FILES [[gnu::always_inline]] extern inline

#define PRINTF_LIKE(format_index) [[gnu::format(printf, format_index, (format_index) + 1)]]

/* Tells the compiler and the analyzer what they cannot work out. UBSan checks it. */
#define ASSUME(condition) ((condition) ? (void)0 : unreachable())

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b)
{
    return a > b ? a : b;
}
