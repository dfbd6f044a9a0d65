#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "curfew/base/memory.h"
#include "stores.h"

struct store *store_open(const struct store_config *config, enum store_purpose purpose, struct buffer *errors)
{
    bool usable;
    struct store *store =
        (config->kind == STORE_SQLITE ? sqlite_store_open : redis_store_open)(config, purpose, &usable);
    if (usable)
        return store;
    buffer_printf(errors, "cannot use the receipt store %s: %s\n", store->name, store->error);
    store->ops->close(store);
    return nullptr;
}

bool store_run_one(struct store *store, struct store_operation *operation)
{
    struct list operations;
    list_init(&operations);
    list_push_back(&operations, &operation->node);
    bool done = store->ops->run(store, &operations);
    list_remove(&operation->node);
    return done;
}

bool store_fail(struct store *store, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(store->error, sizeof store->error, format, arguments);
    va_end(arguments);
    return false;
}

bool store_refuse_format(struct store *store, long long format)
{
    return store_fail(store, "it has format version %lld, written by a newer curfew; this one reads up to version %d",
                      format, RECEIPT_FORMAT);
}

bool store_conclude(struct list *operations, enum store_result result)
{
    LIST_FOR_EACH (node, operations)
        CONTAINER_OF(node, struct store_operation, node)->result = result;
    return result == STORE_DONE;
}

static struct text copy_text(struct text text)
{
    return text_from_string(allocate_string(text));
}

struct store_config store_config_copy(const struct store_config *config)
{
    struct store_config copy = *config;
    copy.place = copy_text(config->place);
    copy.user = copy_text(config->user);
    copy.password = copy_text(config->password);
    return copy;
}

void store_config_clear(struct store_config *config)
{
    free((char *)config->place.data);
    free((char *)config->user.data);
    free((char *)config->password.data);
}
