/* Parses HTTP/1 messages into a flow, one at a time. */
#pragma once

#include <llhttp.h>

#include "curfew/codec/limits.h"
#include "curfew/http/stream.h"

struct http1_reader {
    llhttp_t parser;
    struct head *head;       /* the head or the trailers being read */
    struct head_limits left; /* how much more of it is allowed */
    uint8_t informational_count;
    bool record_open;
    bool answers_head_method; /* set by the caller */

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

/* Before each message. */
void http1_reader_start(struct http1_reader *reader, llhttp_type_t type, struct head_limits limits);

/* Consumes input up to the end of the message. Informational responses count as part of the one that follows. */
enum http1_result http1_read(struct http1_reader *reader, struct buffer *input, struct stream *stream,
                             struct head_limits limits);

/* What has been read of an unfinished head, never NULL. The caller owns it. */
struct head *http1_reader_salvage(struct http1_reader *reader);
void http1_reader_clear(struct http1_reader *reader);
