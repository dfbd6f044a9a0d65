#include "contest.h"

#include <unistd.h>

#include "catalogue.h"
#include "files.h"
#include "measure.h"

struct contest {
    const struct contest_rules *rules;
    json_t *scenario;
    const struct measure *measure;
    size_t round;
};

static bool is_chosen(const struct string_list *chosen, const char *name)
{
    for (size_t i = 0; i < chosen->count; i++)
        if (strcmp(chosen->items[i], name) == 0)
            return true;
    return chosen->count == 0;
}

json_t *contest_entrants(const struct contest_rules *rules, const json_t *scenario)
{
    json_t *names = json_array(), *name;
    size_t index;
    for (size_t i = 0; i < rules->only_proxies.count; i++)
        json_array_append_new(names, json_string(rules->only_proxies.items[i]));
    if (rules->only_proxies.count == 0)
        json_array_extend(names, json_object_get(scenario, "proxies"));
    json_array_foreach (names, index, name)
        if (strcmp(json_string_value(name), SUBJECT) == 0 && json_object_get(rules->proxies, BASELINE))
            json_array_insert_new(names, index + 1, json_string(BASELINE));
    return names;
}

/* Within a round every proxy gets the same seed, and so the same arrivals. */
static json_t *gather_values(const struct contest *contest, json_t *one_case, const json_t *proxy)
{
    json_t *values = json_pack("{si si si si ss sb sI}", "workers", 1, "hops", 1, "seconds", 3, "budget_ms", 30000,
                               "path", "/", "root", geteuid() == 0, "seed", (json_int_t)contest->round + 1);
    json_object_update(values, json_object_get(contest->scenario, "values"));
    json_object_update(values, one_case);
    json_object_update(values, contest->rules->overrides);
    json_object_update(values, json_object_get(proxy, "values"));
    return values;
}

static void show_progress(const struct contest *contest, const json_t *row)
{
    bool rewrites_line = isatty(STDERR_FILENO);
    if (rewrites_line || !contest->measure->is_cost)
        fprintf(stderr, "%s: round %zu of %zu, %s %s%s", string_of(contest->scenario, "name"), contest->round + 1,
                (size_t)contest->rules->rounds, string_of(row, "proxy"), string_of(row, "case"),
                rewrites_line ? "\033[K\r" : "\n");
}

/* The entry is a proxy's rows in one case, a row to a window. */
static void run_trial(const struct contest *contest, json_t *one_case, json_t *entry)
{
    json_t *row = json_array_get(entry, 0), *proxy = json_object_get(contest->rules->proxies, string_of(row, "proxy"));
    if (json_object_get(row, "failed") || json_object_get(row, "skipped") || was_interrupted())
        return;
    show_progress(contest, row);
    struct rig rig = {contest->scenario, proxy, .values = gather_values(contest, one_case, proxy)};
    json_t *results = json_array();
    rig.is_skipped = json_object_get(proxy, "missing") != NULL;
    bool is_measured =
        rig.is_skipped ? rig_fail(&rig, "%s", string_of(proxy, "missing")) : contest->measure->run(&rig, results);
    rig_stop(&rig);
    for (size_t i = 0; !was_interrupted() && (row = json_array_get(entry, i)); i++) {
        if (is_measured)
            json_array_append(json_object_get(row, "runs"), json_array_get(results, i));
        else
            json_object_set_new(row, rig.is_skipped ? "skipped" : "failed", json_string(buffer_string(&rig.problem)));
    }
    buffer_clear(&rig.problem);
    json_decref(rig.values);
    json_decref(results);
}

static json_t *new_entries(const struct contest *contest, const json_t *one_case, json_t *rows)
{
    json_t *names = contest_entrants(contest->rules, contest->scenario), *entries = json_array(), *name, *window;
    size_t i, j;
    json_array_foreach (json_object_get(contest->scenario, "windows"), i, window) {
        json_array_foreach (names, j, name) {
            const json_t *proxy = json_object_get(contest->rules->proxies, json_string_value(name));
            json_t *row =
                json_pack("{ss ss sO sb s[]}", "case", string_of(one_case, "name"), "window", string_of(window, "name"),
                          "proxy", name, "peer", value_is_set(proxy, "peer"), "runs");
            if (i == 0)
                json_array_append_new(entries, json_array());
            json_array_append(json_array_get(entries, j), row);
            json_array_append_new(rows, row);
        }
    }
    json_decref(names);
    return entries;
}

/* Each round starts with another proxy, so that none always follows the same one. */
static void run_case(struct contest *contest, json_t *one_case, json_t *rows)
{
    json_t *entries = new_entries(contest, one_case, rows);
    size_t count = json_array_size(entries);
    for (contest->round = 0; contest->round < contest->rules->rounds && !was_interrupted(); contest->round++)
        for (size_t i = 0; i < count; i++)
            run_trial(contest, one_case, json_array_get(entries, (contest->round + i) % count));
    json_decref(entries);
}

json_t *contest_run(const struct contest_rules *rules, json_t *scenario)
{
    struct contest contest = {rules, scenario, .measure = measure_named(string_of(scenario, "measure"))};
    json_t *rows = json_array(), *one_case;
    size_t index;
    json_array_foreach (json_object_get(scenario, "cases"), index, one_case)
        if (!json_object_get(one_case, "name") || is_chosen(&rules->only_cases, string_of(one_case, "name")))
            run_case(&contest, one_case, rows);
    if (isatty(STDERR_FILENO))
        fputs("\033[K", stderr);
    json_t *result =
        json_pack("{ss ss ss sO* sO* so}", "name", string_of(scenario, "name"), "title", string_of(scenario, "title"),
                  "measure", contest.measure->name, "goal", json_object_get(scenario, "goal"), "aim",
                  json_object_get(scenario, "aim"), "rows", rows);
    json_object_set(result, "sweep", json_object_get(scenario, "sweep"));
    contest_judge(result, scenario);
    return result;
}
