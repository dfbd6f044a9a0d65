/* Each mistake gives one error, at its place, with its cause. */
#include "config_support.h"

static void unknown_keys_get_the_nearest_spelling(void **)
{
    static const struct faulty_file files[] = {
        {WITH_TOP("wokers: 2"), "1:1: unknown key \"wokers\"; did you mean \"workers\"?"},
        {WITH_TOP("Access-Log: none"), "1:1: unknown key \"Access-Log\"; did you mean \"access_log\"?"},
        {WITH_ROUTE("retries: 2"), "1:10: unknown key \"retries\"; did you mean \"retry\"?"},
        {WITH_ROUTE("retry: {colour: red}"),
         "1:18: unknown key \"colour\"; the keys here are attempts, try_timeout, backoff, statuses, keyed_writes"},
        {WITH_TOP("limits: {x-note: 1}"), "1:10: unknown key \"x-note\"; the keys here are head, fields, head_timeout, "
                                          "client_idle, connections, streams"},
        {WITH_TOP("cache: none"),
         "1:1: unknown key \"cache\"; the keys here are name, workers, listen, admin, access_log, "
         "trusted_proxies, drain, deadline_headers, limits, tracing, receipt_store, upstreams, defaults, routes"},
        {WITH_TOP("name: a\n"
                  "name: b"),
         "2:1: the key \"name\" is repeated; it is first set on line 1"},
    };
    assert_all_faulty(files, COUNT_OF(files));
}

static void missing_keys_are_named(void **)
{
    static const struct faulty_file files[] = {
        {"name: a\n", "1:1: missing key \"listen\": the addresses to accept clients on\n"
                      "1:1: missing key \"upstreams\": the services that requests are sent to, by name\n"
                      "1:1: missing key \"routes\": which requests go to which upstream, and within what budget"},
        {WITH_ROUTES("{upstream: api}"),
         "1:9: missing key \"budget\": the total time for a request, set here or in defaults"},
        {WITH_UPSTREAM("health: {every: 1s}"), "1:27: missing key \"path\": what to ask each server for"},
        {WITH_ROUTES("[]"), "1:9: routes: needs at least one item"},
        {"upstreams: {}\n" LISTEN ROUTES, "1:12: upstreams: needs at least one upstream"},
    };
    assert_all_faulty(files, COUNT_OF(files));
}

static void one_mistake_gives_one_error(void **)
{
    static const struct faulty_file files[] = {
        {WITH_ROUTES("{upstream: api, budgte: 1s}"), "1:25: unknown key \"budgte\"; did you mean \"budget\"?"},
        {"upstream: {api: {servers: http://a}}\n" LISTEN ROUTES,
         "1:1: unknown key \"upstream\"; did you mean \"upstreams\"?"},
        {WITH_ROUTES("[{}, {}]\n"
                     "defaults: {upstream: api, budget: 500}"),
         "2:35: budget: needs a unit, such as 500ms or 500s"},
        {WITH_ROUTES("[{}, {}]\n"
                     "defaults: {upstream: api, budgt: 1s}"),
         "2:27: unknown key \"budgt\"; did you mean \"budget\"?"},
        {WITH_ROUTES("[{}, {}]\n"
                     "default: {upstream: api, budget: 1s}"),
         "2:1: unknown key \"default\"; did you mean \"defaults\"?"},
        {WITH_ROUTES("[{}, {}]\n"
                     "defaults: {upstream: apj, budget: 1s}"),
         "2:22: upstream: no upstream is named \"apj\"; did you mean \"api\"?"},
        {WITH_ROUTES("[{}, {}]\n"
                     "defaults: {upstream: api, budget: 2s, max_budget: 1s}"),
         "2:51: max_budget: 1s is below the budget of 2s"},
        {WITH_ROUTES("[{}, {}]\n"
                     "defaults: {upstream: api, budget: 1s, name: a}"),
         "2:45: name: belongs to one route, so it cannot be in defaults"},
        {"x-base: &base {upstream: api, bugdet: 1s, idle: 5}\n"
         "routes: [{<<: *base}, {<<: *base}, *base]\n" LISTEN UPSTREAMS,
         "1:31: unknown key \"bugdet\"; did you mean \"budget\"?\n"
         "1:49: idle: needs a unit, such as 5ms or 5s"},
        {WITH_ROUTES("{upstream: api, budget: none, first_byte: 5, idle: 1s}"),
         "1:51: first_byte: needs a unit, such as 5ms or 5s"},
        {WITH_ROUTES("{upstream: api, budget: \"${CURFEW_TEST_UNSET}\"}"),
         "1:33: the environment variable \"CURFEW_TEST_UNSET\" is not set, and has no default"},
        {WITH_SERVERS("htps://a, tls: {server_name: b}"),
         "1:28: servers: expected a URL that starts with http://, https://, h2c:// or unix:, but found \"htps://a\""},
    };
    assert_all_faulty(files, COUNT_OF(files));
}

