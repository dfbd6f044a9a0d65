/* The readers of each format, and what they share. Each returns nullptr, or why the line cannot be read. */
#pragma once

#include "curfew/advice/log_line.h"

#define UNKNOWN_FORMAT "it is not in curfew's, nginx's or HAProxy's format"

/* From the opening brace on. */
const char *read_json_line(struct log_parser *parser, struct text line, struct log_entry *entry);

/* From the request's opening quote on. */
const char *read_nginx_line(struct text rest, struct log_entry *entry);

/* From just after the date on. */
const char *read_haproxy_line(struct text rest, struct log_entry *entry);

/* "2026-03-01T09:30:00.250Z", "01/Mar/2026:09:30:00 +0100" or "01/Mar/2026:09:30:00.250". Zero for anything else. */
struct wall_time read_log_time(struct log_parser *parser, struct text text);

/* "GET /path?query HTTP/1.1". Anything else leaves the path empty. */
void read_request_line(struct text line, struct log_entry *entry);

/* For a proxy that logs nothing better. */
enum log_outcome outcome_of_status(uint64_t status);
