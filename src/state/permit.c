#include "curfew/state/permit.h"

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "waiting.h"

static struct permit_wait *begin_waiting(struct permit *permit, struct task *task)
{
    if (!permit->wait) {
        permit->wait = MEMORY_NEW(struct permit_wait);
        doorbell_init(&permit->wait->bell, task);
        list_init(&permit->wait->node);
    }
    return permit->wait;
}

static void end_waiting(struct permit *permit)
{
    if (!permit->wait)
        return;
    list_remove(&permit->wait->node);
    doorbell_retire(&permit->wait->bell);
    MEMORY_DELETE(permit->wait);
    permit->wait = nullptr;
}

static enum admission_verdict seek_admission(struct permit *permit, struct instant now)
{
    struct gate *gate = permit->leg->upstream->gate;
    struct ticket *ticket = &permit->ticket;
    if (permit->status == PERMIT_NEW) {
        ticket->lane = &permit->leg->lane->admission;
        if (!ticket->repeat)
            retry_allowance_note_request(&gate->allowance);
        admission_arrive(&gate->admission, ticket, now);
    } else if (ticket_verdict(ticket) == ADMISSION_WAIT &&
               instant_reached(admission_review_at(&gate->admission, ticket), now)) {
        admission_review(&gate->admission, ticket, now);
    }
    wake_decided_permits(gate, now);
    return ticket_verdict(ticket);
}

static enum permit_status choose_server(struct permit *permit, struct task *task, struct tried_servers *tried,
                                        struct random *random)
{
    struct upstream *upstream = permit->leg->upstream;
    struct standing *chosen = balancer_choose(&upstream->balancer, tried, task_now(task), random);
    if (chosen) {
        chosen->in_flight++;
        chosen->unanswered++;
        permit->server = server_retain(CONTAINER_OF(chosen, struct server, standing));
        return PERMIT_GRANTED;
    }
    if (upstream->first_lookups_left == 0)
        return upstream->balancer.servers.count ? PERMIT_NO_SERVER : PERMIT_NO_ADDRESS;
    struct permit_wait *wait = begin_waiting(permit, task);
    if (!list_is_linked(&wait->node))
        list_push_back(&upstream->lookup_waiters, &wait->node);
    return PERMIT_RESOLVING;
}

enum permit_status permit_claim(struct permit *permit, struct task *task, struct tried_servers *tried,
                                struct random *random, struct instant *review_at)
{
    struct gate *gate = permit->leg->upstream->gate;
    pthread_mutex_lock(&gate->lock);
    enum admission_verdict verdict = seek_admission(permit, task_now(task));
    if (verdict == ADMISSION_WAIT) {
        begin_waiting(permit, task);
        *review_at = admission_review_at(&gate->admission, &permit->ticket);
        permit->status = PERMIT_QUEUED;
    } else {
        permit->status = verdict == ADMISSION_SHED ? PERMIT_SHED : choose_server(permit, task, tried, random);
        if (permit->status != PERMIT_RESOLVING)
            end_waiting(permit);
    }
    pthread_mutex_unlock(&gate->lock);
    return permit->status;
}

static enum health_change learn(struct permit *permit, const struct lesson *lesson, struct instant now)
{
    struct lane *lane = permit->leg->lane;
    if (lesson->evidence == EVIDENCE_SILENT &&
        !health_wait_was_fair(lesson->elapsed, lesson->longest_wait, lane->usual_latency))
        return HEALTH_UNCHANGED;
    if (lesson->evidence == EVIDENCE_ANSWERED)
        lane->usual_latency = health_update_usual(lane->usual_latency, lesson->elapsed);
    return health_record(permit->leg->upstream->balancer.servers, &permit->server->standing, lesson->evidence,
                         lesson->elapsed, now);
}

static void announce(const struct permit *permit, enum health_change change, enum evidence evidence)
{
    static const char *const causes[] = {
        [EVIDENCE_ERROR] = "keeps failing",
        [EVIDENCE_SILENT] = "does not answer",
        [EVIDENCE_UNREACHABLE] = "cannot be reached",
    };
    const char *upstream = permit->leg->upstream->config->name.data;
    if (change == HEALTH_LOST)
        diagnose("upstream %s: ejected %s, which %s", upstream, permit->server->label.string, causes[evidence]);
    else if (change == HEALTH_REGAINED)
        diagnose("upstream %s: %s answers again", upstream, permit->server->label.string);
}

void permit_answered(struct permit *permit, const struct lesson *lesson, struct instant now)
{
    struct gate *gate = permit->leg->upstream->gate;
    pthread_mutex_lock(&gate->lock);
    permit->status = PERMIT_ANSWERED;
    permit->server->standing.unanswered--;
    if (lesson->outcome == TICKET_ANSWERED)
        admission_answered(&gate->admission, &permit->ticket, now);
    wake_decided_permits(gate, now);
    enum health_change change = learn(permit, lesson, now);
    pthread_mutex_unlock(&gate->lock);
    announce(permit, change, lesson->evidence);
}

void permit_release(struct permit *permit, const struct lesson *lesson, struct instant now)
{
    if (permit->status == PERMIT_NEW || permit->status == PERMIT_RELEASED)
        return;
    struct gate *gate = permit->leg->upstream->gate;
    enum health_change change = HEALTH_UNCHANGED;
    pthread_mutex_lock(&gate->lock);
    admission_leave(&gate->admission, &permit->ticket, lesson->outcome, now);
    end_waiting(permit);
    wake_decided_permits(gate, now);
    if (permit->server) {
        permit->server->standing.in_flight--;
        permit->server->standing.unanswered -= permit->status != PERMIT_ANSWERED;
        change = learn(permit, lesson, now);
    }
    pthread_mutex_unlock(&gate->lock);
    permit->status = PERMIT_RELEASED;
    announce(permit, change, lesson->evidence);
}

struct duration leg_hedge_delay(const struct leg *leg, const struct hedge_rules *rules)
{
    pthread_mutex_lock(&leg->upstream->gate->lock);
    struct duration delay = hedge_delay(rules, leg->lane->hedge);
    pthread_mutex_unlock(&leg->upstream->gate->lock);
    return delay;
}

void leg_record_hedge_latency(const struct leg *leg, struct duration latency)
{
    pthread_mutex_lock(&leg->upstream->gate->lock);
    if (!leg->lane->hedge)
        leg->lane->hedge = allocate_zeroed(1, sizeof *leg->lane->hedge);
    hedge_estimate_add(leg->lane->hedge, latency);
    pthread_mutex_unlock(&leg->upstream->gate->lock);
}
