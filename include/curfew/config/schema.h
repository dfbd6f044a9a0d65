/* The keys of a configuration, as data. Parsing, defaults, spelling hints and the JSON Schema all come from these
 * tables. */
#pragma once

#include "curfew/base/buffer.h"
#include "curfew/config/source.h"

#include <stddef.h>
#include <stdint.h>

struct reader;
struct value_type;

enum value_shape {
    SHAPE_TEXT,
    SHAPE_WORD, /* one of its words and nothing else */
    SHAPE_BOOLEAN,
    SHAPE_INTEGER,
    SHAPE_FRACTION,
    SHAPE_LIST,    /* of `item`; one item may stand for a list of one */
    SHAPE_SECTION, /* a mapping of `keys` */
    SHAPE_MAP,     /* from names that the user chooses to `item` */
};

struct config_key {
    const char *name;
    const struct value_type *type;
    size_t offset;       /* in its section's struct */
    const char *initial; /* the default, in YAML; nullptr if there is none, or if it depends on other keys */
    const char *help;
    enum key_rule {
        KEY_OPTIONAL,
        KEY_REQUIRED,
        KEY_NOT_INHERITED, /* optional, and refused in `defaults` */
    } rule;
};

struct value_type {
    enum value_shape shape;
    const char *description; /* completes "expected ...", without the words */
    const char *pattern;     /* a regular expression that every valid text matches, for editors; or nullptr */
    size_t size;             /* of what is stored */

    const char *const *words; /* such as "none", accepted besides the shape; ends with nullptr */
    const void *meanings;     /* what each word stores; nullptr to store its index in an enum */

    uint64_t least, most; /* a number's range, or a list's length; `most` is 0 for no limit */
    const struct value_type *item;
    const struct config_key *keys; /* ends with a nullptr name */
    bool has_shorthand;            /* a plain value stands for the section's first key */

    /* Reports what is wrong and returns false, or fills in *target. */
    bool (*read)(struct reader *reader, const struct value_type *type, struct node *node, void *target);
};

/* The whole file. */
extern const struct value_type config_schema;

void config_schema_print(struct buffer *out);
