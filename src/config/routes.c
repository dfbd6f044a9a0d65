#include "curfew/http/head.h"
#include "headers.h"
#include "receipts.h"
#include "sections.h"
#include "values.h"

constexpr int MOST_ATTEMPTS = 100;
constexpr int LARGEST_FINISHED_BODY = 1 << 20; /* under finish_within, unless max_body is set */

static const struct value_type attempts_type = {WHOLE_NUMBER(1, MOST_ATTEMPTS)};
static const struct value_type error_status_type = {WHOLE_NUMBER(400, 599)};
static const struct value_type final_status_type = {WHOLE_NUMBER(200, 599)};

static bool read_statuses(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct array list;
    if (!read_list(reader, type, node, &list))
        return false;
    const unsigned *statuses = list.items;
    *(struct status_set *)target = (struct status_set){};
    for (size_t i = 0; i < list.count; i++)
        status_set_add(target, statuses[i]);
    return true;
}

static const struct value_type statuses_type = {.shape = SHAPE_LIST, .item = &error_status_type, .read = read_statuses};

#define RETRY(member) offsetof(struct retry_rules, member)

static const struct config_key retry_keys[] = {
    {"attempts", &attempts_type, RETRY(attempts), "2", "the most attempts, the first one included", KEY_OPTIONAL},
    {"try_timeout", &timeout_type, RETRY(try_timeout), "none", "the limit on one attempt", KEY_OPTIONAL},
    {"backoff", &delay_type, RETRY(backoff), "25ms", "the base of the exponential wait between attempts", KEY_OPTIONAL},
    {"statuses", &statuses_type, RETRY(statuses), "[429, 502, 503, 504]", "the responses that are retried",
     KEY_OPTIONAL},
    {"keyed_writes", &boolean_type, RETRY(keyed_writes), "false", "also retries requests with an Idempotency-Key",
     KEY_OPTIONAL},
    {},
};

static bool read_retry(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    ((struct retry_rules *)target)->enabled = true;
    return read_section(reader, type, node, target);
}

static const struct value_type retry_type = {
    .shape = SHAPE_SECTION,
    .description = "a mapping such as {} or {attempts: 3}",
    .size = sizeof(struct retry_rules),
    .words = WORDS("none"),
    .meanings = &(const struct retry_rules){.enabled = false},
    .keys = retry_keys,
    .read = read_retry,
};

static bool read_hedge(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct hedge_rules *hedge = target;
    hedge->mode = HEDGE_FIXED;
    return read_duration(reader, type, node, &hedge->delay);
}

static const struct value_type hedge_type = {
    DURATION_VALUE,
    .size = sizeof(struct hedge_rules),
    .words = WORDS("none", "auto"),
    .meanings = (const struct hedge_rules[]){{HEDGE_NONE, {INT64_MAX}}, {HEDGE_AUTO, {INT64_MAX}}},
    .least = NS_PER_MS,
    .read = read_hedge,
};

#define SUBSTITUTE(member) offsetof(struct substitute_config, member)

static const struct config_key substitute_keys[] = {
    {"status", &final_status_type, SUBSTITUTE(status), "200", "the answer's status", KEY_OPTIONAL},
    {"content_type", &field_value_type, SUBSTITUTE(content_type), "text/plain; charset=utf-8",
     "the answer's Content-Type", KEY_OPTIONAL},
    {"body", &text_type, SUBSTITUTE(body), "\"\"", "the answer's body", KEY_OPTIONAL},
    {},
};

static bool read_substitute(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct substitute_config *substitute = target;
    substitute->enabled = true;
    if (!read_section(reader, type, node, substitute))
        return false;
    if (substitute->body.length && !status_has_body(substitute->status))
        return reject_key(reader, "body", node_get(node, "body"), "a %u response has none", substitute->status);
    return true;
}

static const struct value_type substitute_type = {
    .shape = SHAPE_SECTION,
    .description = "a mapping such as {status: 200, body: \"[]\"}",
    .size = sizeof(struct substitute_config),
    .words = WORDS("none"),
    .meanings = &(const struct substitute_config){.content_type = TEXT_INIT(""), .body = TEXT_INIT("")},
    .keys = substitute_keys,
    .read = read_substitute,
};

static const struct value_type mode_type = {
    .shape = SHAPE_WORD,
    .size = sizeof(bool),
    .words = WORDS("enforce", "observe"),
    .meanings = (const bool[]){false, true},
};

static const struct value_type priority_type = {
    .shape = SHAPE_WORD,
    .size = sizeof(enum priority),
    .words = WORDS("low", "normal", "high"),
    .meanings = (const enum priority[]){PRIORITY_LOW, PRIORITY_NORMAL, PRIORITY_HIGH},
};

