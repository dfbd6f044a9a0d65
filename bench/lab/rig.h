/* One trial: fresh upstreams, a fresh proxy in front of them, and a measure. Its files lie in the working folder. */
#pragma once

#include "origin.h"
#include "process.h"
#include "template.h"

/* Self-signed for 127.0.0.1. Its key is key.pem, and both.pem holds the two. */
#define CERTIFICATE_FILE "cert.pem"

constexpr int MOST_UPSTREAMS = 8;
constexpr int MOST_HOPS = 8;

struct rig_upstream {
    int listener;
    pid_t process;
    struct tally *tally;
};

struct rig {
    /* Borrowed. */
    json_t *scenario, *proxy;
    json_t *values;     /* for templates; gains "url" and others */
    size_t seat, seats; /* among the rigs that are up at once */

    struct rig_upstream upstreams[MOST_UPSTREAMS];
    size_t upstream_count;
    pid_t hops[MOST_HOPS];
    size_t hop_count;
    struct address entrance;
    enum placement proxy_placement, load_placement;

    struct buffer problem;
    bool is_skipped; /* the problem is no fault: something is not installed, or the proxy cannot do this */
};

struct file_name {
    char string[64];
};

/* A name that no other rig uses. */
struct file_name rig_file(const struct rig *rig, const char *kind, size_t index, const char *ending);

/* Records the first problem, and returns false. */
PRINTF_LIKE(2) bool rig_fail(struct rig *rig, const char *format, ...);

/* The same, with the end of what a program wrote. */
bool rig_fail_with_output(struct rig *rig, const char *what, const char *output);

/* Opens the upstreams' ports, and starts the proxy. */
bool rig_start_proxy(struct rig *rig);

/* The same, and serves those ports. */
bool rig_start(struct rig *rig);

/* Fails if something that was started has died. */
bool rig_is_sound(struct rig *rig);

void rig_stop(struct rig *rig);

/* Adds the words of the scenario's "client". */
bool rig_client_words(struct rig *rig, struct words *words);

/* A blocking connection to the proxy, whose reads give up after a while. -1 if it is refused. */
int rig_connect(const struct rig *rig);

void socket_limit_waiting(int descriptor);

/* Reads as far as the end of a head, and no further than a head and what came with it. */
bool socket_read_head(int descriptor, struct buffer *head);
