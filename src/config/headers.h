/* The types of settings that name header fields. */
#pragma once

#include "reader.h"

constexpr int MOST_HEADERS_MATCHED = 16;

extern const struct value_type field_value_type; /* stores a text */
extern const struct value_type field_names_type;

/* These store a struct header_settings. */
extern const struct value_type header_settings_type;
extern const struct value_type header_conditions_type;

/* These store a struct deadline_headers. */
extern const struct value_type read_deadline_headers_type;
extern const struct value_type sent_deadline_headers_type;

/* Checks the section's own set_headers, once every deadline header of the file is known. */
void check_sets_no_deadline_header(struct reader *reader, const struct node *section);
