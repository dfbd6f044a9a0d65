#include "reader.h"

#include "document.h"

constexpr int MOST_PROBLEMS_WITH_HINTS = 100;

[[gnu::format(printf, 4, 0)]] static void reject_with(struct reader *reader, const char *key, struct node *node,
                                                      const char *format, va_list arguments);

static void reject_with(struct reader *reader, const char *key, struct node *node, const char *format,
                        va_list arguments)
{
    if (!node->rejected)
        problems_add_about(&reader->problems, node->position, key, format, arguments);
    node->rejected = true;
}

bool reject(struct reader *reader, struct node *node, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    reject_with(reader, reader->key, node, format, arguments);
    va_end(arguments);
    return false;
}

bool reject_key(struct reader *reader, const char *key, struct node *node, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    reject_with(reader, key, node, format, arguments);
    va_end(arguments);
    return false;
}

bool reader_gives_hints(const struct reader *reader)
{
    return reader->problems.count < MOST_PROBLEMS_WITH_HINTS;
}

static void describe_type(const struct value_type *type, struct buffer *out)
{
    if (type->description)
        buffer_append(out, text_from_string(type->description));
    if (type->shape == SHAPE_INTEGER) {
        buffer_printf(out, " from %llu to %llu", (unsigned long long)type->least, (unsigned long long)type->most);
    }
    for (const char *const *word = type->words; word && *word; word++) {
        const char *separator = type->description ? ", or " : word[1] ? ", " : " or ";
        buffer_printf(out, "%s%s", buffer_is_empty(out) ? "" : separator, *word);
    }
}

static struct quotation describe_node(const struct node *node)
{
    switch (node->kind) {
    case NODE_NULL:
        return node->text.length ? (struct quotation){"null"} : (struct quotation){"nothing"};
    case NODE_SEQUENCE:
        return (struct quotation){"a list"};
    case NODE_MAPPING:
        return (struct quotation){"a mapping"};
    default:
        return quote(node->text);
    }
}

bool reject_as_unexpected(struct reader *reader, const struct value_type *type, struct node *node)
{
    struct spelling spelling = {.written = node->text};
    for (const char *const *word = type->words; word && *word; word++)
        spelling_consider(&spelling, text_from_string(*word));
    struct buffer expected = {};
    describe_type(type, &expected);
    reject(reader, node, "expected %.*s, but found %s%s", TEXT_ARGUMENTS(buffer_text(&expected)),
           describe_node(node).string, spelling_hint(&spelling).string);
    buffer_clear(&expected);
    return false;
}

static bool read_word(const struct value_type *type, const struct node *node, void *target)
{
    for (unsigned i = 0; node->kind == NODE_SCALAR && type->words && type->words[i]; i++) {
        if (text_equal_nocase(node->text, text_from_string(type->words[i]))) {
            memcpy(target, type->meanings ? (const char *)type->meanings + i * type->size : (const char *)&i,
                   type->size);
            return true;
        }
    }
    return false;
}

static bool has_shape(const struct value_type *type, const struct node *node)
{
    /* A key is left empty when all its lines are commented out. Where `none` is an option, that is ambiguous. */
    bool is_emptied = node->kind == NODE_NULL && !type->words && !type->has_shorthand;
    switch (type->shape) {
    case SHAPE_WORD:
        return false;
    case SHAPE_LIST:
        return true;
    case SHAPE_SECTION:
    case SHAPE_MAP:
        return node->kind == NODE_MAPPING || is_emptied || (node->kind == NODE_SCALAR && type->has_shorthand);
    default:
        return node->kind == NODE_SCALAR;
    }
}

bool read_value(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    if (node->rejected)
        return false;
    if (read_word(type, node, target))
        return true;
    if (!has_shape(type, node))
        return reject_as_unexpected(reader, type, node);
    node->rejected = !type->read(reader, type, node, target);
    return !node->rejected;
}

bool read_list(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    size_t count = node_item_count(node);
    if (count < type->least)
        return reject(reader, node, "needs at least one item");
    if (type->most && count > type->most)
        return reject(reader, node, "has %zu items, and the most is %llu", count, (unsigned long long)type->most);

    char *items = arena_allocate(reader->arena, count, type->item->size);
    memcpy(target, &(struct array){items, count}, sizeof(struct array));
    bool sound = true;
    for (size_t i = 0; i < count; i++)
        sound &= read_value(reader, type->item, node_item(node, i), items + i * type->item->size);
    return sound;
}

