/* One resolution of a host name, off the loop. */
#pragma once

#include "curfew/base/address.h"
#include "curfew/base/task.h"

struct lookup;

struct lookup_result {
    const struct address *addresses;
    size_t count;
    const char *error; /* nullptr when there are addresses */
};

/* Wakes the task when it is done. */
struct lookup *lookup_start(const char *host, uint16_t port, struct task *task);

/* nullptr until it is done. Valid until the lookup is closed. */
const struct lookup_result *lookup_result(struct lookup *lookup);

/* Never waits, done or not. */
void lookup_close(struct lookup *lookup);
