#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "catalogue.h"
#include "command.h"
#include "contest.h"
#include "curfew/base/diagnostic.h"
#include "figures.h"
#include "files.h"
#include "process.h"
#include "report.h"
#include "setup.h"
#include "table.h"
#include "template.h"

struct comparison {
    struct contest_rules rules;
    struct string_list names, assignments;
    const char *curfew, *baseline, *configuration, *output;
    uint64_t seconds;
    bool is_quick, lists, json;

    json_t *scenarios, *record;
    char *output_folder;
};

static const struct setting table[] = {
    {"", &list_type, offsetof(struct comparison, names)},
    {"proxy", &list_type, offsetof(struct comparison, rules.only_proxies)},
    {"case", &list_type, offsetof(struct comparison, rules.only_cases)},
    {"rounds", &count_type, offsetof(struct comparison, rules.rounds)},
    {"seconds", &count_type, offsetof(struct comparison, seconds)},
    {"set", &list_type, offsetof(struct comparison, assignments)},
    {"curfew", &string_type, offsetof(struct comparison, curfew)},
    {"baseline", &string_type, offsetof(struct comparison, baseline)},
    {"config", &string_type, offsetof(struct comparison, configuration)},
    {"output", &string_type, offsetof(struct comparison, output)},
    {"quick", &switch_type, offsetof(struct comparison, is_quick)},
    {"list", &switch_type, offsetof(struct comparison, lists)},
    {"json", &switch_type, offsetof(struct comparison, json)},
    {},
};

static bool read_overrides(struct comparison *comparison)
{
    json_t *overrides = comparison->rules.overrides = json_object();
    if (comparison->seconds || comparison->is_quick)
        json_object_set_new(overrides, "seconds",
                            json_integer(comparison->seconds ? (json_int_t)comparison->seconds : 2));
    if (!comparison->rules.rounds)
        comparison->rules.rounds = comparison->is_quick ? 1 : 3;
    for (size_t i = 0; i < comparison->assignments.count; i++) {
        struct text value = text_from_string(comparison->assignments.items[i]), name = text_cut(&value, '=');
        if (!name.length || !value.length) {
            diagnose("--set takes NAME=VALUE, not \"%s\"", comparison->assignments.items[i]);
            return false;
        }
        json_t *json = json_loadb(value.data, value.length, JSON_DECODE_ANY, nullptr);
        json_object_setn_new(overrides, name.data, name.length, json ? json : json_stringn(value.data, value.length));
    }
    return true;
}

/* Trials run in another folder. */
static bool set_absolute_path(json_t *proxy, const char *key, const char *path)
{
    char *absolute = realpath(path, nullptr);
    if (!absolute) {
        diagnose("cannot find %s: %s", path, strerror(errno));
        return false;
    }
    json_object_set_new(proxy, key, json_string_nocheck(absolute));
    free(absolute);
    return true;
}

static bool locate_curfew(struct comparison *comparison)
{
    struct buffer neighbour = {};
    char *folder = catalogue_program_folder();
    buffer_printf(&neighbour, "%s/curfew", folder);
    free(folder);
    bool is_found = true;
    const char *name, *path = comparison->curfew ? comparison->curfew : buffer_string(&neighbour);
    json_t *proxy;
    json_object_foreach (comparison->rules.proxies, name, proxy)
        if (is_found && strcmp(string_of(proxy, "program"), "curfew") == 0)
            is_found = set_absolute_path(proxy, "program", path);
    buffer_clear(&neighbour);
    return is_found;
}

/* Without the two variables the load would go to the real service, or to nothing. */
static bool use_own_configuration(json_t *subject, const char *path)
{
    struct buffer content = {};
    if (!set_absolute_path(subject, "own_configuration", path))
        return false;
    file_read(path, &content);
    bool is_adapted =
        strstr(buffer_string(&content), "${LAB_LISTEN") && strstr(buffer_string(&content), "${LAB_UPSTREAM");
    if (!is_adapted)
        diagnose("%s must listen on ${LAB_LISTEN} and have ${LAB_UPSTREAM} as its server; "
                 "${LAB_LISTEN:-0.0.0.0:80} keeps a default for other uses",
                 path);
    buffer_clear(&content);
    return is_adapted;
}

