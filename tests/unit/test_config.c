/* What a valid file means. */
#include <stdlib.h>

#include "config_support.h"

static void a_minimal_file_gets_every_default(void **)
{
    struct config *config = load_valid(LISTEN UPSTREAMS ROUTES);
    assert_text_equal(config->name, "curfew");
    assert_int_equal(config->workers, 0);
    assert_false(config->has_admin || config->tracing.enabled);
    assert_int_equal(config->access_log, ACCESS_LOG_STDOUT);
    assert_duration_equal(config->drain, "5s");
    assert_int_equal(config->deadline_headers.count, 3);
    assert_int_equal(config->limits.head, 65536);
    assert_int_equal(config->limits.fields, 256);
    assert_duration_equal(config->limits.head_timeout, "10s");
    assert_duration_equal(config->limits.client_idle, "75s");
    assert_int_equal(config->limits.connections, 0);
    assert_int_equal(config->limits.streams, 128);

    const struct listener_config *listener = config->listen.items;
    assert_false(listener->wait_on_half_close || listener->proxy_protocol || listener->tls);

    const struct upstream_config *upstream = &config->upstreams.items[1];
    assert_text_equal(upstream->name, "spare");
    assert_int_equal(upstream->index, 1);
    assert_int_equal(upstream->servers.items[0].weight, 1);
    assert_duration_equal(upstream->margin, "10ms");
    assert_duration_equal(upstream->connect_timeout, "2s");
    assert_duration_equal(upstream->pool_idle, "4s");
    assert_int_equal(upstream->concurrency.mode, CONCURRENCY_AUTO);
    assert_text_equal(upstream->host, "");
    assert_false(upstream->tls || upstream->health.enabled || upstream->trust_delivery);
    config_free(config);
}

static void a_minimal_route_gets_every_default(void **)
{
    struct config *config = load_valid(LISTEN UPSTREAMS ROUTES);
    const struct route_config *route = config->routes.items;
    assert_ptr_equal(route->upstream, &config->upstreams.items[0]);
    assert_duration_equal(route->budget.budget, "1s");
    assert_duration_equal(route->budget.max_budget, "1s");
    assert_duration_equal(route->budget.min_budget, "1ms");
    assert_duration_equal(route->budget.reply_margin, "5ms");
    assert_duration_equal(route->caller_timeout, "none");
    assert_duration_equal(route->first_byte, "none");
    assert_duration_equal(route->idle, "none");
    assert_duration_equal(route->tunnel_idle, "10m");
    assert_duration_equal(route->finish_within, "none");
    assert_int_equal(route->max_body, NO_SIZE_LIMIT);
    assert_false(route->observe || route->strip_prefix || route->server_timing || route->idempotent);
    assert_false(route->retry.enabled || route->substitute.enabled);
    assert_int_equal(route->retry.attempts, 1);
    assert_duration_equal(route->retry.try_timeout, "none");
    for (unsigned status = 0; status < 600; status++)
        assert_int_equal(status_set_has(&route->retry.statuses, status),
                         status == 429 || (status >= 502 && status <= 504));
    assert_int_equal(route->hedge.mode, HEDGE_NONE);
    assert_int_equal(route->priority, PRIORITY_NORMAL);
    config_free(config);
}

