/*
 * Who may go to an upstream now, who waits and who is shed. docs/overload.md explains the rules.
 *
 * No clock, lock or allocation is used here: the caller serialises the calls for one upstream. After each call that
 * changes an admission, it calls admission_next until that gives nullptr.
 */
#pragma once

#include "curfew/base/list.h"
#include "curfew/policy/limit.h"
#include "curfew/policy/rules.h"

constexpr int ADMISSION_QUEUE_BOUND = 4096;

enum admission_verdict {
    ADMISSION_GO,
    ADMISSION_WAIT,
    ADMISSION_SHED,
};

enum ticket_outcome {
    TICKET_ANSWERED,   /* a response came in time */
    TICKET_MISSED,     /* one of our timers ran out, or the upstream gave up at the time that it was told */
    TICKET_ABANDONED,  /* the client left, perhaps at a timeout of its own */
    TICKET_SUPERSEDED, /* another attempt won, or the attempt ended for a cause that is not the upstream's */
    TICKET_FAILED,     /* refused, reset, 429 or 5xx */
    TICKET_UNSENT,
};

enum ticket_stage : uint8_t {
    TICKET_STAGE_IDLE,
    TICKET_STAGE_WAITING,
    TICKET_STAGE_SENT,
    TICKET_STAGE_ANSWERED,
    TICKET_STAGE_SHED,
};

enum shed_cause : uint8_t {
    SHED_NONE,
    SHED_TOO_LATE,
    SHED_OUTRANKED,
    SHED_QUEUE_FULL,
    SHED_AT_LIMIT,
};

/* One route's use of one upstream. Nothing points to a lane but its tickets, so it may be freed once they have left. */
struct admission_lane {
    struct limit_lane history;
};

/* One attempt's claim on an upstream. Zero it, and fill in the first group. */
struct ticket {
    struct admission_lane *lane;
    struct instant useless_at; /* may be NEVER */
    enum priority priority;
    bool repeat;   /* a retry or a hedge */
    bool observed; /* always gets GO; ticket_shed_phrase says whether it would have been held back */

    enum ticket_stage stage;
    enum shed_cause shed_cause;
    bool holds_permit;
    bool held_in_vain;    /* by a limit that was then lifted */
    unsigned company;     /* permits held when it was sent, its own included */
    struct instant since; /* when it arrived, then when it was sent */
    struct list link;
};

/* Within each priority, repeats rank below first attempts. */
constexpr int ADMISSION_RANKS = 2 * PRIORITY_COUNT;

struct admission {
    struct concurrency_rules rules;
    struct limit limit;
    unsigned queued;
    uint64_t shed;
    struct instant losing_until;          /* tickets have lately been lost while there was a queue */
    struct instant filled_at;             /* when the queue was last empty */
    double holding_time;                  /* seconds for which a permit is usually held */
    struct list waiting[ADMISSION_RANKS]; /* oldest first */
};

struct admission_status {
    bool limiting;
    unsigned limit; /* 0 when there is none */
    unsigned in_flight;
    unsigned queued;
    uint64_t shed; /* since admission_init */

    /* Under `auto`, why limiting last began: a static phrase, and the figures at that moment. */
    const char *cause;
    unsigned in_flight_at_onset;
    struct duration latency_at_onset;
};

void admission_init(struct admission *admission, struct concurrency_rules rules);

/* Keeps tickets, and what was learned. */
void admission_configure(struct admission *admission, struct concurrency_rules rules);

void admission_lane_init(struct admission_lane *lane);

enum admission_verdict admission_arrive(struct admission *admission, struct ticket *ticket, struct instant now);

/* A ticket that was waiting and whose verdict is now GO or SHED, or nullptr. */
struct ticket *admission_next(struct admission *admission, struct instant now);

/* When a waiting ticket is due for admission_review. Always finite. */
struct instant admission_review_at(const struct admission *admission, const struct ticket *ticket);

/* The ticket's verdict, which admission_next will not repeat. After WAIT, ask admission_review_at again. */
enum admission_verdict admission_review(struct admission *admission, struct ticket *ticket, struct instant now);

/*
 * The head of a response that is no failure has come. Under `auto` this frees the permit, so streams and tunnels hold
 * none. Under a number the permit is held until admission_leave.
 */
void admission_answered(struct admission *admission, struct ticket *ticket, struct instant now);

/* Ends a ticket in any state; harmless on one that was shed, has left or never arrived. It may then arrive again. */
void admission_leave(struct admission *admission, struct ticket *ticket, enum ticket_outcome outcome,
                     struct instant now);

/* Of a ticket that has arrived and not left. */
enum admission_verdict ticket_verdict(const struct ticket *ticket);

/* Static. nullptr unless the ticket was shed, or is observed and found no permit free. */
const char *ticket_shed_phrase(const struct ticket *ticket);

/* Under `auto`, whether a limit is in force. Under a number, whether every permit is taken. */
bool admission_is_limiting(const struct admission *admission);

struct admission_status admission_status(const struct admission *admission);

/* Whole seconds, at least one. */
struct duration admission_retry_after(const struct admission *admission);
