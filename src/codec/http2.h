/* What both ends of HTTP/2 share: an nghttp2 session on a transport, and its streams. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "curfew/codec/limits.h"
#include "curfew/http/stream.h"
#include "curfew/net/transport.h"

struct http2_session;

/* The wire end of one stream. It has a task of its own, so a busy connection never scans its streams. */
struct http2_stream {
    struct task task;
    struct list node;
    struct http2_session *session; /* nullptr once nghttp2 has finished with the stream */
    struct stream *stream;
    struct head *head; /* being received */
    struct head_limits head_left;
    struct instant began;
    struct instant waiting_since; /* for the peer to take data; NEVER when there is none */
    uint32_t head_excess;         /* bytes of fields that were past head_left */
    int32_t id;
    uint32_t window_owed; /* received, and not yet given back to the peer */
    uint8_t informational_count;
    bool has_head;     /* the final one has been received */
    bool sending_body; /* nghttp2 is asking for data */
    bool parting;      /* the user has gone, and what it left has had a turn to go out */
    bool answers_head_method;
    bool reset;
};

/* What differs between a server and a client. */
struct http2_role {
    bool is_server;
    /* A request or a response head is complete and has no other owner. */
    void (*take_head)(struct http2_stream *stream, struct head *head);
    void (*submit_head)(struct http2_stream *stream, const struct head *head);
    void (*note_frame)(struct http2_session *session, const nghttp2_frame *frame);

    /* These may be nullptr. */
    void (*note_rejection)(struct http2_session *session); /* a stream was reset for what the peer sent */
    void (*note_reset_sent)(struct http2_stream *stream);
    void (*watch_stream)(struct http2_stream *stream); /* last in each run of a stream's task */
};

struct http2_session {
    nghttp2_session *library;
    const struct http2_role *role;
    struct transport *transport; /* its owner is the session's task */
    struct list streams;
    size_t stream_count;
    struct head_limits head_limits;
    struct duration head_timeout; /* for requests */
    struct instant last_heard;
    int32_t highest_reset; /* frames may still be on their way for any stream up to this one */
    bool failed;
};

/* `max_streams` is how many the peer may open. */
void http2_session_init(struct http2_session *session, const struct http2_role *role, struct transport *transport,
                        struct head_limits limits, unsigned max_streams);
void http2_session_receive(struct http2_session *session);

/* True if any byte went out. */
bool http2_session_send(struct http2_session *session);
bool http2_session_is_over(const struct http2_session *session);

/* Fails the streams that are left. */
void http2_session_clear(struct http2_session *session);

static inline void http2_session_wake(const struct http2_session *session)
{
    task_wake(session->transport->owner);
}

struct http2_stream *http2_stream_new(struct http2_session *session);

/* Parts the stream from its session. An unfinished one fails with this fault. */
void http2_stream_detach(struct http2_stream *stream, enum stream_fault fault, const char *detail);
void http2_stream_reset(struct http2_stream *stream, uint32_t error_code);

/* For nghttp2: where the body comes from, or nullptr when the head says it all. */
const nghttp2_data_provider *http2_stream_body(struct http2_stream *stream, nghttp2_data_provider *storage);
int http2_stream_write_data(nghttp2_session *library, nghttp2_frame *frame, const uint8_t *frame_header, size_t length,
                            nghttp2_data_source *source, void *session);

/* Whether so much is waiting for the socket that no more frames should be made. */
bool http2_output_is_full(const struct transport *transport);

/* Gives nghttp2 the thread's free lists. */
extern nghttp2_mem http2_allocator;

/* A header block on its way to nghttp2. It borrows every text. All zeroes is empty. */
struct http2_fields {
    struct buffer pairs;
    struct digits status, length;
};

void http2_fields_add(struct http2_fields *fields, struct text name, struct text value);

/* The end-to-end fields, and the length if there is one. */
void http2_fields_add_head(struct http2_fields *fields, const struct head *head);

static inline const nghttp2_nv *http2_fields_pairs(const struct http2_fields *fields)
{
    return (const nghttp2_nv *)(const void *)fields->pairs.block;
}

static inline size_t http2_fields_count(const struct http2_fields *fields)
{
    return buffer_length(&fields->pairs) / sizeof(nghttp2_nv);
}

/* Adds one received field to the stream's head. False if the head is too far past its limit to read on. */
bool http2_receive_field(struct http2_stream *stream, struct text name, struct text value);

/* Lifts into a complete head what HTTP/1 says elsewhere. Returns what is wrong with it, or nullptr. */
const char *http2_finish_head(struct head *head);
