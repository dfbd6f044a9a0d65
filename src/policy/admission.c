#include "curfew/policy/admission.h"

#include <limits.h>
#include <sys/param.h>

/* Stands in for the deadline of a ticket that has none. */
#define ENDLESS_BUDGET seconds(60)

/* A queue is standing once a ticket has waited this long, or for a quarter of the time that it can spare. */
#define STANDING_WAIT milliseconds(100)

#define LOSS_MEMORY seconds(1)

/* Half of the answers take longer than expected. */
constexpr double LATENCY_ALLOWANCE = 1.125;

void admission_init(struct admission *admission, struct concurrency_rules rules)
{
    *admission = (struct admission){.rules = rules};
    limit_init(&admission->limit);
    for (int rank = 0; rank < ADMISSION_RANKS; rank++)
        list_init(&admission->waiting[rank]);
}

void admission_configure(struct admission *admission, struct concurrency_rules rules)
{
    admission->rules = rules;
    if (rules.mode != CONCURRENCY_AUTO)
        limit_open(&admission->limit);
}

void admission_lane_init(struct admission_lane *lane)
{
    *lane = (struct admission_lane){};
}

static unsigned permits(const struct admission *admission)
{
    if (admission->rules.mode == CONCURRENCY_FIXED)
        return admission->rules.limit;
    return admission->limit.phase == LIMIT_OPEN ? UINT_MAX : (unsigned)(admission->limit.permits + 0.5);
}

static bool has_free_permit(const struct admission *admission)
{
    return admission->limit.in_flight < permits(admission);
}

static struct duration budget_of(const struct ticket *ticket)
{
    struct duration budget = time_until(ticket->useless_at, ticket->since);
    return duration_is_finite(budget) ? budget : ENDLESS_BUDGET;
}

/* How long a ticket can wait and still expect an answer in time. */
static struct duration time_to_spare(const struct admission *admission, const struct ticket *ticket)
{
    double latency = limit_expected_latency(&admission->limit, &ticket->lane->history);
    return duration_subtract(budget_of(ticket), duration_from_seconds(latency * LATENCY_ALLOWANCE));
}

static struct ticket *ticket_at(struct list *link)
{
    return CONTAINER_OF(link, struct ticket, link);
}

static void enqueue(struct admission *admission, struct ticket *ticket)
{
    list_push_back(&admission->waiting[2 * ticket->priority + !ticket->repeat], &ticket->link);
    ticket->stage = TICKET_STAGE_WAITING;
    if (admission->queued++ == 0)
        admission->filled_at = ticket->since;
}

static void dequeue(struct admission *admission, struct ticket *ticket)
{
    list_remove(&ticket->link);
    admission->queued--;
}

static void note_loss(struct admission *admission, struct instant now)
{
    admission->losing_until = instant_add(now, LOSS_MEMORY);
}

static void let_go(struct admission *admission, struct ticket *ticket, bool with_permit, struct instant now)
{
    ticket->held_in_vain = ticket->stage == TICKET_STAGE_WAITING && permits(admission) == UINT_MAX;
    if (with_permit)
        limit_acquire(&admission->limit, &ticket->lane->history, duration_to_seconds(budget_of(ticket)));
    ticket->stage = TICKET_STAGE_SENT;
    ticket->holds_permit = with_permit;
    ticket->company = admission->limit.in_flight;
    ticket->since = now;
}

static struct ticket *shed(struct admission *admission, struct ticket *ticket, enum shed_cause cause,
                           struct instant now)
{
    admission->shed++;
    note_loss(admission, now);
    dequeue(admission, ticket);
    ticket->stage = TICKET_STAGE_SHED;
    ticket->shed_cause = cause;
    return ticket;
}

/* How long the queue would take to empty if nothing more arrived. */
static struct duration time_to_clear(const struct admission *admission)
{
    if (admission->queued == 0)
        return (struct duration){};
    if (admission->limit.phase == LIMIT_STEERING)
        return duration_from_seconds((admission->queued - 1) / admission->limit.rate);
    return duration_from_seconds(admission->holding_time * (admission->queued - 1) / permits(admission));
}

static bool is_losing(const struct admission *admission, struct instant now)
{
    return !instant_reached(admission->losing_until, now);
}

/* Newest first saves those that can still be saved, but it starves the oldest when all could have been served. */
static bool newest_goes_first(const struct admission *admission, const struct ticket *oldest, struct instant now)
{
    if (is_losing(admission, now))
        return true;
    int64_t spare = time_to_spare(admission, oldest).ns;
    int64_t waited = time_since(oldest->since, now).ns;
    if (waited < MIN(STANDING_WAIT.ns, spare / 4))
        return false;
    if (time_to_clear(admission).ns > spare / 2)
        return true;
    return admission->rules.mode == CONCURRENCY_FIXED && waited < spare / 4;
}

