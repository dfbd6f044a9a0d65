#include "station.h"

#include <math.h>

static double speed(const struct station *station)
{
    return station->cores && station->running > station->cores ? (double)station->cores / (double)station->running : 1;
}

static void start_jobs(struct station *station, struct instant slot_freed)
{
    while (station->queued && !station_is_full(station)) {
        struct job *job = CONTAINER_OF(list_pop_front(&station->queue), struct job, in_queue);
        station->queued--;
        station->running++;
        job->state = JOB_RUNNING;
        job->since = instant_max(job->since, slot_freed);
        timer_start(&station->ends, &job->end, instant_add(job->since, station->work_needed(job)));
    }
}

static void stop_job(struct station *station, struct job *job, struct instant when)
{
    timer_stop(&job->end);
    job->worked = time_since(job->since, when);
    job->state = JOB_OUTSIDE;
    station->running--;
    task_wake(job->owner);
    start_jobs(station, when);
}

/* In real time. */
static struct instant next_event(struct station *station)
{
    struct duration work = time_until(timer_wheel_next(&station->ends), station->work_clock);
    double wait = ceil((double)work.ns / speed(station));
    return wait < (double)LONGEST_DURATION.ns ? instant_add(station->updated, (struct duration){(int64_t)wait}) : NEVER;
}

static void catch_up(struct station *station)
{
    struct instant now = task_now(&station->task);
    for (struct instant next; instant_reached(next = next_event(station), now);) {
        station->work_clock = instant_max(station->work_clock, timer_wheel_next(&station->ends));
        station->updated = next;
        for (struct timer *end; (end = timer_wheel_pop(&station->ends, station->work_clock));)
            stop_job(station, CONTAINER_OF(end, struct job, end), end->when);
    }
    station->work_clock.ns += (int64_t)((double)time_since(station->updated, now).ns * speed(station));
    station->updated = now;
}

static void run(struct task *task)
{
    struct station *station = CONTAINER_OF(task, struct station, task);
    catch_up(station);
    task_wake_at(task, next_event(station));
}

void station_init(struct station *station, struct scheduler *scheduler)
{
    task_init(&station->task, scheduler, run);
    list_init(&station->queue);
    station->work_clock = station->updated = scheduler->now;
    timer_wheel_init(&station->ends, station->work_clock);
}

void station_admit(struct station *station, struct job *job)
{
    catch_up(station);
    timer_init(&job->end);
    job->since = station->work_clock;
    job->state = JOB_QUEUED;
    list_push_back(&station->queue, &job->in_queue);
    station->queued++;
    start_jobs(station, station->work_clock);
    task_wake(&station->task);
}

void station_withdraw(struct station *station, struct job *job)
{
    if (job->state == JOB_OUTSIDE)
        return;
    catch_up(station);
    if (job->state == JOB_RUNNING) {
        stop_job(station, job, station->work_clock);
    } else if (job->state == JOB_QUEUED) {
        list_remove(&job->in_queue);
        station->queued--;
        job->state = JOB_OUTSIDE;
    }
    task_wake(&station->task);
}
