/* One worker of a real curfew. */
#pragma once

#include "curfew/codec/service.h"
#include "curfew/proxy/proxy.h"
#include "world.h"

struct hop {
    struct resident resident;
    struct world *world;
    struct listener listener;
    struct service service;
    struct proxy proxy;
    uint64_t accepted, ended;

    /* Optional. Sees each record while its pointers are still good. */
    void (*observe)(struct hop *hop, const struct exchange_record *record);
};

/* Listens on the port of the first `listen`. Servers must be given by IP address. */
PRINTF_LIKE(2) struct hop *hop_new(struct world *world, const char *format, ...);
PRINTF_LIKE(2) void hop_reload(struct hop *hop, const char *format, ...);

/* The call that a request names, or nullptr. */
struct call *hop_find_call(const struct hop *hop, const struct head *request);

/* Both count from zero, in the order of the configuration. */
struct upstream *hop_upstream(const struct hop *hop, size_t upstream);
struct standing hop_standing(const struct hop *hop, size_t upstream, size_t server);
