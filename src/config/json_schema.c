/* The tables of keys as a JSON Schema, draft 7, which is the newest that most editors read in full. */
#include <jansson.h>
#include <stdlib.h>

#include "curfew/base/memory.h"
#include "sections.h"
#include "values.h"

constexpr int LONGEST_FLAT_VALUE = 160;

/* Where in the file a value is. */
struct scope {
    json_t *definitions;
    const char *key;
};

static json_t *describe_value(struct scope scope, const struct value_type *type);

static json_t *describe_text(const struct value_type *type)
{
    if (type->pattern)
        return json_pack("{s:s, s:s}", "type", "string", "pattern", type->pattern);
    /* YAML reads 1 and true as other types, and curfew takes them as they were written. */
    return json_pack("{s:[s,s,s]}", "type", "string", "number", "boolean");
}

/* Lists and mappings are left to the help text, since their defaults are YAML. */
static json_t *describe_default(const struct config_key *key)
{
    if (!key->initial || strchr("[{", key->initial[0]))
        return nullptr;
    json_t *literal = json_loads(key->initial, JSON_DECODE_ANY, nullptr);
    return literal ? literal : json_string(key->initial);
}

static json_t *describe_key(json_t *definitions, const struct config_key *key)
{
    json_t *property = json_pack("{s:s, s:o*}", "description", key->help, "default", describe_default(key));
    json_object_update_new(property, describe_value((struct scope){definitions, key->name}, key->type));
    return property;
}

static json_t *describe_section(struct scope scope, const struct value_type *type)
{
    json_t *properties = json_object(), *required = json_array();
    bool inherits = type->keys == route_defaults_type.keys;
    for (const struct config_key *key = type->keys; key->name; key++) {
        if (key->rule == KEY_NOT_INHERITED && type == &route_defaults_type)
            continue;
        json_object_set_new(properties, key->name, describe_key(scope.definitions, key));
        if (key->rule == KEY_REQUIRED && !inherits)
            json_array_append_new(required, json_string(key->name));
    }
    json_t *section =
        json_pack("{s:s, s:o, s:b}", "type", "object", "properties", properties, "additionalProperties", 0);
    if (json_array_size(required))
        json_object_set(section, "required", required);
    else if (!type->words)
        json_object_set_new(section, "type", json_pack("[s,s]", "object", "null"));
    json_decref(required);
    return section;
}

/* One item may stand for a list of one. Where the item is a mapping, editors can then still point inside it. */
static json_t *describe_list(struct scope scope, const struct value_type *type)
{
    json_t *item = describe_value(scope, type->item);
    if (type->item->shape == SHAPE_SECTION) {
        json_object_set_new(scope.definitions, scope.key, item);
        item = json_pack("{s:s+}", "$ref", "#/definitions/", scope.key);
    }
    json_t *list = json_pack("{s:O, s:I}", "items", item, "minItems", (json_int_t)type->least);
    if (type->most)
        json_object_set_new(list, "maxItems", json_integer((json_int_t)type->most));
    json_t *listed = type->least ? json_string("array") : json_pack("[s,s]", "array", "null");
    return json_pack("{s:{s:o}, s:o, s:o}", "if", "type", listed, "then", list, "else", item);
}

static json_t *describe_shape(struct scope scope, const struct value_type *type)
{
    switch (type->shape) {
    case SHAPE_BOOLEAN:
        return json_pack("{s:[b,b,s,s,s,s]}", "enum", 1, 0, "yes", "no", "on", "off");
    case SHAPE_INTEGER:
        return json_pack("{s:s, s:I, s:I}", "type", "integer", "minimum", (json_int_t)type->least, "maximum",
                         (json_int_t)type->most);
    case SHAPE_FRACTION:
        return json_pack("{s:s, s:i, s:i}", "type", "number", "minimum", 0, "maximum", 1);
    case SHAPE_LIST:
        return describe_list(scope, type);
    case SHAPE_SECTION:
        return describe_section(scope, type);
    case SHAPE_MAP:
        return json_pack("{s:[s,s], s:o}", "type", "object", "null", "additionalProperties",
                         type->item->shape == SHAPE_TEXT
                             ? json_pack("{s:[s,s,s,s]}", "type", "string", "number", "boolean", "null")
                             : describe_value(scope, type->item));
    default:
        return describe_text(type);
    }
}

static json_t *describe_words(const char *const *words)
{
    json_t *list = json_array();
    for (; *words; words++)
        json_array_append_new(list, json_string(*words));
    return json_pack("{s:o}", "enum", list);
}

static bool is_plain(const struct value_type *type)
{
    return type->shape != SHAPE_LIST && type->shape != SHAPE_SECTION && type->shape != SHAPE_MAP;
}

static json_t *describe_value(struct scope scope, const struct value_type *type)
{
    json_t *forms = json_array();
    if (type->shape != SHAPE_WORD)
        json_array_append_new(forms, describe_shape(scope, type));
    if (type->words)
        json_array_append_new(forms, describe_words(type->words));
    if (type->has_shorthand)
        json_array_append_new(forms, describe_value(scope, type->keys->type));
    if (type->read == read_size)
        json_array_append_new(forms, json_pack("{s:s}", "type", "integer"));
    if (type->words || (is_plain(type) && (type->shape != SHAPE_TEXT || type->pattern)))
        json_array_append_new(forms, json_pack("{s:s}", "$ref", "#/definitions/variable"));
    json_t *value =
        json_array_size(forms) == 1 ? json_incref(json_array_get(forms, 0)) : json_pack("{s:O}", "anyOf", forms);
    json_decref(forms);
    return value;
}

/* Jansson's own indenting gives every value a line, which makes thousands. This keeps short things on one. */
static void print_folded(json_t *value, int depth, struct buffer *out)
{
    char *flat = require_memory(json_dumps(value, JSON_ENCODE_ANY));
    bool is_short = strlen(flat) <= LONGEST_FLAT_VALUE || !(json_is_object(value) || json_is_array(value));
    buffer_append(out, text_from_string(is_short ? flat : json_is_object(value) ? "{" : "["));
    free(flat);
    if (is_short)
        return;
    void *member = json_object_iter(value);
    for (size_t i = 0; i < json_object_size(value) + json_array_size(value); i++) {
        buffer_printf(out, "%s\n%*s", i ? "," : "", 2 * (depth + 1), "");
        if (member)
            buffer_printf(out, "\"%s\": ", json_object_iter_key(member));
        print_folded(member ? json_object_iter_value(member) : json_array_get(value, i), depth + 1, out);
        member = json_object_iter_next(value, member);
    }
    buffer_printf(out, "\n%*s%c", 2 * depth, "", json_is_object(value) ? '}' : ']');
}

void config_schema_print(struct buffer *out)
{
    json_t *definitions = json_pack("{s:{s:s, s:s}}", "variable", "type", "string", "pattern", "\\$\\{");
    json_t *schema = json_pack("{s:s, s:s, s:{s:b}}", "$schema", "http://json-schema.org/draft-07/schema#", "title",
                               "curfew configuration", "patternProperties", "^x-", 1);
    json_object_update_new(schema, describe_value((struct scope){definitions, nullptr}, &config_schema));
    json_object_set_new(schema, "definitions", definitions);
    print_folded(schema, 0, out);
    buffer_append_byte(out, '\n');
    json_decref(schema);
}
