#include "document.h"

#include <yaml.h>

#include "curfew/base/memory.h"
#include "curfew/config/name_map.h"
#include "variables.h"

constexpr int DEEPEST_NESTING = 32;
/* Counted as if aliases were written out, because that is the work of reading them. */
constexpr int MOST_VALUES = 2000000;
constexpr int BYTES_PER_VALUE = 32; /* a long text counts as several */

struct anchor {
    struct node *node; /* nullptr while it is being parsed */
    size_t values;
};

struct parser {
    yaml_parser_t yaml;
    yaml_event_t event;
    struct text input;
    struct arena *arena;
    struct problems *problems;
    struct name_map anchors;
    size_t values;
    bool after_dollar; /* the last scalar ended with one */
};

/* A sequence or a mapping that is being parsed. */
struct collection {
    struct buffer entries;
    struct name_map keys;
    struct node *merged; /* the value of << */
};

static struct node *parse_node(struct parser *parser, unsigned depth, bool is_key);

static struct position position_of(yaml_mark_t mark)
{
    return (struct position){(unsigned)mark.line + 1, (unsigned)mark.column + 1};
}

/* libyaml places a byte that it cannot decode by its offset alone. */
static struct position position_of_offset(const struct parser *parser, size_t offset)
{
    struct position position = {1, 1};
    for (size_t i = 0; i < offset && i < parser->input.length; i++) {
        if (parser->input.data[i] == '\n')
            position = (struct position){position.line + 1, 1};
        else if (parser->input.data[i] != '\0' && (parser->input.data[i] & 0xc0) != 0x80)
            position.column++;
    }
    return position;
}

/* libyaml says what it expected; this says what people have usually done. */
static const char *syntax_advice(const struct parser *parser)
{
    const char *problem = parser->yaml.problem, *context = parser->yaml.context ? parser->yaml.context : "";
    if (parser->after_dollar && strstr(context, "flow"))
        return "; inside [] or {}, put a value that has ${...} in quotes";
    if (strstr(context, "an alias"))
        return "; put a value that starts with * in quotes";
    if (strstr(problem, "cannot start any token"))
        return "; indent with spaces, not tabs, and put a value that starts with @, % or ` in quotes";
    if (strstr(context, "block") || strstr(context, "flow node") || strstr(problem, "mapping values"))
        return "; check the indentation, and put a value that starts with [ or has \": \" in quotes";
    return "";
}

/* What comes along when text is pasted from a web page. libyaml would blame a later line, or a tab. */
static bool report_pasted_text(struct parser *parser)
{
    static const struct {
        struct text bytes;
        size_t offset;
        const char *cause;
    } signs[] = {
        {TEXT_INIT("```"), 0, "remove the ``` lines, which belong to Markdown"},
        {TEXT_INIT(":\u00a0"), 1, "this is a no-break space (U+00A0); type a plain space"},
    };
    struct text rest = parser->input;
    for (size_t number = 0; rest.length && number <= parser->yaml.problem_mark.line; number++) {
        struct text line = text_cut(&rest, '\n');
        line = text_cut(&line, '#');
        for (size_t i = 0; i < COUNT_OF(signs); i++) {
            const char *found = memmem(line.data, line.length, signs[i].bytes.data, signs[i].bytes.length);
            if (found) {
                size_t offset = (size_t)(found - parser->input.data) + signs[i].offset;
                problems_add(parser->problems, position_of_offset(parser, offset), "invalid YAML: %s", signs[i].cause);
                return true;
            }
        }
    }
    return false;
}

static void report_syntax(struct parser *parser)
{
    const yaml_parser_t *yaml = &parser->yaml;
    require_memory(yaml->error == YAML_MEMORY_ERROR ? nullptr : parser);
    if (report_pasted_text(parser))
        return;
    if (yaml->error == YAML_READER_ERROR)
        problems_add(parser->problems, position_of_offset(parser, yaml->problem_offset),
                     "not UTF-8 text (%s); save the file as UTF-8", yaml->problem);
    else if (yaml->context && yaml->context_mark.line != yaml->problem_mark.line)
        problems_add(parser->problems, position_of(yaml->problem_mark), "invalid YAML: %s %s from line %u%s",
                     yaml->problem, yaml->context, position_of(yaml->context_mark).line, syntax_advice(parser));
    else
        problems_add(parser->problems, position_of(yaml->problem_mark), "invalid YAML: %s%s", yaml->problem,
                     syntax_advice(parser));
}

static bool advance(struct parser *parser)
{
    yaml_event_delete(&parser->event);
    if (yaml_parser_parse(&parser->yaml, &parser->event))
        return true;
    report_syntax(parser);
    return false;
}