/* The queue is not empty. */
static struct ticket *first_in_line(struct admission *admission, struct instant now)
{
    struct list *rank = &admission->waiting[ADMISSION_RANKS - 1];
    while (list_is_empty(rank))
        rank--;

    struct ticket *oldest = ticket_at(rank->next);
    return newest_goes_first(admission, oldest, now) ? ticket_at(rank->previous) : oldest;
}

/* The queue is not empty. Counts on its order being newest first, as it will be once one has been shed. */
static struct ticket *last_in_line(struct admission *admission)
{
    struct list *rank = admission->waiting;
    while (list_is_empty(rank))
        rank++;
    return ticket_at(rank->next);
}

/* Sheds the last in line as soon as its turn cannot come in time, which leaves its caller time to go elsewhere. */
static struct ticket *shed_excess(struct admission *admission, struct instant now)
{
    struct ticket *last = last_in_line(admission);
    /* A limit on trial holds back requests that would otherwise be in flight, and must lose none. */
    unsigned on_trial = admission->limit.tentative ? 4 * admission->limit.onset.in_flight : 0;
    if (admission->queued > ADMISSION_QUEUE_BOUND + on_trial)
        return shed(admission, last, SHED_QUEUE_FULL, now);

    /* The limit is about to rise, so the pace of the queue says nothing yet. */
    if (admission->limit.phase == LIMIT_MEASURING)
        return nullptr;

    /* A queue that outlasts its tickets is being refilled, and a long wait in it rarely ends in a turn. */
    struct duration spare = time_to_spare(admission, last);
    if (is_losing(admission, now) && duration_less(spare, time_since(admission->filled_at, last->since)))
        spare.ns /= 2;
    struct duration wait = duration_add(time_since(last->since, now), time_to_clear(admission));
    return duration_less(spare, wait) ? shed(admission, last, SHED_OUTRANKED, now) : nullptr;
}

static bool is_exempt(struct admission *admission, struct ticket *ticket, struct instant now)
{
    return admission->limit.phase != LIMIT_OPEN && !limit_arrive(&admission->limit, &ticket->lane->history, now);
}

enum admission_verdict admission_arrive(struct admission *admission, struct ticket *ticket, struct instant now)
{
    ticket->shed_cause = SHED_NONE;
    ticket->since = now;
    if (is_exempt(admission, ticket, now) || (admission->queued == 0 && has_free_permit(admission))) {
        let_go(admission, ticket, true, now);
        return ADMISSION_GO;
    }

    admission->limit.needed_at = now;
    if (ticket->observed) {
        ticket->shed_cause = SHED_AT_LIMIT;
        let_go(admission, ticket, false, now);
        return ADMISSION_GO;
    }
    enqueue(admission, ticket);
    return admission_review(admission, ticket, now);
}

struct ticket *admission_next(struct admission *admission, struct instant now)
{
    if (admission->queued == 0)
        return nullptr;
    admission->limit.needed_at = now;
    if (!has_free_permit(admission))
        return shed_excess(admission, now);

    struct ticket *ticket = first_in_line(admission, now);
    if (admission_review(admission, ticket, now) == ADMISSION_WAIT) {
        dequeue(admission, ticket);
        let_go(admission, ticket, true, now);
    }
    return ticket;
}

struct instant admission_review_at(const struct admission *admission, const struct ticket *ticket)
{
    struct duration wait = time_to_spare(admission, ticket);
    if (admission->limit.tentative)
        wait.ns /= 2;
    return instant_add(ticket->since, wait);
}

enum admission_verdict admission_review(struct admission *admission, struct ticket *ticket, struct instant now)
{
    if (ticket->stage != TICKET_STAGE_WAITING || !instant_reached(admission_review_at(admission, ticket), now))
        return ticket_verdict(ticket);
    if (admission->rules.mode == CONCURRENCY_FIXED ||
        !limit_spares(&admission->limit, &ticket->lane->history, duration_to_seconds(budget_of(ticket)))) {
        shed(admission, ticket, SHED_TOO_LATE, now);
        return ADMISSION_SHED;
    }
    dequeue(admission, ticket);
    let_go(admission, ticket, true, now);
    return ADMISSION_GO;
}

