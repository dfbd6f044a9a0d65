/* The body of /metrics. Every label comes from the configuration or from a fixed list, and none from a request. */
#include <stdlib.h>

#include "curfew/base/memory.h"
#include "exposition.h"
#include "machine.h"
#include "supervisor.h"

static const uint32_t latency_bounds[] = {1000,   2500,    5000,    10000,   25000,    50000,    100000,   250000,
                                          500000, 1000000, 2500000, 5000000, 10000000, 30000000, 60000000, 300000000};
static const uint32_t queue_bounds[] = {100, 1000, 5000, 25000, 100000, 250000, 1000000, 5000000};
static const uint32_t share_bounds[] = {10000,  50000,  100000,  250000,  500000,
                                        750000, 900000, 1000000, 1500000, 3000000};

struct family {
    const char *name, *help;
};

static const struct family table_families[METER_TABLES] = {
    [METER_BY_STATUS] = {"requests_total", "Requests that have ended."},
    [METER_BY_PHASE] = {"failures_total", "Requests whose reason was not ok, by what they were doing."},
    [METER_OBSERVED] = {"observed_total", "Requests that mode: observe spared from being cut, refused or shed."},
};

static const struct family counter_families[METER_COUNTERS] = {
    [METER_ATTEMPTS] = {"attempts_total", "Tries at a server, first ones included."},
    [METER_RETRIES] = {"retries_total", "Attempts that repeated a failed one."},
    [METER_HEDGES] = {"hedges_total", "Attempts started beside a slow one."},
    [METER_CANCELLATIONS] = {"cancellations_total", "Attempts that were cancelled after they had been sent."},
    [METER_BYTES_IN] = {"request_body_bytes_total", "Bytes of request bodies."},
    [METER_BYTES_OUT] = {"response_body_bytes_total", "Bytes of response bodies."},
};

static const struct {
    struct family family;
    struct bucket_choice buckets;
} histogram_families[METER_HISTOGRAMS] = {
    [METER_LATENCY] = {{"request_duration_seconds", "From a request's first byte to the end of its response."},
                       {latency_bounds, COUNT_OF(latency_bounds)}},
    [METER_QUEUE_WAIT] = {{"queue_wait_seconds", "How long a request waited for room at its upstream."},
                          {queue_bounds, COUNT_OF(queue_bounds)}},
    [METER_BUDGET_USED] = {{"budget_used_ratio", "A request's duration as a share of its budget."},
                           {share_bounds, COUNT_OF(share_bounds)}},
};

static void label_status(struct exposition *exposition, unsigned status_or_class)
{
    struct digits digits;
    const char class[] = {(char)('0' + status_or_class % 10), 'x', 'x'};
    exposition_label(exposition, "code",
                     status_or_class < 10 ? (struct text){class, sizeof class}
                                          : text_from_number(status_or_class, &digits));
}

static void write_rows(struct exposition *exposition, enum meter_table table, struct text route,
                       const struct meter *meter)
{
    struct meter_row *rows;
    size_t count = meter_rows(meter, table, &rows);
    for (size_t i = 0; i < count; i++) {
        exposition_label(exposition, "route", route);
        exposition_label(exposition, table == METER_OBSERVED ? "would_reason" : "reason",
                         reason_info(rows[i].reason)->label);
        if (table == METER_BY_STATUS)
            label_status(exposition, rows[i].qualifier);
        else if (table == METER_BY_PHASE)
            exposition_label(exposition, "phase", phase_label(rows[i].qualifier));
        exposition_count(exposition, rows[i].count);
    }
    free(rows);
}

static void write_table(struct exposition *exposition, const struct generation *generation, enum meter_table table)
{
    exposition_family(exposition, table_families[table].name, "counter", table_families[table].help);
    for (size_t i = 0; i < generation->config->routes.count; i++)
        write_rows(exposition, table, generation->routes[i].config->name, generation->routes[i].meter);
    write_rows(exposition, table, TEXT(""), generation->unrouted);
}

/* The meter of the next route that has had a request, starting at *index, with its label added. nullptr at the end. */
static const struct meter *next_meter(struct exposition *exposition, const struct generation *generation, size_t *index)
{
    while (*index < generation->config->routes.count) {
        const struct route *route = &generation->routes[(*index)++];
        if (!meter_is_unused(route->meter)) {
            exposition_label(exposition, "route", route->config->name);
            return route->meter;
        }
    }
    return nullptr;
}

