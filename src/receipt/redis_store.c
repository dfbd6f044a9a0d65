/* A slot is one string key that holds the id and then the value. A list of operations is one pipeline. */
#include <hiredis/hiredis.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "stores.h"

#define KEY_PREFIX "curfew:receipt:"
#define FORMAT_KEY "curfew:format"
#define RECONNECT_PAUSE milliseconds(100)

static const struct timeval patience = {.tv_sec = 2};

/* Scripts are atomic. ARGV is the id, the value, and the milliseconds to keep it or 0. */
#define IF_SAME_ID "if redis.call('GETRANGE', KEYS[1], 0, #ARGV[1] - 1) ~= ARGV[1] then return false end "
static const char *const scripts[] = {
    [STORE_READ] = "return redis.call('GET', KEYS[1])",
    [STORE_CLAIM] = "local found = redis.call('GET', KEYS[1]) "
                    "if not found then redis.call('SET', KEYS[1], ARGV[1] .. ARGV[2]) end return found",
    [STORE_REPLACE] = IF_SAME_ID "redis.call('SET', KEYS[1], ARGV[1] .. ARGV[2]) "
                                 "if ARGV[3] ~= '0' then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end",
    [STORE_REMOVE] = IF_SAME_ID "redis.call('DEL', KEYS[1])",
};

struct redis_store {
    struct store store;
    struct store_config config; /* with its own copies of the texts */
    redisContext *connection;
    struct instant next_attempt;
    bool checks_settings;
    bool was_turned_away; /* the server is up and said no, which waiting will not mend */
};

static struct redis_store *redis_of(struct store *store)
{
    return CONTAINER_OF(store, struct redis_store, store);
}

static void disconnect(struct redis_store *store)
{
    if (store->connection)
        redisFree(store->connection);
    store->connection = nullptr;
}

/* nullptr, with the store's error set, for a lost connection or an error reply. */
static redisReply *next_reply(struct redis_store *store)
{
    redisReply *reply = nullptr;
    if (redisGetReply(store->connection, (void **)&reply) != REDIS_OK) {
        store_fail(&store->store, "%s", store->connection->errstr);
        return nullptr;
    }
    if (reply->type != REDIS_REPLY_ERROR)
        return reply;
    store_fail(&store->store, "%s", reply->str);
    freeReplyObject(reply);
    return nullptr;
}

static redisReply *ask(struct redis_store *store, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    redisvAppendCommand(store->connection, format, arguments);
    va_end(arguments);
    return next_reply(store);
}

static bool succeeded(redisReply *reply)
{
    freeReplyObject(reply);
    return reply != nullptr;
}

static struct text text_of(const redisReply *reply)
{
    return reply->type == REDIS_REPLY_STRING ? (struct text){reply->str, reply->len} : TEXT("");
}

/* A managed server may refuse CONFIG, and then nothing can be said. */
static void check_settings(struct redis_store *store)
{
    static const struct {
        const char *name, *safe_value, *risk;
    } settings[] = {
        {"appendonly", "yes", "a restart of Redis forgets receipts"},
        {"appendfsync", "always", "a crash of its machine forgets the latest receipts"},
        {"maxmemory-policy", "noeviction", "receipts are dropped when its memory is full"},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        redisReply *reply = ask(store, "CONFIG GET %s", settings[i].name);
        struct text value = reply && reply->elements == 2 ? text_of(reply->element[1]) : TEXT("");
        if (value.length && !text_equal(value, text_from_string(settings[i].safe_value)))
            diagnose("warning: receipt store %s has %s %.*s, so %s and a request can run twice; set it to %s",
                     store->store.name, settings[i].name, TEXT_ARGUMENTS(value), settings[i].risk,
                     settings[i].safe_value);
        freeReplyObject(reply);
    }
}

static bool check_format(struct redis_store *store)
{
    redisReply *reply = ask(store, "GET " FORMAT_KEY);
    uint64_t format = 0;
    if (!reply)
        return false;
    text_to_number(text_of(reply), &format);
    freeReplyObject(reply);
    if (format > RECEIPT_FORMAT)
        return store_refuse_format(&store->store, (long long)format);
    return format || succeeded(ask(store, "SET " FORMAT_KEY " %d NX", RECEIPT_FORMAT));
}

static bool log_in(struct redis_store *store)
{
    const struct store_config *config = &store->config;
    if (config->user.length)
        return succeeded(ask(store, "AUTH %s %s", config->user.data, config->password.data));
    return config->password.length == 0 || succeeded(ask(store, "AUTH %s", config->password.data));
}

static bool greet(struct redis_store *store)
{
    if (store->connection->err)
        return store_fail(&store->store, "%s", store->connection->errstr);
    redisSetTimeout(store->connection, patience);
    return log_in(store) &&
           (store->config.database == 0 || succeeded(ask(store, "SELECT %u", store->config.database))) &&
           check_format(store);
}

static bool is_passing_refusal(const char *error)
{
    static const char *const openings[] = {"LOADING", "BUSY", "READONLY", "OOM", "MISCONF", "MASTERDOWN", "ERR max"};
    for (size_t i = 0; i < COUNT_OF(openings); i++)
        if (text_starts_with(text_from_string(error), text_from_string(openings[i])))
            return true;
    return false;
}

