#include <errno.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "curfew/base/memory.h"
#include "loop_internal.h"

/* About 0.4 ms. Expiries come in crowds, and waking once for each would cost a tenth more. */
constexpr int GATHERED_TICKS = 6;

struct signal_watch {
    uv_signal_t handle;
    struct list node;
    struct task *task;
    unsigned *count;
};

/* The alarm only ends the poll. Setting it again is what makes it unreadable. */
static void on_alarm(uv_poll_t *handle, int, int)
{
    CONTAINER_OF(handle, struct loop, alarm)->alarm_has_rung = true;
}

/*
 * libuv's timers count whole milliseconds from a cached clock, which would make a 504 up to two late. A timerfd is
 * exact. One that is set too early costs an idle turn, which is cheaper than moving it every turn.
 */
static void set_alarm(struct loop *loop, struct instant next)
{
    if (next.ns >= loop->alarm_set_for.ns && !loop->alarm_has_rung)
        return;
    struct itimerspec setting = {.it_value = {next.ns / NS_PER_SECOND, next.ns % NS_PER_SECOND}};
    timerfd_settime(loop->alarm_descriptor, TFD_TIMER_ABSTIME,
                    !instant_is_set(next) ? &(struct itimerspec){} : &setting, nullptr);
    loop->alarm_set_for = next;
    loop->alarm_has_rung = false;
}

static void run_tasks(uv_prepare_t *handle)
{
    struct loop *loop = CONTAINER_OF(handle, struct loop, before_poll);
    scheduler_run(&loop->scheduler);
    sockets_finish_closing(loop);
    set_alarm(loop, timer_wheel_next_gathered(&loop->scheduler.alarms, loop->gathered_ticks));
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
    loop->alarm_descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    *error = loop->alarm_descriptor < 0 ? errno : -uv_loop_init(&loop->uv);
    if (*error) {
        close(loop->alarm_descriptor);
        free(loop);
        return nullptr;
    }
    scheduler_init(&loop->scheduler, &system_clock);
    loop->scheduler.announce_mail = announce_mail;
    loop->network.connect = socket_connect;
    loop->alarm_set_for = NEVER;
    loop->gathered_ticks = GATHERED_TICKS;
    list_init(&loop->signal_watches);
    uv_async_init(&loop->uv, &loop->mail, on_mail);
    uv_poll_init(&loop->uv, &loop->alarm, loop->alarm_descriptor);
    uv_poll_start(&loop->alarm, UV_READABLE, on_alarm);
    uv_prepare_init(&loop->uv, &loop->before_poll);
    uv_prepare_start(&loop->before_poll, run_tasks);
    return loop;
}

void loop_wake_exactly(struct loop *loop)
{
    loop->gathered_ticks = 0;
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

static void on_signal(uv_signal_t *handle, int)
{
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

static void close_handle(uv_handle_t *handle, void *)
{
    if (!uv_is_closing(handle))
        uv_close(handle, nullptr);
}

void loop_free(struct loop *loop)
{
    sockets_finish_closing(loop);
    sockets_discard_spares(loop);
    uv_walk(&loop->uv, close_handle, nullptr);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
    close(loop->alarm_descriptor);
    LIST_FOR_EACH (node, &loop->signal_watches)
        free(CONTAINER_OF(node, struct signal_watch, node));
    free(loop);
}

unsigned loop_available_cpus(void)
{
    return uv_available_parallelism();
}
