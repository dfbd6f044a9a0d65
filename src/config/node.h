/* A YAML document as a tree, with aliases shared, merges applied and variables expanded. */
#pragma once

#include "curfew/base/text.h"
#include "curfew/config/source.h"

enum node_kind {
    NODE_NULL,
    NODE_SCALAR,
    NODE_SEQUENCE,
    NODE_MAPPING,
};

/* An item of a sequence has only a value. */
struct entry {
    struct text name;
    struct node *key;
    struct node *value;
};

struct node {
    enum node_kind kind;
    bool rejected; /* an error in it has been reported, so nothing more is said about it or concluded from it */
    struct position position;
    struct text text; /* followed by a NUL */
    struct entry *entries;
    size_t count;
    const struct node *inherited; /* for a route, `defaults` */
};

/* nullptr if there is no such key, also when the node is nullptr or not a mapping. */
struct node *node_get(const struct node *mapping, const char *key);
struct node *node_get_own(const struct node *mapping, const char *key);

/* These two see a single value as a list of one. */
size_t node_item_count(const struct node *list);
struct node *node_item(struct node *list, size_t index);

static inline bool node_is_sound(const struct node *node)
{
    return node && !node->rejected;
}

/* Whether the key is absent or was read well, so that what was stored for it can be believed. */
static inline bool node_is_settled(const struct node *mapping, const char *key)
{
    const struct node *value = node_get(mapping, key);
    return !value || !value->rejected;
}
