/*
 * One trie holds every route. A way down spells a host, the segments of a path, whether the path ends there, a
 * method, and then the name and value of each header. Every edge that carries text is in one hash table.
 */
#include "curfew/config/name_map.h"
#include "curfew/http/target.h"
#include "route_trie.h"

constexpr int LONGEST_HOST = 255;
constexpr int MOST_STEPS = 2000000;
/* Any byte of a segment may be written as three. */
constexpr int LONGEST_ENCODED_SEGMENT = 3 * LONGEST_SEGMENT;

struct header_branch {
    struct header_branch *next;
    struct field_name name; /* its values are edges from here */
};

/* Where a method leads, and each header after it. */
struct condition_node {
    const struct route_config *route;
    struct header_branch *headers;
};

/* Where a path ends. Named methods are edges from here. */
struct method_node {
    bool has_named;
    struct condition_node any;
};

/* Literal segments are edges from here. */
struct path_node {
    bool has_literals;
    struct path_node *wildcard;
    struct method_node *exact, *prefix;
};

struct route_table {
    struct arena *arena;
    struct name_map edges;
    size_t steps;
    /* The addresses of these two are also the scopes of their edges. A wildcard's edge is its suffix: ".example.com".
     */
    bool has_exact_hosts, has_wildcard_hosts;
    struct path_node any_host;
};

struct search {
    const struct route_table *table;
    const struct head *request;
    struct route_choice best;
    bool is_exact; /* so nothing can beat it */
};

struct text host_of_authority(struct text authority)
{
    struct text host, port;
    if (!authority_split(authority, &host, &port))
        return TEXT("");
    if (host.length && host.data[host.length - 1] == '.')
        host.length--;
    return host;
}

struct segment_storage {
    char bytes[LONGEST_ENCODED_SEGMENT + 1];
};

/* The result may point into *storage. A segment that is too long for it equals no pattern, however it is spelled. */
static struct text normalise(struct text segment, struct segment_storage *storage)
{
    if (segment.length > LONGEST_ENCODED_SEGMENT || text_find(segment, '%') == segment.length)
        return segment;
    struct buffer never_growing = {.block = storage->bytes, .capacity = sizeof storage->bytes};
    path_normalise_segment(segment, &never_growing);
    return buffer_text(&never_growing);
}

/* Building. */

static void release_table(void *table)
{
    name_map_clear(&((struct route_table *)table)->edges);
}

struct route_table *route_table_new(struct arena *arena)
{
    struct route_table *table = ARENA_NEW(arena, struct route_table);
    table->arena = arena;
    arena_adopt(arena, table, release_table);
    return table;
}

/* Where an edge leads: a zeroed node of this size, if the edge is new. */
static void *follow_or_add(struct route_table *table, const void *from, struct text label, size_t size)
{
    table->steps++;
    void *node = name_map_get(&table->edges, from, label);
    if (!node) {
        node = arena_allocate(table->arena, 1, size);
        name_map_put(&table->edges, from, arena_text(table->arena, label), node);
    }
    return node;
}

static void add_conditions(struct route_table *table, struct condition_node *node, const struct route_config *route)
{
    for (size_t i = 0; i < route->match.headers.count; i++) {
        const struct header_setting *header = &route->match.headers.items[i];
        struct text name = arena_converted_text(table->arena, header->name.text, ascii_lower);
        struct header_branch *branch = follow_or_add(table, &node->headers, name, sizeof *branch);
        if (branch->name.text.length == 0) {
            *branch = (struct header_branch){node->headers, header->name};
            node->headers = branch;
        }
        node = follow_or_add(table, branch, header->value, sizeof *node);
    }
    if (!node->route)
        node->route = route;
}

static struct path_node *add_segment(struct route_table *table, struct path_node *node, struct text segment)
{
    if (text_equal(segment, TEXT("*"))) {
        table->steps++;
        if (!node->wildcard)
            node->wildcard = ARENA_NEW(table->arena, struct path_node);
        return node->wildcard;
    }
    struct segment_storage storage;
    node->has_literals = true;
    return follow_or_add(table, node, normalise(segment, &storage), sizeof *node);
}

static void add_path(struct route_table *table, struct path_node *node, const struct route_config *route)
{
    const struct match_config *match = &route->match;
    for (struct text rest = match->path, segment; path_cut_segment(&rest, &segment);)
        node = add_segment(table, node, segment);
    struct method_node **end = match->exact ? &node->exact : &node->prefix;
    if (!*end)
        *end = ARENA_NEW(table->arena, struct method_node);

    if (match->methods.count == 0)
        add_conditions(table, &(*end)->any, route);
    for (size_t i = 0; i < match->methods.count; i++) {
        (*end)->has_named = true;
        add_conditions(table, follow_or_add(table, *end, match->methods.items[i], sizeof(struct condition_node)),
                       route);
    }
}