static void top_level_keys_reach_their_members(void **)
{
    struct config *config = load_valid(
        WITH_TOP("name: edge-1\nworkers: 3\nadmin: localhost:9901\naccess_log: none\ndrain: 0s\n"
                 "trusted_proxies: [10.0.0.0/8, \"::1\"]\ntracing: {otlp: \"https://collector/\", sample: 0.25}\n"
                 "limits: {head: 8KiB, fields: 9, head_timeout: 1s, client_idle: 2s, connections: 11, streams: 12}"));
    assert_text_equal(config->name, "edge-1");
    assert_int_equal(config->workers, 3);
    assert_true(config->has_admin);
    assert_string_equal(address_format(&config->admin).string, "127.0.0.1:9901");
    assert_int_equal(config->access_log, ACCESS_LOG_NONE);
    assert_duration_equal(config->drain, "0ms");
    assert_int_equal(config->trusted_proxies.items[1].prefix_bits, 128);
    assert_true(config->tracing.enabled && config->tracing.tls && config->tracing.sample == 0.25);
    assert_text_equal(config->tracing.path, "/v1/traces");
    assert_int_equal(config->limits.head, 8192);
    assert_int_equal(config->limits.fields, 9);
    assert_duration_equal(config->limits.head_timeout, "1s");
    assert_duration_equal(config->limits.client_idle, "2s");
    assert_int_equal(config->limits.connections, 11);
    assert_int_equal(config->limits.streams, 12);
    config_free(config);
}

static void upstream_keys_reach_their_members(void **)
{
    struct config *config = load_valid(
        WITH_UPSTREAM("margin: 0ms, connect_timeout: 1m30s, pool_idle: 500 ms, concurrency: 7, host: b:81, tls: {}, "
                      "set_headers: {X-Key: \" k \", Cookie: ~}, pass_headers: authorization, health: {path: /up}, "
                      "trust_delivery: yes"));
    const struct upstream_config *upstream = config->upstreams.items;
    assert_duration_equal(upstream->margin, "0ms");
    assert_duration_equal(upstream->connect_timeout, "90s");
    assert_duration_equal(upstream->pool_idle, "500ms");
    assert_int_equal(upstream->concurrency.mode, CONCURRENCY_FIXED);
    assert_int_equal(upstream->concurrency.limit, 7);
    assert_text_equal(upstream->host, "b:81");
    assert_string_equal(upstream->set_headers.items[0].value.data, "k");
    assert_true(!upstream->set_headers.items[0].remove && upstream->set_headers.items[1].remove);
    assert_int_equal(upstream->pass_headers.items[0].id, FIELD_AUTHORIZATION);
    assert_true(upstream->health.enabled && upstream->trust_delivery);
    assert_text_equal(upstream->health.path, "/up");
    assert_duration_equal(upstream->health.every, "2s");
    config_free(config);
}

static void route_keys_reach_their_members(void **)
{
    struct config *config = load_valid(
        WITH_ROUTE("max_budget: 2s, min_budget: 3ms, reply_margin: 4ms, caller_timeout: 5s, first_byte: 6s, idle: 7s, "
                   "tunnel_idle: none, finish_within: 9s, mode: observe, hedge: 10ms, fallback: spare, priority: high, "
                   "retry: {attempts: 3, try_timeout: 11ms, backoff: 12ms, statuses: 500, keyed_writes: true}, "
                   "substitute: {body: \"null\"}, set_response_headers: {grpc-timeout: null}"));
    const struct route_config *route = config->routes.items;
    assert_duration_equal(route->budget.max_budget, "2s");
    assert_duration_equal(route->budget.min_budget, "3ms");
    assert_duration_equal(route->budget.reply_margin, "4ms");
    assert_duration_equal(route->caller_timeout, "5s");
    assert_duration_equal(route->first_byte, "6s");
    assert_duration_equal(route->idle, "7s");
    assert_duration_equal(route->tunnel_idle, "none");
    assert_duration_equal(route->finish_within, "9s");
    assert_int_equal(route->max_body, 1 << 20);
    assert_true(route->observe && route->retry.enabled && route->retry.keyed_writes && route->substitute.enabled);
    assert_int_equal(route->hedge.mode, HEDGE_FIXED);
    assert_duration_equal(route->hedge.delay, "10ms");
    assert_ptr_equal(route->fallback.items[0], &config->upstreams.items[1]);
    assert_int_equal(route->priority, PRIORITY_HIGH);
    assert_int_equal(route->retry.attempts, 3);
    assert_duration_equal(route->retry.try_timeout, "11ms");
    assert_duration_equal(route->retry.backoff, "12ms");
    assert_true(status_set_has(&route->retry.statuses, 500) && !status_set_has(&route->retry.statuses, 503));
    assert_int_equal(route->substitute.status, 200);
    assert_text_equal(route->substitute.body, "null");
    assert_int_equal(route->set_response_headers.count, 1);
    assert_int_equal(route->set_headers.count, 0);
    config_free(config);
}

