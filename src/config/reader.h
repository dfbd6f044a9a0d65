/* Fills structs from nodes, as the tables of keys direct. */
#pragma once

#include "arena.h"
#include "curfew/config/config.h"
#include "curfew/config/name_map.h"
#include "curfew/config/schema.h"
#include "node.h"
#include "spelling.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, nullptr})

/* The layout of every ARRAY_OF(). */
struct array {
    void *items;
    size_t count;
};

struct reader {
    struct config *config; /* filled in the order of its table, so a key may rely on those above it */
    struct arena *arena;
    struct problems problems;
    const char *key; /* whose value is being read */

    struct name_map initial_values;   /* parsed defaults, with their key as the scope */
    struct name_map upstreams;        /* by name */
    struct name_map deadline_headers; /* all that are read or sent, in lower case */
    struct name_map tls_contexts;     /* towards upstreams, by their files */
    bool knows_upstreams;             /* otherwise no name can be called dangling */
    struct route_config route_defaults;
};

/* Reports "KEY: message" at the node, unless it has been rejected before. Always false. */
PRINTF_LIKE(3) bool reject(struct reader *reader, struct node *node, const char *format, ...);

/* The same, under another key than the one that is being read. */
PRINTF_LIKE(4) bool reject_key(struct reader *reader, const char *key, struct node *node, const char *format, ...);

/* Says what the type expects and what was found instead. Always false. */
bool reject_as_unexpected(struct reader *reader, const struct value_type *type, struct node *node);

/* A hint costs a comparison with every valid name, which a file with thousands of errors cannot afford. */
bool reader_gives_hints(const struct reader *reader);

bool read_value(struct reader *reader, const struct value_type *type, struct node *node, void *target);

/* These two are the `read` of plain lists and sections, and the first step of those with rules of their own. */
bool read_list(struct reader *reader, const struct value_type *type, struct node *node, void *target);
bool read_section(struct reader *reader, const struct value_type *type, struct node *node, void *target);

/* The steps of read_section(), for routes, which start from `defaults`. */
void read_initial_values(struct reader *reader, const struct config_key *keys, void *target);
bool check_key_names(struct reader *reader, const struct value_type *type, struct node *node);
bool check_required_keys(struct reader *reader, const struct value_type *type, const struct node *node);
bool read_given_values(struct reader *reader, const struct value_type *type, struct node *node, void *target);

/* The value of a section's key, also where the section is written as shorthand for that key. */
struct node *shorthand_value(struct node *section, const char *key);
