/*
 * A world with a fake clock and an in-memory network. Nothing in it depends on anything but its seed.
 *
 *   wire.h    connections: bounded buffers, delay, FIN and reset
 *   hop.h     the real service, proxy, pools and codecs, configured from YAML
 *   client.h  scripted clients
 *   origin.h  scripted servers
 *
 * Everything made in a world lives until world_free(). Time passes only inside world_run_*().
 */
#pragma once

#include "curfew/base/random.h"
#include "curfew/net/transport.h"

struct world;

/* How the network and the loop misbehave. All zeroes is an instant network with ample buffers. */
struct weather {
    struct duration latency;  /* one way */
    struct duration jitter;   /* at most this much more */
    struct duration grain;    /* a power of two: the loop wakes only at its multiples, as a busy one wakes late */
    size_t capacity;          /* of each direction of a connection */
    unsigned streams, window; /* what scripted peers allow in HTTP/2, unless zero */
    unsigned split_percent;   /* of reads and writes that stop at a random byte */
};

/* Something that lives in a world. */
struct resident {
    struct list node;
    /* All three may be nullptr. The world calls each on every resident before it goes on to the next. */
    void (*withdraw)(struct resident *resident);
    void (*stop)(struct resident *resident);
    void (*free)(struct resident *resident);
};

struct listener {
    struct list node;
    uint16_t port;
    enum {
        LISTENER_ACCEPTS,
        LISTENER_REFUSES,
        LISTENER_IGNORES, /* so connecting never ends */
    } state;
    void (*accept)(struct listener *listener, struct transport *transport);
};

struct world {
    struct clock clock;
    struct instant now;
    struct scheduler scheduler;
    struct network network;
    struct random random;
    struct weather weather;

    struct list residents, listeners;
    struct list ends, ends_to_poll;
    struct list idle_clients;
    struct buffer calls;       /* pointers, by number */
    struct buffer diagnostics; /* what an operator would have been told */
    uint64_t deliveries;
    uint64_t movements;      /* counts what curfew can be seen to do */
    const char *nonsense;    /* why a scripted peer could not parse what it heard, or nullptr */
    bool has_been_congested; /* a write of curfew's has had to wait for its reader */
    ptrdiff_t blocks_before;

    /* Optional. */
    void (*before_turn)(struct world *world);
    void (*at_rest)(struct world *world); /* before time passes */
    void *context;
};

/* One at a time. */
struct world *world_new(uint64_t seed);
/* Lets all work end, and requires that no permit, timer, connection or block of memory is left. */
void world_free(struct world *world);

void world_add_resident(struct world *world, struct resident *resident);

/* Does all that can be done without time passing. */
void world_settle(struct world *world);
void world_run_until(struct world *world, struct instant end);
void world_run_for(struct world *world, struct duration duration);
/* Until nothing is left to happen. */
void world_run_out(struct world *world);

/* Ends the process with a message. Unlike cmocka's assertions, it also serves the fuzzers. */
PRINTF_LIKE(1) [[noreturn]] void violation(const char *format, ...);
#define REQUIRE(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))
