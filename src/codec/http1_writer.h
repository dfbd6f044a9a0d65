/* Writes a flow as HTTP/1.1. */
#pragma once

#include "curfew/http/stream.h"

enum http1_framing {
    FRAMING_UNDECIDED, /* the final head is not written yet */
    FRAMING_NO_BODY,
    FRAMING_LENGTH,
    FRAMING_CHUNKED,
    FRAMING_UNTIL_CLOSE,
    FRAMING_FINISHED, /* the whole message is written */
};

/* `connection` is the value of that field, or empty for none. Room is made for the body that will follow. */
void http1_write_request_head(struct buffer *out, const struct head *head, enum http1_framing framing,
                              size_t body_at_hand);
void http1_write_response_head(struct buffer *out, const struct head *head, enum http1_framing framing,
                               struct text connection, size_t body_at_hand);

/* Takes what the stream's user has sent, and returns the framing from here on. */
enum http1_framing http1_write_body(struct buffer *out, struct stream *stream, enum http1_framing framing);
