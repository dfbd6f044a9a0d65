/* What a worker's exchanges share: the current generation, and a pool for each server. */
#include "curfew/base/memory.h"
#include "exchange.h"

struct server_pools {
    struct list node;
    struct server *server;
    struct pool *usual;
    struct pool *http1_only; /* for WebSocket, where ALPN might choose HTTP/2 */
};

void proxy_init(struct proxy *proxy, struct scheduler *scheduler, struct network *network, size_t thread_index,
                struct random random)
{
    *proxy = (struct proxy){.scheduler = scheduler, .network = network, .thread_index = thread_index, .random = random};
    list_init(&proxy->exchanges);
    list_init(&proxy->server_pools);
}

void pin_release(struct pin *pin)
{
    if (!pin || --pin->users > 0)
        return;
    generation_release(pin->generation);
    MEMORY_DELETE(pin);
}

void proxy_use_generation(struct proxy *proxy, struct generation *generation)
{
    pin_release(proxy->pin);
    proxy->pin = MEMORY_NEW(struct pin);
    *proxy->pin = (struct pin){.generation = generation_retain(generation), .users = 1};
}

struct generation *proxy_generation(const struct proxy *proxy)
{
    return proxy->pin->generation;
}

static struct server_pools *pools_of(struct proxy *proxy, struct server *server)
{
    struct server_pools *pools = server->per_thread[proxy->thread_index];
    if (!pools) {
        pools = server->per_thread[proxy->thread_index] = MEMORY_NEW(struct server_pools);
        pools->server = server_retain(server);
        list_push_back(&proxy->server_pools, &pools->node);
    }
    return pools;
}

/* Limits set low to guard against clients should not make an upstream's ordinary response invalid. */
static struct head_limits response_head_limits(const struct limits_config *limits)
{
    return (struct head_limits){size_max(limits->head, DEFAULT_HEAD_LIMITS.size),
                                size_max(limits->fields, DEFAULT_HEAD_LIMITS.fields)};
}

struct pool *proxy_pool_for(struct proxy *proxy, const struct upstream *upstream, struct server *server,
                            bool needs_http1)
{
    struct server_pools *pools = pools_of(proxy, server);
    struct pool **pool = needs_http1 && server->destination.http2 ? &pools->http1_only : &pools->usual;
    const struct pool_limits limits = {upstream->config->connect_timeout, upstream->config->pool_idle,
                                       response_head_limits(&proxy_generation(proxy)->config->limits)};
    if (!*pool) {
        struct destination destination = server->destination;
        destination.http2 &= !needs_http1;
        *pool = pool_new(proxy->scheduler, proxy->network, &destination, &limits);
    }
    pool_set_limits(*pool, &limits);
    return *pool;
}

static void close_pools(struct proxy *proxy, bool only_unlisted)
{
    LIST_FOR_EACH (node, &proxy->server_pools) {
        struct server_pools *pools = CONTAINER_OF(node, struct server_pools, node);
        if (only_unlisted && pools->server->listings > 0)
            continue;
        if (pools->usual)
            pool_close(pools->usual);
        if (pools->http1_only)
            pool_close(pools->http1_only);
        pools->server->per_thread[proxy->thread_index] = nullptr;
        server_release(pools->server);
        list_remove(node);
        MEMORY_DELETE(pools);
    }
}

void proxy_sweep(struct proxy *proxy)
{
    close_pools(proxy, true);
}

void proxy_stop(struct proxy *proxy)
{
    proxy->stopping = true;
    LIST_FOR_EACH (node, &proxy->exchanges)
        task_wake(&CONTAINER_OF(node, struct exchange, node)->task);
}

void proxy_clear(struct proxy *proxy)
{
    close_pools(proxy, false);
    pin_release(proxy->pin);
    proxy->pin = nullptr;
}
