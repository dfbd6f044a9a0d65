/* The body of /status, which is all that the status page knows. */
#include <jansson.h>

#include "curfew/base/memory.h"
#include "supervisor.h"

static json_t *json_of_text(struct text text)
{
    return json_stringn_nocheck(text.data, text.length);
}

static json_t *json_of_ms(struct duration duration)
{
    return duration_is_finite(duration) ? json_integer(duration_to_ms(duration)) : json_null();
}

static json_t *json_of_count(uint64_t count)
{
    return json_integer((json_int_t)count);
}

/* A bucket is wide, but no request on the route outlasts the ceiling. */
static double ms_under(struct duration ceiling, uint64_t microseconds)
{
    return (double)duration_min(ceiling, (struct duration){(int64_t)microseconds * NS_PER_US}).ns / NS_PER_MS;
}

/* Only the buckets that have something, each as [from, to, count]. The last has no end. */
static json_t *describe_buckets(const struct histogram *latency, struct duration ceiling)
{
    json_t *buckets = json_array();
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (latency->counts[i] == 0)
            continue;
        double from = i ? ms_under(ceiling, histogram_bounds[i - 1]) : 0;
        json_t *to = i < HISTOGRAM_BOUNDS ? json_real(ms_under(ceiling, histogram_bounds[i])) : json_null();
        json_array_append_new(buckets, json_pack("[foo]", from, to, json_of_count(latency->counts[i])));
    }
    return buckets;
}

static json_t *describe_latency(const struct histogram *latency, const struct route_config *route)
{
    if (histogram_count(latency) == 0)
        return json_null();
    struct duration ceiling = route->observe ? FOREVER : route->budget.max_budget;
    json_t *description = json_object();
    json_object_set_new(description, "p50", json_real(ms_under(ceiling, histogram_quantile(latency, 0.5))));
    json_object_set_new(description, "p90", json_real(ms_under(ceiling, histogram_quantile(latency, 0.9))));
    json_object_set_new(description, "p99", json_real(ms_under(ceiling, histogram_quantile(latency, 0.99))));
    json_object_set_new(description, "buckets", describe_buckets(latency, ceiling));
    return description;
}

static json_t *describe_recent(const struct route *route)
{
    struct meter_summary recent = meter_recent(route->meter);
    if (recent.requests == 0)
        return json_null();
    json_t *description = json_object(), *expiries = json_object();
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        if (recent.expiries[phase])
            json_object_set_new(expiries, phase_label(phase).data, json_of_count(recent.expiries[phase]));
    json_object_set_new(description, "requests", json_of_count(recent.requests));
    json_object_set_new(description, "latency_ms", describe_latency(&recent.latency, route->config));
    json_object_set_new(description, "expiries", expiries);
    json_object_set_new(description, "shed", json_of_count(recent.shed));
    json_object_set_new(description, "other_failures", json_of_count(recent.other_failures));
    json_object_set_new(description, "observed", json_of_count(recent.observed));
    return description;
}

static json_t *describe_route(const struct route *route)
{
    const struct route_config *config = route->config;
    json_t *description = json_object();
    json_object_set_new(description, "name", json_of_text(config->name));
    json_object_set_new(description, "upstream", json_of_text(config->upstream->name));
    json_object_set_new(description, "mode", json_string(config->observe ? "observe" : "enforce"));
    json_object_set_new(description, "budget_ms", json_of_ms(config->budget.budget));
    json_object_set_new(description, "requests", json_of_count(meter_counter(route->meter, METER_ENDED)));
    json_object_set_new(description, "in_flight", json_of_count(meter_in_flight(route->meter)));
    json_object_set_new(description, "recent", describe_recent(route));
    return description;
}

static json_t *describe_server(struct upstream *upstream, const struct server *server)
{
    struct standing standing = upstream_standing(upstream, server);
    const char *health = standing.down ? "down" : standing.ejected ? "ejected" : "healthy";
    json_t *latency = standing.latency.ns ? json_real((double)standing.latency.ns / NS_PER_MS) : json_null();
    return json_pack("{ss ss ss si so}", "url", server->url, "address", server->label.string, "health", health,
                     "in_flight", standing.in_flight, "latency_ms", latency);
}

