#include "wire.h"

#include <errno.h>

#include "curfew/base/memory.h"

constexpr int AMPLE_CAPACITY = 256 << 10;

struct segment {
    struct list node;
    struct buffer bytes;
    struct instant offered, arrives;
};

static bool has_come(const struct wire_end *end, struct instant when)
{
    return instant_reached(when, end->world->now);
}

static void poll_soon(struct wire_end *end)
{
    if (end && !list_is_linked(&end->to_poll))
        list_push_back(&end->world->ends_to_poll, &end->to_poll);
}

static void on_alarm(struct task *task)
{
    poll_soon(CONTAINER_OF(task, struct wire_end, alarm));
}

static struct segment *first_segment(const struct wire_end *end)
{
    return list_is_empty(&end->inbox) ? nullptr : CONTAINER_OF(end->inbox.next, struct segment, node);
}

static void drop_segment(struct wire_end *end, struct segment *segment)
{
    end->inbox_size -= buffer_length(&segment->bytes);
    list_remove(&segment->node);
    buffer_clear(&segment->bytes);
    MEMORY_DELETE(segment);
}

/* When something sent now reaches this end. Nothing overtakes. */
static struct instant plan_arrival(struct wire_end *to)
{
    struct world *world = to->world;
    struct duration jitter = {(int64_t)random_below(&world->random, (uint64_t)world->weather.jitter.ns)};
    struct instant arrives = instant_add(world->now, duration_add(world->weather.latency, jitter));
    to->last_arrival = instant_max(to->last_arrival, arrives);
    poll_soon(to);
    return to->last_arrival;
}

static void send_reset(struct wire_end *to)
{
    to->reset_arrives = instant_min(to->reset_arrives, plan_arrival(to));
}

static size_t maybe_split(struct world *world, size_t size)
{
    if (size < 2 || random_below(&world->random, 100) >= world->weather.split_percent)
        return size;
    size_t span = random_below(&world->random, 2) ? size : size_min(size, 16);
    return 1 + random_below(&world->random, span - 1);
}

static size_t room_to_send(const struct wire_end *end)
{
    size_t capacity = end->world->weather.capacity ? end->world->weather.capacity : AMPLE_CAPACITY;
    size_t used = end->other ? end->other->inbox_size : 0;
    return size_min(end->send_quota, capacity - size_min(capacity, used));
}

/* The kernel reports a reset to one call only. */
static ssize_t report_reset(struct wire_end *end, ssize_t afterwards)
{
    bool is_news = !end->reset_was_reported;
    end->reset_was_reported = true;
    return is_news ? -ECONNRESET : afterwards;
}

static size_t take_arrived(struct wire_end *end, char *bytes, size_t size)
{
    size_t count = 0;
    for (struct segment *segment; count < size && (segment = first_segment(end)) && has_come(end, segment->arrives);) {
        struct text piece = text_first(buffer_text(&segment->bytes), size - count);
        memcpy(bytes + count, piece.data, piece.length);
        count += piece.length;
        end->read_was_offered = segment->offered;
        end->inbox_size -= piece.length;
        buffer_consume(&segment->bytes, piece.length);
        if (buffer_is_empty(&segment->bytes))
            drop_segment(end, segment);
        if (end->is_scripted)
            break;
    }
    return count;
}

static ssize_t receive(struct transport *transport, char *bytes, size_t size)
{
    struct wire_end *end = wire_end_of(transport);
    size = size_min(size, end->inbox_size);
    size_t count = take_arrived(end, bytes, end->is_scripted ? size : maybe_split(end->world, size));
    poll_soon(end);
    if (count > 0) {
        poll_soon(end->other);
        return (ssize_t)count;
    }
    if (has_come(end, end->fin_arrives))
        return 0;
    return has_come(end, end->reset_arrives) ? report_reset(end, 0) : -EAGAIN;
}

static void post(struct wire_end *from, struct text bytes, struct instant offered)
{
    struct wire_end *to = from->other;
    if (!to) {
        send_reset(from);
        return;
    }
    struct segment *segment = MEMORY_NEW(struct segment);
    buffer_append(&segment->bytes, bytes);
    segment->offered = offered;
    segment->arrives = plan_arrival(to);
    list_push_back(&to->inbox, &segment->node);
    to->inbox_size += bytes.length;
}

static ssize_t send_some(struct transport *transport, struct text bytes)
{
    struct wire_end *end = wire_end_of(transport);
    struct world *world = end->world;
    if (has_come(end, end->reset_arrives))
        return has_come(end, end->fin_arrives) ? -EPIPE : report_reset(end, -EPIPE);

    size_t count = maybe_split(world, size_min(bytes.length, room_to_send(end)));
    /* What follows a backlog at once was waiting behind it. */
    bool has_waited = end->backlog || end->last_sent.ns == world->now.ns;
    struct instant offered = has_waited ? end->backlog_offered : world->now;
    world->has_been_congested |= !end->is_scripted && room_to_send(end) < bytes.length;
    end->backlog = bytes.length - count;
    end->backlog_offered = offered;
    if (count < bytes.length) {
        transport->writable = false;
        poll_soon(end);
    }
    if (count == 0)
        return -EAGAIN;
    post(end, text_first(bytes, count), offered);
    end->send_quota -= end->send_quota == SIZE_MAX ? 0 : count;
    end->last_sent = world->now;
    world->movements += !end->is_scripted;
    return (ssize_t)count;
}

static int connect_error(struct transport *transport)
{
    return -wire_end_of(transport)->connect_error;
}

static struct instant last_sent(const struct transport *transport)
{
    return wire_end_of(transport)->last_sent;
}

