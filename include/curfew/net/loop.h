/* One thread's event loop. It runs a scheduler's tasks between polls. */
#pragma once

#include "curfew/base/task.h"
#include "curfew/net/transport.h"

struct loop;

/* nullptr with an errno in *error. */
struct loop *loop_new(int *error);

/* Gives each alarm a wake-up of its own, where those within half a millisecond would share one. */
void loop_wake_exactly(struct loop *loop);

struct scheduler *loop_scheduler(struct loop *loop);
struct network *loop_network(struct loop *loop);

/* Returns after a task has called loop_stop(). */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);

/* Adds one to *count and wakes the task each time the signal comes, for as long as the loop lives. */
void loop_watch_signal(struct loop *loop, int signal, struct task *task, unsigned *count);

/* On the thread that ran it, or once that has ended. Every transport must have been closed. */
void loop_free(struct loop *loop);

/* The CPUs that this process may be scheduled on. */
unsigned loop_available_cpus(void);