static void all_errors_come_in_file_order(void **)
{
    static const struct faulty_file files[] = {
        {"routes:\n"
         "  - {upstream: web, budget: 1, mode: observ}\n"
         "upstreams:\n"
         "  api: {servers: http://a, margin: fast}\n"
         "listen: 8080\n",
         "2:16: upstream: no upstream is named \"web\"; did you mean \"api\"?\n"
         "2:29: budget: needs a unit, such as 1ms or 1s\n"
         "2:38: mode: expected enforce or observe, but found \"observ\"; did you mean \"observe\"?\n"
         "4:36: margin: expected a duration such as 250ms or 1.5s, but found \"fast\"\n"
         "5:9: listen: expected an address such as 127.0.0.1:8080, \"[::1]:8080\", :8080 or unix:/path, but found "
         "\"8080\""},
    };
    assert_all_faulty(files, COUNT_OF(files));
}

static void values_of_the_wrong_type_are_refused(void **)
{
    static const struct faulty_file files[] = {
        {WITH_ROUTE("idle: [1s]"), "1:16: idle: expected a duration such as 250ms or 1.5s, or none, but found a list"},
        {WITH_ROUTE("idle: noen"),
         "1:16: idle: expected a duration such as 250ms or 1.5s, or none, but found \"noen\"; did you mean \"none\"?"},
        {WITH_ROUTE("idle: -1s"), "1:16: idle: expected a duration such as 250ms or 1.5s, or none, but found \"-1s\""},
        {WITH_ROUTE("idle: 1 s"),
         "1:16: idle: expected a duration such as 250ms or 1.5s, or none, but found \"1\\u00a0s\""},
        {WITH_ROUTE("priority: hihg"),
         "1:20: priority: expected low, normal or high, but found \"hihg\"; did you mean \"high\"?"},
        {WITH_ROUTE("idempotent: 1"), "1:22: idempotent: expected true or false, but found \"1\""},
        {WITH_ROUTE("retry: 3"),
         "1:17: retry: expected a mapping such as {} or {attempts: 3}, or none, but found \"3\""},
        {WITH_ROUTE("retry: {statuses: [503, 200]}"),
         "1:34: statuses: expected a whole number from 400 to 599, but found \"200\""},
        {WITH_ROUTE("max_body: 10M"),
         "1:20: max_body: expected a size such as 64KiB or 10MB, or none, but found \"10M\""},
        {WITH_ROUTE("max_body: 1.5"),
         "1:20: max_body: expected a size such as 64KiB or 10MB, or none, but found \"1.5\""},
        {WITH_ROUTE("substitute: {body: null}"), "1:29: body: expected text in quotes, but found null"},
        {WITH_ROUTE("name: \"a\\nb\\e\""), "1:16: name: expected one line of 1 to 255 bytes, but found \"a\\nb\\x1b\""},
        {WITH_TOP("workers:"), "1:9: workers: expected a whole number from 1 to 1024, or auto, but found nothing"},
        {WITH_TOP("name: my proxy"),
         "1:7: name: expected a name of ASCII letters, digits, dots and dashes, but found \"my proxy\""},
        {WITH_TOP("access_log: off"),
         "1:13: access_log: expected the path of a file, or none, or stdout, but found \"off\""},
        {WITH_TOP("trusted_proxies: 10.0.0.0/33"),
         "1:18: trusted_proxies: expected an IP address, or a range such as 10.0.0.0/8, but found \"10.0.0.0/33\""},
        {WITH_TOP("tracing: {otlp: http://a, sample: nan}"),
         "1:35: sample: expected a number from 0 to 1, but found \"nan\""},
        {WITH_TOP("limits: {head: 2MiB}"), "1:16: head: must be at most 1024KiB"},
    };
    assert_all_faulty(files, COUNT_OF(files));
}

