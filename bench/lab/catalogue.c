#include "catalogue.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "files.h"
#include "measure.h"

struct path {
    char string[PATH_MAX];
};

const char *string_of(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}

char *catalogue_program_folder(void)
{
    char *path = require_memory(realpath("/proc/self/exe", nullptr));
    *strrchr(path, '/') = '\0';
    return path;
}

/* The build links lab-data beside the program. Once installed, the files are under share/. */
static struct path data_path(const char *folder, const char *name)
{
    struct path path;
    char *home = catalogue_program_folder();
    snprintf(path.string, sizeof path.string, "%s/lab-data", home);
    const char *data = access(path.string, F_OK) == 0 ? "lab-data" : "../share/curfew/lab";
    snprintf(path.string, sizeof path.string, "%s/%s/%s/%s", home, data, folder, name);
    free(home);
    return path;
}

static bool read_or_complain(const char *path, struct buffer *content)
{
    bool is_read = file_read(path, content);
    if (!is_read)
        diagnose("cannot read %s: %s", path, strerror(errno));
    if (text_starts_with(buffer_text(content), TEXT("\xef\xbb\xbf")))
        buffer_consume(content, strlen("\xef\xbb\xbf"));
    return is_read;
}

static json_t *load_json(const char *path)
{
    struct buffer content = {};
    json_error_t error;
    json_t *json = nullptr;
    if (read_or_complain(path, &content) &&
        !(json = json_loadb(buffer_text(&content).data, buffer_length(&content), JSON_REJECT_DUPLICATES, &error)))
        diagnose("%s:%d:%d: %s", path, error.line, error.column, error.text);
    buffer_clear(&content);
    return json;
}

static bool load_template(json_t *proxy)
{
    struct buffer content = {};
    bool is_read = read_or_complain(data_path("proxies", string_of(proxy, "configuration")).string, &content);
    json_object_set_new(proxy, "template", json_string_nocheck(buffer_string(&content)));
    buffer_clear(&content);
    return is_read;
}

json_t *catalogue_proxies(void)
{
    json_t *proxies = load_json(data_path("proxies", "proxies.json").string), *proxy;
    const char *name;
    json_object_foreach (proxies, name, proxy) {
        if (!load_template(proxy)) {
            json_decref(proxies);
            return nullptr;
        }
    }
    return proxies;
}

/* Unpacking with '!' refuses unknown keys. These functions leave the cause in error->text. */
static bool refuse(json_error_t *error, const char *cause, const char *subject)
{
    snprintf(error->text, sizeof error->text, "%s%s", cause, subject);
    return false;
}

static bool check_window(json_t *window, json_error_t *error)
{
    const char *name;
    double from = 0, to = 1e6, capacity;
    return json_unpack_ex(window, error, 0, "{s?s s?F s?F s?F !}", "name", &name, "from", &from, "to", &to, "capacity",
                          &capacity) == 0 &&
           ((from >= 0 && from < to && to <= 1e6) || refuse(error, "a window must start before it ends", ""));
}

static bool check_case(json_t *values, json_error_t *error)
{
    return json_unpack_ex(values, error, JSON_VALIDATE_ONLY, "{s?s}", "name") == 0;
}

static bool check_claim(json_t *claim, json_error_t *error)
{
    return json_unpack_ex(claim, error, JSON_VALIDATE_ONLY, "{ss s?F s?F s?s s?[*] !}", "figure", "at_least", "at_most",
                          "relative_to", "cases") == 0 &&
           (json_object_get(claim, "at_least") || json_object_get(claim, "at_most") ||
            refuse(error, "a claim needs at_least or at_most", ""));
}

static bool check_string(json_t *string, json_error_t *error)
{
    return json_unpack_ex(string, error, JSON_VALIDATE_ONLY, "s") == 0;
}

static bool check_each(json_t *scenario, const char *key, bool (*check)(json_t *, json_error_t *), json_error_t *error)
{
    json_t *items = json_object_get(scenario, key), *item;
    size_t index;
    if (items && json_array_size(items) == 0)
        return refuse(error, "an array of one item or more is expected for ", key);
    json_array_foreach (items, index, item)
        if (!check(item, error))
            return false;
    return true;
}

