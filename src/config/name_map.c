#include "curfew/config/name_map.h"

#include <stdlib.h>

#include "curfew/base/macros.h"
#include "curfew/base/memory.h"
#include "curfew/base/random.h"

constexpr int LEAST_CAPACITY = 16;

struct name_slot {
    const void *scope;
    struct text name;
    void *value;
};

/* The slot that holds the name, or the empty one where it belongs. */
static struct name_slot *find_slot(const struct name_map *map, const void *scope, struct text name)
{
    /* Addresses differ in few bits, and one step of the generator spreads them over all. */
    struct random mixer = {text_hash(name) ^ (uintptr_t)scope};
    for (uint64_t index = random_next(&mixer);; index++) {
        struct name_slot *slot = &map->slots[index & (map->capacity - 1)];
        if (!slot->value || (slot->scope == scope && text_equal(slot->name, name)))
            return slot;
    }
}

static void grow(struct name_map *map)
{
    struct name_map old = *map;
    map->capacity = size_max(LEAST_CAPACITY, old.capacity * 2);
    map->slots = allocate_zeroed(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *find_slot(map, old.slots[i].scope, old.slots[i].name) = old.slots[i];
    free(old.slots);
}

void *name_map_get(const struct name_map *map, const void *scope, struct text name)
{
    return map->count ? find_slot(map, scope, name)->value : nullptr;
}

void name_map_put(struct name_map *map, const void *scope, struct text name, void *value)
{
    if (map->count >= map->capacity / 2)
        grow(map);
    struct name_slot *slot = find_slot(map, scope, name);
    map->count += !slot->value;
    *slot = (struct name_slot){scope, name, value};
}

void name_map_clear(struct name_map *map)
{
    free(map->slots);
    *map = (struct name_map){};
}