static void zero_is_refused_where_it_means_nothing(void **)
{
    static const struct faulty_file files[] = {
        {WITH_ROUTE("idle: 0"), "1:16: idle: must be at least 1ms; to turn it off, write none"},
        {WITH_ROUTE("min_budget: 999us"), "1:22: min_budget: must be at least 1ms"},
        {WITH_ROUTE("max_body: 0"), "1:20: max_body: must be at least 1B; to turn it off, write none"},
        {WITH_ROUTE("retry: {attempts: 0}"), "1:28: attempts: expected a whole number from 1 to 100, but found \"0\""},
        {WITH_UPSTREAM("concurrency: 0"),
         "1:32: concurrency: expected a whole number from 1 to 10000000, or none, or auto, but found \"0\""},
        {WITH_LISTEN("127.0.0.1:0"), "1:9: listen: the port must be from 1 to 65535"},
    };
    assert_all_faulty(files, COUNT_OF(files));
}

static void addresses_are_checked(void **)
{
    static const struct faulty_file files[] = {
        {WITH_LISTEN("example.com:80"), "1:9: listen: expected an address such as 127.0.0.1:8080, \"[::1]:8080\", "
                                        ":8080 or unix:/path, but found \"example.com:80\""},
        {WITH_LISTEN("[localhost:80, 127.0.0.1:80]"),
         "1:24: listen: 127.0.0.1:80 is already taken by the listener 127.0.0.1:80 on line 1"},
        {WITH_LISTEN("[127.0.0.1:80, {address: \":80\"}]"),
         "1:34: listen: 0.0.0.0:80 is already taken by the listener 127.0.0.1:80 on line 1"},
        {WITH_TOP("admin: localhost:8080"),
         "1:8: admin: 127.0.0.1:8080 is already taken by the listener 127.0.0.1:8080 on line 2"},
        {WITH_LISTEN("\"unix:\""), "1:9: listen: expected the path of a socket after unix:"},
        {WITH_LISTEN("{address: localhost:80, proxy_protocol: true}"),
         "1:49: proxy_protocol: needs trusted_proxies, which says who may send the header"},
        {WITH_SERVERS("http://a/v1"),
         "1:28: servers: a server's URL has no path or query, since requests keep their own; remove \"/v1\""},
        {WITH_SERVERS("\"http://a?b\""),
         "1:28: servers: a server's URL has no path or query, since requests keep their own; remove \"?b\""},
        {WITH_SERVERS("http://me:secret@a"), "1:28: servers: a URL cannot hold a user name or password"},
        {WITH_SERVERS("http://a:65536"), "1:28: servers: the port must be from 1 to 65535"},
        {WITH_SERVERS("http://10.0.1"),
         "1:28: servers: \"10.0.1\" is not a host name or an IP address, with an optional port"},
        {WITH_SERVERS("\"http://[a]\""),
         "1:28: servers: \"[a]\" is not a host name or an IP address, with an optional port"},
        {WITH_SERVERS("http://"), "1:28: servers: \"\" is not a host name or an IP address, with an optional port"},
        {WITH_UPSTREAM("host: a/b"),
         "1:25: host: expected a host with an optional port, or preserve, but found \"a/b\""},
        {WITH_UPSTREAM("health: {path: /a b}"), "1:34: path: expected a path such as /healthz, but found \"/a b\""},
        {WITH_UPSTREAM("tls: {server_name: a}"),
         "1:24: tls: has no effect, because no server of this upstream is https://"},
        {WITH_SERVERS("https://a, tls: {cert: a.pem}"), "1:51: cert: needs \"key\" beside it"},
    };
    assert_all_faulty(files, COUNT_OF(files));
}

