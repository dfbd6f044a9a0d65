#include "connection.h"

#define LINGER_LIMIT seconds(5)

void service_init(struct service *service, struct scheduler *scheduler)
{
    *service = (struct service){.scheduler = scheduler, .limits = DEFAULT_SERVICE_LIMITS};
    list_init(&service->connections);
}

static void enter_state(struct service *service, enum service_state state)
{
    service->state = state;
    LIST_FOR_EACH (node, &service->connections)
        task_wake(&CONTAINER_OF(node, struct connection, node)->task);
}

void service_drain(struct service *service)
{
    enter_state(service, SERVICE_DRAINING);
}

void service_renew_connections(struct service *service)
{
    LIST_FOR_EACH (node, &service->connections)
        CONTAINER_OF(node, struct connection, node)->outdated = true;
    enter_state(service, service->state);
}

void service_stop(struct service *service)
{
    enter_state(service, SERVICE_STOPPED);
}

void connection_hand_over(struct connection *to, struct connection *from, void (*run)(struct task *))
{
    task_retire(&from->task);
    list_remove(&from->node);
    *to = *from;
    task_init(&to->task, to->service->scheduler, run);
    list_push_back(&to->service->connections, &to->node);
    to->transport->owner = &to->task;
    task_wake(&to->task);
}

struct instant connection_idle_deadline(const struct connection *connection, struct duration limit)
{
    if (connection_is_leaving(connection))
        limit = duration_min(limit, IDLE_WHILE_LEAVING);
    return instant_add(connection->last_active, limit);
}

struct instant connection_stall_deadline(struct connection *connection)
{
    struct duration limit = connection->service->limits.client_idle;
    if (instant_reached(instant_add(connection->last_active, limit), task_now(&connection->task)))
        connection->last_active = instant_max(connection->last_active, transport_last_sent(connection->transport));
    return instant_add(connection->last_active, limit);
}

bool connection_linger(struct connection *connection)
{
    struct instant now = task_now(&connection->task);
    if (!connection->lingering) {
        connection->lingering = true;
        connection->last_active = now;
    }
    struct instant deadline = connection_idle_deadline(connection, LINGER_LIMIT);
    task_wake_at(&connection->task, deadline);
    return transport_linger(connection->transport) || instant_reached(deadline, now);
}

void connection_end(struct connection *connection, bool reset)
{
    if (reset)
        transport_reset(connection->transport);
    else
        transport_close(connection->transport);
    task_retire(&connection->task);
    list_remove(&connection->node);
    if (connection->service->connection_closed)
        connection->service->connection_closed(connection->service);
}
