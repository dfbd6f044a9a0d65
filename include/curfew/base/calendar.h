/* Wall time as text, always in UTC. */
#pragma once

#include "curfew/base/text.h"
#include "curfew/base/time.h"

struct date_string {
    char string[32];
};

/* "2026-03-01T09:30:00.250Z", rounded down. The result points into *storage. */
struct text calendar_format_rfc3339(struct wall_time time, struct date_string *storage);

/* "Sun, 01 Mar 2026 09:30:00 GMT". The result points into *storage. */
struct text calendar_format_http(struct wall_time time, struct date_string *storage);

/* Dates that a wall_time cannot hold saturate. */
bool calendar_parse_rfc3339(struct text text, struct wall_time *time);
bool calendar_parse_http(struct text text, struct wall_time *time);