static void write_counter(struct exposition *exposition, const struct generation *generation,
                          enum meter_counter counter)
{
    size_t index = 0;
    exposition_family(exposition, counter_families[counter].name, "counter", counter_families[counter].help);
    for (const struct meter *meter; (meter = next_meter(exposition, generation, &index));)
        exposition_count(exposition, meter_counter(meter, counter));
}

static void write_histogram(struct exposition *exposition, const struct generation *generation,
                            enum meter_histogram kind)
{
    size_t index = 0;
    exposition_family(exposition, histogram_families[kind].family.name, "histogram",
                      histogram_families[kind].family.help);
    for (const struct meter *meter; (meter = next_meter(exposition, generation, &index));) {
        struct histogram histogram = meter_histogram(meter, kind);
        exposition_histogram(exposition, &histogram, histogram_families[kind].buckets);
    }
}

static void write_route_gauges(struct exposition *exposition, const struct generation *generation)
{
    size_t index = 0;
    exposition_family(exposition, "requests_in_flight", "gauge", "Requests and tunnels that have not ended.");
    for (const struct meter *meter; (meter = next_meter(exposition, generation, &index));)
        exposition_count(exposition, meter_in_flight(meter));

    exposition_family(exposition, "route_budget_seconds", "gauge", "The configured budget, unless it is none.");
    for (size_t i = 0; i < generation->config->routes.count; i++) {
        const struct route_config *route = &generation->config->routes.items[i];
        if (!duration_is_finite(route->budget.budget))
            continue;
        exposition_label(exposition, "route", route->name);
        exposition_millionths(exposition, (uint64_t)(route->budget.budget.ns / NS_PER_US));
    }
}

static void write_routes(struct exposition *exposition, const struct generation *generation)
{
    for (enum meter_table table = 0; table < METER_TABLES; table++)
        write_table(exposition, generation, table);
    for (enum meter_counter counter = 0; counter < METER_COUNTERS; counter++)
        if (counter_families[counter].name)
            write_counter(exposition, generation, counter);
    for (enum meter_histogram kind = 0; kind < METER_HISTOGRAMS; kind++)
        write_histogram(exposition, generation, kind);
    write_route_gauges(exposition, generation);
}

enum upstream_figure {
    UPSTREAM_IN_FLIGHT,
    UPSTREAM_QUEUED,
    UPSTREAM_LIMIT,
    UPSTREAM_LIMITING,
    UPSTREAM_SHED,
    UPSTREAM_FIGURES,
};

static const struct family upstream_families[UPSTREAM_FIGURES] = {
    [UPSTREAM_IN_FLIGHT] = {"upstream_in_flight", "Attempts that count against the concurrency limit."},
    [UPSTREAM_QUEUED] = {"upstream_queued", "Attempts that wait for room."},
    [UPSTREAM_LIMIT] = {"upstream_concurrency_limit", "The configured or learned limit, while there is one."},
    [UPSTREAM_LIMITING] = {"upstream_limiting", "1 while a learned limit is in force or a fixed one is reached."},
    [UPSTREAM_SHED] = {"upstream_shed_total", "Attempts that were turned away for lack of room."},
};

static void write_upstreams(struct exposition *exposition, const struct generation *generation,
                            enum upstream_figure figure)
{
    exposition_family(exposition, upstream_families[figure].name, figure == UPSTREAM_SHED ? "counter" : "gauge",
                      upstream_families[figure].help);
    for (size_t i = 0; i < generation->config->upstreams.count; i++) {
        struct admission_status status = upstream_admission_status(&generation->upstreams[i]);
        const uint64_t figures[UPSTREAM_FIGURES] = {
            [UPSTREAM_IN_FLIGHT] = status.in_flight, [UPSTREAM_QUEUED] = status.queued, [UPSTREAM_LIMIT] = status.limit,
            [UPSTREAM_LIMITING] = status.limiting,   [UPSTREAM_SHED] = status.shed,
        };
        if (figure == UPSTREAM_LIMIT && status.limit == 0)
            continue;
        exposition_label(exposition, "upstream", generation->upstreams[i].config->name);
        exposition_count(exposition, figures[figure]);
    }
}

enum server_figure {
    SERVER_HEALTHY,
    SERVER_IN_FLIGHT,
    SERVER_FIGURES,
};

static const struct family server_families[SERVER_FIGURES] = {
    [SERVER_HEALTHY] = {"server_healthy", "0 while a server is ejected or fails its probe, and otherwise 1."},
    [SERVER_IN_FLIGHT] = {"server_in_flight", "Attempts under way at a server."},
};