static void sizes_have_decimal_and_binary_units(void **)
{
    static const struct {
        const char *yaml;
        uint64_t bytes;
    } cases[] = {
        {WITH_ROUTE("max_body: 100"), 100},
        {WITH_ROUTE("max_body: 2kB"), 2000},
        {WITH_ROUTE("max_body: 2 KiB"), 2048},
        {WITH_ROUTE("max_body: 1.5MiB"), 1572864},
        {WITH_ROUTE("max_body: 4.35MB"), 4350000},
        {WITH_ROUTE("max_body: 8GiB"), UINT64_C(8) << 30},
        {WITH_ROUTE("max_body: 5B, finish_within: 1m"), 5},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config *config = load_valid(cases[i].yaml);
        assert_int_equal(config->routes.items[0].max_body, cases[i].bytes);
        config_free(config);
    }
}

static void automatic_drain_outlasts_the_longest_request(void **)
{
    static const char *const cases[][2] = {
        {WITH_ROUTES("{upstream: api, budget: 20s}"), "20s"},
        {WITH_ROUTE("max_budget: 30s"), "30s"},
        {WITH_ROUTE("finish_within: 2m"), "2m"},
        {WITH_ROUTE("finish_within: 1h"), "5m"},
        {WITH_ROUTES("{upstream: api, budget: none, first_byte: 1s, idle: 1s}"), "5m"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config *config = load_valid(cases[i][0]);
        assert_duration_equal(config->drain, cases[i][1]);
        config_free(config);
    }
}

static void listen_takes_every_form_of_address(void **)
{
    static const char *const expected[] = {"0.0.0.0:1", "[::]:1", "127.0.0.1:2", "unix:/a", "unix:/b", "10.0.0.1:3"};
    struct config *config = load_valid(WITH_LISTEN("\n- :1\n- \"[::]:1\"\n- localhost:2\n- unix:/a\n- unix:///b\n"
                                                   "- {address: 10.0.0.1:3, half_close: wait, proxy_protocol: true}\n"
                                                   "trusted_proxies: 10.0.0.2"));
    assert_int_equal(config->listen.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(address_format(&config->listen.items[i].address).string, expected[i]);
    assert_true(config->listen.items[5].wait_on_half_close && config->listen.items[5].proxy_protocol);
    config_free(config);
}

static void server_urls_are_taken_apart(void **)
{
    static const struct {
        enum scheme scheme;
        uint16_t port;
        const char *host, *authority, *address;
    } expected[] = {
        {SCHEME_HTTP, 80, "db_1.internal", "db_1.internal", nullptr},
        {SCHEME_HTTPS, 443, "10.0.0.1", "10.0.0.1", "10.0.0.1:443"},
        {SCHEME_H2C, 50051, "::1", "[::1]:50051", "[::1]:50051"},
        {SCHEME_HTTP, 0, "localhost", "localhost", "unix:/run/a"},
    };
    struct config *config = load_valid(WITH_SERVERS(
        "[http://db_1.internal/, HTTPS://10.0.0.1, \"h2c://[::1]:50051\", {url: unix:/run/a, weight: 5}]"));
    const struct upstream_config *upstream = config->upstreams.items;
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const struct location *location = &upstream->servers.items[i].location;
        assert_int_equal(location->scheme, expected[i].scheme);
        assert_int_equal(location->port, expected[i].port);
        assert_string_equal(location->host.data, expected[i].host);
        assert_string_equal(location->authority.data, expected[i].authority);
        assert_int_equal(location->needs_lookup, !expected[i].address);
        if (expected[i].address)
            assert_string_equal(address_format(&location->address).string, expected[i].address);
    }
    assert_int_equal(upstream->servers.items[3].weight, 5);
    assert_non_null(upstream->tls);
    config_free(config);
}

static void deadline_headers_are_known_or_described(void **)
{
    struct config *config =
        load_valid("deadline_headers: [grpc-timeout, expect-within, {name: X-By, format: epoch_us}]\n" WITH_UPSTREAM(
            "send_headers: [Request-Timeout-Ms, x-by, grpc-timeout]"));
    struct deadline_headers read = config->deadline_headers, sent = config->upstreams.items[0].send_headers;
    assert_int_equal(read.count, 5);
    assert_text_equal(read.items[3].name.text, "Expect-Within");
    assert_true(read.items[3].format == DEADLINE_SECONDS && read.items[3].malformed_is_dropped);
    assert_true(read.items[4].format == DEADLINE_EPOCH_US && !read.items[4].malformed_is_dropped);
    assert_int_equal(sent.count, 2);
    assert_int_equal(sent.items[0].format, DEADLINE_EPOCH_US);
    assert_int_equal(sent.items[1].format, DEADLINE_GRPC);
    config_free(config);
}

static void a_routes_own_key_replaces_the_default_whole(void **)
{
    struct config *config = load_valid(WITH_ROUTES(
        "[{}, {match: {path: /b}, budget: 3s, retry: {}, set_headers: {B: b}, upstream: spare},\n"
        " {match: {path: /c}, retry: none}]\n"
        "defaults: {upstream: api, budget: 2s, retry: {attempts: 5}, set_headers: {A: a}, fallback: spare}"));
    const struct route_config *routes = config->routes.items;
    assert_duration_equal(routes[0].budget.max_budget, "2s");
    assert_duration_equal(routes[1].budget.max_budget, "3s");
    assert_int_equal(routes[0].retry.attempts, 5);
    assert_int_equal(routes[1].retry.attempts, 2);
    assert_int_equal(routes[2].retry.attempts, 1);
    assert_int_equal(routes[1].set_headers.count, 1);
    assert_text_equal(routes[1].set_headers.items[0].name.text, "B");
    assert_int_equal(routes[1].fallback.count, 0);
    assert_int_equal(routes[2].fallback.count, 1);
    assert_int_equal(routes[2].index, 2);
    config_free(config);
}

static void merges_prefer_own_keys_and_then_earlier_sources(void **)
{
    struct config *config =
        load_valid("x-a: &a {budget: 1s, idle: &short 2s}\n"
                   "x-b: &b {budget: 3s, idle: 4s, upstream: api, first_byte: *short}\n" WITH_ROUTES(
                       "{budget: 5s, <<: [*a, *b]}"));
    assert_duration_equal(config->routes.items[0].budget.budget, "5s");
    assert_duration_equal(config->routes.items[0].idle, "2s");
    assert_duration_equal(config->routes.items[0].first_byte, "2s");
    config_free(config);
}

static void variables_expand_once_and_stay_text(void **)
{
    static const char *const expected[] = {"a: [${B}]!", "x:y", "", "used", "${CURFEW_TEST_SET} $1 $$", "null"};
    setenv("CURFEW_TEST_SET", "a: [${B}]", 1);
    setenv("CURFEW_TEST_EMPTY", "", 1);
    struct config *config = load_valid(WITH_ROUTES("\n  upstream: api\n  budget: ${CURFEW_TEST_UNSET:-7}s\n"
                                                   "  set_headers:\n"
                                                   "    A: ${CURFEW_TEST_SET:-unused}!\n"
                                                   "    B: ${CURFEW_TEST_UNSET:-x:y}\n"
                                                   "    C: ${CURFEW_TEST_EMPTY}\n"
                                                   "    D: ${CURFEW_TEST_EMPTY:-used}\n"
                                                   "    E: $${CURFEW_TEST_SET} $1 $$\n"
                                                   "    F: ${CURFEW_TEST_UNSET:-null}"));
    const struct route_config *route = config->routes.items;
    assert_duration_equal(route->budget.budget, "7s");
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_text_equal(route->set_headers.items[i].value, expected[i]);
        assert_false(route->set_headers.items[i].remove);
    }
    config_free(config);
}

