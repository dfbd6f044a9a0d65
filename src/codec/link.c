#include "link.h"
#include "curfew/net/tls.h"

void link_set_init(struct link_set *set, struct task *watcher)
{
    *set = (struct link_set){.watcher = watcher, .idle_limit = seconds(4), .head_limits = DEFAULT_HEAD_LIMITS};
    list_init(&set->available);
    list_init(&set->parting);
}

void link_set_note_spoken(struct link_set *set, const struct transport *transport)
{
    if (set->newcomer != transport)
        return;
    set->newcomer = nullptr;
    task_wake(set->watcher);
}

void link_set_close(struct link_set *set)
{
    set->closing = true;
    LIST_FOR_EACH (node, &set->parting)
        task_wake(&CONTAINER_OF(node, struct link, node)->task);
    LIST_FOR_EACH (node, &set->available)
        task_wake(&CONTAINER_OF(node, struct link, node)->task);
}

void link_join(struct link *link, struct link_set *set, struct transport *transport, void (*run)(struct task *))
{
    task_init(&link->task, set->watcher->scheduler, run);
    list_init(&link->node);
    link->set = set;
    link->transport = transport;
    transport->owner = &link->task;
    set->count++;
    task_wake(&link->task);
}

void link_set_available(struct link *link, bool available)
{
    if (available == list_is_linked(&link->node))
        return;
    list_remove(&link->node);
    if (available)
        list_push_front(&link->set->available, &link->node);
    if (available && link->set->wanted)
        task_wake(link->set->watcher);
}

struct stream *link_open(struct link *link, struct task *user)
{
    struct stream *stream = link->open(link);
    stream->user = user;
    stream->reused = link->seasoned;
    return stream;
}

void link_leave(struct link *link, bool reset)
{
    if (reset)
        transport_reset(link->transport);
    else
        transport_close(link->transport);
    task_retire(&link->task);
    list_remove(&link->node);
    if (--link->set->count == 0 || link->set->wanted)
        task_wake(link->set->watcher);
}

void link_fail_stream(const struct transport *transport, struct stream *stream)
{
    if (transport->input_state == INPUT_TLS_FAILED)
        stream_fail(stream, STREAM_TLS_FAILED, tls_failure(transport));
    else
        stream_fail(stream, STREAM_CLOSED, transport->broken ? "the connection was reset" : "the connection closed");
}
