/* The larger parts of a file. Each source file holds its tables of keys, and the rules between those keys. */
#pragma once

#include "reader.h"

extern const struct value_type listeners_type;
extern const struct value_type admin_type; /* stores a struct address, of no family for `none` */
extern const struct value_type match_type; /* stores a struct match_config */

/* These store into the struct config. */
extern const struct value_type upstreams_type;
extern const struct value_type route_defaults_type;
extern const struct value_type routes_type;

/* Both store pointers to upstreams. */
extern const struct value_type upstream_name_type;
extern const struct value_type upstream_names_type;

/* Names the routes that have no name, and builds the route table. */
bool index_routes(struct reader *reader, struct node *list);

/* Appends a form of the match that people can read, such as "GET api.example.com/users". */
void describe_match(const struct match_config *match, struct buffer *out);
