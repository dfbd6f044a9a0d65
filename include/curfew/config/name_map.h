/* A hash table from a name within a scope, which is any address, to a pointer. All zeroes is an empty one. */
#pragma once

#include "curfew/base/text.h"

struct name_map {
    struct name_slot *slots;
    size_t capacity, count;
};

/* nullptr if there is none. */
void *name_map_get(const struct name_map *map, const void *scope, struct text name);

/* Replaces any earlier value. The name is borrowed, and the value is not nullptr. */
void name_map_put(struct name_map *map, const void *scope, struct text name, void *value);

void name_map_clear(struct name_map *map);
