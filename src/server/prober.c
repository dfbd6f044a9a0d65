#include <stdlib.h>

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "curfew/config/apply.h"
#include "curfew/policy/budget.h"
#include "upkeep.h"

/* A probe has until the next is due, within these bounds. */
#define SHORTEST_PATIENCE milliseconds(500)
#define LONGEST_PATIENCE seconds(5)

struct prober {
    struct list rounds, probes;
    struct network *network;
};

/* Starts a probe for each server of one upstream, again and again. */
struct round {
    struct task task;
    struct list node;
    struct prober *prober;
    struct upstream *upstream;
};

/* On a connection of its own, since taking connections is part of being healthy. */
struct probe {
    struct task task;
    struct list node;
    struct upstream *upstream;
    struct server *server;
    struct pool *pool;
    struct lease lease;
    struct instant deadline;
    bool sent;
};

static void send_request(struct probe *probe)
{
    const struct upstream_config *config = probe->upstream->config;
    struct head *head = head_new();
    head_set_part(head, HEAD_METHOD, TEXT("GET"));
    head_set_part(head, HEAD_TARGET, config->health.path);
    head_set_part(head, HEAD_AUTHORITY,
                  config->host.length ? config->host : text_from_string(probe->server->authority));
    head_add_named(head, field_name_of(TEXT("User-Agent")), TEXT("curfew-health/" CURFEW_VERSION));
    struct duration told = budget_told(probe->deadline, task_now(&probe->task), config->margin);
    if (told.ns > 0)
        head_add_number(head, FIELD_REQUEST_TIMEOUT_MS, (uint64_t)duration_to_ms(told));
    header_settings_apply(config->set_headers, head);
    stream_send_head(probe->lease.stream, head);
    stream_send_end(probe->lease.stream, nullptr);
    probe->sent = true;
}

/* When it has failed, *problem says how. */
static enum progress advance(struct probe *probe, const char **problem)
{
    if (probe->lease.state != LEASE_GRANTED) {
        *problem = probe->lease.detail;
        return probe->lease.state == LEASE_WAITING ? PROGRESS_PENDING : PROGRESS_FAILED;
    }
    if (!probe->sent)
        send_request(probe);
    const struct stream *stream = probe->lease.stream;
    for (const struct head *head = stream->incoming.heads; head; head = head->next) {
        *problem = "its status is not 2xx or 3xx";
        if (head->status >= 200)
            return head->status < 400 ? PROGRESS_DONE : PROGRESS_FAILED;
    }
    *problem = stream->fault_detail;
    return stream->fault ? PROGRESS_FAILED : PROGRESS_PENDING;
}

static void end_probe(struct probe *probe)
{
    probe->server->is_being_probed = false;
    lease_end(&probe->lease);
    pool_close(probe->pool);
    server_release(probe->server);
    list_remove(&probe->node);
    task_retire(&probe->task);
    free(probe);
}

static void judge(struct probe *probe, bool passed, const char *problem)
{
    const char *upstream = probe->upstream->config->name.data, *server = probe->server->label.string;
    enum health_change change = upstream_record_probe(probe->upstream, probe->server, passed);
    if (change == HEALTH_LOST)
        diagnose("upstream %s: %s fails its health probe: %s", upstream, server, problem);
    else if (change == HEALTH_REGAINED)
        diagnose("upstream %s: %s passes its health probe again", upstream, server);
}

static void run_probe(struct task *task)
{
    struct probe *probe = CONTAINER_OF(task, struct probe, task);
    const char *problem;
    enum progress progress = advance(probe, &problem);
    if (progress == PROGRESS_PENDING && !instant_reached(probe->deadline, task_now(task)))
        return;
    if (probe->lease.state != LEASE_NO_RESOURCES)
        judge(probe, progress == PROGRESS_DONE, progress == PROGRESS_PENDING ? "no answer in time" : problem);
    end_probe(probe);
}

static void start_probe(struct round *round, struct server *server)
{
    struct scheduler *scheduler = round->task.scheduler;
    struct duration patience =
        duration_min(duration_max(round->upstream->config->health.every, SHORTEST_PATIENCE), LONGEST_PATIENCE);
    struct pool_limits limits = {patience, patience, DEFAULT_HEAD_LIMITS};
    struct probe *probe = allocate_zeroed(1, sizeof *probe);
    probe->upstream = round->upstream;
    probe->server = server_retain(server);
    probe->pool = pool_new(scheduler, round->prober->network, &server->destination, &limits);
    probe->deadline = instant_add(scheduler->now, patience);
    server->is_being_probed = true;
    list_push_back(&round->prober->probes, &probe->node);
    task_init(&probe->task, scheduler, run_probe);
    task_wake_at(&probe->task, probe->deadline);
    lease_request(&probe->lease, probe->pool, &probe->task, true);
}

static void run_round(struct task *task)
{
    struct round *round = CONTAINER_OF(task, struct round, task);
    struct standings servers = round->upstream->balancer.servers;
    for (size_t i = 0; i < servers.count; i++) {
        struct server *server = CONTAINER_OF(servers.items[i], struct server, standing);
        if (!server->is_being_probed)
            start_probe(round, server);
    }
    task_wake_at(task, instant_add(task_now(task), round->upstream->config->health.every));
}

struct prober *prober_start(struct loop *loop, struct generation *generation)
{
    struct prober *prober = allocate_zeroed(1, sizeof *prober);
    prober->network = loop_network(loop);
    list_init(&prober->rounds);
    list_init(&prober->probes);
    for (size_t i = 0; i < generation->config->upstreams.count; i++) {
        if (!generation->upstreams[i].config->health.enabled)
            continue;
        struct round *round = allocate_zeroed(1, sizeof *round);
        *round = (struct round){.prober = prober, .upstream = &generation->upstreams[i]};
        list_push_back(&prober->rounds, &round->node);
        task_init(&round->task, loop_scheduler(loop), run_round);
        task_wake(&round->task);
    }
    return prober;
}

void prober_stop(struct prober *prober)
{
    LIST_FOR_EACH (node, &prober->probes)
        end_probe(CONTAINER_OF(node, struct probe, node));
    LIST_FOR_EACH (node, &prober->rounds) {
        struct round *round = CONTAINER_OF(node, struct round, node);
        task_retire(&round->task);
        free(round);
    }
    free(prober);
}
