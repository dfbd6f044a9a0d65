/*
 * Each lookup has a thread of its own. In libuv's pool two slow names would hold up all the others, and a stuck
 * one would hold up the exit.
 */
#include "curfew/net/lookup.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include "curfew/base/memory.h"

struct lookup {
    char *host;
    char port[sizeof "65535"];
    struct address *addresses;
    struct lookup_result result;

    pthread_mutex_t lock;
    struct doorbell bell;
    bool done, closed; /* whichever comes second frees it */
};

static void free_lookup(struct lookup *lookup)
{
    free(lookup->addresses);
    free(lookup->host);
    free(lookup);
}

static void keep_addresses(struct lookup *lookup, const struct addrinfo *answers)
{
    size_t count = 0;
    for (const struct addrinfo *answer = answers; answer; answer = answer->ai_next)
        count++;
    lookup->result.addresses = lookup->addresses = allocate_zeroed(count, sizeof *lookup->addresses);
    for (const struct addrinfo *answer = answers; answer; answer = answer->ai_next)
        memcpy(&lookup->addresses[lookup->result.count++], answer->ai_addr, answer->ai_addrlen);
}

static void *resolve(void *argument)
{
    struct lookup *lookup = argument;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *answers;
    int error = getaddrinfo(lookup->host, lookup->port, &hints, &answers);
    if (error) {
        lookup->result.error = gai_strerror(error);
    } else {
        keep_addresses(lookup, answers);
        freeaddrinfo(answers);
    }

    pthread_mutex_lock(&lookup->lock);
    bool closed = lookup->closed;
    lookup->done = true;
    if (!closed)
        doorbell_ring(&lookup->bell);
    pthread_mutex_unlock(&lookup->lock);
    if (closed)
        free_lookup(lookup);
    return nullptr;
}

struct lookup *lookup_start(const char *host, uint16_t port, struct task *task)
{
    struct lookup *lookup = allocate_zeroed(1, sizeof *lookup);
    lookup->host = allocate_string(text_from_string(host));
    snprintf(lookup->port, sizeof lookup->port, "%u", port);
    pthread_mutex_init(&lookup->lock, nullptr);
    doorbell_init(&lookup->bell, task);

    pthread_t thread;
    if (pthread_create(&thread, nullptr, resolve, lookup) == 0) {
        pthread_detach(thread);
    } else {
        lookup->result.error = "no thread could be started";
        lookup->done = true;
        task_wake(task);
    }
    return lookup;
}

const struct lookup_result *lookup_result(struct lookup *lookup)
{
    pthread_mutex_lock(&lookup->lock);
    bool done = lookup->done;
    pthread_mutex_unlock(&lookup->lock);
    return done ? &lookup->result : nullptr;
}

void lookup_close(struct lookup *lookup)
{
    pthread_mutex_lock(&lookup->lock);
    bool done = lookup->done;
    lookup->closed = true;
    doorbell_retire(&lookup->bell);
    pthread_mutex_unlock(&lookup->lock);
    if (done)
        free_lookup(lookup);
}
