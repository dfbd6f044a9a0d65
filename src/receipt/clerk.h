/*
 * An exchange's deputy for receipts. inquiry.c asks the store what is known and rules on the request; custody.c
 * then looks after a claim of its own until the store holds the outcome, which may be after the exchange has ended.
 * A worker's office keeps its clerks, and a clerk reaches the store's thread, the archive, by errands.
 */
#pragma once

#include "archive.h"
#include "identity.h"

enum clerk_state {
    CLERK_HIRED,
    CLERK_ASKING,
    CLERK_WATCHING, /* another request holds the claim, and this one asks again and again */
    CLERK_HOLDING,  /* the claim is its own */
    CLERK_SETTLING,
    CLERK_DONE,
};

struct clerk {
    struct deputy deputy;
    struct task task;
    struct list node;
    struct office *office;
    struct archive *archive;
    enum clerk_state state;

    /* All nullptr once it is dismissed. */
    struct task *exchange;
    const struct exchange_record *record;
    const struct generation *generation;

    struct instant deadline;
    struct ruling ruling;
    bool saw_running;
    struct digest content;
    char location[sizeof RECEIPTS_PATH + RECEIPT_ID_LENGTH];

    /* What the store is being asked, as often as it takes. */
    struct store_operation request;
    struct errand *errand;
    struct instant next_try;
    struct duration pause;

    struct buffer claim; /* encoded */
    struct duration keep;
    uint64_t max_response;
    struct buffer response_body;
    bool delivered;
};

/* clerk.c */
void clerk_ask_store(struct clerk *clerk);
void clerk_ask_again_later(struct clerk *clerk);
void clerk_set_location(struct clerk *clerk, struct text id);
struct wall_time clerk_wall_time(const struct clerk *clerk, struct duration later);

/* inquiry.c */
struct ruling inquiry_rule(struct deputy *deputy, struct text body, bool time_is_up);
void inquiry_hear(struct clerk *clerk, const struct store_operation *operation);

/* custody.c */
bool custody_withholds(struct deputy *deputy, const struct head *response, struct stream *upstream, bool delivered);

/* For a claim that got no answer worth storing: it is released, or marked unknown if the request may have run. */
void custody_give_up(struct clerk *clerk, bool delivered);