static void headers_are_checked(void **)
{
    static const struct faulty_file files[] = {
        {WITH_ROUTE("set_headers: {X A: b}"),
         "1:24: set_headers: expected a header name such as X-Api-Key, but found \"X A\""},
        {WITH_ROUTE("set_headers: {A: \"b\\r\\nC: d\"}"),
         "1:27: set_headers: a header value cannot hold a line break or another control character"},
        {WITH_ROUTE("set_headers: {a: b, A: c}"), "1:30: set_headers: \"A\" is repeated; header names ignore case"},
        {WITH_ROUTE("set_headers: {host: a}"),
         "1:24: set_headers: Host cannot be set here; use the upstream's \"host\" key"},
        {WITH_ROUTE("set_response_headers: {Content-Length: 1}"),
         "1:33: set_response_headers: Content-Length cannot be set: it describes one connection or a message's "
         "framing"},
        {WITH_ROUTE("set_headers: {GRPC-Timeout: null}"),
         "1:24: set_headers: \"GRPC-Timeout\" cannot be set: curfew writes the time left in it"},
        {WITH_UPSTREAM("set_headers: {Expect-Within: 1}, send_headers: expect-within"),
         "1:33: set_headers: \"Expect-Within\" cannot be set: curfew writes the time left in it"},
        {WITH_TOP("deadline_headers: Expect-Withn"),
         "1:19: deadline_headers: \"Expect-Withn\" is not a known deadline header, so it needs {name: ..., format: "
         "...}; did you mean \"Expect-Within\"?"},
        {WITH_TOP("deadline_headers: {name: X-By, format: epoch}"),
         "1:40: format: expected ms, seconds, duration, epoch_ms, epoch_us or rfc3339, but found \"epoch\"; did you "
         "mean \"epoch_ms\"?"},
        {WITH_TOP("deadline_headers: {name: grpc-timeout, format: ms}"),
         "1:26: deadline_headers: grpc-timeout already has a meaning, which cannot be changed"},
        {WITH_TOP("deadline_headers: [Expect-Within, expect-within]"),
         "1:35: deadline_headers: \"Expect-Within\" is listed twice"},
    };
    assert_all_faulty(files, COUNT_OF(files));
}

static void matches_are_checked(void **)
{
    static const struct faulty_file files[] = {
        {WITH_ROUTE("match: {prefix: api}"), "1:26: prefix: expected a path that starts with /, but found \"api\""},
        {WITH_ROUTE("match: {prefix: /img*}"),
         "1:26: prefix: * stands for one whole segment, so it cannot be part of \"img*\""},
        {WITH_ROUTE("match: {path: \"/users/{id}\"}"), "1:24: path: write * for a segment that varies, not \"{id}\""},
        {WITH_ROUTE("match: {path: \"/a?b\"}"), "1:24: path: only the path is matched, so it cannot have a ? or a #"},
        {WITH_ROUTE("match: {path: /a/../b}"),
         "1:24: path: could never match, because a request with a . or .. segment is refused"},
        {WITH_ROUTE("match: {prefix: /a, path: /b}"), "1:36: path: cannot be used together with prefix"},
        {WITH_ROUTE("match: {host: a.*.com}"),
         "1:24: host: expected a host such as api.example.com or \"*.example.com\", but found \"a.*.com\""},
        {WITH_ROUTE("match: {methods: GET POST}"),
         "1:27: methods: expected a method such as GET, or a list such as [GET, HEAD], but found \"GET POST\""},
        {WITH_ROUTE("match: {headers: {A: null}}"), "1:31: headers: expected a header value, but found null"},
        {WITH_ROUTE("match: {headers: {Host: a}}"),
         "1:28: headers: Host cannot be matched here; use the match's \"host\" key"},
    };
    assert_all_faulty(files, COUNT_OF(files));
}