static void shut_down(struct transport *transport)
{
    struct wire_end *end = wire_end_of(transport), *other = end->other;
    end->world->movements++;
    if (other && other->fin_arrives.ns == NEVER.ns && other->reset_arrives.ns == NEVER.ns)
        other->fin_arrives = plan_arrival(other);
}

static void reset_on_close(struct transport *transport, bool reset)
{
    wire_end_of(transport)->resets_on_close = reset;
}

static void close_end(struct transport *transport)
{
    struct wire_end *end = wire_end_of(transport);
    struct segment *unread = first_segment(end);
    if (!end->resets_on_close && !(unread && has_come(end, unread->arrives)))
        shut_down(transport);
    if (end->other && (end->resets_on_close || unread))
        send_reset(end->other);
    if (end->other)
        end->other->other = nullptr;
    poll_soon(end->other);

    while (first_segment(end))
        drop_segment(end, first_segment(end));
    end->world->movements++;
    list_remove(&end->node);
    list_remove(&end->to_poll);
    task_retire(&end->alarm);
    MEMORY_DELETE(end);
}

static const struct transport_ops wire_ops = {
    .connect_error = connect_error,
    .receive = receive,
    .send = send_some,
    .last_sent = last_sent,
    .shut_down = shut_down,
    .reset_on_close = reset_on_close,
    .close = close_end,
};

static struct wire_end *end_new(struct world *world, struct task *owner)
{
    struct wire_end *end = MEMORY_NEW(struct wire_end);
    end->transport = (struct transport){.ops = &wire_ops, .owner = owner};
    end->world = world;
    end->fin_arrives = end->reset_arrives = NEVER;
    end->established = world->now;
    end->send_quota = SIZE_MAX;
    list_init(&end->inbox);
    list_init(&end->to_poll);
    list_push_back(&world->ends, &end->node);
    task_init(&end->alarm, &world->scheduler, on_alarm);
    poll_soon(end);
    world->movements++;
    return end;
}

static struct listener *find_listener(struct world *world, uint16_t port)
{
    LIST_FOR_EACH (node, &world->listeners)
        if (CONTAINER_OF(node, struct listener, node)->port == port)
            return CONTAINER_OF(node, struct listener, node);
    return nullptr;
}

struct transport *wire_dial(struct world *world, uint16_t port, struct task *owner)
{
    struct listener *listener = find_listener(world, port);
    struct wire_end *end = end_new(world, owner);
    end->established = plan_arrival(end);
    if (!listener || listener->state == LISTENER_REFUSES) {
        end->connect_error = ECONNREFUSED;
        send_reset(end);
        end->established = end->reset_arrives;
    } else if (listener->state == LISTENER_IGNORES) {
        end->established = NEVER;
    } else {
        end->other = end_new(world, nullptr);
        end->other->other = end;
        end->other->transport.writable = true;
        listener->accept(listener, &end->other->transport);
    }
    return &end->transport;
}

struct transport *wire_connect(struct network *network, const struct address *address, struct task *owner, int *error)
{
    *error = 0;
    struct transport *transport = wire_dial(CONTAINER_OF(network, struct world, network), address_port(address), owner);
    /* As within one machine, where a connection is ready when connect() returns. */
    const struct wire_end *end = wire_end_of(transport);
    transport->writable = end->other && has_come(end, end->established);
    if (transport->writable)
        task_wake(owner);
    return transport;
}

void wire_ration(struct transport *transport, size_t bytes)
{
    wire_end_of(transport)->send_quota = bytes;
    poll_soon(wire_end_of(transport));
}

static void lose_connection(struct wire_end *end)
{
    LIST_FOR_EACH (node, &end->inbox)
        if (!has_come(end, CONTAINER_OF(node, struct segment, node)->arrives))
            drop_segment(end, CONTAINER_OF(node, struct segment, node));
    if (!has_come(end, end->fin_arrives))
        end->fin_arrives = NEVER;
    end->reset_arrives = end->established = end->world->now;
    end->other = nullptr;
    poll_soon(end);
}

void wire_sever(struct wire_end *end)
{
    if (end->other)
        lose_connection(end->other);
    lose_connection(end);
}

static struct instant next_event(const struct wire_end *end)
{
    const struct segment *segment = first_segment(end);
    const struct instant events[] = {segment ? segment->arrives : NEVER, end->fin_arrives, end->reset_arrives,
                                     end->established};
    struct instant next = NEVER;
    for (size_t i = 0; i < COUNT_OF(events); i++)
        next = has_come(end, events[i]) ? next : instant_min(next, events[i]);
    return next;
}

static int count_flags(const struct transport *transport)
{
    return transport->broken + transport->peer_closed + transport->readable + transport->writable;
}

/* The owner is woken for news only, so that no spare wake-up hides a missing one. */
static void poll_end(struct wire_end *end)
{
    struct transport *transport = &end->transport;
    const struct segment *segment = first_segment(end);
    task_wake_at(&end->alarm, next_event(end));
    if (!has_come(end, end->established))
        return;
    bool is_reset = has_come(end, end->reset_arrives), is_closed = is_reset || has_come(end, end->fin_arrives);
    bool has_input = is_closed || (segment && has_come(end, segment->arrives));
    int flags_before = count_flags(transport);
    transport->broken |= is_reset;
    transport->peer_closed |= is_closed;
    transport->readable |= has_input && transport->input_state == INPUT_OPEN;
    transport->writable |= is_reset || room_to_send(end) > 0;
    if (count_flags(transport) == flags_before)
        return;
    if (!end->is_scripted)
        transport_read_early(transport);
    task_wake(transport->owner);
}

void wire_poll(struct world *world)
{
    for (struct list *node; (node = list_pop_front(&world->ends_to_poll));)
        poll_end(CONTAINER_OF(node, struct wire_end, to_poll));
}