static bool read_key(struct reader *reader, const struct config_key *key, struct node *node, void *section)
{
    const char *outer = reader->key;
    reader->key = key->name;
    bool sound = read_value(reader, key->type, node, (char *)section + key->offset);
    reader->key = outer;
    return sound;
}

static void read_initial_value(struct reader *reader, const struct config_key *key, void *section)
{
    if (!key->initial)
        return;
    struct node *node = name_map_get(&reader->initial_values, key, TEXT(""));
    if (!node) {
        node = document_parse(text_from_string(key->initial), reader->arena, &reader->problems);
        name_map_put(&reader->initial_values, key, TEXT(""), node);
    }
    read_key(reader, key, node, section);
}

void read_initial_values(struct reader *reader, const struct config_key *keys, void *target)
{
    for (const struct config_key *key = keys; key->name; key++)
        read_initial_value(reader, key, target);
}

static bool is_known_key(const struct value_type *type, struct text name)
{
    for (const struct config_key *key = type->keys; key->name; key++)
        if (text_equal(name, text_from_string(key->name)))
            return true;
    return false;
}

/* Returns the key that was probably meant, or an empty text. */
static struct text reject_unknown_key(struct reader *reader, const struct value_type *type, const struct entry *entry)
{
    struct spelling spelling = {.written = entry->name};
    struct buffer known = {};
    for (const struct config_key *key = type->keys; key->name; key++) {
        spelling_consider(&spelling, text_from_string(key->name));
        buffer_printf(&known, "%s%s", key == type->keys ? "" : ", ", key->name);
    }
    if (spelling.nearest.length)
        reject_key(reader, nullptr, entry->key, "unknown key %s%s", quote(entry->name).string,
                   spelling_hint(&spelling).string);
    else
        reject_key(reader, nullptr, entry->key, "unknown key %s; the keys here are %.*s", quote(entry->name).string,
                   TEXT_ARGUMENTS(buffer_text(&known)));
    buffer_clear(&known);
    return spelling.nearest;
}

/*
 * Leaves only known keys in the node. A misspelt one gets its right name and a rejected value, so that it is not
 * also reported as missing.
 */
bool check_key_names(struct reader *reader, const struct value_type *type, struct node *node)
{
    struct buffer misspelt = {};
    size_t count = node->count;
    bool sound = true;
    node->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct entry entry = node->entries[i];
        if (is_known_key(type, entry.name)) {
            node->entries[node->count++] = entry;
        } else if (type != &config_schema || !text_starts_with(entry.name, TEXT("x-"))) {
            sound = false;
            entry = (struct entry){reject_unknown_key(reader, type, &entry), entry.key, entry.key};
            buffer_append(&misspelt, (struct text){(const char *)&entry, sizeof entry});
        }
    }
    const struct entry *corrected = (const void *)misspelt.block;
    for (size_t i = 0; i < buffer_length(&misspelt) / sizeof *corrected; i++)
        if (corrected[i].name.length && !node_get_own(node, corrected[i].name.data))
            node->entries[node->count++] = corrected[i];
    buffer_clear(&misspelt);
    return sound;
}

bool check_required_keys(struct reader *reader, const struct value_type *type, const struct node *node)
{
    bool sound = true;
    for (const struct config_key *key = type->keys; key->name; key++) {
        if (key->rule == KEY_REQUIRED && !node_get(node, key->name)) {
            problems_add(&reader->problems, node->position, "missing key \"%s\": %s", key->name, key->help);
            sound = false;
        }
    }
    return sound;
}

bool read_given_values(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    bool sound = true;
    for (const struct config_key *key = type->keys; key->name; key++) {
        struct node *value = node_get_own(node, key->name);
        if (value)
            sound &= read_key(reader, key, value, target);
    }
    return sound;
}

bool read_section(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    read_initial_values(reader, type->keys, target);
    if (node->kind == NODE_SCALAR)
        return read_value(reader, type->keys->type, node, (char *)target + type->keys->offset);
    bool sound = check_key_names(reader, type, node);
    sound &= check_required_keys(reader, type, node);
    return read_given_values(reader, type, node, target) && sound;
}

struct node *shorthand_value(struct node *section, const char *key)
{
    return section->kind == NODE_SCALAR ? section : node_get(section, key);
}
