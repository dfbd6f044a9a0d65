#pragma once

#include <stdint.h>

/* They apply to each head and to each trailer section. */
struct head_limits {
    uint32_t size;
    uint32_t fields;
};

#define DEFAULT_HEAD_LIMITS ((struct head_limits){.size = 64 << 10, .fields = 256})

constexpr int MOST_INFORMATIONAL_HEADS = 64; /* before one response */