static bool choose_proxies(struct comparison *comparison)
{
    json_t *proxies = comparison->rules.proxies, *subject = json_object_get(proxies, SUBJECT);
    for (size_t i = 0; i < comparison->rules.only_proxies.count; i++) {
        if (!json_object_get(proxies, comparison->rules.only_proxies.items[i])) {
            diagnose("there is no proxy named %s; see curfew-lab compare --list",
                     comparison->rules.only_proxies.items[i]);
            return false;
        }
    }
    if (!locate_curfew(comparison) ||
        (comparison->configuration && !use_own_configuration(subject, comparison->configuration)))
        return false;
    if (!comparison->baseline)
        return true;
    json_object_set_new(proxies, BASELINE, json_copy(subject));
    return set_absolute_path(json_object_get(proxies, BASELINE), "program", comparison->baseline);
}

static bool check_cases(const struct comparison *comparison)
{
    for (size_t chosen = 0; chosen < comparison->rules.only_cases.count; chosen++) {
        const char *name = comparison->rules.only_cases.items[chosen];
        bool exists = false;
        json_t *scenario, *one_case;
        size_t i, j;
        json_array_foreach (comparison->scenarios, i, scenario)
            json_array_foreach (json_object_get(scenario, "cases"), j, one_case)
                exists |= strcmp(string_of(one_case, "name"), name) == 0;
        if (!exists) {
            diagnose("none of these scenarios has a case named %s", name);
            return false;
        }
    }
    return true;
}

static bool make_output_folder(struct comparison *comparison)
{
    const char *path = comparison->output;
    if (!path)
        return true;
    if ((mkdir(path, 0777) == 0 || errno == EEXIST) && (comparison->output_folder = realpath(path, nullptr)) &&
        chdir(path) == 0 && access(".", W_OK) == 0)
        return true;
    diagnose("cannot write in %s: %s", path, strerror(errno));
    return false;
}

static void list(const struct comparison *comparison)
{
    const char *name, *group = "";
    json_t *item;
    size_t index;
    json_array_foreach (comparison->scenarios, index, item) {
        if (strcmp(group, string_of(item, "group")) != 0)
            printf("Group %s:\n", group = string_of(item, "group"));
        printf("  %-18s%s\n", string_of(item, "name"), string_of(item, "title"));
    }
    puts("Proxies:");
    json_object_foreach (comparison->rules.proxies, name, item)
        printf("  %-18s%s\n", name, string_of(item, "title"));
}

static json_t *find_versions(json_t *proxies)
{
    json_t *versions = json_object(), *proxy;
    const char *name;
    json_object_foreach (proxies, name, proxy) {
        const char *program = string_of(proxy, "program");
        const char *label = strcmp(name, BASELINE) == 0 ? name : value_is_set(proxy, "peer") ? program : SUBJECT;
        if (!setup_note_version(versions, label, program, string_of(proxy, "version_option")))
            json_object_set_new(proxy, "missing", json_sprintf("%s is not installed", program));
    }
    setup_note_version(versions, "wrk", "wrk", "--version");
    setup_note_version(versions, "h2load", "h2load", "--version");
    return versions;
}

static void print_result(const json_t *result)
{
    printf("%s: %s\n", string_of(result, "name"), string_of(result, "title"));
    table_print(table_of_scenario(result));
    json_t *notes = notes_of_scenario(result);
    for (size_t i = 0; i < json_array_size(notes); i++)
        printf("  %s\n", json_string_value(json_array_get(notes, i)));
    json_decref(notes);
    putchar('\n');
}

static void print_summary(const struct comparison *comparison)
{
    json_t *costs = table_of_costs(json_object_get(comparison->record, "scenarios"));
    if (comparison->json)
        print_json(stdout, comparison->record);
    else if (json_array_size(costs) > 2)
        table_print(json_incref(costs));
    json_decref(costs);
}

static size_t count_failures(const json_t *result)
{
    const json_t *rows = json_object_get(result, "rows");
    size_t failures = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        failures += json_object_get(json_array_get(rows, i), "failed") != nullptr;
    return failures;
}

