/* One transaction for each list of operations, so that they share the cost of one sync to disk. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "curfew/base/memory.h"
#include "stores.h"

#define APPLICATION_ID 1668637030 /* "curf" */
#define AS_SQL(number) AS_SQL_TEXT(number)
#define AS_SQL_TEXT(number) #number

constexpr int BUSY_MS = 2000;

static_assert(RECEIPT_FORMAT == 1, "a new format needs a migration");

static const char schema[] =
    "CREATE TABLE receipts (slot TEXT NOT NULL UNIQUE, id TEXT NOT NULL, expires_ms INTEGER, value BLOB NOT NULL);"
    "CREATE INDEX receipts_by_expiry ON receipts (expires_ms) WHERE expires_ms IS NOT NULL;"
    "PRAGMA user_version = 1;"
    "PRAGMA application_id = " AS_SQL(APPLICATION_ID);

enum statement {
    SELECT_ONE = STORE_READ,
    INSERT = STORE_CLAIM,
    UPDATE = STORE_REPLACE,
    DELETE_ONE = STORE_REMOVE,
    SELECT_ALL,
    DELETE_EXPIRED,
    STATEMENT_COUNT,
};

enum parameter {
    NOW_MS = 1,
    SLOT,
    ID,
    EXPIRES_MS,
    VALUE,
};

static const char *const sql[STATEMENT_COUNT] = {
    [SELECT_ONE] = "SELECT value FROM receipts WHERE slot = ?2 AND (expires_ms IS NULL OR expires_ms > ?1)",
    [INSERT] = "INSERT OR REPLACE INTO receipts VALUES (?2, ?3, ?4, ?5)",
    [UPDATE] = "UPDATE receipts SET expires_ms = ?4, value = ?5 WHERE slot = ?2 AND id = ?3",
    [DELETE_ONE] = "DELETE FROM receipts WHERE slot = ?2 AND id = ?3",
    [SELECT_ALL] = "SELECT value FROM receipts WHERE expires_ms IS NULL OR expires_ms > ?1",
    [DELETE_EXPIRED] =
        "DELETE FROM receipts WHERE rowid IN (SELECT rowid FROM receipts WHERE expires_ms <= ?1 LIMIT 500)",
};

struct sqlite_store {
    struct store store;
    sqlite3 *database;
    sqlite3_stmt *statements[STATEMENT_COUNT];
};

static struct sqlite_store *sqlite_of(struct store *store)
{
    return CONTAINER_OF(store, struct sqlite_store, store);
}

static bool fail(struct sqlite_store *store)
{
    return store_fail(&store->store, "%s", sqlite3_errmsg(store->database));
}

static bool execute(struct sqlite_store *store, const char *statements)
{
    return sqlite3_exec(store->database, statements, nullptr, nullptr, nullptr) == SQLITE_OK || fail(store);
}

static void bind_operation(sqlite3_stmt *statement, const struct store_operation *operation)
{
    struct text value = buffer_text(&operation->value);
    sqlite3_bind_text(statement, SLOT, operation->id.string, RECEIPT_SLOT_LENGTH, SQLITE_STATIC);
    sqlite3_bind_text(statement, ID, operation->id.string, RECEIPT_ID_LENGTH, SQLITE_STATIC);
    sqlite3_bind_blob64(statement, VALUE, value.data, value.length, SQLITE_STATIC);
    if (operation->expires.ns)
        sqlite3_bind_int64(statement, EXPIRES_MS, operation->expires.ns / NS_PER_MS);
}

/* Each statement takes the parameters that it names. The operation and the visitor may be nullptr. */
static bool perform(struct sqlite_store *store, enum statement which, const struct store_operation *operation,
                    store_visitor *visit, void *context)
{
    sqlite3_stmt *statement = store->statements[which];
    sqlite3_bind_int64(statement, NOW_MS, system_clock.wall(&system_clock).ns / NS_PER_MS);
    if (operation)
        bind_operation(statement, operation);
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW && visit) {
        const char *value = sqlite3_column_blob(statement, 0);
        visit(context, (struct text){value, (size_t)sqlite3_column_bytes(statement, 0)});
    }
    bool done = status == SQLITE_DONE || fail(store);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return done;
}

static void keep_found(void *found, struct text value)
{
    buffer_append(found, value);
}

