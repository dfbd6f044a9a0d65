/* A request's body on its way to one attempt after another. It is kept, up to a limit, in case it must be resent. */
#pragma once

#include "curfew/http/stream.h"

struct upload {
    struct buffer kept; /* everything received, while that is replayable */
    struct head *trailers;
    uint64_t received;
    uint64_t keep_limit;
    bool ended; /* and all of it has been received */
};

static inline bool upload_is_replayable(const struct upload *upload)
{
    return buffer_length(&upload->kept) == upload->received;
}

/* Takes what the client has sent and only keeps it. The caller sees to it that this stays within the limit. */
void upload_collect(struct upload *upload, struct stream *client);

/*
 * Moves as much to an upstream as it has room for: first what was kept, then what the client sends. *fed is how
 * much this upstream has had. The client may be nullptr.
 */
void upload_feed(struct upload *upload, struct stream *client, struct stream *upstream, uint64_t *fed);

/* No other attempt will need it. */
void upload_stop_keeping(struct upload *upload, uint64_t fed);
void upload_clear(struct upload *upload);

/* Takes a stream's trailers, without the fields that mean something only in a head. nullptr if none are left. */
struct head *take_safe_trailers(struct stream *stream);
