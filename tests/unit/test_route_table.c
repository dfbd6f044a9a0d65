#include <stdio.h>

#include "config_support.h"
#include "curfew/config/route_table.h"

struct rule {
    const char *name, *match;
};

struct lookup {
    const char *request; /* "METHOD authority target name:value..." */
    const char *route;   /* nullptr for none */
    size_t segments;
};

static struct head *make_request(const char *description)
{
    struct text rest = text_from_string(description);
    struct head *head = head_new();
    head_set_part(head, HEAD_METHOD, text_cut(&rest, ' '));
    head_set_part(head, HEAD_AUTHORITY, text_cut(&rest, ' '));
    head_set_part(head, HEAD_TARGET, text_cut(&rest, ' '));
    while (rest.length) {
        struct text value = text_cut(&rest, ' ');
        struct text name = text_cut(&value, ':');
        head_add_named(head, field_name_of(name), value);
    }
    return head;
}

static void assert_lookup(const struct config *config, struct lookup lookup)
{
    struct head *request = make_request(lookup.request);
    struct route_choice choice = route_table_find(config->route_table, request);
    head_free(request);
    const char *actual = choice.route ? choice.route->name.data : "nothing";
    if (strcmp(actual, lookup.route ? lookup.route : "nothing") != 0 || choice.matched_segments != lookup.segments)
        fail_msg("%s found %s with %zu segments", lookup.request, actual, choice.matched_segments);
}

static struct config *load_rules(const struct rule *rules, size_t count, bool reversed)
{
    struct buffer yaml = {};
    buffer_append(&yaml, TEXT(LISTEN UPSTREAMS "defaults: {upstream: api, budget: 1s}\nroutes:\n"));
    for (size_t i = 0; i < count; i++) {
        const struct rule *rule = &rules[reversed ? count - 1 - i : i];
        buffer_printf(&yaml, "- {name: %s, match: {%s}}\n", rule->name, rule->match);
    }
    struct config *config = load_valid_at(buffer_text(&yaml), "test.yaml");
    buffer_clear(&yaml);
    return config;
}

static void assert_in_any_order(const struct rule *rules, size_t rule_count, const struct lookup *lookups, size_t count)
{
    for (int reversed = 0; reversed <= 1; reversed++) {
        struct config *config = load_rules(rules, rule_count, reversed);
        for (size_t i = 0; i < count; i++)
            assert_lookup(config, lookups[i]);
        config_free(config);
    }
}

static void exact_paths_beat_the_longest_prefix(void **)
{
    static const struct rule rules[] = {
        {"api", "prefix: /api"}, {"users", "prefix: /api/users/"}, {"list", "path: /api/users"}, {"home", "path: /"}};
    static const struct lookup lookups[] = {
        {"GET h /api", "api", 1},           {"GET h /api/x/users", "api", 1},   {"GET h /api?/users", "api", 1},
        {"GET h /apiary", nullptr, 0},      {"GET h /API", nullptr, 0},         {"GET h /api/users", "list", 2},
        {"GET h //api//users/", "list", 2}, {"GET h /api/users/7", "users", 2}, {"GET h /?a", "home", 0},
        {"OPTIONS h *", "home", 0},
    };
    assert_in_any_order(rules, COUNT_OF(rules), lookups, COUNT_OF(lookups));
}

static void a_wildcard_is_one_segment_and_loses_only_to_an_equal(void **)
{
    static const struct rule rules[] = {
        {"any", "prefix: /u/*"},       {"me", "prefix: /u/me"},         {"export", "prefix: /u/*/export"},
        {"photo", "path: /*/*/photo"}, {"deep", "prefix: /u/me/photo"}, {"left", "path: /a/*"},
        {"right", "path: /*/b"},
    };
    static const struct lookup lookups[] = {
        {"GET h /u", nullptr, 0},          {"GET h /u/7/x/export", "any", 2},
        {"GET h /u/me/x", "me", 2},        {"GET h /u/me/export/1", "export", 3},
        {"GET h /u/me/photo", "photo", 3}, {"GET h /u/me/photo/1", "deep", 3},
        {"GET h /a/b", "left", 2},         {"GET h /c/b", "right", 2},
    };
    assert_in_any_order(rules, COUNT_OF(rules), lookups, COUNT_OF(lookups));
}

static void only_encodings_that_mean_the_same_are_equal(void **)
{
    static const struct rule rules[] = {
        {"admin", "prefix: /admin/x"}, {"slash", "prefix: /a%2fb"}, {"menu", "prefix: /café"}, {"star", "path: /%2A"}};
    static const struct lookup lookups[] = {
        {"GET h /%61dmin/%78", "admin", 2}, {"GET h /admin%2Fx", nullptr, 0}, {"GET h /%2561dmin/x", nullptr, 0},
        {"GET h /a%2Fb", "slash", 1},       {"GET h /a/b", nullptr, 0},       {"GET h /caf%C3%a9", "menu", 1},
        {"GET h /%2a", "star", 1},          {"GET h /%", nullptr, 0},
    };
    assert_in_any_order(rules, COUNT_OF(rules), lookups, COUNT_OF(lookups));
}

static void hosts_come_first_and_fall_through(void **)
{
    static const struct rule rules[] = {
        {"exact", "host: [A.Shop.com:443, b.org., \"[::1]\"], prefix: /a"},
        {"shop", "host: \"*.shop.com\", methods: GET"},
        {"com", "host: \"*.com\", prefix: /a/b"},
        {"none", "path: /a/b"},
    };
    static const struct lookup lookups[] = {
        {"GET a.shop.com /a/b", "exact", 1},
        {"GET a.SHOP.com.:8080 /a", "exact", 1},
        {"GET b.org /a", "exact", 1},
        {"GET [::1]:80 /a", "exact", 1},
        {"GET a.shop.com /z", "shop", 0},
        {"GET x.y.shop.com /a/b", "shop", 0},
        {"PUT x.shop.com /a/b", "com", 2},
        {"GET shop.com /a/b", "com", 2},
        {"GET myshop.com /z", nullptr, 0},
        {"GET c.org /a/b", "none", 2},
        {"GET  /a/b", "none", 2},
    };
    assert_in_any_order(rules, COUNT_OF(rules), lookups, COUNT_OF(lookups));
}

