/*
 * Wake, never call back. Each connection and exchange embeds a task; whoever learns something records the fact
 * and wakes it. A task runs to completion with nothing above it on the stack, so it alone frees its object.
 *
 * A wake-up carries no meaning and may be spurious: a task looks at its state and at the clock each time.
 * Tasks run in the order they were woken, so a turn goes in waves of like work, and its output to one socket is
 * gathered into one write.
 */
#pragma once

#include <pthread.h>

#include "curfew/base/list.h"
#include "curfew/base/time.h"
#include "curfew/base/timer.h"

/* One to a thread. */
struct scheduler {
    const struct clock *clock;
    struct instant now; /* the last reading, so never ahead of the clock */
    int64_t wall_offset_ns;
    struct instant wall_offset_expires;
    struct list ready;
    struct timer_wheel alarms;

    pthread_mutex_t mail_lock;
    struct list mail;
    /* Called from any thread to have scheduler_collect_mail() run soon on this one. May be nullptr. */
    void (*announce_mail)(struct scheduler *scheduler);
};

struct task {
    void (*run)(struct task *task);
    struct scheduler *scheduler;
    struct list ready;
    struct timer alarm;
};

/* Lets another thread wake a task. */
struct doorbell {
    struct list node;
    struct task *task;
};

void scheduler_init(struct scheduler *scheduler, const struct clock *clock);
struct instant scheduler_read_clock(struct scheduler *scheduler);
struct wall_time scheduler_wall_time(const struct scheduler *scheduler);

/* The wall time at `now`, which seldom needs a clock. For labels, since a step of the clock shows a moment late. */
struct wall_time scheduler_rough_wall_time(struct scheduler *scheduler);

void scheduler_collect_mail(struct scheduler *scheduler);

/* Runs tasks until none is awake. Call it again when the next of `alarms` is due. */
void scheduler_run(struct scheduler *scheduler);

void task_init(struct task *task, struct scheduler *scheduler, void (*run)(struct task *));

/* Sets the task's one alarm. NEVER clears it. */
void task_wake_at(struct task *task, struct instant when);

/* The same, but keeps an alarm that is set for sooner, which is cheaper. For a task that asks again at every run. */
static inline void task_wake_by(struct task *task, struct instant when)
{
    if (!list_is_linked(&task->alarm.node) || when.ns < task->alarm.when.ns)
        task_wake_at(task, when);
}

/* Before the task's memory goes. */
void task_retire(struct task *task);

static inline void task_wake(struct task *task)
{
    if (!list_is_linked(&task->ready))
        list_push_back(&task->scheduler->ready, &task->ready);
}

/* For a running task: whether no other is awake. */
static inline bool task_is_alone(const struct task *task)
{
    return list_is_empty(&task->scheduler->ready);
}

static inline struct instant task_now(const struct task *task)
{
    return task->scheduler->now;
}

void doorbell_init(struct doorbell *bell, struct task *task);

/* From any thread. The caller's own lock must keep the bell from being retired meanwhile. */
void doorbell_ring(struct doorbell *bell);

/* On the task's thread, once nobody can ring any more. */
void doorbell_retire(struct doorbell *bell);
