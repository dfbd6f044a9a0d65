#include "report.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "catalogue.h"
#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "files.h"
#include "measure.h"
#include "plot.h"
#include "table.h"

#define PAGE_START                                                                                                   \
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>curfew-lab compare</title>\n"             \
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>\n"                            \
    "body { font: 15px/1.5 system-ui, sans-serif; color: #1f2328; max-width: 72rem; margin: 2rem auto;"              \
    " padding: 0 1rem }\n"                                                                                           \
    "h2 { font-size: 1.2rem; margin-top: 2.5rem; border-top: 1px solid #d1d9e0; padding-top: 1rem }\n"               \
    "div { overflow-x: auto }\n"                                                                                     \
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }\n"                 \
    "th, td { padding: .15rem .6rem; text-align: right; border-bottom: 1px solid #e6eaef }\n"                        \
    "td:first-child { text-align: left }\n"                                                                          \
    "figure { display: inline-block; width: 35rem; max-width: 100%; margin: 0 .5rem 1rem 0; vertical-align: top }\n" \
    "svg { width: 100%; height: auto }\nfigcaption { font-size: .8rem; text-align: right }\n"                        \
    "</style>\n<h1>curfew-lab compare</h1>\n"

struct report {
    struct buffer page;
    const char *folder;
    bool has_failed;
};

/* A figure against the offered load. */
static const struct sweep {
    const char *file, *figure, *title, *unit;
} sweeps[] = {
    {"goodput", "goodput", "Goodput against offered load", "answers in time, a second"},
    {"latency", "p99_ms", "Latency of the answers in time", "99th percentile, ms"},
    {"waste", "wasted_percent", "Upstream time that nobody gained from", "% of the upstream's work"},
};

static void save(struct report *report, const char *name, struct text content)
{
    struct buffer path = {};
    buffer_printf(&path, "%s/%s", report->folder, name);
    if (!file_write(buffer_string(&path), content)) {
        diagnose("cannot write %s: %s", buffer_string(&path), strerror(errno));
        report->has_failed = true;
    }
    buffer_clear(&path);
}

static void add_element(struct buffer *page, const char *tag, const char *text)
{
    buffer_printf(page, "<%s>", tag);
    markup_append_text(page, text ? text : "");
    buffer_printf(page, "</%s>\n", tag);
}

/* These two take their JSON. */
static void add_table(struct buffer *page, json_t *table)
{
    json_t *line, *cell;
    size_t i, j;
    buffer_printf(page, "<div><table>\n");
    json_array_foreach (table, i, line) {
        buffer_printf(page, "<tr>");
        json_array_foreach (line, j, cell)
            add_element(page, i ? "td" : "th", json_string_value(cell));
    }
    buffer_printf(page, "</table></div>\n");
    json_decref(table);
}

static void add_list(struct buffer *page, json_t *items)
{
    buffer_printf(page, "<ul>\n");
    for (size_t i = 0; i < json_array_size(items); i++)
        add_element(page, "li", json_string_value(json_array_get(items, i)));
    buffer_printf(page, "</ul>\n");
    json_decref(items);
}

/* Takes the plot's lines. */
static void add_plot(struct report *report, const json_t *result, const char *suffix, const struct plot *plot)
{
    struct buffer svg = {}, name = {};
    if (json_object_size(plot->lines)) {
        plot_draw(&svg, plot);
        buffer_printf(&name, "%s-%s.svg", string_of(result, "name"), suffix);
        save(report, buffer_string(&name), buffer_text(&svg));
        buffer_printf(&report->page, "<figure>%s<figcaption>%s</figcaption></figure>\n", buffer_string(&svg),
                      buffer_string(&name));
    }
    buffer_clear(&svg);
    buffer_clear(&name);
    json_decref(plot->lines);
}

static bool has_same(const json_t *row, const json_t *other, const char *key)
{
    return json_equal(json_object_get(row, key), json_object_get(other, key));
}

static void add_sweep(struct report *report, const json_t *result, const struct sweep *sweep)
{
    struct plot plot = {sweep->title, "offered requests a second", sweep->unit, json_object()};
    json_t *rows = json_object_get(result, "rows"), *row;
    size_t index;
    json_array_foreach (rows, index, row) {
        const json_t *median = json_object_get(row, "median");
        if (has_same(row, json_array_get(rows, 0), "window"))
            plot_add(&plot, string_of(row, "proxy"), figure_get(median, "offered"), figure_get(median, sweep->figure));
    }
    add_plot(report, result, sweep->file, &plot);
}

/* For the case and window of the row `first`. */
static void add_timeline(struct report *report, const json_t *result, const json_t *first, size_t number)
{
    char suffix[32];
    struct buffer title = {};
    snprintf(suffix, sizeof suffix, "timeline-%zu", number);
    buffer_printf(&title, "Goodput over time%s%s", *string_of(first, "case") ? ": " : "", string_of(first, "case"));
    struct plot plot = {buffer_string(&title), "seconds", "answers in time, a second", json_object()};
    json_t *row, *count;
    size_t index, second;
    json_array_foreach (json_object_get(result, "rows"), index, row)
        if (has_same(row, first, "case") && has_same(row, first, "window"))
            json_array_foreach (json_object_get(json_object_get(row, "median"), "timeline"), second, count)
                plot_add(&plot, string_of(row, "proxy"), (double)second + 0.5, json_number_value(count));
    add_plot(report, result, suffix, &plot);
    buffer_clear(&title);
}

static void add_plots(struct report *report, const json_t *result)
{
    json_t *rows = json_object_get(result, "rows"), *row;
    for (size_t i = 0; i < COUNT_OF(sweeps) && value_is_set(result, "sweep"); i++)
        add_sweep(report, result, &sweeps[i]);
    size_t index, cases = 0;
    json_array_foreach (rows, index, row)
        if (!value_is_set(result, "sweep") && (index == 0 || !has_same(row, json_array_get(rows, index - 1), "case")))
            add_timeline(report, result, row, ++cases);
}

static void add_scenario(struct report *report, const json_t *result)
{
    json_t *heading = json_sprintf("%s: %s", string_of(result, "name"), string_of(result, "title"));
    add_element(&report->page, "h2", json_string_value(heading));
    json_decref(heading);
    add_plots(report, result);
    add_table(&report->page, table_of_scenario(result));
    add_list(&report->page, notes_of_scenario(result));
}

static json_t *describe_run(const json_t *comparison)
{
    json_t *facts = json_pack("[o o]", json_sprintf("Command: %s", string_of(comparison, "command")),
                              json_sprintf("Machine: %s", string_of(comparison, "machine")));
    json_array_append_new(facts, json_sprintf("Figures are medians. Rounds: %.0f", figure_get(comparison, "rounds")));
    const char *name;
    json_t *version;
    json_object_foreach (json_object_get(comparison, "versions"), name, version)
        json_array_append(facts, version);
    json_array_append_new(facts,
                          json_string("Peers are tuned for each scenario, with limits set from the upstream's true "
                                      "capacity, unless their name ends in -usual."));
    return facts;
}

bool report_write(const json_t *comparison, const char *folder)
{
    struct report report = {.folder = folder};
    const json_t *results = json_object_get(comparison, "scenarios");
    buffer_append(&report.page, TEXT(PAGE_START));
    add_list(&report.page, describe_run(comparison));
    json_t *costs = table_of_costs(results);
    if (json_array_size(costs) > 1)
        add_table(&report.page, json_incref(costs));
    json_decref(costs);
    for (size_t i = 0; i < json_array_size(results); i++)
        add_scenario(&report, json_array_get(results, i));
    save(&report, "report.html", buffer_text(&report.page));
    buffer_clear(&report.page);

    char *json = require_memory(json_dumps(comparison, JSON_STYLE));
    save(&report, "results.json", text_from_string(json));
    free(json);
    return !report.has_failed;
}
