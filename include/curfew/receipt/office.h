/* Receipts as the server sees them: the stores that the process has open, and an office for each worker. */
#pragma once

#include "curfew/proxy/deputy.h"

/* Each open store has a thread of its own. A store stays open until the end, for the receipts still running. */
struct archives *archives_new(void);

/* Opens the configuration's store, if it has one that is not open yet. On failure it appends a line to *errors. */
bool archives_open(struct archives *archives, const struct config *config, struct buffer *errors);

/* Once no office has a clerk. Waits for what is still to be written. */
void archives_free(struct archives *archives);

struct office {
    struct deputy_source source; /* for the proxy */
    struct archives *archives;
    struct list clerks;   /* one for each receipt in hand, which may outlast its exchange */
    struct task *watcher; /* woken when the last one leaves; may be nullptr */
    bool stopping;
};

void office_init(struct office *office, struct archives *archives);

/* Clerks hand their last word to the store, and wait for nothing. */
void office_stop(struct office *office);
