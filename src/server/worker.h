/* A thread with a loop of its own, which serves the connections that it is dealt. */
#pragma once

#include "acceptor.h"
#include "access_log.h"
#include "curfew/codec/service.h"
#include "curfew/net/loop.h"
#include "curfew/proxy/proxy.h"
#include "curfew/receipt/office.h"
#include "exporter.h"

enum worker_mode {
    WORKER_SERVING,
    WORKER_DRAINING, /* the thread ends when its last request has */
    WORKER_STOPPING, /* now */
};

/* What the workers of one process share. */
struct crew {
    struct worker **workers;
    size_t count;
    size_t descriptor_limit;
    struct log_writer *log_writer;
    struct archives *archives;
    struct exporter *exporter;
    atomic_size_t running;
    atomic_bool accepting;      /* until the first worker has closed the listeners for good */
    struct doorbell supervisor; /* rung as each worker obeys an order or ends */
};

struct worker {
    struct crew *crew;
    pthread_t thread;
    struct loop *loop;
    struct task task;
    struct service service;
    struct proxy proxy;
    struct office office;
    struct access_log log;
    struct acceptor *acceptor; /* the first worker's only */
    struct instant next_sweep;
    uint64_t guards; /* a fingerprint of the listeners that require client certificates */
    atomic_size_t connections;

    pthread_mutex_t lock;
    struct doorbell bell;
    struct orders {
        enum worker_mode mode;
        struct generation *generation; /* to use from now on, or nullptr */
        int *listeners;                /* with it, for the first worker: a descriptor for each of its listeners */
        struct list newcomers;
    } orders;
};

/* nullptr with an errno in *error. */
struct worker *worker_new(struct crew *crew, size_t index, int *error);

/* Once it has been given a generation. Returns 0 or an errno. */
int worker_start(struct worker *worker);

/* Once every worker has been told to end. */
void worker_join(struct worker *worker);
void worker_free(struct worker *worker);

/* From any thread. */

size_t crew_connections(const struct crew *crew);

/* Retains the generation, and takes the listeners and their array. */
void worker_use_generation(struct worker *worker, struct generation *generation, int *listeners);
bool worker_has_pending_generation(struct worker *worker);
void worker_set_mode(struct worker *worker, enum worker_mode mode);

/* Takes the descriptor of an accepted connection. Called on the first worker's thread. */
void worker_deal(struct worker *worker, int descriptor, const struct entrance *entrance);
