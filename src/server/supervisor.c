#include "supervisor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "curfew/config/load.h"
#include "machine.h"
#include "systemd.h"

/* A request that began just before the signal, with the longest budget, still gets its 504 out. */
#define DRAIN_SLACK milliseconds(100)
#define TIME_FOR_LAST_SPANS seconds(2)
#define METER_PERIOD seconds(10)

static void set_mode(struct supervisor *supervisor, enum worker_mode mode)
{
    supervisor->mode = mode;
    for (size_t i = 0; i < supervisor->crew.count; i++)
        worker_set_mode(supervisor->crew.workers[i], mode);
}

static void begin_drain(struct supervisor *supervisor)
{
    const struct config *config = supervisor->generation->config;
    struct duration drain = config->drain;
    if (config->drain_is_automatic)
        drain = duration_max(drain, milliseconds(duration_to_ms(
                                        time_until(supervisor->earlier_work_ends, task_now(&supervisor->task)))));
    diagnose("draining for at most %s; a second signal stops at once", duration_format(drain).string);
    systemd_notify("STOPPING=1");
    supervisor->drain_ends = instant_add(task_now(&supervisor->task), duration_add(drain, DRAIN_SLACK));
    task_wake_at(&supervisor->task, supervisor->drain_ends);
    ports_close_listeners(&supervisor->ports, supervisor->generation->config);
    set_mode(supervisor, WORKER_DRAINING);
}

static void finish(struct supervisor *supervisor)
{
    struct task *task = &supervisor->task;
    struct duration patience = supervisor->signals.stop > 1 ? seconds(0) : TIME_FOR_LAST_SPANS;
    if (!exporter_flush(supervisor->crew.exporter, instant_add(task_now(task), patience), task) ||
        !admin_stop(supervisor->admin, task))
        return;
    ports_close_unused(&supervisor->ports, nullptr);
    task_retire(&supervisor->recency.task);
    supervisor_stop_upkeep(supervisor);
    generation_release(supervisor->generation);
    supervisor->generation = nullptr;
    loop_stop(supervisor->loop);
}

static void drain(struct supervisor *supervisor)
{
    if (supervisor->mode == WORKER_SERVING)
        begin_drain(supervisor);
    bool is_late = instant_reached(supervisor->drain_ends, task_now(&supervisor->task));
    if (supervisor->crew.running == 0) {
        finish(supervisor);
    } else if (supervisor->mode == WORKER_DRAINING && (is_late || supervisor->signals.stop > 1)) {
        diagnose("%s; cutting what is still under way", is_late ? "the drain ran out of time" : "stopping");
        set_mode(supervisor, WORKER_STOPPING);
    }
}

static void run(struct task *task)
{
    struct supervisor *supervisor = CONTAINER_OF(task, struct supervisor, task);
    if (!supervisor->generation || !supervisor_is_settled(supervisor))
        return;
    if (supervisor->signals.reopen) {
        supervisor->signals.reopen = 0;
        supervisor_reopen_log(supervisor);
    }
    if (supervisor->signals.stop) {
        drain(supervisor);
    } else if (supervisor->signals.reload) {
        supervisor->signals.reload = 0;
        supervisor_reload(supervisor);
    }
}

static void mark_meters(struct task *task)
{
    struct supervisor *supervisor = CONTAINER_OF(task, struct supervisor, recency.task);
    struct instant *marks = supervisor->recency.marks;
    for (size_t i = 0; i < supervisor->generation->config->routes.count; i++)
        meter_mark(supervisor->generation->routes[i].meter);
    memmove(marks, marks + 1, (METER_MARKS - 1) * sizeof *marks);
    marks[METER_MARKS - 1] = task_now(task);
    task_wake_at(task, instant_add(task_now(task), METER_PERIOD));
}

static void start_clocks(struct supervisor *supervisor)
{
    struct scheduler *scheduler = supervisor->task.scheduler;
    supervisor->started = scheduler_read_clock(scheduler);
    supervisor->start_time = scheduler_wall_time(scheduler);
    for (size_t i = 0; i < METER_MARKS; i++)
        supervisor->recency.marks[i] = supervisor->started;
    task_init(&supervisor->recency.task, scheduler, mark_meters);
    task_wake_at(&supervisor->recency.task, instant_add(supervisor->started, METER_PERIOD));
}

