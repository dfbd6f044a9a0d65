#include "settings.h"

#include "curfew/base/diagnostic.h"

constexpr uint64_t LARGEST_SIZE = UINT64_C(1) << 40;

bool parse_decimal(struct text text, double *number)
{
    struct duration billionths = {};
    bool is_number = duration_parse_decimal(text, seconds(1), &billionths);
    *number = in_seconds(billionths);
    return is_number;
}

static bool parse_switch(struct text text, void *value)
{
    *(bool *)value = true;
    return text.length == 0;
}

static bool parse_string(struct text text, void *value)
{
    *(const char **)value = text.data;
    return text.length > 0;
}

static bool parse_list(struct text text, void *value)
{
    struct string_list *list = value;
    return list->count < COUNT_OF(list->items) && parse_string(text, (void *)&list->items[list->count++]);
}

static bool parse_count(struct text text, void *value)
{
    uint64_t *count = value;
    return text_to_number(text, count) && *count >= 1 && *count <= INT32_MAX;
}

static bool parse_size(struct text text, void *value)
{
    static const char *const units[] = {"", "KiB", "MiB", "GiB"};
    uint64_t count;
    if (!text_to_number(text_cut_digits(&text), &count))
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (text_equal_nocase(text_trim(text), text_from_string(units[i]))) {
            *(uint64_t *)value = count << (10 * i);
            return count <= LARGEST_SIZE >> (10 * i);
        }
    }
    return false;
}

static bool parse_time(struct text text, void *value)
{
    return duration_parse(text, value);
}

static bool parse_share(struct text text, void *value)
{
    double percent = 0;
    bool is_number = parse_decimal(text_cut(&text, '%'), &percent);
    *(double *)value = percent / 100;
    return is_number && percent <= 100 && text.length == 0;
}

static bool parse_chance(struct text text, void *value)
{
    struct chance *chance = value;
    return parse_share(text_cut(&text, ':'), &chance->share) && duration_parse(text, &chance->time);
}

const struct value_type switch_type = {parse_switch, nullptr};
const struct value_type string_type = {parse_string, "a value"};
const struct value_type list_type = {parse_list, "a value, 64 times at most"};
const struct value_type count_type = {parse_count, "a whole number from 1 to 2147483647"};
const struct value_type size_type = {parse_size, "a size up to 1024GiB, such as 512 or 16KiB"};
const struct value_type time_type = {parse_time, "a duration with its unit, such as 250ms"};
const struct value_type share_type = {parse_share, "a percentage, such as 2.5%"};
const struct value_type chance_type = {parse_chance, "a percentage and a duration, such as 2%:500ms"};

const struct setting *setting_find(const struct setting *table, struct text name)
{
    for (; table->name; table++)
        if (text_equal(name, text_from_string(table->name)))
            return table;
    return nullptr;
}

bool setting_parse(const struct setting *setting, struct text text, void *values)
{
    return setting->type->parse(text, (char *)values + setting->offset);
}

/* Returns the word after those that it used, or nullptr. */
static char **read_value(char **word, const struct setting *setting, void *values)
{
    const char *expected = setting->type->expected, *equals = strchr(*word, '='), *value = "";
    if (!*setting->name)
        value = *word;
    else if (equals)
        value = equals + 1;
    else if (expected && word[1])
        value = *++word;
    if (setting_parse(setting, text_from_string(value), values))
        return word + 1;
    diagnose("%s%s takes %s, not \"%s\"", *setting->name ? "--" : "the command", setting->name,
             expected ? expected : "no value", value);
    return nullptr;
}

static char **read_setting(char **word, const struct setting_group *groups, size_t group_count)
{
    struct text rest = text_skip(text_from_string(*word), strlen("--"));
    bool is_option = **word == '-', is_well_formed = !is_option || ((*word)[1] == '-' && rest.length);
    struct text name = is_option ? text_cut(&rest, '=') : TEXT("");
    for (size_t i = 0; i < group_count && is_well_formed; i++) {
        const struct setting *setting = setting_find(groups[i].table, name);
        if (setting)
            return read_value(word, setting, groups[i].values);
    }
    diagnose("%s %s", is_option ? "unknown option" : "unexpected argument", *word);
    return nullptr;
}

bool settings_read(char **words, const struct setting_group *groups, size_t group_count)
{
    while (words && *words)
        if (!(words = read_setting(words, groups, group_count)))
            return false;
    return true;
}