static void keys_of_a_route_must_agree(void **)
{
    static const struct faulty_file files[] = {
        {WITH_ROUTES("{upstream: api, budget: none}"),
         "1:33: budget: none needs first_byte and idle on the route on line 1, or a request could wait for ever"},
        {WITH_ROUTES("{upstream: api, budget: none, first_byte: 1s}"),
         "1:33: budget: none needs idle on the route on line 1, or a request could wait for ever"},
        {WITH_ROUTE("max_budget: 999ms"), "1:22: max_budget: 999ms is below the budget of 1s"},
        {WITH_ROUTES("{budget: 3s}\n"
                     "defaults: {upstream: api, max_budget: 2s}"),
         "1:18: budget: 3s is above the max_budget of 2s in defaults; set max_budget here"},
        {WITH_ROUTE("fallback: [spare, spare]"), "1:28: fallback: \"spare\" is listed twice"},
        {WITH_ROUTE("fallback: api"), "1:20: fallback: \"api\" is already this route's upstream"},
        {WITH_ROUTE("substitute: {status: 204, body: a}"), "1:42: body: a 204 response has none"},
        {WITH_ROUTES("[{name: a}, {name: a}]\n"
                     "defaults: {upstream: api, budget: 1s}"),
         "1:28: name: the route on line 1 is already named \"a\""},
        {WITH_ROUTES("\n"
                     "- &first {name: a, upstream: api, budget: 1s}\n"
                     "- {<<: *first}"),
         "3:3: name: the route on line 2 is already named \"a\""},
    };
    assert_all_faulty(files, COUNT_OF(files));
}

static void faulty_yaml_gets_advice(void **)
{
    static const struct faulty_file files[] = {
        {"# nothing\n", "1:1: the file is empty; it needs listen, upstreams and routes"},
        {"- a\n", "1:1: expected a mapping with listen, upstreams and routes, but found a list"},
        {"name: a\n"
         "---\n"
         "name: b\n",
         "2:1: a second YAML document starts here; a file holds only one"},
        {"limits:\n"
         "\thead: 1KiB\n",
         "2:1: invalid YAML: found character that cannot start any token; indent with spaces, not tabs, and put a "
         "value that starts with @, % or ` in quotes"},
        {"name: a\n"
         "  workers: 1\n",
         "2:10: invalid YAML: mapping values are not allowed in this context; check the indentation, and put a value "
         "that starts with [ or has \": \" in quotes"},
        {"listen: [::]:80\n", "1:10: invalid YAML: did not find expected node content; check the indentation, and put "
                              "a value that starts with [ or has \": \" in quotes"},
        {"host: *.example.com\n", "1:8: invalid YAML: did not find expected alphabetic or numeric character; put a "
                                  "value that starts with * in quotes"},
        {"listen: [${ADDRESS}]\n", "1:11: invalid YAML: did not find expected ',' or ']'; inside [] or {}, put a value "
                                   "that has ${...} in quotes"},
        {"name: \"a\n"
         "\n",
         "3:1: invalid YAML: found unexpected end of stream while scanning a quoted scalar from line 1"},
        {"```yaml\n"
         "name: a\n"
         "```\n",
         "1:1: invalid YAML: remove the ``` lines, which belong to Markdown"},
        {"name: a\n"
         "workers: 1\n",
         "1:6: invalid YAML: this is a no-break space (U+00A0); type a plain space"},
        {"name: *a\n", "1:7: the alias \"a\" has no anchor before it"},
        {"x-a: &a [*a]\n", "1:10: the alias \"a\" is inside its own anchor"},
        {"<<: 1\n", "1:1: << needs a mapping or a list of them, such as <<: *base"},
        {"[a]: 1\n", "1:1: a key must be plain text, not a list or a mapping"},
        {WITH_TOP("name: !env NAME"), "1:7: the tag \"!env\" is not supported"},
        {WITH_TOP("name: ${A:b}"), "1:7: expected ${NAME} or ${NAME:-default}; for a literal ${ write $${"},
        {WITH_TOP("name: ${A:-${B}}"), "1:7: expected ${NAME} or ${NAME:-default}; for a literal ${ write $${"},
        {WITH_TOP("name: ${A"), "1:7: expected ${NAME} or ${NAME:-default}; for a literal ${ write $${"},
    };
    assert_all_faulty(files, COUNT_OF(files));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_keys_get_the_nearest_spelling),
        cmocka_unit_test(missing_keys_are_named),
        cmocka_unit_test(one_mistake_gives_one_error),
        cmocka_unit_test(all_errors_come_in_file_order),
        cmocka_unit_test(values_of_the_wrong_type_are_refused),
        cmocka_unit_test(zero_is_refused_where_it_means_nothing),
        cmocka_unit_test(addresses_are_checked),
        cmocka_unit_test(headers_are_checked),
        cmocka_unit_test(matches_are_checked),
        cmocka_unit_test(keys_of_a_route_must_agree),
        cmocka_unit_test(faulty_yaml_gets_advice),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
