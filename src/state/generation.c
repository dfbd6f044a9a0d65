#include "curfew/state/generation.h"

#include <stdlib.h>

#include "curfew/base/memory.h"
#include "curfew/config/load.h"
#include "curfew/config/name_map.h"
#include "curfew/config/rungs.h"

static void build_upstreams(struct generation *generation, const struct generation *previous, size_t threads,
                            struct instant now)
{
    const struct config *config = generation->config;
    size_t previous_count = previous ? previous->config->upstreams.count : 0;
    struct name_map by_name = {};
    for (size_t i = 0; i < previous_count; i++)
        name_map_put(&by_name, nullptr, previous->upstreams[i].config->name, &previous->upstreams[i]);

    generation->upstreams = allocate_zeroed(config->upstreams.count, sizeof *generation->upstreams);
    for (size_t i = 0; i < config->upstreams.count; i++) {
        const struct upstream_config *upstream = &config->upstreams.items[i];
        upstream_init(&generation->upstreams[i], upstream, name_map_get(&by_name, nullptr, upstream->name), threads,
                      now);
    }
    name_map_clear(&by_name);
}

static struct lane *find_or_make_lane(const struct route *previous, const struct upstream *upstream)
{
    for (size_t i = 0; previous && i < previous->legs.count; i++)
        if (previous->legs.items[i].upstream->gate == upstream->gate)
            return previous->legs.items[i].lane;
    struct lane *lane = allocate_zeroed(1, sizeof *lane);
    admission_lane_init(&lane->admission);
    return lane;
}

static void build_route(struct generation *generation, const struct route_config *config, const struct route *previous,
                        size_t threads)
{
    struct route *route = &generation->routes[config->index];
    route->config = config;
    route->meter = previous ? meter_retain(previous->meter) : meter_new(threads);
    route->legs.count = route_leg_count(config);
    route->legs.items = allocate_zeroed(route->legs.count, sizeof(struct leg));
    for (size_t i = 0; i < route->legs.count; i++) {
        struct leg *leg = &route->legs.items[i];
        leg->upstream = &generation->upstreams[route_leg(config, i)->index];
        leg->lane = find_or_make_lane(previous, leg->upstream);
        leg->lane->references++;
    }
}

static void build_routes(struct generation *generation, const struct generation *previous, size_t threads)
{
    const struct config *config = generation->config;
    size_t previous_count = previous ? previous->config->routes.count : 0;
    struct name_map by_name = {};
    for (size_t i = 0; i < previous_count; i++)
        name_map_put(&by_name, nullptr, previous->routes[i].config->name, &previous->routes[i]);

    generation->routes = allocate_zeroed(config->routes.count, sizeof *generation->routes);
    for (size_t i = 0; i < config->routes.count; i++)
        build_route(generation, &config->routes.items[i], name_map_get(&by_name, nullptr, config->routes.items[i].name),
                    threads);
    name_map_clear(&by_name);
}

struct generation *generation_new(struct config *config, const struct generation *previous, size_t threads,
                                  struct instant now)
{
    struct generation *generation = allocate_zeroed(1, sizeof *generation);
    generation->references = 1;
    generation->config = config;
    build_upstreams(generation, previous, threads, now);
    build_routes(generation, previous, threads);
    generation->unrouted = previous ? meter_retain(previous->unrouted) : meter_new(threads);
    return generation;
}

struct generation *generation_retain(struct generation *generation)
{
    generation->references++;
    return generation;
}

static void clear_route(struct route *route)
{
    for (size_t i = 0; i < route->legs.count; i++) {
        struct lane *lane = route->legs.items[i].lane;
        if (--lane->references == 0) {
            free(lane->hedge);
            free(lane);
        }
    }
    free(route->legs.items);
    meter_release(route->meter);
}

void generation_release(struct generation *generation)
{
    if (--generation->references > 0)
        return;
    for (size_t i = 0; i < generation->config->routes.count; i++)
        clear_route(&generation->routes[i]);
    for (size_t i = 0; i < generation->config->upstreams.count; i++)
        upstream_clear(&generation->upstreams[i]);
    meter_release(generation->unrouted);
    free(generation->routes);
    free(generation->upstreams);
    config_free(generation->config);
    free(generation);
}
