#include "fuzzing.h"

static void do_nothing(struct speaker *)
{
}

static void ignore(struct speaker *, struct text)
{
}

struct speaker *raw_peer_new(struct world *world, struct transport *transport)
{
    static const struct dialect raw = {
        .start = do_nothing, .read = ignore, .read_end = do_nothing, .write = do_nothing};
    struct speaker *peer = speaker_new(world, HTTP1, nullptr);
    peer->dialect = &raw;
    speaker_attach(peer, transport);
    return peer;
}

void raw_peer_say(struct speaker *peer, struct text bytes)
{
    if (!peer->transport)
        return;
    buffer_append(&peer->transport->output, bytes);
    task_wake(&peer->task);
}