static bool run_scenarios(struct comparison *comparison)
{
    json_t *results = json_array(), *scenario;
    json_object_set_new(comparison->record, "versions", find_versions(comparison->rules.proxies));
    json_object_set_new(comparison->record, "scenarios", results);
    size_t failures = 0;
    for (size_t i = 0; !was_interrupted() && (scenario = json_array_get(comparison->scenarios, i)); i++) {
        json_t *result = contest_run(&comparison->rules, scenario);
        json_array_append_new(results, result);
        failures += count_failures(result);
        if (!comparison->json)
            print_result(result);
    }
    print_summary(comparison);
    bool is_written = !comparison->output || report_write(comparison->record, comparison->output_folder);
    if (comparison->output && is_written)
        diagnose("wrote %s/report.html", comparison->output);
    if (failures)
        diagnose("%zu of the rows failed", failures);
    return is_written && !failures && !was_interrupted();
}

static bool run_in_scratch_folder(struct comparison *comparison)
{
    struct buffer name = {};
    const char *parent = getenv("TMPDIR");
    buffer_printf(&name, "%s/curfew-lab.XXXXXX", parent && *parent == '/' ? parent : "/tmp");
    processes_prepare();
    const char *folder = mkdtemp((char *)buffer_string(&name));
    bool is_inside = folder && chdir(folder) == 0;
    if (!is_inside)
        diagnose("cannot make %s: %s", buffer_string(&name), strerror(errno));
    bool went_well = is_inside && setup_certificate() && run_scenarios(comparison);
    if (folder)
        folder_remove(folder);
    buffer_clear(&name);
    return went_well;
}

static json_t *start_record(const struct comparison *comparison, char **words)
{
    struct buffer command = {};
    buffer_append(&command, TEXT("curfew-lab compare"));
    for (; *words; words++)
        buffer_printf(&command, " %s", *words);
    json_t *record = json_pack("{so? so? sI}", "command", json_string(buffer_string(&command)), "machine",
                               setup_describe_machine(), "rounds", (json_int_t)comparison->rules.rounds);
    buffer_clear(&command);
    return record;
}

static enum exit_status compare(struct comparison *comparison, char **words)
{
    if (!settings_read(words, &(struct setting_group){table, comparison}, 1) || !read_overrides(comparison))
        return EXIT_USAGE;
    if (!(comparison->rules.proxies = catalogue_proxies()) ||
        !(comparison->scenarios = catalogue_scenarios(&comparison->names, comparison->rules.proxies)))
        return EXIT_FAILED;
    if (comparison->lists) {
        list(comparison);
        return EXIT_FINE;
    }
    comparison->record = start_record(comparison, words);
    bool is_ready = choose_proxies(comparison) && check_cases(comparison) && make_output_folder(comparison);
    return is_ready && run_in_scratch_folder(comparison) ? EXIT_FINE : EXIT_FAILED;
}

static enum exit_status run(char **words)
{
    struct comparison comparison = {};
    enum exit_status status = compare(&comparison, words);
    json_decref(comparison.rules.proxies);
    json_decref(comparison.rules.overrides);
    json_decref(comparison.scenarios);
    json_decref(comparison.record);
    free(comparison.output_folder);
    return status;
}

const struct command compare_command = {
    .name = "compare",
    .summary = "run scenarios against curfew, nginx and HAProxy",
    .help = "Usage: curfew-lab compare [SCENARIO | GROUP | FILE]... [OPTION]...\n"
            "\n"
            "Runs the proxies in turn on 127.0.0.1, round after round, and prints medians. With no scenario it runs\n"
            "all that come with it, which takes about an hour.\n"
            "\n"
            "  --list             name the scenarios, their groups and the proxies\n"
            "  --proxy NAME       run only this one; may be repeated\n"
            "  --case NAME        run only this case of a scenario; may be repeated\n"
            "  --rounds N         by default 3\n"
            "  --seconds N        how long each proxy runs when CPU is measured; by default 3\n"
            "  --quick            one round, and 2 seconds\n"
            "  --set NAME=VALUE   replace a scenario's value, such as workers=2, http2=true or path=/search\n"
            "  --config FILE      run curfew with your own file, which uses ${LAB_LISTEN} and ${LAB_UPSTREAM}\n"
            "  --curfew PROGRAM   by default the one beside curfew-lab\n"
            "  --baseline PROGRAM run this other build of curfew as well\n"
            "  --output FOLDER    write report.html, results.json and the plots there\n"
            "  --json             print the results as JSON\n"
            "\n"
            "The exit status is 1 if a run went wrong. A missed goal or a missing peer is only reported.\n",
    .run = run,
};
