/* Sorts requests into a bounded number of groups. */
#include "traffic.h"

#include <stdlib.h>

#include "curfew/base/memory.h"
#include "curfew/config/route_table.h"
#include "curfew/http/target.h"

constexpr int MOST_LOGGED_ROUTES = 20000;
constexpr int LONGEST_ROUTE_NAME = 1024;
constexpr int DEEPEST_PREFIX = 4;
constexpr int MOST_PREFIXES = 2000;
constexpr int LONGEST_WORD = 40;
constexpr int SHORTEST_OPAQUE_ID = 8;
/* Up to this many paths are listed one by one, however rare they are. */
constexpr int FEW_PREFIXES = 20;

static void enlist(struct traffic *traffic, struct group *group)
{
    name_map_put(&traffic->index[group->kind], nullptr, text_from_string(group->name), group);
    buffer_append(&traffic->groups, (struct text){(const char *)&group, sizeof(struct group *)});
}

static struct group *add_group(struct traffic *traffic, enum group_kind kind, struct text name)
{
    struct group *group = allocate_zeroed(1, sizeof *group);
    *group = (struct group){.kind = kind, .name = allocate_string(name), .logged_budget = FOREVER};
    enlist(traffic, group);
    return group;
}

/* nullptr if it is new and there are already `most` of its kind. */
static struct group *find_or_add(struct traffic *traffic, enum group_kind kind, struct text name, size_t most)
{
    struct group *group = name_map_get(&traffic->index[kind], nullptr, name);
    return group || traffic->index[kind].count >= most ? group : add_group(traffic, kind, name);
}

struct traffic *traffic_new(const struct config *config)
{
    struct traffic *traffic = allocate_zeroed(1, sizeof *traffic);
    traffic->config = config;
    for (size_t i = 0; config && i < config->routes.count; i++)
        add_group(traffic, GROUP_ROUTE, config->routes.items[i].name)->route = &config->routes.items[i];
    return traffic;
}

/* Numbers, UUIDs and hashes are not words. Nor is anything that a route's pattern could not spell. "v2" and "oauth2"
 * are. */
static bool is_word(struct text segment)
{
    size_t digits = 0;
    for (size_t i = 0; i < segment.length; i++)
        digits += ascii_is_digit(segment.data[i]);
    bool is_id = digits == segment.length || digits > 3 || (digits > 2 && segment.length >= SHORTEST_OPAQUE_ID);
    return !is_id && segment.length <= LONGEST_WORD && text_is_made_of(segment, "-_.~") &&
           !path_has_dot_segment(segment);
}

static struct text parent_prefix(struct text prefix)
{
    const char *last_slash = memrchr(prefix.data, '/', prefix.length);
    return text_first(prefix, size_max((size_t)(last_slash - prefix.data), 1));
}

static size_t depth_of(const struct group *group)
{
    size_t depth = 0;
    for (struct text rest = text_from_string(group->name), segment; path_cut_segment(&rest, &segment);)
        depth++;
    return depth;
}

static void fold_into_parent(struct traffic *traffic, struct group *group)
{
    struct group *parent = find_or_add(traffic, GROUP_PREFIX, parent_prefix(text_from_string(group->name)), SIZE_MAX);
    parent->count += group->count;
    parent->expired += group->expired;
    parent->seconds_in_flight += group->seconds_in_flight;
    latencies_merge(&parent->latencies, &group->latencies);
    group->count = 0;
}

static void free_group(struct group *group)
{
    latencies_clear(&group->latencies);
    free(group->name);
    free(group);
}

static void drop_empty_prefixes(struct traffic *traffic)
{
    struct buffer all = traffic->groups;
    traffic->groups = (struct buffer){};
    name_map_clear(&traffic->index[GROUP_PREFIX]);
    for (size_t i = 0; i < buffer_length(&all) / sizeof(struct group *); i++) {
        struct group *group = ((struct group **)(void *)all.block)[i];
        if (group->kind == GROUP_PREFIX && group->count == 0)
            free_group(group);
        else
            enlist(traffic, group);
    }
    buffer_clear(&all);
}

static void fold_rare_prefixes(struct traffic *traffic, uint64_t fewest)
{
    for (size_t depth = DEEPEST_PREFIX; depth > 0; depth--) {
        for (size_t i = 0; i < traffic_group_count(traffic); i++) {
            struct group *group = traffic_groups(traffic)[i];
            if (group->kind == GROUP_PREFIX && group->count && group->count < fewest && depth_of(group) == depth)
                fold_into_parent(traffic, group);
        }
    }
    drop_empty_prefixes(traffic);
    traffic->has_folded = true;
}