static bool check_scenario(json_t *scenario, const json_t *proxies, json_error_t *error)
{
    if (json_unpack_ex(scenario, error, JSON_VALIDATE_ONLY, "{ss ss ss so s?s s?{*} s?o s?o s?o s?o s?F s?F s?b !}",
                       "name", "title", "measure", "upstreams", "client", "values", "proxies", "cases", "windows",
                       "claims", "goal", "aim", "sweep") < 0)
        return false;
    if (!text_is_made_of(text_from_string(string_of(scenario, "name")), "-_"))
        return refuse(error, "a name is made of letters, digits, - and _", "");
    if (!measure_named(string_of(scenario, "measure")))
        return refuse(error, "there is no measure named ", string_of(scenario, "measure"));
    if (json_array_size(json_object_get(scenario, "upstreams")) > MOST_UPSTREAMS)
        return refuse(error, "there can be 8 upstreams at most", "");
    size_t index;
    json_t *name;
    json_array_foreach (json_object_get(scenario, "proxies"), index, name)
        if (json_is_string(name) && !json_object_get(proxies, json_string_value(name)))
            return refuse(error, "there is no proxy named ", json_string_value(name));
    return check_each(scenario, "upstreams", check_string, error) &&
           check_each(scenario, "proxies", check_string, error) && check_each(scenario, "cases", check_case, error) &&
           check_each(scenario, "windows", check_window, error) && check_each(scenario, "claims", check_claim, error);
}

static void fill_in(json_t *scenario, const char *path)
{
    struct text file = text_from_string(basename(path)), group = text_cut(&file, '.');
    json_object_update_missing_new(
        scenario, json_pack("{s[{}] s[{}] s[sss]}", "cases", "windows", "proxies", "curfew", "nginx", "haproxy"));
    json_object_set_new(scenario, "group", json_stringn(group.data, group.length));
}

/* A file holds a scenario, or an array of them. */
static bool add_file(json_t *scenarios, const char *path, const json_t *proxies)
{
    json_t *content = load_json(path), *scenario;
    if (json_is_object(content))
        content = json_pack("[o]", content);
    bool is_valid = content != nullptr;
    for (size_t i = 0; is_valid && (scenario = json_array_get(content, i)); i++) {
        json_error_t error;
        is_valid = check_scenario(scenario, proxies, &error);
        if (!is_valid)
            diagnose("%s: scenario %zu: %s", path, i + 1, error.text);
        fill_in(scenario, path);
        json_array_append(scenarios, scenario);
    }
    json_decref(content);
    return is_valid;
}

static bool add_bundled(json_t *scenarios, const json_t *proxies)
{
    struct path pattern = data_path("scenarios", "*.json");
    glob_t files = {};
    bool is_valid = glob(pattern.string, 0, nullptr, &files) == 0;
    if (!is_valid)
        diagnose("there is no file like %s", pattern.string);
    for (size_t i = 0; is_valid && i < files.gl_pathc; i++)
        is_valid = add_file(scenarios, files.gl_pathv[i], proxies);
    globfree(&files);
    return is_valid;
}

static bool add_named(json_t *chosen, const char *name, json_t *bundled, const json_t *proxies)
{
    if (strchr(name, '/') || strchr(name, '.'))
        return add_file(chosen, name, proxies);
    size_t before = json_array_size(chosen), index;
    json_t *scenario;
    json_array_foreach (bundled, index, scenario)
        if (strcmp(name, string_of(scenario, "name")) == 0 || strcmp(name, string_of(scenario, "group")) == 0)
            json_array_append(chosen, scenario);
    if (json_array_size(chosen) == before)
        diagnose("there is no scenario or group named %s; see curfew-lab compare --list", name);
    return json_array_size(chosen) > before;
}

json_t *catalogue_scenarios(const struct string_list *names, const json_t *proxies)
{
    json_t *bundled = json_array(), *chosen = names->count ? json_array() : json_incref(bundled);
    bool is_valid = add_bundled(bundled, proxies);
    for (size_t i = 0; is_valid && i < names->count; i++)
        is_valid = add_named(chosen, names->items[i], bundled, proxies);
    json_decref(bundled);
    if (!is_valid)
        json_decref(chosen);
    return is_valid ? chosen : nullptr;
}
