#include "worker.h"

#include <stdlib.h>
#include <unistd.h>

#include "curfew/base/memory.h"
#include "curfew/net/socket.h"

#define SWEEP_INTERVAL seconds(5)

/* A connection on its way from the first worker to another. */
struct newcomer {
    struct list node;
    int descriptor;
    struct entrance entrance;
};

static void accept_stream(struct service *service, struct stream *stream, const struct arrival *arrival)
{
    proxy_accept(&CONTAINER_OF(service, struct worker, service)->proxy, stream, arrival);
}

static void note_connection_closed(struct service *service)
{
    struct worker *worker = CONTAINER_OF(service, struct worker, service);
    worker->connections--;
    if (service->state != SERVICE_OPEN)
        task_wake(&worker->task);
}

static void note_exchange_ended(struct proxy *proxy, const struct exchange_record *record)
{
    struct worker *worker = CONTAINER_OF(proxy, struct worker, proxy);
    if (proxy_generation(proxy)->config->access_log != ACCESS_LOG_NONE)
        access_log_add(&worker->log, record);
    if (record->trace)
        exporter_submit(worker->crew->exporter, record, proxy->scheduler);
    if (worker->service.state != SERVICE_OPEN)
        task_wake(&worker->task);
}

static void adopt(struct worker *worker, int descriptor, const struct entrance *entrance)
{
    struct transport *transport = socket_adopt(worker->loop, descriptor, &worker->task);
    if (transport)
        service_adopt(&worker->service, transport, entrance);
    else
        worker->connections--;
}

void worker_deal(struct worker *worker, int descriptor, const struct entrance *entrance)
{
    worker->connections++;
    if (worker->acceptor) {
        adopt(worker, descriptor, entrance);
        return;
    }
    struct newcomer *newcomer = allocate_zeroed(1, sizeof *newcomer);
    *newcomer = (struct newcomer){.descriptor = descriptor, .entrance = *entrance};
    tls_context_retain(entrance->tls);
    pthread_mutex_lock(&worker->lock);
    list_push_back(&worker->orders.newcomers, &newcomer->node);
    pthread_mutex_unlock(&worker->lock);
    doorbell_ring(&worker->bell);
}

/* Changes when the rules on client certificates may have. 0 while there are none. */
static uint64_t fingerprint_guards(const struct config *config)
{
    uint64_t fingerprint = 0;
    for (size_t i = 0; i < config->listen.count; i++) {
        const struct listener_config *listener = &config->listen.items[i];
        if (listener->tls && tls_context_requires_certificates(listener->tls))
            fingerprint +=
                tls_context_fingerprint(listener->tls) * (2 * (uint64_t)address_port(&listener->address) + 1);
    }
    return fingerprint;
}

static void switch_generation(struct worker *worker, struct generation *generation, int *listeners)
{
    const struct limits_config *limits = &generation->config->limits;
    if (worker->acceptor)
        acceptor_listen(worker->acceptor, generation, listeners);
    /* A client that was let in under other rules must not go on for as long as it keeps its connection. */
    uint64_t guards = fingerprint_guards(generation->config);
    if (guards && guards != worker->guards)
        service_renew_connections(&worker->service);
    worker->guards = guards;
    proxy_use_generation(&worker->proxy, generation);
    proxy_sweep(&worker->proxy);
    worker->service.limits = (struct service_limits){
        {(uint32_t)limits->head, limits->fields}, limits->head_timeout, limits->client_idle, limits->streams};
    generation_release(generation);
    free(listeners);
    doorbell_ring(&worker->crew->supervisor);
}

/* The orders are taken in one step, so a connection is never served by a generation older than its listener. */
static enum worker_mode obey_orders(struct worker *worker)
{
    struct list newcomers;
    list_init(&newcomers);
    pthread_mutex_lock(&worker->lock);
    struct orders orders = worker->orders;
    worker->orders.generation = nullptr;
    for (struct list *node; (node = list_pop_front(&worker->orders.newcomers));)
        list_push_back(&newcomers, node);
    pthread_mutex_unlock(&worker->lock);

    if (orders.generation)
        switch_generation(worker, orders.generation, orders.listeners);
    LIST_FOR_EACH (node, &newcomers) {
        struct newcomer *newcomer = CONTAINER_OF(node, struct newcomer, node);
        adopt(worker, newcomer->descriptor, &newcomer->entrance);
        tls_context_release(newcomer->entrance.tls);
        free(newcomer);
    }
    return orders.mode;
}