static void watch_signals(struct supervisor *supervisor)
{
    /* A log that cannot be written is an error to count, not a reason to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    loop_watch_signal(supervisor->loop, SIGTERM, &supervisor->task, &supervisor->signals.stop);
    loop_watch_signal(supervisor->loop, SIGINT, &supervisor->task, &supervisor->signals.stop);
    loop_watch_signal(supervisor->loop, SIGHUP, &supervisor->task, &supervisor->signals.reload);
    loop_watch_signal(supervisor->loop, SIGUSR1, &supervisor->task, &supervisor->signals.reopen);
}

/* There is nothing yet that an orderly exit could save. */
static void require_started(int error)
{
    if (!error)
        return;
    diagnose("cannot start a thread and its loop: %s", strerrordesc_np(error));
    _exit(EXIT_FAILURE);
}

static void prepare(struct supervisor *supervisor, unsigned workers)
{
    struct crew *crew = &supervisor->crew;
    int error;
    crew->descriptor_limit = machine_raise_descriptor_limit();
    ports_init(&supervisor->ports);
    supervisor->loop = loop_new(&error);
    require_started(error);
    task_init(&supervisor->task, loop_scheduler(supervisor->loop), run);
    watch_signals(supervisor);
    supervisor->admin = admin_new(supervisor);

    doorbell_init(&crew->supervisor, &supervisor->task);
    crew->accepting = true;
    crew->archives = archives_new();
    crew->exporter = exporter_new(supervisor->loop);
    crew->log_writer = log_writer_start(open("/dev/null", O_WRONLY | O_CLOEXEC));
    crew->workers = allocate_zeroed(workers, sizeof(struct worker *));
    for (; crew->count < workers; crew->count++) {
        crew->workers[crew->count] = worker_new(crew, crew->count, &error);
        require_started(error);
    }
}

static void write_diagnostic(void *writer, struct text line)
{
    log_writer_submit(writer, line);
}

static void serve(struct supervisor *supervisor)
{
    struct crew *crew = &supervisor->crew;
    struct log_writer *diagnostics = log_writer_start(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
    diagnostic_set_sink(write_diagnostic, diagnostics);
    for (size_t i = 0; i < crew->count; i++)
        require_started(worker_start(crew->workers[i]));
    start_clocks(supervisor);
    loop_run(supervisor->loop);
    for (size_t i = 0; i < crew->count; i++)
        worker_join(crew->workers[i]);

    archives_free(crew->archives);

    uint64_t dropped = log_writer_stop(crew->log_writer);
    if (dropped)
        diagnose("%" PRIu64 " lines of the access log were dropped", dropped);
    dropped = exporter_counts(crew->exporter).dropped;
    if (dropped)
        diagnose("%" PRIu64 " spans were dropped", dropped);
    diagnostic_set_sink(nullptr, nullptr);
    log_writer_stop(diagnostics);
}

bool supervise(struct config *config, const char *path)
{
    struct supervisor supervisor = {.config_path = path};
    struct buffer errors = {};
    prepare(&supervisor, config->workers ? config->workers : machine_cpus());
    bool started = supervisor_apply(&supervisor, config, &errors);
    diagnose_lines(buffer_text(&errors));
    buffer_clear(&errors);
    if (started) {
        serve(&supervisor);
    } else {
        archives_free(supervisor.crew.archives);
        log_writer_stop(supervisor.crew.log_writer);
    }

    /* Closing the loop puts back each signal's default action, and a late one must not change the exit status. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    for (size_t i = 0; i < supervisor.crew.count; i++)
        worker_free(supervisor.crew.workers[i]);
    free(supervisor.crew.workers);
    exporter_free(supervisor.crew.exporter);
    admin_free(supervisor.admin);
    loop_free(supervisor.loop);
    return started;
}
