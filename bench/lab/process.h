/* The programs that a comparison starts. Each leads a process group, and is told to stop if this one dies. */
#pragma once

#include <sys/types.h>

#include "curfew/base/buffer.h"
#include "curfew/base/time.h"

enum placement {
    ANY_CORE,
    PROXY_CORE,
    LOAD_CORE, /* for clients and upstreams */
};

constexpr int STATUS_NOT_FOUND = 127;

/* From here on SIGINT and SIGTERM are only noted, so that everything can be stopped and removed in order. */
void processes_prepare(void);
bool was_interrupted(void);

void move_to(enum placement placement);

/* Returns 0 in the child, whose stdout and stderr go to the file. Ends the program if there can be no child. */
pid_t process_fork(enum placement placement, const char *output);
pid_t process_start(char **words, enum placement placement, const char *output);

/* Stops or continues its whole group. */
void process_hold(pid_t process, bool held);

bool process_has_ended(pid_t process);

/* Kills its whole group, and returns its exit status, or -1 if it had not exited. Harmless on 0. */
int process_end(pid_t process);

/* The same, once it has exited or patience has run out. */
int process_wait(pid_t process, struct duration patience);

/* The same, after a SIGTERM. */
int process_ask_to_end(pid_t process, struct duration patience);

/* A process with those that it has started. */
struct family {
    pid_t members[64];
    size_t count;
};

struct family family_of(pid_t leader);

/* User and system time, from the scheduler's nanosecond counts. */
struct duration family_cpu_time(const struct family *family);
uint64_t family_resident_bytes(const struct family *family);

struct instant clock_now(void);

/* False when interrupted. */
bool pause_for(struct duration duration);
