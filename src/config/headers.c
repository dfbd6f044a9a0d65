#include "headers.h"

#include <stdlib.h>
#include <strings.h>

#include "values.h"

constexpr int MOST_HEADERS_SET = 256;
constexpr int MOST_DEADLINE_HEADERS = 32;
constexpr int MOST_LISTED_DEADLINE_HEADERS = MOST_DEADLINE_HEADERS - 3;

static bool read_field_name(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    if (!text_is_token(node->text))
        return reject_as_unexpected(reader, type, node);
    *(struct field_name *)target = field_name_of(node->text);
    return true;
}

static const struct value_type field_name_type = {
    .description = "a header name such as X-Api-Key",
    .size = sizeof(struct field_name),
    .read = read_field_name,
};

const struct value_type field_names_type = {
    .shape = SHAPE_LIST,
    .most = MOST_HEADERS_SET,
    .item = &field_name_type,
    .read = read_list,
};

/* The value may be a secret, so no message repeats it. */
static bool read_field_value(struct reader *reader, const struct value_type *, struct node *node, void *target)
{
    if (!text_is_field_value(node->text))
        return reject(reader, node, "a header value cannot hold a line break or another control character");
    *(struct text *)target = arena_text(reader->arena, text_trim(node->text));
    return true;
}

const struct value_type field_value_type = {.description = "a header value", .read = read_field_value};

/* Appends to *settings, which has room. */
static bool read_header(struct reader *reader, const struct entry *entry, struct header_settings *settings)
{
    struct field_name name;
    if (!read_value(reader, &field_name_type, entry->key, &name))
        return false;
    for (size_t i = 0; i < settings->count; i++)
        if (field_name_equal(settings->items[i].name, name))
            return reject(reader, entry->key, "%s is repeated; header names ignore case", quote(name.text).string);
    struct header_setting *setting = &settings->items[settings->count++];
    *setting = (struct header_setting){name, TEXT(""), .remove = entry->value->kind == NODE_NULL};
    return setting->remove || read_value(reader, &field_value_type, entry->value, &setting->value);
}

typedef bool header_check(struct reader *reader, const struct entry *entry, enum field_id id);

static bool read_headers(struct reader *reader, const struct value_type *type, struct node *node,
                         struct header_settings *settings, header_check *check)
{
    if (node->count > type->most)
        return reject(reader, node, "has %zu headers, and the most is %llu", node->count,
                      (unsigned long long)type->most);
    *settings = (struct header_settings){arena_allocate(reader->arena, node->count, sizeof *settings->items), 0};
    bool sound = true;
    for (const struct entry *entry = node->entries; entry && entry < node->entries + node->count; entry++)
        sound &= check(reader, entry, field_name_of(entry->name).id) && read_header(reader, entry, settings);
    return sound;
}

static bool check_setting(struct reader *reader, const struct entry *entry, enum field_id id)
{
    if (id == FIELD_HOST)
        return reject(reader, entry->key, "Host cannot be set here; use the upstream's \"host\" key");
    if (field_has_trait(id, FIELD_IS_HOP_BY_HOP))
        return reject(reader, entry->key, "%s cannot be set: it describes one connection or a message's framing",
                      entry->name.data);
    return true;
}

static bool read_settings(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    return read_headers(reader, type, node, target, check_setting);
}

const struct value_type header_settings_type = {
    .shape = SHAPE_MAP,
    .description = "a mapping such as {X-Env: production}",
    .most = MOST_HEADERS_SET,
    .item = &field_value_type,
    .read = read_settings,
};

static bool check_condition(struct reader *reader, const struct entry *entry, enum field_id id)
{
    if (id == FIELD_HOST)
        return reject(reader, entry->key, "Host cannot be matched here; use the match's \"host\" key");
    return entry->value->kind != NODE_NULL || reject_as_unexpected(reader, &field_value_type, entry->value);
}

static int compare_names(const void *left, const void *right)
{
    const struct header_setting *a = left, *b = right;
    return strcasecmp(a->name.text.data, b->name.text.data);
}

static bool read_conditions(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct header_settings *conditions = target;
    if (!read_headers(reader, type, node, conditions, check_condition))
        return false;
    qsort(conditions->items, conditions->count, sizeof *conditions->items, compare_names);
    return true;
}

const struct value_type header_conditions_type = {
    .shape = SHAPE_MAP,
    .description = "a mapping such as {X-Tenant: blue}",
    .most = MOST_HEADERS_MATCHED,
    .item = &field_value_type,
    .read = read_conditions,
};

static const struct value_type deadline_format_type = {
    .shape = SHAPE_WORD,
    .size = sizeof(enum deadline_format),
    .words = deadline_format_names,
};

static const struct config_key deadline_header_keys[] = {
    {"name", &field_name_type, offsetof(struct deadline_header, name), nullptr, "the header's name", KEY_REQUIRED},
    {"format", &deadline_format_type, offsetof(struct deadline_header, format), nullptr,
     "how its value is written; a known header needs none", KEY_OPTIONAL},
    {},
};

