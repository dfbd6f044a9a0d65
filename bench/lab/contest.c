#include "contest.h"

#include <stdlib.h>
#include <unistd.h>

#include "catalogue.h"
#include "curfew/base/memory.h"
#include "files.h"
#include "measure.h"

struct contest {
    const struct contest_rules *rules;
    json_t *scenario;
    const struct measure *measure;
    size_t round;
};

/* One proxy in one round of one case. */
struct trial {
    struct rig rig;
    json_t *entry; /* the proxy's rows in that case, a row to a window */
    json_t *results;
    void *state;
    bool has_begun, wants_turn;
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

/* False if the proxy is out of the running. */
static bool prepare_trial(const struct contest *contest, json_t *one_case, json_t *entry, struct trial *trial)
{
    json_t *row = json_array_get(entry, 0), *proxy = json_object_get(contest->rules->proxies, string_of(row, "proxy"));
    if (json_object_get(row, "failed") || json_object_get(row, "skipped") || was_interrupted())
        return false;
    show_progress(contest, row);
    *trial = (struct trial){
        .rig = {contest->scenario, proxy, .values = gather_values(contest, one_case, proxy), .seats = 1},
        .entry = entry,
        .results = json_array(),
    };
    trial->rig.is_skipped = json_object_get(proxy, "missing") != nullptr;
    if (trial->rig.is_skipped)
        rig_fail(&trial->rig, "%s", string_of(proxy, "missing"));
    return true;
}

static void conclude_trial(struct trial *trial, bool is_measured)
{
    struct rig *rig = &trial->rig;
    json_t *row;
    rig_stop(rig);
    for (size_t i = 0; !was_interrupted() && (row = json_array_get(trial->entry, i)); i++) {
        if (is_measured)
            json_array_append(json_object_get(row, "runs"), json_array_get(trial->results, i));
        else
            json_object_set_new(row, rig->is_skipped ? "skipped" : "failed", json_string(buffer_string(&rig->problem)));
    }
    buffer_clear(&rig->problem);
    json_decref(rig->values);
    json_decref(trial->results);
    free(trial->state);
}

static void take_turns(const struct turns *turns, struct trial *trials, size_t count)
{
    size_t seats = 0;
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        trial->rig.seat = (size_t)(trial - trials);
        trial->state = allocate_zeroed(1, turns->state_size);
        trial->wants_turn = trial->has_begun = !trial->rig.is_skipped && turns->begin(&trial->rig, trial->state);
        seats += trial->has_begun;
    }
    for (size_t playing = seats, i = 0; playing > 0; i = (i + 1) % count) {
        trials[i].rig.seats = seats;
        if (trials[i].wants_turn && !(trials[i].wants_turn = turns->take(&trials[i].rig, trials[i].state)))
            playing--;
    }
    for (struct trial *trial = trials; trial < trials + count; trial++)
        conclude_trial(trial, trial->has_begun && turns->finish(&trial->rig, trial->state, trial->results));
}

static bool may_share_the_round(const struct contest *contest, const struct trial *trial)
{
    /* Two proxies with the user's own file would meet at whatever port or path it names. */
    const json_t *baseline = json_object_get(contest->rules->proxies, BASELINE);
    return value_is_set(trial->rig.values, "turn_ms") && !json_object_get(baseline, "own_configuration");
}

/* Each round starts with another proxy, so that none always follows the same one. */
static void run_round(const struct contest *contest, json_t *one_case, json_t *entries)
{
    const struct measure *measure = contest->measure;
    size_t count = json_array_size(entries), waiting = 0;
    struct trial *trials = allocate_zeroed(count, sizeof *trials);
    for (size_t i = 0; i < count; i++) {
        struct trial *trial = &trials[waiting];
        if (!prepare_trial(contest, one_case, json_array_get(entries, (contest->round + i) % count), trial))
            continue;
        if (measure->turns && may_share_the_round(contest, trial))
            waiting++;
        else if (measure->turns)
            take_turns(measure->turns, trial, 1);
        else
            conclude_trial(trial, !trial->rig.is_skipped && measure->run(&trial->rig, trial->results));
    }
    if (waiting)
        take_turns(measure->turns, trials, waiting);
    free(trials);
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

static void run_case(struct contest *contest, json_t *one_case, json_t *rows)
{
    json_t *entries = new_entries(contest, one_case, rows);
    for (contest->round = 0; contest->round < contest->rules->rounds && !was_interrupted(); contest->round++)
        run_round(contest, one_case, entries);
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