static bool count_values(struct parser *parser, size_t count)
{
    parser->values += count;
    if (parser->values <= MOST_VALUES)
        return true;
    problems_add(parser->problems, position_of(parser->event.start_mark),
                 "the file has more than %d values once its aliases and variables are expanded", MOST_VALUES);
    return false;
}

static struct node *parse_alias(struct parser *parser)
{
    struct text name = text_from_string((const char *)parser->event.data.alias.anchor);
    const struct anchor *anchor = name_map_get(&parser->anchors, nullptr, name);
    if (anchor && anchor->node)
        return count_values(parser, anchor->values) ? anchor->node : nullptr;
    problems_add(parser->problems, position_of(parser->event.start_mark),
                 anchor ? "the alias %s is inside its own anchor" : "the alias %s has no anchor before it",
                 quote(name).string);
    return nullptr;
}

static bool spells_null(struct text text)
{
    return text.length == 0 || text_equal(text, TEXT("~")) || text_equal_nocase(text, TEXT("null"));
}

static bool parse_scalar(struct parser *parser, struct node *node, bool is_key)
{
    struct text text = {(const char *)parser->event.data.scalar.value, parser->event.data.scalar.length};
    parser->after_dollar = text.length && text.data[text.length - 1] == '$';
    node->kind = parser->event.data.scalar.plain_implicit && spells_null(text) ? NODE_NULL : NODE_SCALAR;

    struct buffer expanded = {};
    if (!is_key && text_find(text, '$') < text.length) {
        size_t limit = (size_t)MOST_VALUES * BYTES_PER_VALUE;
        node->rejected |= !expand_variables(text, limit, &expanded, parser->problems, node->position);
        text = buffer_text(&expanded);
    }
    node->text = arena_text(parser->arena, text);
    buffer_clear(&expanded);
    return count_values(parser, node->text.length / BYTES_PER_VALUE);
}

static void add_entry(struct collection *collection, struct entry entry)
{
    buffer_append(&collection->entries, (struct text){(const char *)&entry, sizeof entry});
    if (entry.key)
        name_map_put(&collection->keys, nullptr, entry.name, entry.key);
}

static bool parse_item(struct parser *parser, struct collection *sequence, unsigned depth)
{
    struct node *value = parse_node(parser, depth, false);
    if (value)
        add_entry(sequence, (struct entry){.value = value});
    return value;
}

static bool parse_pair(struct parser *parser, struct collection *mapping, unsigned depth)
{
    struct node *key = parse_node(parser, depth, true);
    struct node *value = key && advance(parser) ? parse_node(parser, depth, false) : nullptr;
    if (!value)
        return false;
    if (key->kind == NODE_SEQUENCE || key->kind == NODE_MAPPING) {
        problems_add(parser->problems, key->position, "a key must be plain text, not a list or a mapping");
        return false;
    }
    const struct node *earlier = name_map_get(&mapping->keys, nullptr, key->text);
    if (earlier) {
        problems_add(parser->problems, key->position, "the key %s is repeated; it is first set on line %u",
                     quote(key->text).string, earlier->position.line);
    } else if (text_equal(key->text, TEXT("<<"))) {
        name_map_put(&mapping->keys, nullptr, key->text, key);
        mapping->merged = value;
    } else {
        add_entry(mapping, (struct entry){key->text, key, value});
    }
    return true;
}

/* A mapping's own keys win, and then those of the earlier source. */
static bool merge(struct parser *parser, struct collection *mapping)
{
    for (size_t i = 0; i < node_item_count(mapping->merged); i++) {
        const struct node *source = node_item(mapping->merged, i);
        if (source->kind != NODE_MAPPING) {
            const struct node *key = name_map_get(&mapping->keys, nullptr, TEXT("<<"));
            problems_add(parser->problems, key->position, "<< needs a mapping or a list of them, such as <<: *base");
            return false;
        }
        for (size_t j = 0; j < source->count; j++)
            if (!name_map_get(&mapping->keys, nullptr, source->entries[j].name))
                add_entry(mapping, source->entries[j]);
    }
    return true;
}

static bool parse_entries(struct parser *parser, struct collection *collection, enum node_kind kind, unsigned depth)
{
    while (advance(parser)) {
        if (parser->event.type == YAML_SEQUENCE_END_EVENT || parser->event.type == YAML_MAPPING_END_EVENT)
            return !collection->merged || merge(parser, collection);
        if (!(kind == NODE_MAPPING ? parse_pair : parse_item)(parser, collection, depth))
            return false;
    }
    return false;
}