static void methods_come_before_headers_and_both_yield_to_a_shorter_prefix(void **)
{
    static const struct rule rules[] = {
        {"root", ""},
        {"write", "prefix: /a, methods: [post, PUT]"},
        {"blue-write", "prefix: /a, methods: PUT, headers: {Tenant: blue}"},
        {"blue", "prefix: /a, headers: {Tenant: blue}"},
        {"both", "prefix: /a, headers: {tenant: blue, Cookie: b}"},
    };
    static const struct lookup lookups[] = {
        {"GET h /a", "root", 0},
        {"POST h /a Tenant:blue", "write", 1},
        {"PUT h /a Tenant:blue", "blue-write", 1},
        {"PUT h /a Tenant:red", "write", 1},
        {"GET h /a TENANT:blue", "blue", 1},
        {"GET h /a Tenant:Blue", "root", 0},
        {"GET h /a Tenant:red Tenant:blue Tenant:blue", "blue", 1},
        {"GET h /a Tenant:blue Cookie:b", "both", 1},
        {"GET h /a Cookie:b", "root", 0},
    };
    assert_in_any_order(rules, COUNT_OF(rules), lookups, COUNT_OF(lookups));
}

static void file_order_breaks_ties(void **)
{
    static const struct rule rules[] = {{"a", "headers: {A: 1}"},
                                        {"b", "headers: {B: 1}"},
                                        {"c", "methods: [PUT, POST]"},
                                        {"d", "methods: [PUT, PATCH]"}};
    for (int reversed = 0; reversed <= 1; reversed++) {
        struct config *config = load_rules(rules, COUNT_OF(rules), reversed);
        assert_lookup(config, (struct lookup){"GET h / A:1 B:1", reversed ? "b" : "a", 0});
        assert_lookup(config, (struct lookup){"PUT h /", reversed ? "d" : "c", 0});
        config_free(config);
    }
}

static void overlong_hosts_and_segments_still_match_wildcards(void **)
{
    static const struct rule rules[] = {{"wild", "host: \"*.com\", prefix: /*"},
                                        {"literal", "host: \"*.com\", prefix: /a"}};
    struct config *config = load_rules(rules, COUNT_OF(rules), false);
    for (int length = 240; length < 800; length++) {
        char request[2048];
        snprintf(request, sizeof request, "GET %0*d.com /%0*d%%2f", length, 0, length, 0);
        assert_lookup(config, (struct lookup){request, "wild", 1});
    }
    config_free(config);
}

/* Without the guard against repeats this takes 16 to the power of 16 steps. */
static void repeated_headers_do_not_multiply_the_work(void **)
{
    struct buffer match = {}, request = {};
    buffer_append(&match, TEXT("headers: {"));
    buffer_append(&request, TEXT("GET h /"));
    for (unsigned i = 0; i < 16; i++)
        buffer_printf(&match, "H%u: 1, ", i);
    for (unsigned i = 0; i < 256; i++)
        buffer_printf(&request, " H%u:1", i % 16);
    buffer_append(&match, TEXT("}\0"));
    buffer_append_byte(&request, '\0');
    struct config *config = load_rules(&(struct rule){"all", buffer_text(&match).data}, 1, false);
    assert_lookup(config, (struct lookup){buffer_text(&request).data, "all", 0});
    config_free(config);
    buffer_clear(&match);
    buffer_clear(&request);
}

static void each_of_ten_thousand_routes_is_found(void **)
{
    const unsigned count = 10000;
    struct buffer yaml = {};
    buffer_append(&yaml, TEXT(LISTEN "upstreams:\n"));
    for (unsigned i = 0; i < count; i++)
        buffer_printf(&yaml, "  u%u: {servers: https://s%u}\n", i, i);
    buffer_append(&yaml, TEXT("routes:\n"));
    for (unsigned i = 0; i < count; i++)
        buffer_printf(&yaml, "- {match: {host: h%u, prefix: /p%u, headers: {T: %u}}, upstream: u%u, budget: 1s}\n",
                      i % 10, i / 10 % 10, i / 100, i);
    struct config *config = load_valid_at(buffer_text(&yaml), "test.yaml");
    for (unsigned i = 0; i < count; i++) {
        char request[64];
        snprintf(request, sizeof request, "GET h%u /p%u/x T:%u", i % 10, i / 10 % 10, i / 100);
        assert_lookup(config, (struct lookup){request, config->routes.items[i].name.data, 1});
        assert_int_equal(config->routes.items[i].upstream->index, i);
    }
    config_free(config);
    buffer_clear(&yaml);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exact_paths_beat_the_longest_prefix),
        cmocka_unit_test(a_wildcard_is_one_segment_and_loses_only_to_an_equal),
        cmocka_unit_test(only_encodings_that_mean_the_same_are_equal),
        cmocka_unit_test(hosts_come_first_and_fall_through),
        cmocka_unit_test(methods_come_before_headers_and_both_yield_to_a_shorter_prefix),
        cmocka_unit_test(file_order_breaks_ties),
        cmocka_unit_test(overlong_hosts_and_segments_still_match_wildcards),
        cmocka_unit_test(repeated_headers_do_not_multiply_the_work),
        cmocka_unit_test(each_of_ten_thousand_routes_is_found),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
