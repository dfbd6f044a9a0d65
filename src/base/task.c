#include "curfew/base/task.h"

#define WALL_OFFSET_LIFE milliseconds(10)

void scheduler_init(struct scheduler *scheduler, const struct clock *clock)
{
    scheduler->clock = clock;
    scheduler->announce_mail = nullptr;
    scheduler->wall_offset_expires = (struct instant){};
    list_init(&scheduler->ready);
    list_init(&scheduler->mail);
    pthread_mutex_init(&scheduler->mail_lock, nullptr);
    timer_wheel_init(&scheduler->alarms, scheduler_read_clock(scheduler));
}

struct instant scheduler_read_clock(struct scheduler *scheduler)
{
    scheduler->now = scheduler->clock->now(scheduler->clock);
    return scheduler->now;
}

struct wall_time scheduler_wall_time(const struct scheduler *scheduler)
{
    return scheduler->clock->wall(scheduler->clock);
}

struct wall_time scheduler_rough_wall_time(struct scheduler *scheduler)
{
    if (instant_reached(scheduler->wall_offset_expires, scheduler->now)) {
        scheduler->wall_offset_ns = scheduler_wall_time(scheduler).ns - scheduler->clock->now(scheduler->clock).ns;
        scheduler->wall_offset_expires = instant_add(scheduler->now, WALL_OFFSET_LIFE);
    }
    return (struct wall_time){scheduler->now.ns + scheduler->wall_offset_ns};
}

void scheduler_collect_mail(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->mail_lock);
    for (struct list *node; (node = list_pop_front(&scheduler->mail));)
        task_wake(CONTAINER_OF(node, struct doorbell, node)->task);
    pthread_mutex_unlock(&scheduler->mail_lock);
}

void scheduler_run(struct scheduler *scheduler)
{
    struct instant now = scheduler_read_clock(scheduler);
    for (struct timer *alarm; (alarm = timer_wheel_pop(&scheduler->alarms, now));)
        task_wake(CONTAINER_OF(alarm, struct task, alarm));

    for (struct list *node; (node = list_pop_front(&scheduler->ready));) {
        struct task *task = CONTAINER_OF(node, struct task, ready);
        task->run(task);
    }
}

void task_init(struct task *task, struct scheduler *scheduler, void (*run)(struct task *))
{
    task->run = run;
    task->scheduler = scheduler;
    list_init(&task->ready);
    timer_init(&task->alarm);
}

void task_wake_at(struct task *task, struct instant when)
{
    timer_start(&task->scheduler->alarms, &task->alarm, when);
}

void task_retire(struct task *task)
{
    list_remove(&task->ready);
    timer_stop(&task->alarm);
}

void doorbell_init(struct doorbell *bell, struct task *task)
{
    list_init(&bell->node);
    bell->task = task;
}

void doorbell_ring(struct doorbell *bell)
{
    struct scheduler *scheduler = bell->task->scheduler;
    pthread_mutex_lock(&scheduler->mail_lock);
    if (!list_is_linked(&bell->node))
        list_push_back(&scheduler->mail, &bell->node);
    pthread_mutex_unlock(&scheduler->mail_lock);
    if (scheduler->announce_mail)
        scheduler->announce_mail(scheduler);
}

void doorbell_retire(struct doorbell *bell)
{
    struct scheduler *scheduler = bell->task->scheduler;
    pthread_mutex_lock(&scheduler->mail_lock);
    list_remove(&bell->node);
    pthread_mutex_unlock(&scheduler->mail_lock);
}
