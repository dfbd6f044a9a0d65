#include "acceptor.h"

#include <errno.h>
#include <stdlib.h>

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "curfew/config/apply.h"
#include "curfew/net/socket.h"
#include "worker.h"

enum {
    ACCEPTS_PER_TURN = 64,
    /* Descriptors that no client may have: standard streams, logs, lookups and probes, and each loop's own. */
    RESERVED_FOR_PROCESS = 21,
    RESERVED_PER_WORKER = 5,
    FEWEST_SURPLUS = 4,
    MOST_SURPLUS = 256,
};

#define PAUSE_WHEN_FULL milliseconds(5)

struct acceptor {
    struct task task;
    struct crew *crew;
    struct loop *loop;
    struct generation *generation;
    ARRAY_OF(struct transport *) listeners;
    size_t limit;      /* connections that are served */
    size_t hard_limit; /* with those that are only told that there is no room */
    size_t next_worker;
    struct instant next_complaint;
};

/* Returns the worker with the fewest connections, taking turns among equals, and how many all have. */
static struct worker *least_busy(struct acceptor *acceptor, size_t *total)
{
    const struct crew *crew = acceptor->crew;
    struct worker *chosen = crew->workers[0];
    size_t fewest = SIZE_MAX, start = acceptor->next_worker++;
    *total = 0;
    for (size_t i = 0; i < crew->count; i++) {
        struct worker *worker = crew->workers[(start + i) % crew->count];
        size_t connections = worker->connections;
        *total += connections;
        if (connections < fewest) {
            fewest = connections;
            chosen = worker;
        }
    }
    return chosen;
}

/* Returns 0, or the errno that stopped it. */
static int accept_one(struct acceptor *acceptor, size_t index)
{
    const struct config *config = acceptor->generation->config;
    const struct listener_config *listener = &config->listen.items[index];
    struct transport *socket = acceptor->listeners.items[index];
    if (!socket || !socket->readable)
        return EAGAIN;
    size_t total;
    struct worker *worker = least_busy(acceptor, &total);
    if (total >= acceptor->hard_limit)
        return EMFILE;

    struct entrance entrance = {.tls = listener->tls, .wait_on_half_close = listener->wait_on_half_close};
    int descriptor = socket_accept(socket, &entrance.peer);
    if (descriptor < 0)
        return -descriptor;
    entrance.proxy_protocol = listener->proxy_protocol && config_trusts(config, address_ip(&entrance.peer));
    entrance.surplus = total >= acceptor->limit;
    if (entrance.surplus && diagnostic_is_due(&acceptor->next_complaint, task_now(&acceptor->task)))
        diagnose("turning clients away at %zu connections; see limits.connections", acceptor->limit);
    worker_deal(worker, descriptor, &entrance);
    return 0;
}

static void accept_some(struct acceptor *acceptor, size_t index, size_t most)
{
    int error = 0;
    for (size_t count = 0; count < most && error != EAGAIN && !socket_error_is_local(error); count++)
        error = accept_one(acceptor, index);
    /* A listener that is left readable stops being watched, so it is an alarm that brings us back. */
    if (error != EAGAIN) {
        struct duration pause = socket_error_is_local(error) ? PAUSE_WHEN_FULL : seconds(0);
        task_wake_at(&acceptor->task, instant_add(task_now(&acceptor->task), pause));
    }
}

static void run(struct task *task)
{
    struct acceptor *acceptor = CONTAINER_OF(task, struct acceptor, task);
    for (size_t i = 0; i < acceptor->listeners.count; i++)
        accept_some(acceptor, i, ACCEPTS_PER_TURN);
}

struct acceptor *acceptor_new(struct crew *crew, struct loop *loop)
{
    struct acceptor *acceptor = allocate_zeroed(1, sizeof *acceptor);
    acceptor->crew = crew;
    acceptor->loop = loop;
    task_init(&acceptor->task, loop_scheduler(loop), run);
    return acceptor;
}

/* Closing a listener resets the connections that wait on it, so they are taken first. */
static void close_listeners(struct acceptor *acceptor)
{
    for (size_t i = 0; i < acceptor->listeners.count; i++) {
        struct transport *socket = acceptor->listeners.items[i];
        if (!socket)
            continue;
        socket->readable = true;
        accept_some(acceptor, i, SOMAXCONN);
        transport_close(socket);
    }
    free(acceptor->listeners.items);
    acceptor->listeners.items = NULL;
    acceptor->listeners.count = 0;
    if (acceptor->generation)
        generation_release(acceptor->generation);
    acceptor->generation = NULL;
}

/* Each client may need a connection to an upstream as well. */
static void set_limits(struct acceptor *acceptor, const struct config *config)
{
    const struct crew *crew = acceptor->crew;
    size_t reserved = RESERVED_FOR_PROCESS + RESERVED_PER_WORKER * crew->count + 2 * config->listen.count;
    size_t usable = crew->descriptor_limit - size_min(reserved, crew->descriptor_limit);
    size_t surplus = size_min(size_max(usable / 16, FEWEST_SURPLUS), MOST_SURPLUS);
    size_t automatic = size_max((usable - size_min(surplus, usable)) / 2, 1);
    acceptor->limit = config->limits.connections ? config->limits.connections : automatic;
    acceptor->hard_limit = acceptor->limit + surplus;
}

void acceptor_listen(struct acceptor *acceptor, struct generation *generation, const int *descriptors)
{
    close_listeners(acceptor);
    if (!generation)
        return;
    const struct config *config = generation->config;
    acceptor->generation = generation_retain(generation);
    acceptor->listeners.count = config->listen.count;
    acceptor->listeners.items = allocate_zeroed(config->listen.count, sizeof(struct transport *));
    for (size_t i = 0; i < config->listen.count; i++)
        acceptor->listeners.items[i] = socket_adopt(acceptor->loop, descriptors[i], &acceptor->task);
    set_limits(acceptor, config);
}

void acceptor_free(struct acceptor *acceptor)
{
    task_retire(&acceptor->task);
    free(acceptor);
}