static const struct value_type body_size_type = {
    SIZE_VALUE, .size = sizeof(uint64_t), .words = WORDS("none"), .meanings = &(const uint64_t){NO_SIZE_LIMIT},
    .least = 1, .read = read_size,
};

#define ROUTE(member) offsetof(struct route_config, member)

static const struct config_key route_keys[] = {
    {"name", &label_type, ROUTE(name), nullptr, "the route's name in logs and metrics", KEY_NOT_INHERITED},
    {"match", &match_type, ROUTE(match), "{}", "which requests take this route", KEY_NOT_INHERITED},
    {"upstream", &upstream_name_type, ROUTE(upstream), nullptr, "the name of the upstream that serves the route",
     KEY_REQUIRED},
    {"budget", &timeout_type, ROUTE(budget.budget), nullptr, "the total time for a request, set here or in defaults",
     KEY_REQUIRED},
    {"max_budget", &timeout_type, ROUTE(budget.max_budget), nullptr,
     "the most that a caller's header may ask for; the budget if unset", KEY_OPTIONAL},
    {"min_budget", &period_type, ROUTE(budget.min_budget), "1ms", "an attempt that would be told less is not made",
     KEY_OPTIONAL},
    {"reply_margin", &delay_type, ROUTE(budget.reply_margin), "5ms",
     "taken off a caller's deadline, so that the 504 beats its timer", KEY_OPTIONAL},
    {"caller_timeout", &timeout_type, ROUTE(caller_timeout), "none", "how long the layer above waits", KEY_OPTIONAL},
    {"first_byte", &timeout_type, ROUTE(first_byte), "none",
     "the limit from the last request byte to the response head, per attempt", KEY_OPTIONAL},
    {"idle", &timeout_type, ROUTE(idle), "none", "the longest time with no byte moving while a body is under way",
     KEY_OPTIONAL},
    {"tunnel_idle", &timeout_type, ROUTE(tunnel_idle), "10m", "the same after a 101, where the budget ends",
     KEY_OPTIONAL},
    {"finish_within", &timeout_type, ROUTE(finish_within), "none",
     "lets a request that was sent run this long, even if its caller leaves", KEY_OPTIONAL},
    {"mode", &mode_type, ROUTE(observe), "enforce", "observe only logs what enforce would have done", KEY_OPTIONAL},
    {"max_body", &body_size_type, ROUTE(max_body), "none", "the largest request body", KEY_OPTIONAL},
    {"strip_prefix", &boolean_type, ROUTE(strip_prefix), "false", "removes the matched segments from the path",
     KEY_OPTIONAL},
    {"set_headers", &header_settings_type, ROUTE(set_headers), "{}", "headers to set on requests; null removes one",
     KEY_OPTIONAL},
    {"set_response_headers", &header_settings_type, ROUTE(set_response_headers), "{}",
     "headers to set on responses, curfew's own too; null removes one", KEY_OPTIONAL},
    {"server_timing", &boolean_type, ROUTE(server_timing), "false", "adds Server-Timing to responses", KEY_OPTIONAL},
    {"idempotent", &boolean_type, ROUTE(idempotent), "false", "declares every request here safe to repeat",
     KEY_OPTIONAL},
    {"retry", &retry_type, ROUTE(retry), "none", "repeats safe requests after timeouts, resets and some statuses",
     KEY_OPTIONAL},
    {"hedge", &hedge_type, ROUTE(hedge), "none", "when to send a second copy of a slow, safe request", KEY_OPTIONAL},
    {"fallback", &upstream_names_type, ROUTE(fallback), "[]", "upstreams to try in order, from the same budget",
     KEY_OPTIONAL},
    {"substitute", &substitute_type, ROUTE(substitute), "none", "an answer to GET and HEAD in place of curfew's 5xx",
     KEY_OPTIONAL},
    {"priority", &priority_type, ROUTE(priority), "normal", "under overload, low is shed first and high last",
     KEY_OPTIONAL},
    {"receipts", &receipts_type, ROUTE(receipts), "none", "keeps the answers to requests with an Idempotency-Key",
     KEY_OPTIONAL},
    {},
};

static bool settle_max_budget(struct reader *reader, struct budget_rules *rules, struct node *route)
{
    struct node *ceiling = node_get(route, "max_budget"), *budget = node_get(route, "budget");
    if (!ceiling)
        rules->max_budget = rules->budget;
    if (!node_is_sound(ceiling) || !node_is_sound(budget) || !duration_less(rules->max_budget, rules->budget))
        return true;
    if (node_get_own(route, "budget") && !node_get_own(route, "max_budget"))
        return reject_key(reader, "budget", budget, "%s is above the max_budget of %s in defaults; set max_budget here",
                          duration_format(rules->budget).string, duration_format(rules->max_budget).string);
    return reject_key(reader, "max_budget", ceiling, "%s is below the budget of %s",
                      duration_format(rules->max_budget).string, duration_format(rules->budget).string);
}

