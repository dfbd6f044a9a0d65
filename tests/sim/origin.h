/* Scripted servers. */
#pragma once

#include "client.h"

/* Names the delivery that a response answers. */
#define DELIVERY_FIELD "x-delivery"

struct reaction {
    struct duration after; /* from the end of the request */
    bool early;            /* or rather from its head */
    unsigned status;       /* zero for no response at all, but only the ending */
    const char *fields;    /* "name: value\n" for each */
    struct body body;
    enum ending ending;
    bool invites; /* with a 100 as soon as the head has come */
    /* In HTTP/2, at once and instead of all the above. */
    enum {
        REFUSE_NOTHING,
        REFUSE_STREAM,
        REFUSE_WITH_GOAWAY,
    } refusal;
};

#define NO_ANSWER ((struct reaction){.ending = THEN_STALL})

/* A request as a server got it. conversation.cut_at says when it was cancelled. */
struct delivery {
    struct conversation conversation;
    struct origin *origin;
    struct call *call;        /* nullptr if it names none */
    struct delivery *earlier; /* of the same call */
    size_t number;
    struct reaction answer;
    struct instant answer_due, answered_at;
    bool is_scripted, was_refused;
};

struct origin {
    struct resident resident;
    struct world *world;
    struct listener listener;
    enum protocol protocol;
    unsigned connections, requests;
    struct duration deaf_for; /* after each head */

    /* Requests get these in turn, and the last from then on. */
    struct reaction answers[8];
    size_t answer_count;

    /* Optional. Called at each head, in place of the answers. It may give NO_ANSWER, and delivery_answer() later. */
    struct reaction (*script)(struct delivery *delivery);
    /* Optional. Called when a request is cancelled or its connection lost. */
    void (*cancelled)(struct delivery *delivery);
    void *context;
};

/* It answers 200 at once until it is told otherwise. */
struct origin *origin_new(struct world *world, uint16_t port, enum protocol protocol);

void origin_answers(struct origin *origin, const struct reaction *answers, size_t count);
#define ORIGIN_ANSWERS(origin, ...)                                \
    origin_answers(origin, (const struct reaction[]){__VA_ARGS__}, \
                   sizeof((const struct reaction[]){__VA_ARGS__}) / sizeof(struct reaction))

/* `after` counts from now. Harmless if the request was cancelled. */
void delivery_answer(struct delivery *delivery, struct reaction answer);

static inline const struct message *delivery_request(const struct delivery *delivery)
{
    return &delivery->conversation.heard;
}

/* In milliseconds, or -1. */
static inline int64_t delivery_told(const struct delivery *delivery)
{
    return message_number(delivery_request(delivery), "request-timeout-ms");
}