static bool parse_collection(struct parser *parser, struct node *node, unsigned depth)
{
    if (depth == DEEPEST_NESTING) {
        problems_add(parser->problems, node->position, "values are nested more than %d deep", DEEPEST_NESTING);
        return false;
    }
    struct collection collection = {};
    node->kind = parser->event.type == YAML_MAPPING_START_EVENT ? NODE_MAPPING : NODE_SEQUENCE;
    bool parsed = parse_entries(parser, &collection, node->kind, depth + 1);
    node->entries = arena_copy(parser->arena, buffer_text(&collection.entries));
    node->count = buffer_length(&collection.entries) / sizeof *node->entries;
    buffer_clear(&collection.entries);
    name_map_clear(&collection.keys);
    return parsed;
}

struct properties {
    const yaml_char_t *anchor, *tag;
};

static struct properties properties_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return (struct properties){event->data.scalar.anchor, event->data.scalar.tag};
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return (struct properties){event->data.sequence_start.anchor, event->data.sequence_start.tag};
    return (struct properties){event->data.mapping_start.anchor, event->data.mapping_start.tag};
}

/* Ignoring a tag such as !include or !env would misread the value. Those that only state a type change nothing. */
static void check_tag(struct parser *parser, struct node *node, const char *tag)
{
    static const char *const harmless[] = {YAML_STR_TAG, YAML_INT_TAG, YAML_FLOAT_TAG,           YAML_BOOL_TAG,
                                           YAML_SEQ_TAG, YAML_MAP_TAG, "tag:yaml.org,2002:merge"};
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (strcmp(tag, harmless[i]) == 0)
            return;
    problems_add(parser->problems, node->position, "the tag %s is not supported", quote(text_from_string(tag)).string);
    node->rejected = true;
}

static struct anchor *open_anchor(struct parser *parser, const char *name)
{
    struct anchor *anchor = ARENA_NEW(parser->arena, struct anchor);
    name_map_put(&parser->anchors, nullptr, arena_text(parser->arena, text_from_string(name)), anchor);
    return anchor;
}

/* Parses the node that the current event starts. */
static struct node *parse_node(struct parser *parser, unsigned depth, bool is_key)
{
    if (parser->event.type == YAML_ALIAS_EVENT)
        return parse_alias(parser);

    struct node *node = ARENA_NEW(parser->arena, struct node);
    node->position = position_of(parser->event.start_mark);
    struct properties properties = properties_of(&parser->event);
    if (properties.tag)
        check_tag(parser, node, (const char *)properties.tag);
    struct anchor *anchor = properties.anchor ? open_anchor(parser, (const char *)properties.anchor) : nullptr;

    size_t values_before = parser->values;
    bool is_scalar = parser->event.type == YAML_SCALAR_EVENT;
    if (!count_values(parser, 1) ||
        !(is_scalar ? parse_scalar(parser, node, is_key) : parse_collection(parser, node, depth)))
        return nullptr;
    if (anchor)
        *anchor = (struct anchor){node, parser->values - values_before};
    return node;
}

/* Moves over two events: the start of the stream or the end of a document, and whatever follows that. */
static bool advance_to_document(struct parser *parser)
{
    if (!advance(parser))
        return false;
    return advance(parser);
}

static struct node *parse_stream(struct parser *parser)
{
    if (!advance_to_document(parser))
        return nullptr;
    if (parser->event.type == YAML_STREAM_END_EVENT) {
        problems_add(parser->problems, (struct position){1, 1},
                     "the file is empty; it needs listen, upstreams and routes");
        return nullptr;
    }
    struct node *root = advance(parser) ? parse_node(parser, 0, false) : nullptr;
    if (!root || !advance_to_document(parser))
        return nullptr;
    if (parser->event.type == YAML_STREAM_END_EVENT)
        return root;
    problems_add(parser->problems, position_of(parser->event.start_mark),
                 "a second YAML document starts here; a file holds only one");
    return nullptr;
}

struct node *document_parse(struct text yaml, struct arena *arena, struct problems *problems)
{
    struct parser parser = {.input = yaml, .arena = arena, .problems = problems};
    require_memory(yaml_parser_initialize(&parser.yaml) ? &parser : nullptr);
    yaml_parser_set_input_string(&parser.yaml, (const unsigned char *)(yaml.length ? yaml.data : ""), yaml.length);
    struct node *root = parse_stream(&parser);
    yaml_event_delete(&parser.event);
    yaml_parser_delete(&parser.yaml);
    name_map_clear(&parser.anchors);
    return root;
}
