/*
 * Where receipts are kept: SQLite or Redis, behind one interface. A store knows nothing of what a receipt means.
 * It maps a slot to one id and its value, and each operation is atomic. Every call here blocks.
 */
#pragma once

#include "curfew/base/buffer.h"
#include "curfew/base/list.h"
#include "curfew/config/config.h"
#include "curfew/receipt/receipt.h"

enum store_verb {
    STORE_READ,
    STORE_CLAIM,   /* stores the value if the slot is empty, and otherwise reads */
    STORE_REPLACE, /* these two only while the slot holds this id */
    STORE_REMOVE,
};

enum store_result {
    STORE_DONE, /* and durable */
    STORE_FAILED,
    STORE_UNCERTAIN, /* it may have been carried out */
};

/* Doing one again does no harm. */
struct store_operation {
    struct list node;
    enum store_verb verb;
    struct receipt_id id;
    struct buffer value;
    struct wall_time expires; /* 0 for never */

    enum store_result result;
    struct buffer found; /* what a read or a claim met; empty if nothing */
};

struct store;

typedef void store_visitor(void *context, struct text value);

struct store_ops {
    /* Carries out a list of operations in order, and gives each its result. False if they failed. */
    bool (*run)(struct store *store, struct list *operations);
    /* In no order, and perhaps twice. */
    bool (*scan)(struct store *store, store_visitor *visit, void *context);
    /* Removes some of what has expired, and says whether more is left. */
    bool (*tidy)(struct store *store);
    void (*close)(struct store *store);
};

struct store {
    const struct store_ops *ops;
    char name[512];  /* without any password */
    char error[512]; /* why the last call failed */
};

enum store_purpose {
    STORE_TO_SERVE, /* creates a missing file, warns of unsafe settings, and opens though its server is down */
    STORE_TO_INSPECT,
};

/* nullptr after appending a line to *errors. */
struct store *store_open(const struct store_config *config, enum store_purpose purpose, struct buffer *errors);

/* One operation by itself. */
bool store_run_one(struct store *store, struct store_operation *operation);
