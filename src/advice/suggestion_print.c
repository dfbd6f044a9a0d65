#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "curfew/base/json.h"
#include "curfew/base/memory.h"
#include "suggestion.h"
#include "writing.h"

constexpr int WIDEST_NAME = 40;

struct suggestions {
    struct suggestion *items;
    size_t count;
};

static double expired_share(const struct group *group)
{
    return (double)group->expired / (double)group->count;
}

static void print_percentile(struct buffer *out, struct percentile percentile)
{
    char cell[sizeof(struct duration_string) + 1];
    snprintf(cell, sizeof cell, "%s%s", percentile.is_hidden ? ">" : "",
             duration_is_finite(percentile.value) ? spell_measured(percentile.value).string : "-");
    buffer_printf(out, " %8s", cell);
}

static void print_budget(struct buffer *out, struct duration budget)
{
    buffer_printf(out, " %9s", duration_is_finite(budget) ? SPELL(budget) : "-");
}

static void print_amount(struct buffer *out, double amount)
{
    if (isnan(amount))
        buffer_printf(out, " %9s", "-");
    else
        buffer_printf(out, " %9.*f", amount < 1 ? 2 : amount < 100, amount);
}

static void print_row(struct buffer *out, const struct suggestion *suggestion, int width)
{
    const struct group *group = suggestion->group;
    buffer_printf(out, "%-*s %9llu", width, group->name, (unsigned long long)group->count);
    print_percentile(out, suggestion->p50);
    print_percentile(out, suggestion->p99);
    print_percentile(out, suggestion->p999);
    buffer_printf(out, " %7.2f%%", 100 * expired_share(group));
    print_budget(out, suggestion->current);
    print_budget(out, suggestion->budget);
    print_amount(out, suggestion->in_flight);
    print_amount(out, suggestion->if_hung);
    print_amount(out, suggestion->if_hung_as_suggested);
    buffer_append_byte(out, '\n');
}

static void print_table(struct buffer *out, struct suggestions all)
{
    size_t width = strlen("route");
    for (size_t i = 0; i < all.count; i++)
        width = size_max(width, size_min(strlen(all.items[i].group->name), WIDEST_NAME));
    buffer_printf(out, "%*s %19s %9s %19s\n", (int)width + 46, "", "------ budget -----", "in flight",
                  "----- if hung -----");
    buffer_printf(out, "%-*s %9s %8s %8s %8s %8s %9s %9s %9s %9s %9s\n", (int)width, "route", "count", "p50", "p99",
                  "p99.9", "expired", "current", "suggested", "now", "current", "suggested");
    for (size_t i = 0; i < all.count; i++)
        print_row(out, &all.items[i], (int)width);
}

static void print_notes(struct buffer *out, struct suggestions all)
{
    const char *gap = "\n";
    for (size_t i = 0; i < all.count; i++)
        for (struct text rest = buffer_text(&all.items[i].notes); rest.length; gap = "") {
            struct text note = text_cut(&rest, '\n');
            buffer_printf(out, "%s%s: %.*s\n", gap, all.items[i].group->name, TEXT_ARGUMENTS(note));
        }
}

/* A JSON string is also one of YAML, but a configuration would expand the ${ in it. */
static void print_yaml_string(struct buffer *out, const char *string)
{
    struct buffer literal = {};
    for (; *string; string++) {
        if (string[0] == '$' && string[1] == '{')
            buffer_append_byte(&literal, '$');
        buffer_append_byte(&literal, *string);
    }
    json_append_string(out, buffer_text(&literal));
    buffer_clear(&literal);
}

static void print_yaml(struct buffer *out, struct suggestions all)
{
    const char *heading = "\nroutes:\n";
    for (size_t i = 0; i < all.count; i++) {
        const struct suggestion *suggestion = &all.items[i];
        if (!duration_is_finite(suggestion->budget))
            continue;
        bool is_prefix = suggestion->group->kind == GROUP_PREFIX;
        buffer_printf(out, "%s  - %s", heading, is_prefix ? "match: {prefix: " : "name: ");
        print_yaml_string(out, suggestion->group->name);
        buffer_printf(out, "%s\n    budget: %s%s\n", is_prefix ? "}" : "", SPELL(suggestion->budget),
                      suggestion->p99.is_hidden     ? "  # from a lower bound"
                      : suggestion->has_few_samples ? "  # from too few samples"
                                                    : "");
        heading = "";
    }
}

static void write_amount(struct json_writer *writer, const char *name, double amount)
{
    write_number(writer, name, round(amount * 1e6) / 1e6);
}

static void write_suggestion(struct json_writer *writer, const struct suggestion *suggestion)
{
    const struct group *group = suggestion->group;
    write_open(writer, nullptr, '{');
    write_string(writer, "name", group->name);
    write_number(writer, "count", (double)group->count);
    write_ms(writer, "p50_ms", suggestion->p50.value);
    write_ms(writer, "p99_ms", suggestion->p99.value);
    write_ms(writer, "p999_ms", suggestion->p999.value);
    write_number(writer, "expired", (double)group->expired);
    write_amount(writer, "expired_share", expired_share(group));
    write_ms(writer, "budget_ms", suggestion->current);
    write_ms(writer, "suggested_budget_ms", suggestion->budget);
    write_amount(writer, "per_second", suggestion->rate);
    write_amount(writer, "in_flight", suggestion->in_flight);
    write_amount(writer, "in_flight_if_hung", suggestion->if_hung);
    write_amount(writer, "in_flight_if_hung_as_suggested", suggestion->if_hung_as_suggested);
    write_boolean(writer, "p99_hidden", suggestion->p99.is_hidden);
    write_boolean(writer, "too_few_samples", suggestion->has_few_samples);
    write_boolean(writer, "background_job", suggestion->suits_background);
    write_open(writer, "notes", '[');
    for (struct text rest = buffer_text(&suggestion->notes); rest.length;)
        write_text(writer, nullptr, text_cut(&rest, '\n'));
    write_close(writer, ']');
    write_close(writer, '}');
}

static void print_json(struct buffer *out, struct suggestions all, const struct line_counts *counts)
{
    struct json_writer writer = {.out = out};
    write_open(&writer, nullptr, '{');
    write_open(&writer, "routes", '[');
    for (size_t i = 0; i < all.count; i++)
        write_suggestion(&writer, &all.items[i]);
    write_close(&writer, ']');
    write_number(&writer, "requests", (double)counts->requests);
    write_number(&writer, "unreadable", (double)counts->unreadable);
    write_close(&writer, '}');
}

void traffic_print_suggestions(struct traffic *traffic, bool as_json, struct buffer *out)
{
    traffic_settle(traffic);
    struct suggestions all = {allocate_zeroed(traffic_group_count(traffic) + 1, sizeof *all.items), 0};
    for (; all.count < traffic_group_count(traffic) && traffic_groups(traffic)[all.count]->count; all.count++)
        all.items[all.count] = suggest_for(traffic, traffic_groups(traffic)[all.count]);
    if (as_json) {
        print_json(out, all, &traffic->counts);
    } else {
        print_table(out, all);
        print_notes(out, all);
        print_yaml(out, all);
    }
    for (size_t i = 0; i < all.count; i++)
        buffer_clear(&all.items[i].notes);
    free(all.items);
}
