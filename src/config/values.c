#include "values.h"

#include <stdlib.h>

constexpr int LONGEST_LABEL = 255;

constexpr uint64_t LARGEST_SIZE = UINT64_C(1) << 60;

static const struct {
    struct text name;
    uint64_t bytes;
} size_units[] = {
    {TEXT_INIT(""), 1},         {TEXT_INIT("B"), 1},         {TEXT_INIT("KB"), 1000},       {TEXT_INIT("KiB"), 1 << 10},
    {TEXT_INIT("MB"), 1000000}, {TEXT_INIT("MiB"), 1 << 20}, {TEXT_INIT("GB"), 1000000000}, {TEXT_INIT("GiB"), 1 << 30},
};

bool text_is_printable(struct text text)
{
    return text.length > 0 && text_is_field_value(text) && text_find(text, '\t') == text.length;
}

static bool read_boolean(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    /* In pairs. YAML 1.1 has all three, and tools that write it use them. */
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (text_equal_nocase(node->text, text_from_string(spellings[i]))) {
            *(bool *)target = i % 2;
            return true;
        }
    }
    return reject_as_unexpected(reader, type, node);
}

static bool read_text(struct reader *, const struct value_type *, struct node *node, void *target)
{
    *(struct text *)target = node->text;
    return true;
}

static bool read_label(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    if (!text_is_printable(node->text) || node->text.length > LONGEST_LABEL)
        return reject_as_unexpected(reader, type, node);
    return read_text(reader, type, node, target);
}

static bool read_token(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    if (!text_is_token(node->text))
        return reject_as_unexpected(reader, type, node);
    return read_label(reader, type, node, target);
}

struct text resolve_path(struct reader *reader, struct text path)
{
    struct text file = reader->config->path;
    const char *last_slash = memrchr(file.data, '/', file.length);
    struct buffer resolved = {};
    if (last_slash && !text_starts_with(path, TEXT("/")))
        buffer_append(&resolved, text_first(file, (size_t)(last_slash - file.data) + 1));
    buffer_append(&resolved, path);
    path = arena_text(reader->arena, buffer_text(&resolved));
    buffer_clear(&resolved);
    return path;
}

static bool read_file_path(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    if (!text_is_printable(node->text))
        return reject_as_unexpected(reader, type, node);
    *(const char **)target = resolve_path(reader, node->text).data;
    return true;
}

bool read_whole_number(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    uint64_t number;
    if (!text_to_number(node->text, &number) || number < type->least || number > type->most)
        return reject_as_unexpected(reader, type, node);
    *(unsigned *)target = (unsigned)number;
    return true;
}

static bool read_fraction(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    char *end;
    double fraction = strtod(node->text.data, &end);
    if (node->text.length == 0 || end != node->text.data + node->text.length || !(fraction >= 0 && fraction <= 1))
        return reject_as_unexpected(reader, type, node);
    *(double *)target = fraction;
    return true;
}

bool read_duration(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct duration duration, least = {(int64_t)type->least};
    bool is_bare = duration_parse_decimal(node->text, seconds(1), &duration);
    if (!is_bare && !duration_parse(node->text, &duration))
        return reject_as_unexpected(reader, type, node);
    if (duration_less(duration, least)) {
        bool may_be_none = type->words && strcmp(type->words[0], "none") == 0;
        return reject(reader, node, "must be at least %s%s", duration_format(least).string,
                      may_be_none ? "; to turn it off, write none" : "");
    }
    if (is_bare)
        return reject(reader, node, "needs a unit, such as %.20sms or %.20ss", node->text.data, node->text.data);
    *(struct duration *)target = duration;
    return true;
}

/* The text is followed by a NUL. */
static bool parse_size(struct text text, double *bytes)
{
    char *end;
    size_t length = strspn(text.data, "0123456789.");
    double count = strtod(text.data, &end);
    if (length == 0 || end != text.data + length)
        return false;
    for (size_t i = 0; i < COUNT_OF(size_units); i++) {
        if (text_equal_nocase(text_trim(text_skip(text, length)), size_units[i].name)) {
            *bytes = count * (double)size_units[i].bytes + 0.5;
            return size_units[i].bytes > 1 || text_find(text, '.') == text.length;
        }
    }
    return false;
}

bool read_size(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    double bytes;
    if (!parse_size(node->text, &bytes))
        return reject_as_unexpected(reader, type, node);
    uint64_t size = bytes < (double)LARGEST_SIZE ? (uint64_t)bytes : LARGEST_SIZE;
    if (size < type->least)
        return reject(reader, node, "must be at least %lluB%s", (unsigned long long)type->least,
                      type->words ? "; to turn it off, write none" : "");
    if (type->most && size > type->most)
        return reject(reader, node, "must be at most %lluKiB", (unsigned long long)type->most >> 10);
    *(uint64_t *)target = size;
    return true;
}

const struct value_type boolean_type = {.shape = SHAPE_BOOLEAN, .description = "true or false", .read = read_boolean};

const struct value_type text_type = {.description = "text in quotes", .read = read_text};

const struct value_type label_type = {.description = "one line of 1 to 255 bytes", .read = read_label};

const struct value_type token_type = {.description = "a name of ASCII letters, digits, dots and dashes",
                                      .read = read_token};

const struct value_type file_type = {.description = "the path of a file", .read = read_file_path};

const struct value_type fraction_type = {
    .shape = SHAPE_FRACTION,
    .description = "a number from 0 to 1",
    .read = read_fraction,
};

const struct value_type delay_type = {DURATION_VALUE, .read = read_duration};

const struct value_type period_type = {DURATION_VALUE, .least = NS_PER_MS, .read = read_duration};

const struct value_type timeout_type = {
    DURATION_VALUE,     .size = sizeof(struct duration), .words = WORDS("none"), .meanings = &FOREVER,
    .least = NS_PER_MS, .read = read_duration,
};
