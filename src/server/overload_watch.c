#include <inttypes.h>
#include <stdlib.h>

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "upkeep.h"

#define LOOK_INTERVAL milliseconds(200)

/* So that a queue that comes and goes makes two lines, not hundreds. */
#define CALM_BEFORE_ENDING seconds(1)

struct overload_watch {
    struct task task;
    struct generation *generation;
};

static void announce_start(const char *name, const struct admission_status *status)
{
    if (!status->cause) {
        diagnose("upstream %s: limiting began: all %u permits are taken", name, status->limit);
        return;
    }
    /* The limit is left out: at this moment it is only the one or two permits that let the backlog drain. */
    diagnose("upstream %s: limiting began: %s (%u in flight, waiting %" PRId64 " ms for the upstream)", name,
             status->cause, status->in_flight_at_onset, duration_to_ms(status->latency_at_onset));
}

static void look_at(struct upstream *upstream, struct instant now)
{
    struct overload_episode *episode = &upstream->gate->episode;
    struct admission_status status = upstream_admission_status(upstream);
    bool is_automatic = upstream->config->concurrency.mode == CONCURRENCY_AUTO;
    if (!is_automatic)
        status.cause = nullptr;
    if (status.shed > episode->shed_seen || status.queued > 0 ||
        (is_automatic && status.limiting && status.in_flight)) {
        if (!episode->announced) {
            announce_start(upstream->config->name.data, &status);
            *episode = (struct overload_episode){.announced = true, .shed_before = episode->shed_seen};
        }
        episode->last_seen = now;
    } else if (episode->announced && instant_reached(instant_add(episode->last_seen, CALM_BEFORE_ENDING), now)) {
        diagnose("upstream %s: limiting ended; %" PRIu64 " requests were shed", upstream->config->name.data,
                 status.shed - episode->shed_before);
        episode->announced = false;
    }
    episode->shed_seen = status.shed;
}

static void run(struct task *task)
{
    struct generation *generation = CONTAINER_OF(task, struct overload_watch, task)->generation;
    for (size_t i = 0; i < generation->config->upstreams.count; i++)
        look_at(&generation->upstreams[i], task_now(task));
    task_wake_at(task, instant_add(task_now(task), LOOK_INTERVAL));
}

struct overload_watch *overload_watch_start(struct loop *loop, struct generation *generation)
{
    struct overload_watch *watch = allocate_zeroed(1, sizeof *watch);
    watch->generation = generation;
    task_init(&watch->task, loop_scheduler(loop), run);
    task_wake(&watch->task);
    return watch;
}

void overload_watch_stop(struct overload_watch *watch)
{
    task_retire(&watch->task);
    free(watch);
}