/* A name that has no address yet is listed too, since it is what an operator would be looking for. */
static json_t *describe_servers(struct upstream *upstream)
{
    json_t *servers = json_array();
    for (size_t i = 0; i < upstream->config->servers.count; i++) {
        const struct source *source = &upstream->sources[i];
        for (size_t j = 0; j < source->servers.count; j++)
            json_array_append_new(servers, describe_server(upstream, source->servers.items[j]));
        if (source->servers.count == 0)
            json_array_append_new(servers, json_pack("{ss sn ss si sn}", "url", source->config->location.url.data,
                                                     "address", "health", "unresolved", "in_flight", 0, "latency_ms"));
    }
    return servers;
}

static json_t *describe_upstream(struct upstream *upstream)
{
    static const char *const modes[] = {
        [CONCURRENCY_NONE] = "none", [CONCURRENCY_AUTO] = "auto", [CONCURRENCY_FIXED] = "fixed"};
    struct admission_status status = upstream_admission_status(upstream);
    json_t *description = json_object();
    json_object_set_new(description, "name", json_of_text(upstream->config->name));
    json_object_set_new(description, "concurrency", json_string(modes[upstream->config->concurrency.mode]));
    json_object_set_new(description, "limit", status.limit ? json_of_count(status.limit) : json_null());
    json_object_set_new(description, "limiting", json_boolean(status.limiting));
    json_object_set_new(description, "in_flight", json_of_count(status.in_flight));
    json_object_set_new(description, "queued", json_of_count(status.queued));
    json_object_set_new(description, "servers", describe_servers(upstream));
    return description;
}

static json_t *describe_process(const struct supervisor *supervisor)
{
    struct instant now = task_now(&supervisor->task);
    json_t *description = json_object();
    json_object_set_new(description, "name", json_of_text(supervisor->generation->config->name));
    json_object_set_new(description, "version", json_string(CURFEW_VERSION));
    json_object_set_new(description, "state", json_string(supervisor_is_draining(supervisor) ? "draining" : "serving"));
    json_object_set_new(description, "uptime_ms", json_of_ms(time_since(supervisor->started, now)));
    json_object_set_new(description, "workers", json_of_count(supervisor->crew.count));
    json_object_set_new(description, "connections", json_of_count(crew_connections(&supervisor->crew)));
    json_object_set_new(description, "reloads", json_of_count(supervisor->reloads));
    json_object_set_new(description, "last_reload_failed", json_boolean(supervisor->last_reload_failed));
    json_object_set_new(description, "log_lines_dropped",
                        json_of_count(log_writer_dropped_lines(supervisor->crew.log_writer)));
    json_object_set_new(description, "recent_ms", json_of_ms(time_since(supervisor->recency.marks[0], now)));
    return description;
}

static int append_piece(const char *bytes, size_t length, void *out)
{
    buffer_append(out, (struct text){bytes, length});
    return 0;
}

void status_write(const struct supervisor *supervisor, struct buffer *out)
{
    const struct generation *generation = supervisor->generation;
    json_t *status = require_memory(describe_process(supervisor)), *routes = json_array(), *upstreams = json_array();
    for (size_t i = 0; i < generation->config->routes.count; i++)
        json_array_append_new(routes, describe_route(&generation->routes[i]));
    for (size_t i = 0; i < generation->config->upstreams.count; i++)
        json_array_append_new(upstreams, describe_upstream(&generation->upstreams[i]));
    json_object_set_new(status, "routes", routes);
    json_object_set_new(status, "upstreams", upstreams);
    json_dump_callback(status, append_piece, out, JSON_COMPACT | JSON_REAL_PRECISION(6));
    buffer_append_byte(out, '\n');
    json_decref(status);
}