/* The rarest paths give way, so that a scanner's thousands do not keep out a busy one that appears later. */
static void make_room_for_prefixes(struct traffic *traffic)
{
    for (uint64_t fewest = 2; traffic->index[GROUP_PREFIX].count > MOST_PREFIXES / 2; fewest *= 2)
        fold_rare_prefixes(traffic, fewest);
}

static struct group *group_by_path(struct traffic *traffic, struct text path)
{
    struct buffer *prefix = &traffic->prefix;
    prefix->end = prefix->start;
    struct text segment;
    for (size_t depth = 0; depth < DEEPEST_PREFIX && path_cut_segment(&path, &segment); depth++) {
        buffer_append_byte(prefix, '/');
        buffer_append(prefix, is_word(segment) ? segment : TEXT("*"));
    }
    if (traffic->index[GROUP_PREFIX].count >= MOST_PREFIXES)
        make_room_for_prefixes(traffic);
    return find_or_add(traffic, GROUP_PREFIX, buffer_is_empty(prefix) ? TEXT("/") : buffer_text(prefix), SIZE_MAX);
}

/* A logged name comes first, because the headers that may have chosen the route are not in the log. */
static struct group *group_by_config(struct traffic *traffic, const struct log_entry *entry)
{
    struct group *named = name_map_get(&traffic->index[GROUP_ROUTE], nullptr, entry->route);
    if (named || entry->path.length == 0)
        return named;
    struct trial_request trial = {.method = entry->method, .host = entry->host, .path = entry->path};
    const struct route_config *route = route_table_try(traffic->config->route_table, &trial);
    return route ? traffic_groups(traffic)[route->index] : nullptr;
}

static struct group *choose_group(struct traffic *traffic, const struct log_entry *entry)
{
    if (traffic->config)
        return group_by_config(traffic, entry);
    if (entry->route.length > LONGEST_ROUTE_NAME || !text_is_field_value(entry->route))
        return nullptr;
    if (entry->route.length)
        return find_or_add(traffic, GROUP_ROUTE, entry->route, MOST_LOGGED_ROUTES);
    return entry->path.length && !entry->is_unrouted ? group_by_path(traffic, entry->path) : nullptr;
}

void traffic_add(struct traffic *traffic, const struct log_entry *entry)
{
    struct group *group = choose_group(traffic, entry);
    if (!group)
        group = find_or_add(traffic, GROUP_REST, TEXT("(no route)"), SIZE_MAX);
    group->count++;
    group->expired += entry->outcome == LOG_EXPIRED;
    group->seconds_in_flight += (double)entry->elapsed.ns / NS_PER_SECOND;
    if (duration_is_finite(entry->budget))
        group->logged_budget = entry->budget;
    if (entry->outcome != LOG_UNTIMED)
        latencies_add(&group->latencies, entry->elapsed, entry->outcome != LOG_ANSWERED);

    if (entry->time.ns && (traffic->first.ns == 0 || entry->time.ns < traffic->first.ns))
        traffic->first = entry->time;
    if (entry->time.ns > traffic->last.ns)
        traffic->last = entry->time;
}

static int compare_groups(const void *left, const void *right)
{
    const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->name, b->name);
}

void traffic_settle(struct traffic *traffic)
{
    if (traffic->has_folded || traffic->index[GROUP_PREFIX].count > FEW_PREFIXES)
        fold_rare_prefixes(traffic, FEWEST_SAMPLES);
    if (traffic_group_count(traffic))
        qsort(traffic_groups(traffic), traffic_group_count(traffic), sizeof(struct group *), compare_groups);
}

void traffic_free(struct traffic *traffic)
{
    for (size_t i = 0; i < traffic_group_count(traffic); i++)
        free_group(traffic_groups(traffic)[i]);
    for (size_t kind = 0; kind < GROUP_KIND_COUNT; kind++)
        name_map_clear(&traffic->index[kind]);
    buffer_clear(&traffic->groups);
    buffer_clear(&traffic->prefix);
    buffer_clear(&traffic->partial_line);
    log_parser_clear(&traffic->parser);
    free(traffic);
}
