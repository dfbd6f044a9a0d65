/* The listening sockets. They belong to the process, not to a generation, so a reload refuses no connection. */
#pragma once

#include "curfew/base/buffer.h"
#include "curfew/base/list.h"
#include "curfew/config/config.h"

struct ports {
    struct list all;
};

/* Starts with those that a service manager handed over. */
void ports_init(struct ports *ports);

/* Opens what the configuration needs and is not open yet. On failure it appends the cause to *error. */
bool ports_open(struct ports *ports, const struct config *config, struct buffer *error);

/*
 * Descriptors that their users can close in their own time: one for each listener, and then the admin address's if
 * there is one. The caller frees the array. nullptr on failure, with the cause appended to *error.
 */
int *ports_copy(const struct ports *ports, const struct config *config, struct buffer *error);

/* For a drain: closes all but the admin address. */
void ports_close_listeners(struct ports *ports, const struct config *config);

/* Closes what the configuration does not need; everything, for nullptr. */
void ports_close_unused(struct ports *ports, const struct config *config);

/* For an address that has been opened. The descriptor stays the port's. */
int ports_descriptor(const struct ports *ports, const struct address *address);
