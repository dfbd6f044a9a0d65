/* Loads configurations from strings. */
#pragma once

#include "curfew/config/load.h"
#include "testing.h"

/* A file is LISTEN, UPSTREAMS and ROUTES. Each macro below changes one of them, and puts it on the first line. */
#define LISTEN "listen: 127.0.0.1:8080\n"
#define UPSTREAMS "upstreams: {api: {servers: http://127.0.0.1:9000}, spare: {servers: http://127.0.0.1:9001}}\n"
#define ROUTES "routes: {upstream: api, budget: 1s}\n"

#define WITH_TOP(lines) lines "\n" LISTEN UPSTREAMS ROUTES
#define WITH_LISTEN(value) "listen: " value "\n" UPSTREAMS ROUTES
#define WITH_SERVERS(value) "upstreams: {api: {servers: " value "}}\n" LISTEN ROUTES
#define WITH_UPSTREAM(keys) "upstreams: {api: {" keys ", servers: http://a}}\n" LISTEN ROUTES
#define WITH_ROUTES(value) "routes: " value "\n" LISTEN UPSTREAMS
#define WITH_ROUTE(keys) WITH_ROUTES("{" keys ", upstream: api, budget: 1s}")

struct faulty_file {
    const char *yaml;
    const char *errors; /* each line without its "FILE:", and the last without its newline */
};

/* These two fail the test on any error. */
struct config *load_valid(const char *yaml);
struct config *load_valid_at(struct text yaml, const char *path);

void assert_errors_at(struct text yaml, const char *path, const char *errors);
void assert_all_faulty(const struct faulty_file *files, size_t count);

#define assert_duration_equal(actual, expected) assert_string_equal(duration_format(actual).string, expected)
