#include <stdlib.h>

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "curfew/net/lookup.h"
#include "upkeep.h"

constexpr int MOST_LOOKUPS_AT_ONCE = 32;

/* getaddrinfo() does not tell a record's lifetime. */
#define AFTER_SUCCESS seconds(5)
#define AFTER_FAILURE seconds(1)
#define WHILE_BUSY milliseconds(10)

struct resolver {
    struct list names;
    size_t lookups;
};

struct name {
    struct task task;
    struct list node;
    struct resolver *resolver;
    struct upstream *upstream;
    struct source *source;
    struct lookup *lookup;
    bool failing;
};

static void record(struct name *name, const struct lookup_result *result)
{
    const char *upstream = name->upstream->config->name.data, *host = name->source->config->location.host.data;
    bool had_servers = name->source->servers.count > 0;
    bool changed = upstream_record_lookup(name->upstream, name->source, result->addresses, result->count);
    if (result->error && !name->failing)
        diagnose("upstream %s: cannot resolve %s: %s; %s", upstream, host, result->error,
                 had_servers ? "keeping its last addresses" : "trying again every second");
    else if (!result->error && (name->failing || (changed && had_servers)))
        diagnose("upstream %s: %s now resolves to %s%s", upstream, host, address_format(result->addresses).string,
                 result->count > 1 ? " and more" : "");
    name->failing = result->error != nullptr;
}

static void run(struct task *task)
{
    struct name *name = CONTAINER_OF(task, struct name, task);
    const struct location *location = &name->source->config->location;
    const struct lookup_result *result = name->lookup ? lookup_result(name->lookup) : nullptr;
    if (result) {
        record(name, result);
        lookup_close(name->lookup);
        name->lookup = nullptr;
        name->resolver->lookups--;
        task_wake_at(task, instant_add(task_now(task), name->failing ? AFTER_FAILURE : AFTER_SUCCESS));
    } else if (!name->lookup && name->resolver->lookups < MOST_LOOKUPS_AT_ONCE) {
        name->resolver->lookups++;
        name->lookup = lookup_start(location->host.data, location->port, task);
    } else if (!name->lookup) {
        task_wake_at(task, instant_add(task_now(task), WHILE_BUSY));
    }
}

static void watch_name(struct resolver *resolver, struct loop *loop, struct upstream *upstream, struct source *source)
{
    struct name *name = allocate_zeroed(1, sizeof *name);
    *name = (struct name){.resolver = resolver, .upstream = upstream, .source = source};
    list_push_back(&resolver->names, &name->node);
    task_init(&name->task, loop_scheduler(loop), run);
    task_wake(&name->task);
}

struct resolver *resolver_start(struct loop *loop, struct generation *generation)
{
    struct resolver *resolver = allocate_zeroed(1, sizeof *resolver);
    list_init(&resolver->names);
    for (size_t i = 0; i < generation->config->upstreams.count; i++) {
        struct upstream *upstream = &generation->upstreams[i];
        for (size_t j = 0; j < upstream->config->servers.count; j++)
            if (upstream->sources[j].config->location.needs_lookup)
                watch_name(resolver, loop, upstream, &upstream->sources[j]);
    }
    return resolver;
}

void resolver_stop(struct resolver *resolver)
{
    LIST_FOR_EACH (node, &resolver->names) {
        struct name *name = CONTAINER_OF(node, struct name, node);
        if (name->lookup)
            lookup_close(name->lookup);
        task_retire(&name->task);
        free(name);
    }
    free(resolver);
}
