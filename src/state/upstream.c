#include "curfew/state/upstream.h"

#include <stdlib.h>

#include "curfew/base/memory.h"
#include "waiting.h"

static struct gate *gate_new(struct concurrency_rules rules)
{
    struct gate *gate = allocate_zeroed(1, sizeof *gate);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    /* It is held for nanoseconds, so spinning a little beats sleeping. */
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ADAPTIVE_NP);
    pthread_mutex_init(&gate->lock, &attributes);
    admission_init(&gate->admission, rules);
    return gate;
}

static void list_server(struct source *source, struct server *server)
{
    server->listings++;
    server->standing.weight = source->config->weight;
    source->servers.items[source->servers.count++] = server;
}

static void unlist_servers(struct source *source)
{
    for (size_t i = 0; i < source->servers.count; i++) {
        struct server *server = source->servers.items[i];
        ASSUME(server);
        server->listings--;
        server_release(server);
    }
    free(source->servers.items);
}

static void rebuild_balancer(struct upstream *upstream)
{
    const struct source *end = upstream->sources + upstream->config->servers.count;
    size_t count = 0;
    for (const struct source *source = upstream->sources; source < end; source++)
        count += source->servers.count;
    struct standings all = {allocate_zeroed(count, sizeof(struct standing *)), 0};
    for (const struct source *source = upstream->sources; source < end; source++)
        for (size_t i = 0; i < source->servers.count; i++)
            all.items[all.count++] = &source->servers.items[i]->standing;
    free(upstream->balancer.servers.items);
    balancer_set_servers(&upstream->balancer, all);
}

static struct server *find_server(const struct source *source, const struct address *address)
{
    for (size_t i = 0; i < source->servers.count; i++)
        if (address_equal(&source->servers.items[i]->destination.address, address))
            return source->servers.items[i];
    return nullptr;
}

/* The search starts at the same position, where an unchanged list has it. */
static const struct source *find_source(const struct upstream *previous, const struct upstream_config *config,
                                        size_t position)
{
    const struct location *location = &config->servers.items[position].location;
    size_t count = previous ? previous->config->servers.count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct source *source = &previous->sources[(position + i) % count];
        if (source->servers.count && server_matches(source->servers.items[0], config, location) &&
            (location->needs_lookup || find_server(source, &location->address)))
            return source;
    }
    return nullptr;
}

static void inherit_servers(const struct upstream *upstream, struct source *source, const struct source *inherited)
{
    for (size_t i = 0; i < inherited->servers.count; i++) {
        struct server *server = server_retain(inherited->servers.items[i]);
        list_server(source, server);
        /* With the probe gone, nothing would ever bring it back. */
        if (!upstream->config->health.enabled)
            health_record_probe(&server->standing, true);
    }
}

static void init_source(struct upstream *upstream, size_t position, const struct source *inherited)
{
    struct source *source = &upstream->sources[position];
    source->config = &upstream->config->servers.items[position];
    source->servers.items = allocate_zeroed(inherited ? inherited->servers.count : 1, sizeof(struct server *));
    const struct location *location = &source->config->location;
    if (inherited) {
        inherit_servers(upstream, source, inherited);
    } else if (location->needs_lookup) {
        source->awaits_first_lookup = true;
        upstream->first_lookups_left++;
    } else {
        list_server(source, server_new(upstream->config, location, &location->address, upstream->threads));
    }
}

void upstream_init(struct upstream *upstream, const struct upstream_config *config, const struct upstream *previous,
                   size_t threads, struct instant now)
{
    *upstream = (struct upstream){.config = config, .threads = threads};
    upstream->gate = previous ? previous->gate : gate_new(config->concurrency);
    upstream->gate->references++;
    upstream->sources = allocate_zeroed(config->servers.count, sizeof *upstream->sources);
    list_init(&upstream->lookup_waiters);

    pthread_mutex_lock(&upstream->gate->lock);
    for (size_t i = 0; i < config->servers.count; i++)
        init_source(upstream, i, find_source(previous, config, i));
    rebuild_balancer(upstream);
    if (previous) {
        admission_configure(&upstream->gate->admission, config->concurrency);
        wake_decided_permits(upstream->gate, now);
    }
    pthread_mutex_unlock(&upstream->gate->lock);
}

