#include "table.h"

#include <math.h>

#include "catalogue.h"
#include "contest.h"
#include "files.h"
#include "measure.h"

constexpr int MOST_COLUMNS = 16;

static json_t *format_figure(double value, int decimals, const char *unit)
{
    return isnan(value) ? json_string("-") : json_sprintf("%.*f%s", decimals, value, unit);
}

static void append_label(struct buffer *out, const json_t *row)
{
    static const char *const parts[] = {"case", "window", "proxy"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (*string_of(row, parts[i]))
            buffer_printf(out, "%s%s", buffer_is_empty(out) ? "" : ", ", string_of(row, parts[i]));
}

static json_t *take_string(struct buffer *buffer)
{
    json_t *string = json_string(buffer_string(buffer));
    buffer_clear(buffer);
    return string;
}

static bool is_used(const struct column *column, const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_object_get(json_object_get(json_array_get(rows, i), "median"), column->figure))
            return true;
    return false;
}

static bool has_ranges(const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_array_size(json_object_get(json_array_get(rows, i), "runs")) > 1)
            return true;
    return false;
}

static json_t *format_range(const json_t *row, int decimals)
{
    if (!json_object_get(row, "least"))
        return json_string("-");
    return json_sprintf("%.*f-%.*f", decimals, figure_get(row, "least"), decimals, figure_get(row, "most"));
}

/* With no row, the headings. */
static json_t *line_of(const json_t *row, const json_t *rows, const struct measure *measure)
{
    struct buffer label = {};
    append_label(&label, row);
    json_t *line = json_pack("[o]", take_string(&label));
    for (const struct column *column = measure->columns; column->figure; column++) {
        double value = figure_get(json_object_get(row, "median"), column->figure);
        if (!is_used(column, rows))
            continue;
        json_array_append_new(line, row ? format_figure(value, column->decimals, "") : json_string(column->heading));
        if (column == measure->columns && has_ranges(rows))
            json_array_append_new(line, row ? format_range(row, column->decimals) : json_string("range"));
    }
    if (measure->is_cost)
        json_array_append_new(line,
                              row ? format_figure(figure_get(row, "ratio"), 2, "x") : json_string("to best peer"));
    return line;
}

json_t *table_of_scenario(const json_t *result)
{
    const struct measure *measure = measure_named(string_of(result, "measure"));
    const json_t *rows = json_object_get(result, "rows");
    json_t *table = json_pack("[o]", line_of(nullptr, rows, measure));
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_array_append_new(table, line_of(json_array_get(rows, i), rows, measure));
    return table;
}

static json_t *cost_line(const json_t *result, const json_t *row)
{
    const struct column *column = measure_named(string_of(result, "measure"))->columns;
    double cost = figure_get(json_object_get(row, "median"), column->figure), ratio = figure_get(row, "ratio");
    double goal = figure_get(result, "goal"), aim = figure_get(result, "aim");
    const char *verdict = ratio <= aim ? "aim met" : ratio <= goal ? "goal met" : ratio > goal ? "missed" : "-";
    const char *one_case = string_of(row, "case");
    return json_pack(
        "[o s o o o o o s]", json_sprintf("%s%s%s", string_of(result, "name"), *one_case ? ", " : "", one_case),
        column->heading, format_figure(cost, column->decimals, ""), format_figure(cost / ratio, column->decimals, ""),
        format_figure(ratio, 2, "x"), format_figure(goal, 2, "x"), format_figure(aim, 2, "x"),
        json_object_get(row, "failed") ? "failed" : verdict);
}

json_t *table_of_costs(const json_t *results)
{
    json_t *table = json_pack("[[ssssssss]]", "", "unit", SUBJECT, "best peer", "ratio", "goal", "aim", "verdict");
    json_t *result, *row;
    size_t i, j;
    json_array_foreach (results, i, result)
        json_array_foreach (json_object_get(result, "rows"), j, row)
            if (measure_named(string_of(result, "measure"))->is_cost && strcmp(string_of(row, "proxy"), SUBJECT) == 0)
                json_array_append_new(table, cost_line(result, row));
    return table;
}

static json_t *describe_claim(const json_t *claim)
{
    struct buffer note = {};
    append_label(&note, claim);
    buffer_printf(&note, "%s" SUBJECT "'s %s", buffer_is_empty(&note) ? "" : ": ", string_of(claim, "figure"));
    if (json_object_get(claim, "relative_to"))
        buffer_printf(&note, " over %s's", string_of(claim, "relative_to"));
    if (json_object_get(claim, "at_least"))
        buffer_printf(&note, ", at least %g", figure_get(claim, "at_least"));
    if (json_object_get(claim, "at_most"))
        buffer_printf(&note, ", at most %g", figure_get(claim, "at_most"));
    if (json_object_get(claim, "holds"))
        buffer_printf(&note, ": %.4g, %s", figure_get(claim, "value"), value_is_set(claim, "holds") ? "met" : "MISSED");
    else
        buffer_printf(&note, ": not measured");
    return take_string(&note);
}

json_t *notes_of_scenario(const json_t *result)
{
    json_t *notes = json_array(), *item;
    size_t index;
    json_array_foreach (json_object_get(result, "rows"), index, item) {
        bool has_failed = json_object_get(item, "failed") != nullptr;
        if (!has_failed && !json_object_get(item, "skipped"))
            continue;
        struct buffer note = {};
        append_label(&note, item);
        buffer_printf(&note, ": %s: %s", has_failed ? "FAILED" : "skipped",
                      string_of(item, has_failed ? "failed" : "skipped"));
        json_array_append_new(notes, take_string(&note));
    }
    json_array_foreach (json_object_get(result, "claims"), index, item)
        json_array_append_new(notes, describe_claim(item));
    return notes;
}

static size_t width_of(const json_t *cell)
{
    size_t width = 0;
    for (const char *byte = json_string_value(cell); *byte; byte++)
        width += (*byte & 0xc0) != 0x80;
    return width;
}

void table_print(json_t *table)
{
    size_t widths[MOST_COLUMNS] = {}, i, j;
    json_t *line, *cell;
    json_array_foreach (table, i, line)
        json_array_foreach (line, j, cell)
            widths[j] = size_max(widths[j], width_of(cell));
    json_array_foreach (table, i, line) {
        json_array_foreach (line, j, cell) {
            int padding = (int)(widths[j] - width_of(cell));
            printf("  %*s%s%*s", j ? padding : 0, "", json_string_value(cell), j ? 0 : padding, "");
        }
        putchar('\n');
    }
    json_decref(table);
}
