#include "curfew/config/load.h"

#include <errno.h>
#include <stdio.h>

#include "document.h"
#include "reader.h"

enum {
    READ_SIZE = 64 << 10,
};

static void reader_release(struct reader *reader)
{
    name_map_clear(&reader->initial_values);
    name_map_clear(&reader->upstreams);
    name_map_clear(&reader->deadline_headers);
    name_map_clear(&reader->tls_contexts);
}

struct config *config_load_text(struct text yaml, const char *path, struct buffer *errors)
{
    if (yaml.length > LARGEST_DOCUMENT) {
        buffer_printf(errors, "%s: the file is larger than %d MiB\n", path, LARGEST_DOCUMENT >> 20);
        return NULL;
    }
    struct arena *arena = arena_new();
    struct config *config = ARENA_NEW(arena, struct config);
    struct reader reader = {.config = config, .arena = arena};
    struct node *root = document_parse(yaml, arena, &reader.problems);
    *config = (struct config){.path = arena_text(arena, text_from_string(path)), .source = root, .arena = arena};
    if (root)
        read_value(&reader, &config_schema, root, config);
    reader_release(&reader);
    if (reader.problems.count == 0)
        return config;
    problems_flush(&reader.problems, path, errors);
    config_free(config);
    return NULL;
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

struct config *config_load_file(const char *path, struct buffer *errors)
{
    struct buffer contents = {0};
    int error = read_file(path, &contents);
    if (error)
        buffer_printf(errors, "%s: cannot read the file: %s\n", path, strerror(error));
    struct config *config = error ? NULL : config_load_text(buffer_text(&contents), path, errors);
    buffer_clear(&contents);
    return config;
}

void config_free(struct config *config)
{
    if (config)
        arena_free(config->arena);
}
