/* An intrusive circular list. A list and a node are the same type, and a node outside any list is empty. */
#pragma once

#include "curfew/base/macros.h"

struct list {
    struct list *next, *previous;
};

/* The body may remove the current node, and no other. */
#define LIST_FOR_EACH(each, anchor)                                                        \
    for (struct list *each = (anchor)->next, *each##_after = each->next; each != (anchor); \
         each = each##_after, each##_after = each->next)

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline bool list_is_linked(const struct list *node)
{
    return node->next != node;
}

static inline void list_insert_before(struct list *place, struct list *node)
{
    node->next = place;
    node->previous = place->previous;
    place->previous->next = node;
    place->previous = node;
}

static inline void list_push_back(struct list *list, struct list *node)
{
    list_insert_before(list, node);
}

static inline void list_push_front(struct list *list, struct list *node)
{
    list_insert_before(list->next, node);
}

/* Harmless on a node that is in no list. */
static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* nullptr when the list is empty. */
static inline struct list *list_pop_front(struct list *list)
{
    struct list *node = list->next;
    if (node == list)
        return nullptr;
    list->next = node->next;
    node->next->previous = list;
    list_init(node);
    return node;
}
