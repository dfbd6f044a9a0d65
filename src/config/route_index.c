/* What concerns all routes at once: their names, and the table that finds them. */
#include "route_trie.h"
#include "sections.h"

static bool reserve_name(struct reader *reader, struct name_map *names, struct text name, struct node *route)
{
    const struct node *earlier = name_map_get(names, nullptr, name);
    if (!earlier) {
        name_map_put(names, nullptr, name, route);
        return true;
    }
    /* A name that came through a merge is right where it is written. The mistake is in the route that took it. */
    struct node *value = node_get_own(route, "name");
    problems_add(&reader->problems, value == node_get_own(earlier, "name") ? route->position : value->position,
                 "name: the route on line %u is already named %s", earlier->position.line, quote(name).string);
    return false;
}

static struct text invent_name(struct reader *reader, struct name_map *names, struct route_config *route)
{
    struct buffer name = {};
    describe_match(&route->match, &name);
    struct text stem = arena_text(reader->arena, buffer_text(&name)), unique = stem;

    /* Each stem remembers its last number, or thousands of alike routes would each count up from 2. */
    size_t *repeats = name_map_get(names, names, stem);
    if (!repeats) {
        repeats = ARENA_NEW(reader->arena, size_t);
        name_map_put(names, names, stem, repeats);
    }
    while (name_map_get(names, nullptr, unique)) {
        buffer_clear(&name);
        buffer_printf(&name, "%s #%zu", stem.data, ++*repeats + 1);
        unique = arena_text(reader->arena, buffer_text(&name));
    }
    buffer_clear(&name);
    name_map_put(names, nullptr, unique, route);
    return unique;
}

static bool name_routes(struct reader *reader, struct node *list)
{
    struct route_config *routes = reader->config->routes.items;
    size_t count = reader->config->routes.count;
    struct name_map names = {};
    bool sound = true;
    for (size_t i = 0; i < count; i++)
        if (routes[i].name.length)
            sound &= reserve_name(reader, &names, routes[i].name, node_item(list, i));
    for (size_t i = 0; i < count && reader->problems.count == 0; i++)
        if (routes[i].name.length == 0)
            routes[i].name = invent_name(reader, &names, &routes[i]);
    name_map_clear(&names);
    return sound;
}

bool index_routes(struct reader *reader, struct node *list)
{
    struct config *config = reader->config;
    if (!name_routes(reader, list) || reader->problems.count)
        return false;
    config->route_table = route_table_new(reader->arena);
    for (size_t i = 0; i < config->routes.count; i++)
        if (!route_table_add(config->route_table, &config->routes.items[i]))
            return reject(reader, node_item(list, i), "too many combinations of hosts, paths, methods and headers");
    return true;
}
