/* What wrk or h2load says when it ends. */
#pragma once

#include <stdint.h>

struct client_report {
    uint64_t responses, error_responses, failures;
};

/* All zeroes if the file holds no report. */
struct client_report client_report_read(const char *path);