/* While the server is down, requests are refused at once rather than each waiting to find out. */
static bool connect_if_needed(struct redis_store *store)
{
    if (store->connection)
        return true;
    if (!instant_reached(store->next_attempt, system_clock.now(&system_clock)))
        return false;
    store->connection = require_memory(redisConnectWithTimeout(store->config.place.data, store->config.port, patience));
    if (!greet(store)) {
        store->was_turned_away = !store->connection->err && !is_passing_refusal(store->store.error);
        store->next_attempt = instant_add(system_clock.now(&system_clock), RECONNECT_PAUSE);
        disconnect(store);
        return false;
    }
    if (store->checks_settings)
        check_settings(store);
    store->checks_settings = false;
    return true;
}

static void append_operation(struct redis_store *store, const struct store_operation *operation)
{
    struct text value = buffer_text(&operation->value);
    long long keep_ms = (operation->expires.ns - system_clock.wall(&system_clock).ns) / NS_PER_MS;
    redisAppendCommand(store->connection, "EVAL %s 1 " KEY_PREFIX "%b %s %b %lld", scripts[operation->verb],
                       operation->id.string, (size_t)RECEIPT_SLOT_LENGTH, operation->id.string, value.data,
                       value.length,
                       operation->expires.ns == 0 ? 0
                       : keep_ms > 0              ? keep_ms
                                                  : 1);
}

static bool collect_result(struct redis_store *store, struct store_operation *operation)
{
    redisReply *reply = store->connection->err ? nullptr : next_reply(store);
    buffer_clear(&operation->found);
    if (reply)
        buffer_append(&operation->found, text_skip(text_of(reply), RECEIPT_ID_LENGTH));
    operation->result = reply ? STORE_DONE : store->connection->err ? STORE_UNCERTAIN : STORE_FAILED;
    return succeeded(reply);
}

static bool run_pipeline(struct redis_store *store, struct list *operations)
{
    bool all_done = true;
    LIST_FOR_EACH (node, operations)
        append_operation(store, CONTAINER_OF(node, struct store_operation, node));
    LIST_FOR_EACH (node, operations)
        all_done &= collect_result(store, CONTAINER_OF(node, struct store_operation, node));
    /* After a failover the old primary answers READONLY, and the name may lead somewhere else by now. */
    if (store->connection->err ||
        (!all_done && text_starts_with(text_from_string(store->store.error), TEXT("READONLY"))))
        disconnect(store);
    return all_done;
}

static bool run(struct store *base, struct list *operations)
{
    struct redis_store *store = redis_of(base);
    bool was_connected = store->connection != nullptr;
    if (!connect_if_needed(store))
        return store_conclude(operations, STORE_FAILED);
    if (run_pipeline(store, operations))
        return true;
    /* A kept connection may have died long ago, with the server well again since. */
    return was_connected && !store->connection && connect_if_needed(store) && run_pipeline(store, operations);
}

static bool visit_page(struct redis_store *store, const redisReply *keys, store_visitor *visit, void *context)
{
    for (size_t i = 0; i < keys->elements; i++)
        redisAppendCommand(store->connection, "GET %s", keys->element[i]->str);
    for (size_t i = 0; i < keys->elements; i++) {
        redisReply *reply = next_reply(store);
        if (reply && text_of(reply).length)
            visit(context, text_skip(text_of(reply), RECEIPT_ID_LENGTH));
        if (!succeeded(reply))
            return false;
    }
    return true;
}

static bool scan(struct store *base, store_visitor *visit, void *context)
{
    struct redis_store *store = redis_of(base);
    uint64_t cursor = 0;
    bool is_sound = connect_if_needed(store);
    while (is_sound) {
        redisReply *page = ask(store, "SCAN %llu MATCH " KEY_PREFIX "* COUNT 200", (unsigned long long)cursor);
        is_sound = page && page->elements == 2 && text_to_number(text_of(page->element[0]), &cursor) &&
                   visit_page(store, page->element[1], visit, context);
        freeReplyObject(page);
        if (is_sound && cursor == 0)
            return true;
    }
    disconnect(store);
    return false;
}

/* Redis expires keys by itself. */
static bool tidy(struct store *)
{
    return false;
}

static void close_store(struct store *base)
{
    struct redis_store *store = redis_of(base);
    disconnect(store);
    store_config_clear(&store->config);
    free(store);
}

static const struct store_ops redis_ops = {.run = run, .scan = scan, .tidy = tidy, .close = close_store};

struct store *redis_store_open(const struct store_config *config, enum store_purpose purpose, bool *usable)
{
    struct redis_store *store = allocate_zeroed(1, sizeof *store);
    store->store.ops = &redis_ops;
    store->config = store_config_copy(config);
    store->checks_settings = purpose == STORE_TO_SERVE;
    snprintf(store->store.name, sizeof store->store.name,
             strchr(config->place.data, ':') ? "redis://[%s]:%u" : "redis://%s:%u", config->place.data, config->port);
    bool is_up = connect_if_needed(store);
    *usable = is_up || (purpose == STORE_TO_SERVE && !store->was_turned_away);
    if (*usable && !is_up)
        diagnose("receipt store %s is down: %s; keyed requests get 503 until it is up", store->store.name,
                 store->store.error);
    return &store->store;
}