static void relative_paths_start_at_the_files_folder(void **)
{
    struct config *config =
        load_valid_at(TEXT("access_log: logs/a\nlisten: unix:in\nupstreams: {api: {servers: unix:../out}}\n" ROUTES),
                      "/etc/c/a.yaml");
    assert_int_equal(config->access_log, ACCESS_LOG_FILE);
    assert_text_equal(config->access_log_path, "/etc/c/logs/a");
    assert_string_equal(config->listen.items[0].address.local.sun_path, "/etc/c/in");
    assert_string_equal(config->upstreams.items[0].servers.items[0].location.address.local.sun_path, "/etc/c/../out");
    config_free(config);
}

static void routes_get_readable_and_unique_names(void **)
{
    static const char *const expected[] = {"/", "GET,PUT a.com/b/* +X-Key", "/c #3", "/c", "/c #2", "/c #4"};
    struct config *config = load_valid(
        WITH_ROUTES("\n- {}\n- match: {host: A.com, path: /b/*, methods: [get, PUT], headers: {X-Key: secret}}\n"
                    "- match: {prefix: /c}\n- {name: /c, match: {path: /d}}\n- {name: \"/c #2\", match: {path: /e}}\n"
                    "- match: {path: /c}\ndefaults: {upstream: api, budget: 1s}"));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(config->routes.items[i].name.data, expected[i]);
    config_free(config);
}