static void stop_accepting(struct worker *worker)
{
    acceptor_listen(worker->acceptor, nullptr, nullptr);
    worker->crew->accepting = false;
    for (size_t i = 0; i < worker->crew->count; i++)
        doorbell_ring(&worker->crew->workers[i]->bell);
}

static void wind_down(struct worker *worker, enum worker_mode mode)
{
    if (worker->acceptor && worker->crew->accepting)
        stop_accepting(worker);
    worker->office.watcher = &worker->task;
    if (worker->service.state == SERVICE_OPEN)
        service_drain(&worker->service);
    if (mode == WORKER_STOPPING && worker->service.state != SERVICE_STOPPED) {
        service_stop(&worker->service);
        proxy_stop(&worker->proxy);
        office_stop(&worker->office);
    }
    if (!worker->crew->accepting && worker->connections == 0 && list_is_empty(&worker->proxy.exchanges) &&
        list_is_empty(&worker->office.clerks)) {
        proxy_clear(&worker->proxy);
        loop_stop(worker->loop);
    }
}

static void run(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, task);
    enum worker_mode mode = obey_orders(worker);
    if (mode != WORKER_SERVING)
        wind_down(worker, mode);
    if (instant_reached(worker->next_sweep, task_now(task))) {
        proxy_sweep(&worker->proxy);
        worker->next_sweep = instant_add(task_now(task), SWEEP_INTERVAL);
        task_wake_at(task, worker->next_sweep);
    }
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    loop_run(worker->loop);
    access_log_clear(&worker->log);
    memory_drop_free_lists();
    worker->crew->running--;
    doorbell_ring(&worker->crew->supervisor);
    return nullptr;
}

struct worker *worker_new(struct crew *crew, size_t index, int *error)
{
    struct loop *loop = loop_new(error);
    if (!loop)
        return nullptr;
    struct scheduler *scheduler = loop_scheduler(loop);
    struct worker *worker = allocate_zeroed(1, sizeof *worker);
    worker->crew = crew;
    worker->loop = loop;
    pthread_mutex_init(&worker->lock, nullptr);
    list_init(&worker->orders.newcomers);
    task_init(&worker->task, scheduler, run);
    doorbell_init(&worker->bell, &worker->task);

    service_init(&worker->service, scheduler);
    worker->service.accept = accept_stream;
    worker->service.connection_closed = note_connection_closed;
    proxy_init(&worker->proxy, scheduler, loop_network(loop), index, random_from_system());
    worker->proxy.exchange_ended = note_exchange_ended;
    office_init(&worker->office, crew->archives);
    worker->proxy.deputies = &worker->office.source;
    access_log_init(&worker->log, scheduler, crew->log_writer);
    worker->acceptor = index == 0 ? acceptor_new(crew, loop) : nullptr;
    return worker;
}

int worker_start(struct worker *worker)
{
    worker->crew->running++;
    int error = pthread_create(&worker->thread, nullptr, work, worker);
    if (!error)
        pthread_setname_np(worker->thread, "curfew-worker");
    return error;
}

void worker_join(struct worker *worker)
{
    pthread_join(worker->thread, nullptr);
}

void worker_free(struct worker *worker)
{
    if (worker->acceptor)
        acceptor_free(worker->acceptor);
    loop_free(worker->loop);
    free(worker);
}

size_t crew_connections(const struct crew *crew)
{
    size_t count = 0;
    for (size_t i = 0; i < crew->count; i++)
        count += crew->workers[i]->connections;
    return count;
}

void worker_use_generation(struct worker *worker, struct generation *generation, int *listeners)
{
    pthread_mutex_lock(&worker->lock);
    worker->orders.generation = generation_retain(generation);
    worker->orders.listeners = listeners;
    pthread_mutex_unlock(&worker->lock);
    doorbell_ring(&worker->bell);
}

bool worker_has_pending_generation(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    bool is_pending = worker->orders.generation != nullptr;
    pthread_mutex_unlock(&worker->lock);
    return is_pending;
}

void worker_set_mode(struct worker *worker, enum worker_mode mode)
{
    pthread_mutex_lock(&worker->lock);
    worker->orders.mode = mode;
    pthread_mutex_unlock(&worker->lock);
    doorbell_ring(&worker->bell);
}
