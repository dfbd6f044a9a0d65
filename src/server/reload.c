/* Puts a configuration to work, at start and on SIGHUP. Whatever can fail is done before anything changes. */
#include <unistd.h>

#include "curfew/base/diagnostic.h"
#include "curfew/config/load.h"
#include "curfew/net/socket.h"
#include "supervisor.h"
#include "systemd.h"

void diagnose_lines(struct text lines)
{
    while (lines.length) {
        struct text line = text_cut(&lines, '\n');
        diagnose("%.*s", TEXT_ARGUMENTS(line));
    }
}

static int open_log(const struct config *config, struct buffer *errors)
{
    int descriptor = access_log_open(config);
    if (descriptor < 0)
        buffer_printf(errors, "cannot open the access log %s: %s\n",
                      config->access_log == ACCESS_LOG_FILE ? config->access_log_path.data : "stream",
                      strerrordesc_np(-descriptor));
    return descriptor;
}

void supervisor_stop_upkeep(struct supervisor *supervisor)
{
    resolver_stop(supervisor->resolver);
    prober_stop(supervisor->prober);
    overload_watch_stop(supervisor->overload_watch);
}

static void begin_generation(struct supervisor *supervisor, struct config *config, int *listeners)
{
    struct generation *previous = supervisor->generation;
    struct generation *generation =
        generation_new(config, previous, supervisor->crew.count, task_now(&supervisor->task));
    if (previous) {
        struct instant previous_ends = instant_add(task_now(&supervisor->task), previous->config->drain);
        supervisor->earlier_work_ends = instant_max(supervisor->earlier_work_ends, previous_ends);
        supervisor_stop_upkeep(supervisor);
        generation_release(previous);
    }
    supervisor->generation = generation;
    supervisor->resolver = resolver_start(supervisor->loop, generation);
    supervisor->prober = prober_start(supervisor->loop, generation);
    supervisor->overload_watch = overload_watch_start(supervisor->loop, generation);
    exporter_use_generation(supervisor->crew.exporter, generation);
    admin_listen(supervisor->admin, config->has_admin ? listeners[config->listen.count] : -1);

    /* The first worker goes last, since it deals connections to the others. */
    for (size_t i = supervisor->crew.count; i-- > 0;)
        worker_use_generation(supervisor->crew.workers[i], generation, i == 0 ? listeners : nullptr);
    supervisor->awaits_workers = true;
}

bool supervisor_apply(struct supervisor *supervisor, struct config *config, struct buffer *errors)
{
    int log = open_log(config, errors);
    bool is_open = log >= 0 && archives_open(supervisor->crew.archives, config, errors) &&
                   ports_open(&supervisor->ports, config, errors);
    int *listeners = is_open ? ports_copy(&supervisor->ports, config, errors) : nullptr;
    if (listeners) {
        log_writer_switch(supervisor->crew.log_writer, log);
        begin_generation(supervisor, config, listeners);
    } else {
        if (log >= 0)
            close(log);
        config_free(config);
    }
    ports_close_unused(&supervisor->ports, supervisor->generation ? supervisor->generation->config : nullptr);
    return listeners != nullptr;
}

void supervisor_reload(struct supervisor *supervisor)
{
    if (!supervisor->config_path) {
        diagnose("nothing to reload: the configuration came from flags");
        return;
    }
    struct buffer errors = {};
    unsigned workers_asked = supervisor->generation->config->workers;
    systemd_notify_reloading(scheduler_read_clock(supervisor->task.scheduler));
    struct config *config = config_load_file(supervisor->config_path, &errors);
    supervisor->last_reload_failed = !config || !supervisor_apply(supervisor, config, &errors);
    if (!supervisor->last_reload_failed) {
        supervisor->reloads++;
        if (config->workers != workers_asked)
            diagnose("a change to workers takes a restart; going on with %zu", supervisor->crew.count);
    } else {
        supervisor->failed_reloads++;
        diagnose_lines(buffer_text(&errors));
        diagnose("reload failed; the configuration is unchanged");
        systemd_notify("READY=1");
    }
    buffer_clear(&errors);
}

void supervisor_reopen_log(struct supervisor *supervisor)
{
    struct buffer errors = {};
    int log = open_log(supervisor->generation->config, &errors);
    if (log >= 0) {
        log_writer_switch(supervisor->crew.log_writer, log);
        diagnose("reopened the access log");
    }
    diagnose_lines(buffer_text(&errors));
    buffer_clear(&errors);
}

/* With the port that the kernel chose, if 0 was asked for. */
static struct address_string bound_address(const struct supervisor *supervisor, struct address address)
{
    socket_local_address(ports_descriptor(&supervisor->ports, &address), &address);
    return address_format(&address);
}

static void announce(const struct supervisor *supervisor)
{
    const struct config *config = supervisor->generation->config;
    struct buffer addresses = {};
    for (size_t i = 0; i < config->listen.count; i++)
        buffer_printf(&addresses, "%s%s", i ? ", " : "",
                      bound_address(supervisor, config->listen.items[i].address).string);
    diagnose("%s, listening on %.*s with %zu worker%s", supervisor->reloads ? "reloaded" : "ready",
             TEXT_ARGUMENTS(buffer_text(&addresses)), supervisor->crew.count, supervisor->crew.count == 1 ? "" : "s");
    buffer_clear(&addresses);
    if (config->has_admin && !supervisor->reloads)
        diagnose("the status page and metrics are on %s", bound_address(supervisor, config->admin).string);
    systemd_notify("READY=1");
}

bool supervisor_is_settled(struct supervisor *supervisor)
{
    if (!supervisor->awaits_workers)
        return true;
    for (size_t i = 0; i < supervisor->crew.count; i++)
        if (worker_has_pending_generation(supervisor->crew.workers[i]))
            return false;
    supervisor->awaits_workers = false;
    announce(supervisor);
    return true;
}
