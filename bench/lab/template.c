#include "template.h"

#include <stdlib.h>

#include "curfew/base/memory.h"

struct expander {
    struct text rest;
    json_t *values;
    struct buffer *out;
    enum expansion result;
};

enum block_end {
    AT_END_OF_TEXT,
    AT_ELSE,
    AT_END,
};

static enum block_end expand_block(struct expander *expander, bool is_live);

static void stop(struct expander *expander, enum expansion result, const char *reason, struct text subject)
{
    if (expander->result != EXPANDED)
        return;
    expander->result = result;
    buffer_clear(expander->out);
    buffer_printf(expander->out, "%s%.*s", reason, TEXT_ARGUMENTS(subject));
}

static json_t *look_up(const struct expander *expander, struct text name)
{
    return json_object_getn(expander->values, name.data, name.length);
}

static bool is_truthy(const json_t *value)
{
    return json_is_number(value) ? json_number_value(value) != 0
                                 : value && !json_is_false(value) && !json_is_null(value);
}

bool value_is_set(const json_t *values, const char *name)
{
    return is_truthy(json_object_get(values, name));
}

static void expand_line(struct expander *expander, struct text line)
{
    for (const char *opening; (opening = memmem(line.data, line.length, "{{", 2));) {
        buffer_append(expander->out, text_first(line, (size_t)(opening - line.data)));
        line = text_skip(line, (size_t)(opening - line.data) + 2);
        struct text name = text_cut(&line, '}');
        const json_t *value = look_up(expander, name);
        line = text_skip(line, 1);
        if (json_is_string(value)) {
            buffer_append(expander->out, text_from_string(json_string_value(value)));
        } else if (json_is_number(value)) {
            buffer_printf(expander->out, "%.12g", json_number_value(value));
        } else {
            stop(expander, EXPANSION_FAILED, "there is no number or string named ", name);
            return;
        }
    }
    buffer_append(expander->out, line);
    buffer_append_byte(expander->out, '\n');
}

static void expand_if(struct expander *expander, struct text name, bool is_live)
{
    bool holds = is_truthy(look_up(expander, name));
    enum block_end end = expand_block(expander, is_live && holds);
    if (end == AT_ELSE)
        end = expand_block(expander, is_live && !holds);
    if (end != AT_END)
        stop(expander, EXPANSION_FAILED, "there is no #end for #if ", name);
}

static void expand_each(struct expander *expander, struct text name, bool is_live)
{
    struct text item = text_cut(&name, ' '), body = expander->rest;
    json_t *over = look_up(expander, name);
    json_int_t count = json_is_array(over) ? (json_int_t)json_array_size(over) : json_integer_value(over);
    for (json_int_t i = 0; is_live && i < count && expander->result == EXPANDED; i++) {
        json_t *value = json_is_array(over) ? json_incref(json_array_get(over, (size_t)i)) : json_integer(i + 1);
        json_object_setn_new(expander->values, item.data, item.length, value);
        expand_block(expander, true);
        expander->rest = body;
    }
    if (expand_block(expander, false) != AT_END)
        stop(expander, EXPANSION_FAILED, "there is no #end for #each ", item);
}

static enum block_end expand_block(struct expander *expander, bool is_live)
{
    while (expander->rest.length && expander->result == EXPANDED) {
        struct text line = text_cut(&expander->rest, '\n');
        line = text_cut(&line, '\r');
        struct text argument = text_trim(line), word = text_cut(&argument, ' ');
        if (text_equal(word, TEXT("#else")))
            return AT_ELSE;
        if (text_equal(word, TEXT("#end")))
            return AT_END;
        if (text_equal(word, TEXT("#if")))
            expand_if(expander, argument, is_live);
        else if (text_equal(word, TEXT("#each")))
            expand_each(expander, argument, is_live);
        else if (is_live && text_equal(word, TEXT("#cannot")))
            stop(expander, EXPANSION_DECLINED, "", argument);
        else if (is_live)
            expand_line(expander, line);
    }
    return AT_END_OF_TEXT;
}

enum expansion template_expand(struct text template, json_t *values, struct buffer *out)
{
    struct expander expander = {template, json_copy(values), out, EXPANDED};
    if (expand_block(&expander, true) != AT_END_OF_TEXT)
        stop(&expander, EXPANSION_FAILED, "an #else or #end belongs to nothing", TEXT(""));
    json_decref(expander.values);
    return expander.result;
}

void words_add(struct words *words, struct text word)
{
    words->items = (char **)require_memory(reallocarray((void *)words->items, words->count + 2, sizeof(char *)));
    words->items[words->count++] = allocate_string(word);
    words->items[words->count] = nullptr;
}

void words_split(struct words *words, struct text line)
{
    while (line.length) {
        if (line.data[0] == '\'') {
            line = text_skip(line, 1);
            words_add(words, text_cut(&line, '\''));
            continue;
        }
        size_t length = size_min(text_find(line, ' '), text_find(line, '\n'));
        if (length)
            words_add(words, text_first(line, length));
        line = text_skip(line, length + 1);
    }
}

void words_clear(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free((void *)words->items);
    *words = (struct words){};
}
