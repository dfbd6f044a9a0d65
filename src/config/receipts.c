#include "receipts.h"

#include "curfew/http/target.h"
#include "headers.h"
#include "values.h"

constexpr int REDIS_PORT = 6379;
constexpr int LARGEST_STORED_RESPONSE = 256 << 20;

static struct text decoded(struct reader *reader, struct text text)
{
    struct buffer bytes = {};
    percent_decode(text, &bytes);
    struct text copy = arena_text(reader->arena, buffer_text(&bytes));
    buffer_clear(&bytes);
    return copy;
}

/* "user:password@", ":password@" or "password@". Returns what follows. */
static struct text read_credentials(struct reader *reader, struct text rest, struct store_config *store)
{
    const char *at = memrchr(rest.data, '@', rest.length);
    if (!at)
        return rest;
    struct text password = text_first(rest, (size_t)(at - rest.data));
    if (text_find(password, ':') < password.length)
        store->user = decoded(reader, text_cut(&password, ':'));
    store->password = decoded(reader, password);
    return text_skip(rest, (size_t)(at - rest.data) + 1);
}

static bool read_redis_url(struct reader *reader, struct text rest, struct store_config *store)
{
    rest = read_credentials(reader, rest, store);
    struct text host, port;
    uint64_t port_number = REDIS_PORT, database = 0;
    if (!authority_split(text_cut(&rest, '/'), &host, &port) || host.length == 0 || !text_is_made_of(host, ".-_:") ||
        (port.length && !text_to_number(port, &port_number)) || port_number == 0 || port_number > UINT16_MAX ||
        (rest.length && !text_to_number(rest, &database)) || database > UINT16_MAX)
        return false;
    store->kind = STORE_REDIS;
    store->place = arena_text(reader->arena, host);
    store->port = (uint16_t)port_number;
    store->database = (unsigned)database;
    return true;
}

static bool read_receipt_store(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    const struct text sqlite = TEXT("sqlite:"), redis = TEXT("redis://");
    struct store_config *store = target;
    *store = (struct store_config){.user = TEXT(""), .password = TEXT("")};
    if (text_is_printable(node->text) && text_starts_with(node->text, redis) &&
        read_redis_url(reader, text_skip(node->text, redis.length), store))
        return true;
    struct text path = text_skip(node->text, sqlite.length);
    if (text_starts_with(node->text, sqlite) && text_is_printable(path) && !text_equal(path, TEXT(":memory:"))) {
        store->kind = STORE_SQLITE;
        store->place = resolve_path(reader, path);
        return true;
    }
    /* The value may hold a password, so it is not repeated. */
    return reject(reader, node, "expected none, %s", type->description);
}

const struct value_type receipt_store_type = {
    .description = "sqlite:FILE or redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]",
    .size = sizeof(struct store_config),
    .words = WORDS("none"),
    .meanings = &(const struct store_config){.kind = STORE_NONE},
    .read = read_receipt_store,
};

static const struct value_type response_size_type = {
    SIZE_VALUE,
    .least = 1,
    .most = LARGEST_STORED_RESPONSE,
    .read = read_size,
};

#define RECEIPTS(member) offsetof(struct receipts_config, member)

static const struct config_key receipts_keys[] = {
    {"owner", &field_names_type, RECEIPTS(owner), "[Authorization, Cookie, X-Api-Key]",
     "the headers whose values a receipt belongs to", KEY_OPTIONAL},
    {"namespace", &field_names_type, RECEIPTS(key_scope), "[]", "the headers within whose values a key is unique",
     KEY_OPTIONAL},
    {"keep", &period_type, RECEIPTS(keep), "24h", "how long a finished receipt is kept", KEY_OPTIONAL},
    {"require_key", &boolean_type, RECEIPTS(require_key), "false", "refuses a write that has no Idempotency-Key",
     KEY_OPTIONAL},
    {"max_response", &response_size_type, RECEIPTS(max_response), "1MiB", "the largest response body that is stored",
     KEY_OPTIONAL},
    {},
};

static bool read_receipts(struct reader *reader, const struct value_type *type, struct node *node, void *target)
{
    ((struct receipts_config *)target)->enabled = true;
    return read_section(reader, type, node, target);
}

const struct value_type receipts_type = {
    .shape = SHAPE_SECTION,
    .description = "a mapping such as {} or {keep: 1h}",
    .size = sizeof(struct receipts_config),
    .words = WORDS("none"),
    .meanings = &(const struct receipts_config){.enabled = false},
    .keys = receipts_keys,
    .read = read_receipts,
};

static const char *find_way_to_repeat(const struct route_config *route)
{
    if (route->hedge.mode != HEDGE_NONE)
        return "hedge";
    if (route->fallback.count)
        return "fallback";
    if (route->retry.keyed_writes)
        return "retry.keyed_writes";
    return route->idempotent ? "idempotent" : nullptr;
}

bool check_receipts(struct reader *reader, const struct route_config *route, struct node *node)
{
    struct node *receipts = node_get(node, "receipts");
    if (!node_is_sound(receipts) || !route->receipts.enabled)
        return true;
    bool lacks_store =
        reader->config->receipt_store.kind == STORE_NONE && node_is_settled(reader->config->source, "receipt_store");
    bool lacks_finish = !duration_is_finite(route->finish_within) && node_is_settled(node, "finish_within");
    if (lacks_store || lacks_finish)
        return reject_key(reader, "receipts", receipts, "needs %s%s%s",
                          lacks_finish ? "finish_within on the route, so that the work can end and its answer be kept"
                                       : "",
                          lacks_finish && lacks_store ? ", and " : "",
                          lacks_store ? "a receipt_store at the top of the file, such as sqlite:receipts.db" : "");
    const char *repeater = find_way_to_repeat(route);
    return !repeater ||
           reject_key(reader, "receipts", receipts, "cannot go with %s, which could send a request twice", repeater);
}
