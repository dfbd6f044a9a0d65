#include <stdlib.h>

#include "curfew/base/memory.h"
#include "loop_internal.h"

struct signal_watch {
    uv_signal_t handle;
    struct list node;
    struct task *task;
    unsigned *count;
};

/* libuv's timer only ends the poll. The scheduler reads the real clock, so it does no harm if that is early. */
static void on_alarm(uv_timer_t *handle)
{
    CONTAINER_OF(handle, struct loop, alarm)->alarm_set_for = NEVER;
}

static void run_tasks(uv_prepare_t *handle)
{
    struct loop *loop = CONTAINER_OF(handle, struct loop, before_poll);
    struct instant next = scheduler_run(&loop->scheduler);
    if (next.ns >= loop->alarm_set_for.ns)
        return;
    struct duration wait = time_until(next, scheduler_read_clock(&loop->scheduler));
    uv_update_time(&loop->uv);
    uv_timer_start(&loop->alarm, on_alarm, (uint64_t)(wait.ns + NS_PER_MS - 1) / NS_PER_MS, 0);
    loop->alarm_set_for = next;
}

static void on_mail(uv_async_t *handle)
{
    scheduler_collect_mail(&CONTAINER_OF(handle, struct loop, mail)->scheduler);
}

static void announce_mail(struct scheduler *scheduler)
{
    uv_async_send(&CONTAINER_OF(scheduler, struct loop, scheduler)->mail);
}

struct loop *loop_new(int *error)
{
    struct loop *loop = allocate_zeroed(1, sizeof *loop);
    *error = -uv_loop_init(&loop->uv);
    if (*error) {
        free(loop);
        return NULL;
    }
    scheduler_init(&loop->scheduler, &system_clock);
    loop->scheduler.announce_mail = announce_mail;
    loop->network.connect = socket_connect;
    loop->alarm_set_for = NEVER;
    list_init(&loop->signal_watches);
    uv_async_init(&loop->uv, &loop->mail, on_mail);
    uv_timer_init(&loop->uv, &loop->alarm);
    uv_prepare_init(&loop->uv, &loop->before_poll);
    uv_prepare_start(&loop->before_poll, run_tasks);
    return loop;
}

struct scheduler *loop_scheduler(struct loop *loop)
{
    return &loop->scheduler;
}

struct network *loop_network(struct loop *loop)
{
    return &loop->network;
}

void loop_run(struct loop *loop)
{
    uv_run(&loop->uv, UV_RUN_DEFAULT);
}

void loop_stop(struct loop *loop)
{
    uv_stop(&loop->uv);
}

static void on_signal(uv_signal_t *handle, int signal)
{
    (void)signal;
    struct signal_watch *watch = CONTAINER_OF(handle, struct signal_watch, handle);
    ++*watch->count;
    task_wake(watch->task);
}

void loop_watch_signal(struct loop *loop, int signal, struct task *task, unsigned *count)
{
    struct signal_watch *watch = allocate_zeroed(1, sizeof *watch);
    watch->task = task;
    watch->count = count;
    list_push_back(&loop->signal_watches, &watch->node);
    uv_signal_init(&loop->uv, &watch->handle);
    uv_signal_start(&watch->handle, on_signal, signal);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

void loop_free(struct loop *loop)
{
    uv_walk(&loop->uv, close_handle, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
    LIST_FOR_EACH (node, &loop->signal_watches)
        free(CONTAINER_OF(node, struct signal_watch, node));
    free(loop);
}

unsigned loop_available_cpus(void)
{
    return uv_available_parallelism();
}