static void release_permit(struct admission *admission, struct ticket *ticket, struct instant now)
{
    if (!ticket->holds_permit)
        return;
    ticket->holds_permit = false;
    limit_release(&admission->limit, &ticket->lane->history);

    /* One stream that ends after an hour must not make the whole queue look hopeless. */
    double held = seconds_since(ticket->since, now);
    held = MIN(held, 4 * admission->holding_time + 0.01);
    admission->holding_time += (held - admission->holding_time) / 16;
}

static void record(struct admission *admission, const struct ticket *ticket, enum sample_kind kind, struct instant now)
{
    /* Such a miss may be our own doing, and must not set off another limit. */
    if (ticket->held_in_vain && kind != SAMPLE_ANSWERED)
        return;

    struct limit_sample sample = {
        .kind = kind,
        .sent_at = ticket->since,
        .ended_at = now,
        .elapsed = MAX(seconds_since(ticket->since, now), SHORTEST_TIME),
        .budget = MAX(duration_to_seconds(budget_of(ticket)), SHORTEST_TIME),
        .company = ticket->company,
    };
    limit_record(&admission->limit, &ticket->lane->history, &sample);

    /* Other modes want only what the lane has learned. */
    if (admission->rules.mode != CONCURRENCY_AUTO)
        limit_open(&admission->limit);
}

void admission_answered(struct admission *admission, struct ticket *ticket, struct instant now)
{
    if (ticket->stage != TICKET_STAGE_SENT)
        return;
    ticket->stage = TICKET_STAGE_ANSWERED;
    record(admission, ticket, SAMPLE_ANSWERED, now);
    if (admission->rules.mode == CONCURRENCY_AUTO)
        release_permit(admission, ticket, now);
}

void admission_leave(struct admission *admission, struct ticket *ticket, enum ticket_outcome outcome,
                     struct instant now)
{
    bool unanswered = ticket->stage == TICKET_STAGE_WAITING || ticket->stage == TICKET_STAGE_SENT;
    if (unanswered && admission->queued > 0 && (outcome == TICKET_MISSED || outcome == TICKET_ABANDONED))
        note_loss(admission, now);
    if (ticket->stage == TICKET_STAGE_WAITING && outcome == TICKET_ABANDONED)
        limit_note_departure(&admission->limit, &ticket->lane->history, seconds_since(ticket->since, now));

    if (ticket->stage == TICKET_STAGE_WAITING)
        dequeue(admission, ticket);
    else if (ticket->stage == TICKET_STAGE_SENT && outcome == TICKET_ANSWERED)
        record(admission, ticket, SAMPLE_ANSWERED, now);
    else if (ticket->stage == TICKET_STAGE_SENT && outcome == TICKET_MISSED)
        record(admission, ticket, SAMPLE_MISSED, now);
    else if (ticket->stage == TICKET_STAGE_SENT && outcome == TICKET_ABANDONED)
        record(admission, ticket, SAMPLE_ABANDONED, now);
    release_permit(admission, ticket, now);
    ticket->stage = TICKET_STAGE_IDLE;
}

enum admission_verdict ticket_verdict(const struct ticket *ticket)
{
    if (ticket->stage == TICKET_STAGE_WAITING)
        return ADMISSION_WAIT;
    return ticket->stage == TICKET_STAGE_SHED ? ADMISSION_SHED : ADMISSION_GO;
}

const char *ticket_shed_phrase(const struct ticket *ticket)
{
    static const char *const phrases[] = {
        [SHED_NONE] = nullptr,
        [SHED_TOO_LATE] = "too little time was left for the upstream to answer",
        [SHED_OUTRANKED] = "more requests were ahead than the upstream could answer in time",
        [SHED_QUEUE_FULL] = "the queue was full",
        [SHED_AT_LIMIT] = "the upstream was at its concurrency limit",
    };
    return phrases[ticket->shed_cause];
}

bool admission_is_limiting(const struct admission *admission)
{
    return admission->limit.phase != LIMIT_OPEN || !has_free_permit(admission);
}

struct admission_status admission_status(const struct admission *admission)
{
    const struct limit *limit = &admission->limit;
    return (struct admission_status){
        .limiting = admission_is_limiting(admission),
        .limit = permits(admission) == UINT_MAX ? 0 : permits(admission),
        .in_flight = limit->all_in_flight,
        .queued = admission->queued,
        .shed = admission->shed,
        .cause = limit->onset.cause,
        .in_flight_at_onset = limit->onset.in_flight,
        .latency_at_onset = duration_from_seconds(limit->onset.latency),
    };
}

struct duration admission_retry_after(const struct admission *admission)
{
    return seconds(1 + MIN(time_to_clear(admission).ns / NS_PER_SECOND, 29));
}
