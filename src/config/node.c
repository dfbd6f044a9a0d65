#include "node.h"

static struct node *find_own(const struct node *mapping, struct text key)
{
    for (size_t i = 0; mapping && mapping->kind == NODE_MAPPING && i < mapping->count; i++)
        if (text_equal(mapping->entries[i].name, key))
            return mapping->entries[i].value;
    return nullptr;
}

static struct node *find(const struct node *mapping, struct text key)
{
    struct node *own = find_own(mapping, key);
    return own || !mapping ? own : find_own(mapping->inherited, key);
}

struct node *node_get(const struct node *mapping, const char *key)
{
    return find(mapping, text_from_string(key));
}

struct node *node_get_own(const struct node *mapping, const char *key)
{
    return find_own(mapping, text_from_string(key));
}

size_t node_item_count(const struct node *list)
{
    return list->kind == NODE_SEQUENCE ? list->count : list->kind != NODE_NULL;
}

struct node *node_item(struct node *list, size_t index)
{
    return list->kind == NODE_SEQUENCE ? list->entries[index].value : list;
}

const struct node *source_find(const struct node *source, const char *keys)
{
    for (struct text rest = text_from_string(keys); rest.length;)
        source = find(source, text_cut(&rest, '.'));
    return source;
}

struct position source_position(const struct node *source)
{
    return source->position;
}

struct text source_text(const struct node *source)
{
    return source->text;
}
