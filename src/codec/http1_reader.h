/* Parses HTTP/1 messages into a flow, one at a time. */
#pragma once

#include "curfew/codec/limits.h"
#include "curfew/http/stream.h"

/* All zeroes, with the caller's part set, is ready for a message. */
struct http1_reader {
    struct http1_parse *parse; /* only in the middle of a message, so a waiting request holds none */

    /* Set by the caller. */
    bool reads_requests;
    bool answers_head_method;

    /* Known once the final head has been read. */
    bool has_head;
    bool keep_alive;
    bool ends_at_close;
};

enum http1_result {
    HTTP1_WANTS_MORE,
    HTTP1_COMPLETE,
    HTTP1_FAILED, /* the stream has the fault */
};

/* Consumes input up to the end of the message. Informational responses count as part of the one that follows. */
enum http1_result http1_read(struct http1_reader *reader, struct buffer *input, struct stream *stream,
                             struct head_limits limits);

/* What has been read of an unfinished head, never nullptr. The caller owns it. */
struct head *http1_reader_salvage(struct http1_reader *reader);
void http1_reader_clear(struct http1_reader *reader);