static int compare_labels(const void *a, const void *b)
{
    return strcmp((*(struct server *const *)a)->label.string, (*(struct server *const *)b)->label.string);
}

static struct server **servers_by_label(struct standings standings)
{
    struct server **servers = allocate_zeroed(standings.count, sizeof(struct server *));
    for (size_t i = 0; i < standings.count; i++)
        servers[i] = CONTAINER_OF(standings.items[i], struct server, standing);
    qsort(servers, standings.count, sizeof(struct server *), compare_labels);
    return servers;
}

/* Two entries under `servers` may resolve to one address, and a series must not be written twice. */
static void write_servers(struct exposition *exposition, struct upstream *upstream, enum server_figure figure)
{
    size_t count = upstream->balancer.servers.count;
    struct server **servers = servers_by_label(upstream->balancer.servers);
    uint64_t value = 0;
    for (size_t i = 0; i < count; i++) {
        struct standing standing = upstream_standing(upstream, servers[i]);
        value = figure == SERVER_HEALTHY ? value || !(standing.down || standing.ejected) : value + standing.in_flight;
        if (i + 1 < count && compare_labels(&servers[i], &servers[i + 1]) == 0)
            continue;
        exposition_label(exposition, "upstream", upstream->config->name);
        exposition_label(exposition, "server", text_from_string(servers[i]->label.string));
        exposition_count(exposition, value);
        value = 0;
    }
    free(servers);
}

static void write_single(struct exposition *exposition, const char *name, const char *type, const char *help,
                         uint64_t value)
{
    exposition_family(exposition, name, type, help);
    exposition_count(exposition, value);
}

static void write_by_result(struct exposition *exposition, struct family family, uint64_t successes, uint64_t failures)
{
    exposition_family(exposition, family.name, "counter", family.help);
    exposition_label(exposition, "result", TEXT("success"));
    exposition_count(exposition, successes);
    exposition_label(exposition, "result", TEXT("failure"));
    exposition_count(exposition, failures);
}

static void write_process(struct exposition *exposition, const struct supervisor *supervisor)
{
    const struct crew *crew = &supervisor->crew;
    struct span_counts spans = exporter_counts(crew->exporter);
    exposition_family(exposition, "build_info", "gauge", "Always 1.");
    exposition_label(exposition, "version", TEXT(CURFEW_VERSION));
    exposition_count(exposition, 1);
    write_single(exposition, "start_time_seconds", "gauge", "When the process started, since 1970.",
                 (uint64_t)(supervisor->start_time.ns / NS_PER_SECOND));
    write_single(exposition, "workers", "gauge", "Threads that serve requests.", crew->count);
    write_single(exposition, "connections", "gauge", "Open connections from clients.", crew_connections(crew));
    write_single(exposition, "draining", "gauge", "1 from the signal to stop.", supervisor_is_draining(supervisor));
    write_by_result(exposition, (struct family){"reloads_total", "Attempts to reload the configuration."},
                    supervisor->reloads, supervisor->failed_reloads);
    write_single(exposition, "last_reload_successful", "gauge", "0 if the latest reload was refused.",
                 !supervisor->last_reload_failed);
    write_single(exposition, "log_lines_dropped_total", "counter", "Lines of the access log that were not written.",
                 log_writer_dropped_lines(crew->log_writer));
    write_single(exposition, "spans_exported_total", "counter", "Spans that the collector accepted.", spans.exported);
    write_single(exposition, "spans_dropped_total", "counter", "Spans that were given up.", spans.dropped);

    struct machine_usage usage = machine_usage();
    exposition_family(exposition, "cpu_seconds_total", "counter", "CPU time used by the process.");
    exposition_millionths(exposition, (uint64_t)(usage.cpu.ns / NS_PER_US));
    write_single(exposition, "resident_memory_bytes", "gauge", "Memory in use by the process.", usage.resident_bytes);
}

void metrics_write(const struct supervisor *supervisor, struct buffer *out)
{
    const struct generation *generation = supervisor->generation;
    struct exposition exposition = {.out = out};
    write_routes(&exposition, generation);
    for (enum upstream_figure figure = 0; figure < UPSTREAM_FIGURES; figure++)
        write_upstreams(&exposition, generation, figure);
    for (enum server_figure figure = 0; figure < SERVER_FIGURES; figure++) {
        exposition_family(&exposition, server_families[figure].name, "gauge", server_families[figure].help);
        for (size_t i = 0; i < generation->config->upstreams.count; i++)
            write_servers(&exposition, &generation->upstreams[i], figure);
    }
    write_process(&exposition, supervisor);
}
