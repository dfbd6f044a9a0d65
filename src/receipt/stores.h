#pragma once

#include "curfew/receipt/store.h"

/* Each returns a store, which is closed again if *usable is false. Its `error` then says why. */
struct store *sqlite_store_open(const struct store_config *config, enum store_purpose purpose, bool *usable);
struct store *redis_store_open(const struct store_config *config, enum store_purpose purpose, bool *usable);

/* Sets the store's error. Always false. */
PRINTF_LIKE(2) bool store_fail(struct store *store, const char *format, ...);
bool store_refuse_format(struct store *store, long long format);

/* Gives every operation this result, and returns whether that is STORE_DONE. */
bool store_conclude(struct list *operations, enum store_result result);

/* A store outlives the configuration that named it. */
struct store_config store_config_copy(const struct store_config *config);
void store_config_clear(struct store_config *config);