bool route_table_add(struct route_table *table, const struct route_config *route)
{
    if (route->match.hosts.count == 0)
        add_path(table, &table->any_host, route);
    for (size_t i = 0; i < route->match.hosts.count && table->steps <= MOST_STEPS; i++) {
        struct text host = route->match.hosts.items[i];
        bool is_wildcard = host.data[0] == '*';
        bool *scope = is_wildcard ? &table->has_wildcard_hosts : &table->has_exact_hosts;
        *scope = true;
        add_path(table, follow_or_add(table, scope, text_skip(host, is_wildcard), sizeof(struct path_node)), route);
    }
    return table->steps <= MOST_STEPS;
}

/* Searching. */

static const void *follow(const struct search *search, const void *from, struct text label)
{
    return name_map_get(&search->table->edges, from, label);
}

/* More headers win, and then the earlier route. Either may be nullptr. */
static const struct route_config *more_specific(const struct route_config *a, const struct route_config *b)
{
    if (!a || !b)
        return a ? a : b;
    if (a->match.headers.count != b->match.headers.count)
        return a->match.headers.count > b->match.headers.count ? a : b;
    return a->index < b->index ? a : b;
}

/* Following the same value again at every level would let a client multiply the work. */
static bool repeats_earlier_field(const struct head *request, const struct head_cursor *current)
{
    HEAD_FOR_EACH_OF (earlier, request, current->field.name)
        if (text_equal(earlier.field.value, current->field.value))
            return earlier.at != current->at;
    return false;
}

static const struct route_config *search_headers(const struct search *search, const struct condition_node *node)
{
    const struct route_config *best = node->route;
    for (const struct header_branch *branch = node->headers; branch; branch = branch->next) {
        HEAD_FOR_EACH_OF (cursor, search->request, branch->name) {
            const struct condition_node *next = follow(search, branch, cursor.field.value);
            if (next && !repeats_earlier_field(search->request, &cursor))
                best = more_specific(best, search_headers(search, next));
        }
    }
    return best;
}

static bool search_methods(struct search *search, const struct method_node *node, size_t depth)
{
    const struct condition_node *named =
        node->has_named ? follow(search, node, head_part(search->request, HEAD_METHOD)) : nullptr;
    const struct route_config *route = named ? search_headers(search, named) : nullptr;
    if (!route)
        route = search_headers(search, &node->any);
    if (route)
        search->best = (struct route_choice){route, depth};
    return route;
}

static const struct path_node *follow_segment(const struct search *search, const struct path_node *node,
                                              struct text segment)
{
    struct segment_storage storage;
    return node->has_literals ? follow(search, node, normalise(segment, &storage)) : nullptr;
}

/* Literals are tried first, so a way through a wildcard wins only by being exact or longer. */
static void search_path(struct search *search, const struct path_node *node, struct text rest, size_t depth)
{
    if (!node || search->is_exact)
        return;
    struct text segment;
    if (path_cut_segment(&rest, &segment)) {
        search_path(search, follow_segment(search, node, segment), rest, depth + 1);
        search_path(search, node->wildcard, rest, depth + 1);
    } else if (node->exact) {
        search->is_exact = search_methods(search, node->exact, depth);
    }
    if (node->prefix && !search->is_exact && (!search->best.route || depth > search->best.matched_segments))
        search_methods(search, node->prefix, depth);
}

static void search_hosts(struct search *search, struct text path)
{
    const struct route_table *table = search->table;
    struct text written = host_of_authority(head_part(search->request, HEAD_AUTHORITY));
    /* Of an overlong host only the end can matter, and that is still longer than any exact one. */
    written = text_skip(written, written.length - size_min(written.length, LONGEST_HOST));
    char lowered[LONGEST_HOST];
    for (size_t i = 0; i < written.length; i++)
        lowered[i] = ascii_lower(written.data[i]);
    struct text host = {lowered, written.length};

    if (table->has_exact_hosts && host.length)
        search_path(search, follow(search, &table->has_exact_hosts, host), path, 0);
    for (size_t i = 1; i < host.length && table->has_wildcard_hosts && !search->best.route; i++)
        if (host.data[i] == '.')
            search_path(search, follow(search, &table->has_wildcard_hosts, text_skip(host, i)), path, 0);
}

struct route_choice route_table_find(const struct route_table *table, const struct head *request)
{
    struct search search = {.table = table, .request = request};
    struct text target = head_part(request, HEAD_TARGET);
    struct text path = text_equal(target, TEXT("*")) ? TEXT("/") : target_path(target);
    if (table->has_exact_hosts || table->has_wildcard_hosts)
        search_hosts(&search, path);
    if (!search.best.route)
        search_path(&search, &table->any_host, path, 0);
    return search.best;
}

const struct route_config *route_table_try(const struct route_table *table, const struct trial_request *trial)
{
    struct head *request = head_new();
    head_set_part(request, HEAD_METHOD, trial->method);
    head_set_part(request, HEAD_AUTHORITY, trial->host);
    head_set_part(request, HEAD_TARGET, trial->path);
    for (size_t i = 0; i < COUNT_OF(trial->headers); i++)
        for (size_t j = 0; j < trial->headers[i].count; j++)
            head_add_named(request, trial->headers[i].items[j].name, trial->headers[i].items[j].value);
    const struct route_config *route = route_table_find(table, request).route;
    head_free(request);
    return route;
}
