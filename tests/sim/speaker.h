/*
 * What scripted clients and servers share: one end of a connection, and the conversations on it. They use llhttp and
 * nghttp2 directly, so that a fault in curfew's codecs cannot cancel itself out.
 */
#pragma once

#include <llhttp.h>
#include <nghttp2/nghttp2.h>

#include "world.h"

enum protocol {
    HTTP1,
    HTTP2,
};

/* What follows the bytes of a body, or takes the place of an answer. */
enum ending {
    THEN_FINISH,
    THEN_STALL,
    THEN_CLOSE,  /* the connection */
    THEN_RESET,  /* the connection */
    THEN_CANCEL, /* the stream, which in HTTP/1 is to close */
};

struct body {
    size_t size;           /* if the message does not finish, one more byte is announced */
    size_t piece;          /* zero for all at once */
    struct duration pause; /* before each piece */
    enum {
        BODY_SIZED,
        BODY_STREAMED,
        BODY_UNTIL_CLOSE, /* an HTTP/1 response; otherwise streamed */
    } framing;
    const char *trailers; /* as fields are, in a body that is not sized */
};

/* As it was received. An instant is NEVER until it has happened. */
struct message {
    struct buffer fields; /* "name: value\n", with HTTP/2's pseudo-fields in either protocol, and trailers last */
    struct buffer body;
    unsigned status, informational_count;
    struct instant offered_at; /* when its sender first tried to write it */
    struct instant head_at, complete_at;
};

/* One request and its response, from one side. */
struct conversation {
    struct resident resident;
    struct task task;
    struct list node;
    struct world *world;
    struct speaker *speaker; /* nullptr once it is over */
    struct message heard;
    struct instant cut_at; /* when it ended with either message unfinished */
    int32_t stream_id;
    uint32_t reset_code; /* of HTTP/2 */
    bool expects_no_body;

    /* What this side says. */
    uint64_t tag; /* decides the bytes of the body */
    struct body body;
    enum ending ending;
    size_t produced;
    struct instant next_piece_at;
    struct buffer unsent;
    bool is_speaking, has_finished;

    /* Optional. Called after anything above has changed. */
    void (*notice)(struct conversation *conversation);
};

struct speaker {
    struct resident resident;
    struct task task;
    struct list idle;
    struct world *world;
    struct transport *transport; /* nullptr once closed */
    const struct dialect *dialect;
    struct list conversations;
    uint16_t port;
    struct instant deaf_until;
    bool is_leaving; /* takes no further conversation */
    bool closes_when_flushed, resets_on_close;
    bool heard_reset, heard_nonsense;

    /* A server's: makes the conversation for a request that begins. */
    struct conversation *(*welcome)(struct speaker *speaker);
    void *context;

    llhttp_t parser;
    nghttp2_session *session;
};

struct dialect {
    void (*start)(struct speaker *speaker);
    void (*read)(struct speaker *speaker, struct text bytes);
    void (*read_end)(struct speaker *speaker);
    void (*write)(struct speaker *speaker);
    void (*say_continue)(struct conversation *conversation);
    void (*say_head)(struct conversation *conversation, struct text fields, bool is_last);
    void (*say_data)(struct conversation *conversation, struct text data);
    void (*say_end)(struct conversation *conversation);
    void (*cancel)(struct conversation *conversation);
    void (*go_away)(struct speaker *speaker);
};

extern const struct dialect http1_dialect, http2_dialect;

/* `welcome` is nullptr for a client. The caller then gives it a transport. */
struct speaker *speaker_new(struct world *world, enum protocol protocol,
                            struct conversation *(*welcome)(struct speaker *));
void speaker_attach(struct speaker *speaker, struct transport *transport);
void speaker_close(struct speaker *speaker, bool reset);
/* Finishes what is under way, takes nothing new, and says so where the protocol can. */
void speaker_go_away(struct speaker *speaker);
void speaker_stop_reading(struct speaker *speaker, struct duration how_long);

/* The conversation is the first member of a block from allocate_zeroed(), which the world frees. */
void conversation_init(struct conversation *conversation, struct speaker *speaker, void (*run)(struct task *));
/* `fields` start with the pseudo-fields. */
void conversation_begin(struct conversation *conversation, struct text fields, struct body body, enum ending ending);
/* Says what is due of the body, and returns when there will be more. */
struct instant conversation_continue(struct conversation *conversation);
/* Harmless on one that is over. */
void conversation_break_off(struct conversation *conversation, enum ending ending);

/* For the dialects. */
void speaker_object(struct speaker *speaker, const char *why);
void conversation_note(struct conversation *conversation, struct instant *moment);
void conversation_leave(struct conversation *conversation);

/* The last value of a field, by its name in any case, or an empty text. */
struct text message_field(const struct message *message, const char *name);
/* -1 unless the field is a number. */
int64_t message_number(const struct message *message, const char *name);
/* Whether the body so far is what a conversation with this tag says. */
bool message_body_is_from(const struct message *message, uint64_t tag);

static inline bool has_happened(struct instant moment)
{
    return moment.ns != NEVER.ns;
}
