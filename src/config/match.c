#include "curfew/http/target.h"
#include "headers.h"
#include "locations.h"
#include "route_trie.h"
#include "sections.h"
#include "values.h"

constexpr int MOST_METHODS = 32;

static bool read_host_pattern(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct text host = host_of_authority(node->text);
    if (!host_is_valid(text_starts_with(host, TEXT("*.")) ? text_skip(host, strlen("*.")) : host))
        return reject_as_unexpected(reader, type, node);
    *(struct text *)target = arena_converted_text(reader->arena, host, ascii_lower);
    return true;
}

static const struct value_type host_pattern_type = {
    .description = "a host such as api.example.com or \"*.example.com\"",
    .size = sizeof(struct text),
    .read = read_host_pattern,
};

static const struct value_type hosts_type = {
    .shape = SHAPE_LIST,
    .least = 1,
    .item = &host_pattern_type,
    .read = read_list,
};

static bool check_segment(struct reader *reader, struct node *node, struct text segment)
{
    if (segment.length > LONGEST_SEGMENT)
        return reject(reader, node, "a segment may have at most %d bytes", LONGEST_SEGMENT);
    if (segment.length > 1 && text_find(segment, '*') < segment.length)
        return reject(reader, node, "* stands for one whole segment, so it cannot be part of %s",
                      quote(segment).string);
    if (segment.data[0] == '{')
        return reject(reader, node, "write * for a segment that varies, not %s", quote(segment).string);
    return true;
}

static bool read_path_pattern(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct text rest = node->text, segment;
    if (!text_starts_with(rest, TEXT("/")) || !text_is_printable(rest) || rest.data[rest.length - 1] == ' ')
        return reject_as_unexpected(reader, type, node);
    if (strpbrk(rest.data, "?#"))
        return reject(reader, node, "only the path is matched, so it cannot have a ? or a #");
    if (path_has_dot_segment(rest))
        return reject(reader, node, "could never match, because a request with a . or .. segment is refused");
    for (size_t count = 1; path_cut_segment(&rest, &segment); count++) {
        if (count > MOST_SEGMENTS)
            return reject(reader, node, "a path may have at most %d segments", MOST_SEGMENTS);
        if (!check_segment(reader, node, segment))
            return false;
    }
    *(struct text *)target = node->text;
    return true;
}

static const struct value_type path_pattern_type = {
    .description = "a path that starts with /",
    .read = read_path_pattern,
};

static char ascii_upper(char byte)
{
    return (char)(byte >= 'a' && byte <= 'z' ? byte - ('a' - 'A') : byte);
}

static bool read_method(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    if (node->text.length == 0 || !text_is_made_of(node->text, "-_"))
        return reject_as_unexpected(reader, type, node);
    *(struct text *)target = arena_converted_text(reader->arena, node->text, ascii_upper);
    return true;
}

static const struct value_type method_type = {
    .description = "a method such as GET, or a list such as [GET, HEAD]",
    .size = sizeof(struct text),
    .read = read_method,
};

static const struct value_type methods_type = {
    .shape = SHAPE_LIST,
    .least = 1,
    .most = MOST_METHODS,
    .item = &method_type,
    .read = read_list,
};

#define MATCH(member) offsetof(struct match_config, member)

static const struct config_key match_keys[] = {
    {"host", &hosts_type, MATCH(hosts), nullptr, "the hosts to match; *.example.com is any name under it",
     KEY_OPTIONAL},
    {"prefix", &path_pattern_type, MATCH(path), "/", "the first segments of the path; * is any one", KEY_OPTIONAL},
    {"path", &path_pattern_type, MATCH(path), nullptr, "the whole path, in place of a prefix", KEY_OPTIONAL},
    {"methods", &methods_type, MATCH(methods), nullptr, "the methods to match", KEY_OPTIONAL},
    {"headers", &header_conditions_type, MATCH(headers), "{}", "headers that must have exactly these values",
     KEY_OPTIONAL},
    {},
};

static bool read_match(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct match_config *match = target;
    bool sound = read_section(reader, type, node, match);
    struct node *path = node_get(node, "path");
    match->exact = path;
    if (path && node_is_sound(node_get(node, "prefix")))
        return reject_key(reader, "path", path, "cannot be used together with prefix");
    return sound;
}

const struct value_type match_type = {
    .shape = SHAPE_SECTION,
    .description = "a mapping such as {prefix: /api}",
    .keys = match_keys,
    .read = read_match,
};

/* Leaves out header values, which may be secrets, since names go into logs and metrics. */
void describe_match(const struct match_config *match, struct buffer *out)
{
    for (size_t i = 0; i < match->methods.count; i++)
        buffer_printf(out, "%s%c", match->methods.items[i].data, i + 1 < match->methods.count ? ',' : ' ');
    if (match->hosts.count)
        buffer_append(out, match->hosts.items[0]);
    buffer_append(out, match->path);
    for (size_t i = 0; i < match->headers.count; i++)
        buffer_printf(out, " +%s", match->headers.items[i].name.text.data);
}
