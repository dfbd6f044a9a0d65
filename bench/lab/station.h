/*
 * The service's capacity: a FIFO queue in front of slots, whose jobs may share a few cores.
 *
 * It keeps a clock of work done, which runs slower than real time while there are more jobs than cores. A job ends
 * at a fixed reading of that clock and the next starts from that very reading, so a late timer costs no capacity.
 */
#pragma once

#include "curfew/base/task.h"

struct job {
    struct task *owner; /* woken when the job is done */
    struct list in_queue;
    struct timer end;
    struct instant since; /* on the clock of work: its arrival, and then its start */
    struct duration worked;
    enum {
        JOB_OUTSIDE,
        JOB_QUEUED,
        JOB_RUNNING
    } state;
};

struct station {
    /* Asked as each job starts. */
    struct duration (*work_needed)(struct job *job);
    uint64_t slots, cores; /* 0 for no limit */

    struct task task;
    struct list queue;
    uint64_t queued, running;
    struct timer_wheel ends;
    struct instant work_clock, updated;
};

void station_init(struct station *station, struct scheduler *scheduler);
void station_admit(struct station *station, struct job *job);

/* Harmless on a job that is outside. */
void station_withdraw(struct station *station, struct job *job);

static inline bool station_is_full(const struct station *station)
{
    return station->slots && station->running >= station->slots;
}
