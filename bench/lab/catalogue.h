/* The data files: scenarios, and the proxies that they run against. Every function says what is wrong. */
#pragma once

#include <jansson.h>

#include "curfew/base/buffer.h"
#include "settings.h"

/* The folder that holds this program. To be released with free(). */
char *catalogue_program_folder(void);

/* Proxies by name, each with the text of its "template". nullptr on error. */
json_t *catalogue_proxies(void);

/*
 * An array of checked scenarios, each with "cases" and "windows". A name is that of a bundled scenario, of a
 * bundled group or of a file; with none, they are all that are bundled. nullptr on error.
 */
json_t *catalogue_scenarios(const struct string_list *names, const json_t *proxies);

/* Empty if there is no such string. */
const char *string_of(const json_t *object, const char *key);
