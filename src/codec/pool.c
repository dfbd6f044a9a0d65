/*
 * Dials belong to the pool, not to the lease that caused them. A waiter takes whichever connection is ready first,
 * and a handshake that outlasts one caller's budget still serves the next.
 */
#include "curfew/codec/pool.h"

#include <errno.h>
#include <stdlib.h>

#include "curfew/base/memory.h"
#include "curfew/net/socket.h"
#include "curfew/net/tls.h"
#include "link.h"

constexpr int GUESSED_HTTP2_STREAMS = 100;

#define PAUSE_WHILE_BUSY milliseconds(2)

struct pool {
    struct task task;
    struct network *network;
    struct destination destination;
    struct duration connect_timeout;
    struct tls_resumption resumption;
    struct link_set links;
    struct list waiters, dials;
    size_t waiter_count, dial_count;
    bool closed;
};

struct dial {
    struct task task;
    struct list node;
    struct pool *pool;
    struct transport *transport;
    struct http2_client *greeting;
    struct instant deadline;
    enum lease_state failure;
    const char *detail;
    enum {
        DIAL_CONNECTING,
        DIAL_SECURING,
        DIAL_GREETING,
    } stage;
};

static void stop_waiting(struct lease *lease, enum lease_state state)
{
    struct pool *pool = lease->pool;
    list_remove(&lease->node);
    pool->links.wanted = --pool->waiter_count > 0;
    lease->state = state;
}

static struct lease *first_waiter(const struct pool *pool)
{
    return CONTAINER_OF(pool->waiters.next, struct lease, node);
}

static struct link *first_available(const struct pool *pool)
{
    return list_is_empty(&pool->links.available) ? nullptr
                                                 : CONTAINER_OF(pool->links.available.next, struct link, node);
}

static void serve_waiters(struct pool *pool)
{
    LIST_FOR_EACH (node, &pool->waiters) {
        struct lease *lease = CONTAINER_OF(node, struct lease, node);
        struct link *link = first_available(pool);
        if (!link)
            return;
        if (lease->wants_new_connection && link->seasoned)
            continue;
        stop_waiting(lease, LEASE_GRANTED);
        lease->stream = link_open(link, lease->task);
        task_wake(lease->task);
    }
}

static bool has_unprovided_waiters(const struct pool *pool)
{
    return pool->waiter_count > pool->dial_count * pool->links.streams_per_link;
}

static void fail_unprovided_waiters(struct pool *pool, enum lease_state failure, const char *detail)
{
    while (has_unprovided_waiters(pool)) {
        struct lease *lease = first_waiter(pool);
        stop_waiting(lease, failure);
        lease->detail = detail;
        task_wake(lease->task);
    }
}

static enum lease_state failure_of(int error)
{
    return socket_error_is_local(error) ? LEASE_NO_RESOURCES : LEASE_UNREACHABLE;
}

static enum progress connect_socket(struct dial *dial)
{
    const struct destination *destination = &dial->pool->destination;
    int error = 0;
    enum progress progress = transport_establish(dial->transport, &error);
    dial->failure = failure_of(error);
    dial->detail = strerrordesc_np(error);
    if (progress != PROGRESS_DONE)
        return progress;
    if (destination->tls) {
        struct tls_target target = {destination->tls, destination->tls_name, destination->http2,
                                    &dial->pool->resumption};
        tls_connect(dial->transport, &target);
    }
    dial->stage = DIAL_SECURING;
    return PROGRESS_DONE;
}

static enum progress secure(struct dial *dial)
{
    if (dial->transport->tls) {
        enum progress progress = tls_handshake(dial->transport);
        dial->failure = LEASE_TLS_FAILED;
        dial->detail = tls_failure(dial->transport);
        if (progress != PROGRESS_DONE)
            return progress;
    }
    dial->stage = DIAL_GREETING;
    return PROGRESS_DONE;
}

static enum progress greet(struct dial *dial)
{
    struct transport *transport = dial->transport;
    if (transport->tls ? !tls_chose_http2(transport) : !dial->pool->destination.http2)
        return PROGRESS_DONE;
    enum progress progress = http2_greet(&dial->greeting, transport);
    bool tls_failed = transport->input_state == INPUT_TLS_FAILED;
    dial->failure = tls_failed ? LEASE_TLS_FAILED : LEASE_NOT_HTTP2;
    dial->detail = tls_failed ? tls_failure(transport) : "it did not greet in HTTP/2";
    return progress;
}

static enum progress advance_dial(struct dial *dial)
{
    enum progress progress = PROGRESS_DONE;
    if (dial->stage == DIAL_CONNECTING)
        progress = connect_socket(dial);
    if (dial->stage == DIAL_SECURING)
        progress = secure(dial);
    return dial->stage == DIAL_GREETING ? greet(dial) : progress;
}

static void start_link(struct dial *dial)
{
    struct pool *pool = dial->pool;
    struct link *link = dial->greeting ? link_start_http2(&pool->links, dial->greeting)
                                       : link_start_http1(&pool->links, dial->transport);
    serve_waiters(pool);
    link->seasoned = true;
}

