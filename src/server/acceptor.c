#include "acceptor.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "curfew/config/apply.h"
#include "curfew/net/socket.h"
#include "worker.h"

constexpr int ACCEPTS_PER_TURN = 64;
/* Descriptors that no client may have: standard streams, logs, lookups and probes, and each loop's own. */
constexpr int RESERVED_FOR_PROCESS = 21;
constexpr int RESERVED_PER_WORKER = 5;
constexpr int FEWEST_SURPLUS = 4;
constexpr int MOST_SURPLUS = 256;

#define PAUSE_WHEN_FULL milliseconds(5)
#define LONGEST_SURPLUS_SILENCE milliseconds(500)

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

/* Whether it has said nothing for so long, in the listener's backlog, that it should not be waited for again. */
static bool has_kept_silent(int descriptor)
{
    struct tcp_info info;
    char byte;
    return getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           duration_less(LONGEST_SURPLUS_SILENCE, milliseconds(info.tcpi_last_data_recv)) &&
           recv(descriptor, &byte, 1, MSG_PEEK) <= 0;
}

static bool may_complain(struct acceptor *acceptor)
{
    return diagnostic_is_due(&acceptor->next_complaint, task_now(&acceptor->task));
}

/* Returns 0, or the errno that stopped it. */
static int accept_one(struct acceptor *acceptor, size_t index, bool looks_for_more)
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
    int descriptor = socket_accept(socket, &entrance.peer, looks_for_more);
    if (descriptor < 0) {
        if (socket_error_is_local(-descriptor) && may_complain(acceptor))
            diagnose("cannot accept connections for now: %s", strerror(-descriptor));
        return -descriptor;
    }
    entrance.proxy_protocol = listener->proxy_protocol && config_trusts(config, address_ip(&entrance.peer));
    entrance.surplus = total >= acceptor->limit;
    if (entrance.surplus && may_complain(acceptor))
        diagnose("turning clients away at %zu connections; see limits.connections", acceptor->limit);
    /* The surplus places are few. If silent clients each took a turn in one, those behind would wait for their 503. */
    if (entrance.surplus && has_kept_silent(descriptor))
        close(descriptor);
    else
        worker_deal(worker, descriptor, &entrance);
    return 0;
}

static void accept_some(struct acceptor *acceptor, size_t index, size_t most, bool looks_for_more)
{
    int error = 0;
    for (size_t count = 0; count < most && error != EAGAIN && !socket_error_is_local(error); count++)
        error = accept_one(acceptor, index, looks_for_more);
    /* A listener that is left readable stops being watched, so it is an alarm that brings us back. */
    if (error != EAGAIN) {
        struct duration pause = socket_error_is_local(error) ? PAUSE_WHEN_FULL : seconds(0);
        task_wake_at(&acceptor->task, instant_add(task_now(&acceptor->task), pause));
    }
}

static void run(struct task *task)
{
    struct acceptor *acceptor = CONTAINER_OF(task, struct acceptor, task);
    /* With nothing else to do the next turn comes at once, and its poll says for free whether there are more. */
    bool is_busy = !task_is_alone(task);
    for (size_t i = 0; i < acceptor->listeners.count; i++)
        accept_some(acceptor, i, ACCEPTS_PER_TURN, is_busy);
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
        accept_some(acceptor, i, SOMAXCONN, true);
        transport_close(socket);
    }
    free(acceptor->listeners.items);
    acceptor->listeners.items = nullptr;
    acceptor->listeners.count = 0;
    if (acceptor->generation)
        generation_release(acceptor->generation);
    acceptor->generation = nullptr;
}

/*
 * Each client may need a connection to an upstream as well. A higher limit would leave no descriptor with which to
 * turn a client away, and it would wait unanswered in the backlog.
 */
static void set_limits(struct acceptor *acceptor, const struct config *config)
{
    const struct crew *crew = acceptor->crew;
    size_t reserved = RESERVED_FOR_PROCESS + RESERVED_PER_WORKER * crew->count + 2 * config->listen.count;
    size_t usable = crew->descriptor_limit - size_min(reserved, crew->descriptor_limit);
    size_t surplus = size_min(size_max(usable / 16, FEWEST_SURPLUS), MOST_SURPLUS);
    size_t automatic = size_max((usable - size_min(surplus, usable)) / 2, 1);
    acceptor->limit = config->limits.connections ? size_min(config->limits.connections, automatic) : automatic;
    if (acceptor->limit < config->limits.connections)
        diagnose("limits.connections is lowered to %zu, since only %zu descriptors are allowed; see ulimit -Hn",
                 acceptor->limit, crew->descriptor_limit);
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
