/* Scripted clients. */
#pragma once

#include "curfew/proxy/record.h"
#include "speaker.h"

/* Carries a call's number to its records and deliveries. */
#define CALL_FIELD "x-call"

constexpr int FRONT_PORT = 8080;

/* All zeroes is an HTTP/1.1 GET of / at FRONT_PORT, by a client that waits for ever. */
struct request {
    uint16_t port;
    enum protocol protocol;
    struct speaker *connection; /* otherwise an idle one is used, or a new one made */
    const char *method, *path;
    const char *fields; /* "name: value\n" for each */
    struct body body;
    enum ending ending;
    struct duration patience; /* after which it cancels, unless zero */
};

struct call {
    struct conversation conversation;
    struct request request;
    size_t number;
    struct instant began_at, gives_up_at;

    /* From the hop that it was sent to. The record's pointers are cleared. */
    unsigned records;
    struct exchange_record record;

    struct delivery *deliveries; /* the newest first */
    unsigned delivery_count;     /* not counting those that were refused */
};

struct speaker *client_connect(struct world *world, uint16_t port, enum protocol protocol);
struct call *call_start(struct world *world, struct request request);

/* In the order that they were started. nullptr past the last. */
struct call *world_call(const struct world *world, size_t number);
size_t world_call_count(const struct world *world);

static inline const struct message *call_response(const struct call *call)
{
    return &call->conversation.heard;
}

/* Until the response was complete, or FOREVER. */
static inline struct duration call_latency(const struct call *call)
{
    return time_since(call->began_at, call_response(call)->complete_at);
}

static inline bool call_succeeded(const struct call *call)
{
    return call_response(call)->status == 200 && has_happened(call_response(call)->complete_at);
}

/* Starts calls at random moments, whatever becomes of them, while the world runs for that long. */
void offer_load(struct world *world, struct request request, double per_second, struct duration duration);