static void run_dial(struct task *task)
{
    struct dial *dial = CONTAINER_OF(task, struct dial, task);
    struct pool *pool = dial->pool;
    enum progress progress = advance_dial(dial);
    /* Only plain HTTP/1.1 has said nothing yet. */
    if (progress != PROGRESS_DONE || dial->greeting || dial->transport->tls)
        link_set_note_spoken(&pool->links, dial->transport);
    if (progress == PROGRESS_PENDING && !pool->links.closing && !instant_reached(dial->deadline, task_now(task)))
        return;

    list_remove(&dial->node);
    pool->dial_count--;
    if (progress == PROGRESS_DONE) {
        start_link(dial);
    } else {
        /* One that merely ran out of time fails nobody: a waiter may have come later, and has its own timer. */
        if (progress == PROGRESS_FAILED)
            fail_unprovided_waiters(pool, dial->failure, dial->detail);
        if (dial->greeting)
            http2_abandon_greeting(dial->greeting);
        transport_close(dial->transport);
    }
    task_wake(&pool->task);
    task_retire(task);
    MEMORY_DELETE(dial);
}

/* False if it should be tried again in a moment. */
static bool start_dial(struct pool *pool)
{
    struct dial *dial = MEMORY_NEW(struct dial);
    int error;
    task_init(&dial->task, pool->task.scheduler, run_dial);
    dial->transport = pool->network->connect(pool->network, &pool->destination.address, &dial->task, &error);
    if (!dial->transport) {
        MEMORY_DELETE(dial);
        /* A unix socket whose queue is full refuses with this, where TCP would wait. */
        if (error == EAGAIN)
            return false;
        fail_unprovided_waiters(pool, failure_of(error), strerrordesc_np(error));
        return true;
    }
    dial->pool = pool;
    dial->deadline = instant_add(task_now(&pool->task), pool->connect_timeout);
    task_wake_at(&dial->task, dial->deadline);
    list_push_back(&pool->dials, &dial->node);
    pool->dial_count++;
    if (dial->transport->writable)
        pool->links.newcomer = dial->transport;
    return true;
}

static void wind_down(struct pool *pool)
{
    link_set_close(&pool->links);
    LIST_FOR_EACH (node, &pool->dials)
        task_wake(&CONTAINER_OF(node, struct dial, node)->task);
    if (pool->links.count || pool->dial_count)
        return;
    task_retire(&pool->task);
    tls_resumption_clear(&pool->resumption);
    tls_context_release(pool->destination.tls);
    free((char *)pool->destination.tls_name);
    MEMORY_DELETE(pool);
}

static void run_pool(struct task *task)
{
    struct pool *pool = CONTAINER_OF(task, struct pool, task);
    serve_waiters(pool);
    while (has_unprovided_waiters(pool) && !pool->links.newcomer) {
        if (!start_dial(pool)) {
            task_wake_at(task, instant_add(task_now(task), PAUSE_WHILE_BUSY));
            break;
        }
    }
    if (pool->closed && pool->waiter_count == 0)
        wind_down(pool);
}

struct pool *pool_new(struct scheduler *scheduler, struct network *network, const struct destination *destination,
                      const struct pool_limits *limits)
{
    struct pool *pool = MEMORY_NEW(struct pool);
    task_init(&pool->task, scheduler, run_pool);
    pool->network = network;
    pool->destination = *destination;
    pool->destination.tls_name = destination->tls ? allocate_string(text_from_string(destination->tls_name)) : nullptr;
    tls_context_retain(destination->tls);
    list_init(&pool->waiters);
    list_init(&pool->dials);
    link_set_init(&pool->links, &pool->task);
    pool->links.streams_per_link = destination->http2 ? GUESSED_HTTP2_STREAMS : 1;
    pool_set_limits(pool, limits);
    return pool;
}

void pool_set_limits(struct pool *pool, const struct pool_limits *limits)
{
    pool->connect_timeout = limits->connect_timeout;
    pool->links.idle_limit = limits->idle;
    pool->links.head_limits = limits->head;
}

void pool_close(struct pool *pool)
{
    pool->closed = true;
    task_wake(&pool->task);
}

void lease_request(struct lease *lease, struct pool *pool, struct task *task, bool wants_new_connection)
{
    *lease = (struct lease){.pool = pool, .task = task, .wants_new_connection = wants_new_connection};
    struct link *link = first_available(pool);
    if (link && !wants_new_connection && pool->waiter_count == 0) {
        lease->state = LEASE_GRANTED;
        lease->stream = link_open(link, task);
        return;
    }
    lease->state = LEASE_WAITING;
    /* A waiter that only a new connection can serve must not lose that connection to one that any would do for. */
    if (wants_new_connection)
        list_push_front(&pool->waiters, &lease->node);
    else
        list_push_back(&pool->waiters, &lease->node);
    pool->waiter_count++;
    pool->links.wanted = true;
    task_wake(&pool->task);
}

void lease_end(struct lease *lease)
{
    if (lease->state == LEASE_GRANTED) {
        stream_close(lease->stream);
    } else if (lease->state == LEASE_WAITING) {
        stop_waiting(lease, LEASE_UNUSED);
        if (lease->pool->closed)
            task_wake(&lease->pool->task);
    }
    lease->state = LEASE_UNUSED;
}
