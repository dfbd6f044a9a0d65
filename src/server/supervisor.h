/* The main thread: signals, reloads, the drain, and the upkeep of the current generation. It serves no request. */
#pragma once

#include "admin.h"
#include "curfew/server/supervisor.h"
#include "ports.h"
#include "upkeep.h"
#include "worker.h"

struct supervisor {
    struct task task;
    struct loop *loop;
    const char *config_path;
    struct ports ports;
    struct crew crew;
    struct admin *admin;
    struct instant started;
    struct wall_time start_time;

    struct generation *generation;
    struct resolver *resolver;
    struct prober *prober;
    struct overload_watch *overload_watch;
    bool awaits_workers; /* some have yet to take the generation */

    /* Ends the meters' periods, so that they can tell what is recent. */
    struct recency {
        struct task task;
        struct instant marks[METER_MARKS]; /* oldest first */
    } recency;

    struct {
        unsigned stop, reload, reopen;
    } signals;
    enum worker_mode mode;
    struct instant earlier_work_ends; /* of requests that began before a reload */
    struct instant drain_ends;
    uint64_t reloads, failed_reloads;
    bool last_reload_failed;
};

/* From the signal itself, before any listener has closed. */
static inline bool supervisor_is_draining(const struct supervisor *supervisor)
{
    return supervisor->signals.stop > 0;
}

/* Opens what the configuration needs and puts it to work. Takes it either way; on failure appends the cause. */
bool supervisor_apply(struct supervisor *supervisor, struct config *config, struct buffer *errors);
void supervisor_reload(struct supervisor *supervisor);
void supervisor_reopen_log(struct supervisor *supervisor);

/* True once every worker uses the latest generation. The first time, it tells the operator. */
bool supervisor_is_settled(struct supervisor *supervisor);
void supervisor_stop_upkeep(struct supervisor *supervisor);
void diagnose_lines(struct text lines);
