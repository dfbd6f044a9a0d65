/* Results as words, for the terminal and the report alike. A table is an array of arrays of strings, headings first. */
#pragma once

#include <jansson.h>

/* The first column is for labels, and the rest for figures. */
json_t *table_of_scenario(const json_t *result);

/* Each cost of curfew beside the best peer's. Only headings if there are none. */
json_t *table_of_costs(const json_t *results);

/* Sentences on the rows that have no figures, and on the claims. */
json_t *notes_of_scenario(const json_t *result);

/* Takes the table. */
void table_print(json_t *table);