static bool reject_unknown_deadline_header(struct reader *reader, struct node *name)
{
    struct spelling spelling = {.written = name->text};
    for (size_t i = 0; i < known_deadline_headers.count; i++)
        spelling_consider(&spelling, known_deadline_headers.items[i].name.text);
    return reject(reader, name, "%s is not a known deadline header, so it needs {name: ..., format: ...}%s",
                  quote(name->text).string, spelling_hint(&spelling).string);
}

static bool read_deadline_header(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct deadline_header *header = target;
    if (!read_section(reader, type, node, header))
        return false;
    struct node *name = shorthand_value(node, "name"), *format = node_get(node, "format");
    const struct deadline_header *known = deadline_headers_find(reader->config->deadline_headers, header->name);
    if (!known)
        known = deadline_headers_find(known_deadline_headers, header->name);

    if (known && (!format || known->format == header->format)) {
        *header = *known;
        return true;
    }
    if (header->name.id != FIELD_OTHER)
        return reject(reader, name, "%s already has a meaning, which cannot be changed", name->text.data);
    /* If the list of those that are read is faulty, this name may be the one that it meant to define. */
    const struct node *defined = node_get(reader->config->source, "deadline_headers");
    return format || (!(defined && defined->rejected) && reject_unknown_deadline_header(reader, name));
}

static const struct value_type deadline_header_type = {
    .shape = SHAPE_SECTION,
    .description = "a header name, or {name: ..., format: ...}",
    .size = sizeof(struct deadline_header),
    .keys = deadline_header_keys,
    .has_shorthand = true,
    .read = read_deadline_header,
};

/* Appends those listed to `items`, which has room, but not the ones that are implied anyway. */
static bool append_deadline_headers(struct reader *reader, const struct value_type *type, struct node *node,
                                    struct deadline_headers implied, struct deadline_header *items, size_t *count)
{
    struct deadline_headers listed = {};
    if (!read_list(reader, type, node, &listed))
        return false;
    bool sound = true;
    for (size_t i = 0; i < listed.count; i++) {
        struct field_name name = listed.items[i].name;
        if (deadline_headers_find((struct deadline_headers){listed.items, i}, name))
            sound = reject(reader, node_item(node, i), "%s is listed twice", quote(name.text).string);
        else if (!deadline_headers_find(implied, name))
            items[(*count)++] = listed.items[i];
    }
    return sound;
}

static void keep_deadline_headers(struct reader *reader, const struct deadline_header *items, size_t count,
                                  struct deadline_headers *target)
{
    struct deadline_header *kept = arena_copy(reader->arena, (struct text){(const char *)items, count * sizeof *items});
    for (size_t i = 0; i < count; i++)
        name_map_put(&reader->deadline_headers, nullptr,
                     arena_converted_text(reader->arena, kept[i].name.text, ascii_lower), &kept[i]);
    *target = (struct deadline_headers){kept, count};
}

static bool read_incoming_list(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct deadline_header items[MOST_DEADLINE_HEADERS];
    size_t count = builtin_deadline_headers.count;
    memcpy(items, builtin_deadline_headers.items, count * sizeof *items);
    bool sound = append_deadline_headers(reader, type, node, builtin_deadline_headers, items, &count);
    keep_deadline_headers(reader, items, count, target);
    return sound;
}

static bool read_outgoing_list(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct deadline_header items[MOST_DEADLINE_HEADERS];
    size_t count = 0;
    struct deadline_headers always_sent = {
        deadline_headers_find(builtin_deadline_headers, field_name(FIELD_REQUEST_TIMEOUT_MS)), 1};
    bool sound = append_deadline_headers(reader, type, node, always_sent, items, &count);
    keep_deadline_headers(reader, items, count, target);
    return sound;
}

const struct value_type read_deadline_headers_type = {
    .shape = SHAPE_LIST,
    .most = MOST_LISTED_DEADLINE_HEADERS,
    .item = &deadline_header_type,
    .read = read_incoming_list,
};

const struct value_type sent_deadline_headers_type = {
    .shape = SHAPE_LIST,
    .most = MOST_LISTED_DEADLINE_HEADERS,
    .item = &deadline_header_type,
    .read = read_outgoing_list,
};

void check_sets_no_deadline_header(struct reader *reader, const struct node *section)
{
    const struct node *settings = node_get_own(section, "set_headers");
    for (size_t i = 0; settings && settings->kind == NODE_MAPPING && i < settings->count; i++) {
        const struct entry *entry = &settings->entries[i];
        struct text name = arena_converted_text(reader->arena, entry->name, ascii_lower);
        if (name_map_get(&reader->deadline_headers, nullptr, name))
            reject_key(reader, "set_headers", entry->key, "%s cannot be set: curfew writes the time left in it",
                       quote(entry->name).string);
    }
}
