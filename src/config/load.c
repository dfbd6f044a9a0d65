#include "curfew/config/load.h"

#include <errno.h>
#include <stdio.h>

#include "document.h"
#include "reader.h"
#include "workable.h"

constexpr int READ_SIZE = 64 << 10;

static void reader_release(struct reader *reader)
{
    name_map_clear(&reader->initial_values);
    name_map_clear(&reader->upstreams);
    name_map_clear(&reader->deadline_headers);
    name_map_clear(&reader->tls_contexts);
}

struct config *config_examine_text(struct text yaml, const char *path, struct findings *findings)
{
    if (yaml.length > LARGEST_DOCUMENT) {
        findings_add(findings, SEVERITY_ERROR, (struct finding_place){.path = path}, "the file is larger than %d MiB",
                     LARGEST_DOCUMENT >> 20);
        return nullptr;
    }
    struct arena *arena = arena_new();
    struct config *config = ARENA_NEW(arena, struct config);
    struct reader reader = {.config = config, .arena = arena, .problems = {.findings = findings, .path = path}};
    struct node *root = document_parse(yaml, arena, &reader.problems);
    *config = (struct config){.path = arena_text(arena, text_from_string(path)), .source = root, .arena = arena};
    if (root)
        read_value(&reader, &config_schema, root, config);
    reader_release(&reader);
    check_routes_have_time(config, findings);
    if (reader.problems.count) {
        config_free(config);
        return nullptr;
    }
    check_routes_can_match(config, findings);
    return config;
}

/* Stops once the contents are too large, since the file may have no end. Returns an errno, or 0. */
static int read_file(const char *path, struct buffer *contents)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return errno;
    while (!feof(file) && !ferror(file) && buffer_length(contents) <= LARGEST_DOCUMENT)
        buffer_commit(contents, fread(buffer_reserve(contents, READ_SIZE), 1, READ_SIZE, file));
    int error = ferror(file) ? errno : 0;
    fclose(file);
    return error;
}

struct config *config_examine_file(const char *path, struct findings *findings)
{
    struct buffer contents = {};
    int error = read_file(path, &contents);
    if (error)
        findings_add(findings, SEVERITY_ERROR, (struct finding_place){.path = path}, "cannot read the file: %s",
                     strerror(error));
    struct config *config = error ? nullptr : config_examine_text(buffer_text(&contents), path, findings);
    buffer_clear(&contents);
    return config;
}

static struct config *refuse_on_errors(struct config *config, struct findings *findings, struct buffer *errors)
{
    if (findings->errors) {
        findings_sort(findings);
        findings_print(findings, SEVERITY_ERROR, errors);
        config_free(config);
        config = nullptr;
    }
    findings_clear(findings);
    return config;
}

struct config *config_load_file(const char *path, struct buffer *errors)
{
    struct findings findings = {};
    return refuse_on_errors(config_examine_file(path, &findings), &findings, errors);
}

struct config *config_load_text(struct text yaml, const char *path, struct buffer *errors)
{
    struct findings findings = {};
    return refuse_on_errors(config_examine_text(yaml, path, &findings), &findings, errors);
}

void config_free(struct config *config)
{
    if (config)
        arena_free(config->arena);
}
