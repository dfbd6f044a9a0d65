/* A store with a thread of its own. Whatever is asked while it is busy goes together in the next batch. */
#pragma once

#include "curfew/base/task.h"
#include "curfew/receipt/office.h"
#include "curfew/receipt/store.h"

struct archive;

struct errand {
    struct store_operation operation;
    struct archive *archive;
    struct doorbell bell;
    /* Under the archive's lock. */
    bool started, done, abandoned;
};

/* For a configuration that archives_open() has accepted. From any thread. */
struct archive *archives_find(struct archives *archives, const struct store_config *config);

/* Takes the operation's value. The task is woken when it is done. */
struct errand *errand_start(struct archive *archive, const struct store_operation *operation, struct task *task);

/* Once this is true, the operation has its result. */
bool errand_is_done(struct errand *errand);

/* Takes it back if the store has not seen it yet. It is then done, and has failed. */
void errand_withdraw(struct errand *errand);

/* Never waits. An errand that is not done is still carried out. */
void errand_close(struct errand *errand);