static bool apply(struct sqlite_store *store, struct store_operation *operation)
{
    bool reads = operation->verb == STORE_READ || operation->verb == STORE_CLAIM;
    if (reads && !perform(store, SELECT_ONE, operation, keep_found, &operation->found))
        return false;
    if (operation->verb == STORE_READ || !buffer_is_empty(&operation->found))
        return true;
    return perform(store, (enum statement)operation->verb, operation, nullptr, nullptr);
}

static bool finish_transaction(struct sqlite_store *store, bool is_sound)
{
    if (is_sound && execute(store, "COMMIT"))
        return true;
    sqlite3_exec(store->database, "ROLLBACK", nullptr, nullptr, nullptr);
    return false;
}

static bool run(struct store *base, struct list *operations)
{
    struct sqlite_store *store = sqlite_of(base);
    bool is_sound = execute(store, "BEGIN IMMEDIATE");
    LIST_FOR_EACH (node, operations)
        is_sound = is_sound && apply(store, CONTAINER_OF(node, struct store_operation, node));
    return store_conclude(operations, finish_transaction(store, is_sound) ? STORE_DONE : STORE_FAILED);
}

static bool scan(struct store *store, store_visitor *visit, void *context)
{
    return perform(sqlite_of(store), SELECT_ALL, nullptr, visit, context);
}

static bool tidy(struct store *base)
{
    struct sqlite_store *store = sqlite_of(base);
    return perform(store, DELETE_EXPIRED, nullptr, nullptr, nullptr) && sqlite3_changes(store->database) > 0;
}

static void close_store(struct store *base)
{
    struct sqlite_store *store = sqlite_of(base);
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(store->statements[i]);
    sqlite3_close(store->database);
    free(store);
}

static const struct store_ops sqlite_ops = {.run = run, .scan = scan, .tidy = tidy, .close = close_store};

static bool query_number(struct sqlite_store *store, const char *query, long long *number)
{
    sqlite3_stmt *statement;
    bool found = (sqlite3_prepare_v2(store->database, query, -1, &statement, nullptr) == SQLITE_OK &&
                  sqlite3_step(statement) == SQLITE_ROW) ||
                 fail(store);
    *number = found ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return found;
}

static bool check_or_create_schema(struct sqlite_store *store)
{
    long long application, format, tables;
    if (!query_number(store, "PRAGMA application_id", &application) ||
        !query_number(store, "PRAGMA user_version", &format) ||
        !query_number(store, "SELECT count(*) FROM sqlite_schema", &tables))
        return false;
    if (application == 0 && tables == 0 && format == 0)
        return execute(store, schema);
    if (application != APPLICATION_ID)
        return store_fail(&store->store, "it is some other program's database");
    return format <= RECEIPT_FORMAT || store_refuse_format(&store->store, format);
}

/* Stored responses are as private as the requests were. */
static bool make_private(struct sqlite_store *store, const char *path)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%s%s", path, suffixes[i]);
        if (chmod(name, S_IRUSR | S_IWUSR) < 0 && errno != ENOENT)
            return store_fail(&store->store, "cannot make it private: %s", strerrordesc_np(errno));
    }
    return true;
}

static bool open_file(struct sqlite_store *store, const char *path, enum store_purpose purpose)
{
    if (purpose == STORE_TO_SERVE) {
        int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (descriptor >= 0)
            close(descriptor);
        else if (errno != EEXIST)
            return store_fail(&store->store, "%s", strerrordesc_np(errno));
    }
    if (access(path, R_OK | W_OK) < 0)
        return store_fail(&store->store, "%s", strerrordesc_np(errno));
    if (sqlite3_open_v2(path, &store->database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr) != SQLITE_OK)
        return fail(store);
    sqlite3_busy_timeout(store->database, BUSY_MS);
    return true;
}

/* Nothing is changed in a file until it is known to be ours. */
static bool prepare(struct sqlite_store *store, const char *path)
{
    if (!execute(store, "BEGIN IMMEDIATE") || !finish_transaction(store, check_or_create_schema(store)))
        return false;
    if (!make_private(store, path) ||
        !execute(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -16384"))
        return false;
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        if (sqlite3_prepare_v2(store->database, sql[i], -1, &store->statements[i], nullptr) != SQLITE_OK)
            return fail(store);
    return true;
}

struct store *sqlite_store_open(const struct store_config *config, enum store_purpose purpose, bool *usable)
{
    struct sqlite_store *store = allocate_zeroed(1, sizeof *store);
    store->store.ops = &sqlite_ops;
    snprintf(store->store.name, sizeof store->store.name, "sqlite:%s", config->place.data);
    *usable = open_file(store, config->place.data, purpose) && prepare(store, config->place.data);
    return &store->store;
}