void upstream_clear(struct upstream *upstream)
{
    for (size_t i = 0; i < upstream->config->servers.count; i++)
        unlist_servers(&upstream->sources[i]);
    free(upstream->sources);
    free(upstream->balancer.servers.items);
    if (--upstream->gate->references == 0)
        free(upstream->gate);
}

/* Servers that stay keep their order, so that a resolver's shuffling disturbs nothing. */
static bool replace_servers(struct upstream *upstream, struct source *source, const struct address *addresses,
                            size_t count)
{
    struct source fresh = {source->config, {allocate_zeroed(count, sizeof(struct server *)), 0}, false};
    bool changed = false;
    for (size_t i = 0; i < count; i++) {
        if (find_server(&fresh, &addresses[i]))
            continue;
        struct server *known = find_server(source, &addresses[i]);
        changed |= !known;
        list_server(&fresh,
                    known ? server_retain(known)
                          : server_new(upstream->config, &source->config->location, &addresses[i], upstream->threads));
    }
    changed |= fresh.servers.count != source->servers.count;
    unlist_servers(changed ? source : &fresh);
    if (changed) {
        source->servers = fresh.servers;
        rebuild_balancer(upstream);
    }
    return changed;
}

bool upstream_record_lookup(struct upstream *upstream, struct source *source, const struct address *addresses,
                            size_t count)
{
    pthread_mutex_lock(&upstream->gate->lock);
    bool changed = count > 0 && replace_servers(upstream, source, addresses, count);
    upstream->first_lookups_left -= source->awaits_first_lookup;
    source->awaits_first_lookup = false;
    for (struct list *node; (node = list_pop_front(&upstream->lookup_waiters));)
        doorbell_ring(&CONTAINER_OF(node, struct permit_wait, node)->bell);
    pthread_mutex_unlock(&upstream->gate->lock);
    return changed;
}

enum health_change upstream_record_probe(struct upstream *upstream, struct server *server, bool passed)
{
    pthread_mutex_lock(&upstream->gate->lock);
    enum health_change change = health_record_probe(&server->standing, passed);
    pthread_mutex_unlock(&upstream->gate->lock);
    return change;
}

bool upstream_has_untried(struct upstream *upstream, struct tried_servers tried)
{
    pthread_mutex_lock(&upstream->gate->lock);
    bool has_untried = balancer_has_untried(&upstream->balancer, tried);
    pthread_mutex_unlock(&upstream->gate->lock);
    return has_untried;
}

bool upstream_allow_retry(struct upstream *upstream, struct instant now)
{
    pthread_mutex_lock(&upstream->gate->lock);
    bool allowed = retry_allowance_take(&upstream->gate->allowance, now);
    pthread_mutex_unlock(&upstream->gate->lock);
    return allowed;
}

bool upstream_allow_hedge(struct upstream *upstream, struct instant now)
{
    return !upstream_admission_status(upstream).limiting && upstream_allow_retry(upstream, now);
}

struct admission_status upstream_admission_status(struct upstream *upstream)
{
    pthread_mutex_lock(&upstream->gate->lock);
    struct admission_status status = admission_status(&upstream->gate->admission);
    pthread_mutex_unlock(&upstream->gate->lock);
    return status;
}

struct duration upstream_retry_after(struct upstream *upstream)
{
    pthread_mutex_lock(&upstream->gate->lock);
    struct duration wait = admission_retry_after(&upstream->gate->admission);
    pthread_mutex_unlock(&upstream->gate->lock);
    return wait;
}

struct standing upstream_standing(struct upstream *upstream, const struct server *server)
{
    pthread_mutex_lock(&upstream->gate->lock);
    struct standing standing = server->standing;
    pthread_mutex_unlock(&upstream->gate->lock);
    return standing;
}
