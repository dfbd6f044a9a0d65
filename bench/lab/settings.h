/* Named values, read through tables into structs. They come from command lines, scenario files and queries. */
#pragma once

#include "curfew/base/macros.h"
#include "curfew/base/time.h"

struct value_type {
    bool (*parse)(struct text text, void *value);
    const char *expected; /* nullptr for a switch */
};

/* A table ends with a nullptr name. The empty name takes the words that are not options. */
struct setting {
    const char *name;
    const struct value_type *type;
    size_t offset;
};

struct setting_group {
    const struct setting *table;
    void *values;
};

/* Something that happens to a share of the requests, after a while. */
struct chance {
    double share;
    struct duration time;
};

struct string_list {
    const char *items[64];
    size_t count;
};

extern const struct value_type switch_type; /* bool */
extern const struct value_type string_type; /* const char *, which points into the words */
extern const struct value_type list_type;   /* struct string_list; may be repeated */
extern const struct value_type count_type;  /* uint64_t, at least 1 */
extern const struct value_type size_type;   /* uint64_t */
extern const struct value_type time_type;   /* struct duration */
extern const struct value_type share_type;  /* double, from 0 to 1 */
extern const struct value_type chance_type; /* struct chance */

bool parse_decimal(struct text text, double *number);

/* nullptr if the table has no such name. */
const struct setting *setting_find(const struct setting *table, struct text name);

bool setting_parse(const struct setting *setting, struct text text, void *values);

/* Reads "--name value" and "--name=value" in order, up to a nullptr. Says what is wrong. */
bool settings_read(char **words, const struct setting_group *groups, size_t group_count);

static inline double in_ms(struct duration duration)
{
    return (double)duration.ns / NS_PER_MS;
}

static inline double in_seconds(struct duration duration)
{
    return (double)duration.ns / NS_PER_SECOND;
}