static void a_section_with_every_line_commented_out_is_empty(void **)
{
    struct config *config = load_valid(WITH_TOP("limits:\n  # fields: 1\ndefaults:\ntrusted_proxies:"));
    assert_int_equal(config->limits.fields, 256);
    assert_int_equal(config->trusted_proxies.count, 0);
    config_free(config);
}

static void settings_remember_where_they_were_written(void **)
{
    struct config *config = load_valid(WITH_ROUTE("idle: 1s") "defaults: {retry: {attempts: 3}}\n");
    const struct node *route = config->routes.items[0].source;
    struct position own = source_position(source_find(route, "idle"));
    struct position inherited = source_position(source_find(route, "retry.attempts"));
    assert_true(own.line == 1 && own.column == 16);
    assert_true(inherited.line == 4 && inherited.column == 30);
    assert_null(source_find(route, "retry.backoff"));
    assert_null(source_find(route, "substitute.status"));
    config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_minimal_file_gets_every_default),
        cmocka_unit_test(a_minimal_route_gets_every_default),
        cmocka_unit_test(top_level_keys_reach_their_members),
        cmocka_unit_test(upstream_keys_reach_their_members),
        cmocka_unit_test(route_keys_reach_their_members),
        cmocka_unit_test(sizes_have_decimal_and_binary_units),
        cmocka_unit_test(automatic_drain_outlasts_the_longest_request),
        cmocka_unit_test(listen_takes_every_form_of_address),
        cmocka_unit_test(server_urls_are_taken_apart),
        cmocka_unit_test(deadline_headers_are_known_or_described),
        cmocka_unit_test(a_routes_own_key_replaces_the_default_whole),
        cmocka_unit_test(merges_prefer_own_keys_and_then_earlier_sources),
        cmocka_unit_test(variables_expand_once_and_stay_text),
        cmocka_unit_test(relative_paths_start_at_the_files_folder),
        cmocka_unit_test(routes_get_readable_and_unique_names),
        cmocka_unit_test(a_section_with_every_line_commented_out_is_empty),
        cmocka_unit_test(settings_remember_where_they_were_written),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
