/* How a head packs its fields. Only head.h uses this; it is a header so that walking a head is inlined. */
#pragma once

#include "curfew/base/buffer.h"

/* Followed by the name and the value. Records are not aligned. */
struct [[gnu::packed, gnu::may_alias]] head_record {
    uint32_t value_length;
    uint32_t name_length : 24;
    uint32_t id : 6;
    uint32_t visible : 1; /* not a part, and not removed */
    uint32_t hop_by_hop : 1;
};

static inline struct head_record *head_record_at(const struct buffer *records, size_t offset)
{
    return (struct head_record *)(records->block + offset);
}

static inline struct text head_record_name(const struct head_record *record)
{
    return (struct text){(const char *)(record + 1), record->name_length};
}

static inline struct text head_record_value(const struct head_record *record)
{
    return (struct text){(const char *)(record + 1) + record->name_length, record->value_length};
}