static bool check_endless_budget(struct reader *reader, const struct route_config *route, struct node *node)
{
    ASSUME(node);
    struct node *budget = node_get(node, "budget");
    if (!node_is_sound(budget) || duration_is_finite(route->budget.budget))
        return true;
    bool lacks_first_byte = node_is_settled(node, "first_byte") && !duration_is_finite(route->first_byte);
    bool lacks_idle = node_is_settled(node, "idle") && !duration_is_finite(route->idle);
    if (!lacks_first_byte && !lacks_idle)
        return true;
    const char *lacking = !lacks_idle ? "first_byte" : !lacks_first_byte ? "idle" : "first_byte and idle";
    return reject_key(reader, "budget", budget,
                      "none needs %s on the route on line %u, or a request could wait for ever", lacking,
                      node->position.line);
}

/* A list in `defaults` may well name the upstream of some route, which then skips it. */
static bool settle_fallback(struct reader *reader, struct route_config *route, struct node *node)
{
    struct node *list = node_get(node, "fallback");
    if (!node_is_sound(list))
        return true;
    const struct upstream_config **listed = route->fallback.items;
    size_t count = route->fallback.count;
    route->fallback.items = arena_allocate(reader->arena, count, sizeof(struct upstream_config *));
    route->fallback.count = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < i; j++)
            if (listed[i] == listed[j])
                return reject_key(reader, "fallback", node_item(list, i), "%s is listed twice",
                                  quote(listed[i]->name).string);
        if (listed[i] != route->upstream)
            route->fallback.items[route->fallback.count++] = listed[i];
        else if (node_get_own(node, "fallback") && node_is_sound(node_get(node, "upstream")))
            return reject_key(reader, "fallback", node_item(list, i), "%s is already this route's upstream",
                              quote(listed[i]->name).string);
    }
    return true;
}

static void settle_implied_values(struct reader *reader, struct route_config *route)
{
    if (duration_is_finite(route->finish_within) && route->max_body == NO_SIZE_LIMIT)
        route->max_body = LARGEST_FINISHED_BODY;
    if (!route->retry.enabled) {
        read_initial_values(reader, retry_keys, &route->retry);
        route->retry.attempts = 1;
    }
}

static bool read_route(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    struct route_config *route = target;
    *route = reader->route_defaults;
    route->index = (size_t)(route - reader->config->routes.items);
    route->source = node;
    const struct node *defaults = node_get(reader->config->source, "defaults");
    if (defaults != node)
        node->inherited = defaults;

    bool sound = check_key_names(reader, type, node);
    sound &= read_given_values(reader, type, node, route);
    check_sets_no_deadline_header(reader, node);
    /* What a route lacks may be in defaults that could not be read at all. */
    if (defaults && defaults->rejected && defaults->kind != NODE_MAPPING)
        return false;
    sound &= check_required_keys(reader, type, node);
    sound &= settle_max_budget(reader, &route->budget, node);
    sound &= check_endless_budget(reader, route, node);
    sound &= settle_fallback(reader, route, node);
    sound &= check_receipts(reader, route, node);
    settle_implied_values(reader, route);
    return sound;
}

static const struct value_type route_type = {
    .shape = SHAPE_SECTION,
    .description = "a route such as {upstream: api, budget: 1s}",
    .size = sizeof(struct route_config),
    .keys = route_keys,
    .read = read_route,
};

static bool read_routes(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    bool sound = read_list(reader, type, node, &((struct config *)target)->routes);
    return index_routes(reader, node) && sound;
}

const struct value_type routes_type = {.shape = SHAPE_LIST, .least = 1, .item = &route_type, .read = read_routes};

/* Read once, into the route that every other starts as, so that a mistake here is reported once. */
static bool read_route_defaults(struct reader *reader, const struct value_type *type, struct node *node, void *)
{
    bool sound = check_key_names(reader, type, node);
    for (const struct config_key *key = type->keys; key->name; key++) {
        struct node *value = node_get_own(node, key->name);
        if (value && key->rule == KEY_NOT_INHERITED)
            sound = reject_key(reader, key->name, value, "belongs to one route, so it cannot be in defaults");
    }
    read_initial_values(reader, type->keys, &reader->route_defaults);
    sound &= read_given_values(reader, type, node, &reader->route_defaults);
    check_sets_no_deadline_header(reader, node);
    return sound;
}

const struct value_type route_defaults_type = {
    .shape = SHAPE_SECTION,
    .description = "a mapping of route keys",
    .keys = route_keys,
    .read = read_route_defaults,
};
