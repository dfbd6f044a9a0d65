/* One try at one server: admission, a connection, the request, and the wait for a response head. */
#pragma once

#include "curfew/codec/pool.h"
#include "exchange.h"

#define PAST_FINISH_WITHIN "its work ran past finish_within"

enum attempt_state {
    ATTEMPT_CLAIMING,
    ATTEMPT_CONNECTING,
    ATTEMPT_SENT,
    ATTEMPT_ANSWERED,
    ATTEMPT_FAILED,
};

struct attempt {
    struct permit permit;
    struct lease lease;
    struct head *response; /* from when it is answered until it is relayed */
    struct failure failure;
    enum attempt_state state;
    enum retry_cause cause;
    enum ticket_outcome outcome;

    struct instant created, started, sent_at; /* it starts when it is admitted */
    struct duration told, first_byte;
    uint64_t fed;
    uint16_t status;
    bool wants_new_connection;
    bool carried_key; /* an Idempotency-Key, in the head as it was sent */
    bool disowned;    /* a trusted upstream says that it did not pass the request on */
};

struct attempt *attempt_new(struct exchange *exchange, const struct leg *leg, bool repeat, bool wants_new_connection);

/* As far as it can go now. */
void attempt_advance(struct exchange *exchange, struct attempt *attempt);

/* nullptr until it is sent. */
static inline struct stream *attempt_stream(const struct attempt *attempt)
{
    return attempt->lease.state == LEASE_GRANTED ? attempt->lease.stream : nullptr;
}

/* Whether the request may have been processed. */
bool attempt_was_delivered(const struct attempt *attempt);
enum phase attempt_phase(const struct attempt *attempt);

/* Whether nothing holds it up but the client's next bytes. */
bool attempt_awaits_client(const struct exchange *exchange, const struct attempt *attempt);

/* When try_timeout or finish_within ends it, or NEVER. */
struct instant attempt_try_limit(const struct exchange *exchange, const struct attempt *attempt);
struct instant attempt_finish_limit(const struct exchange *exchange, const struct attempt *attempt);

/* Whether finish_within now keeps it from being cancelled. */
bool attempt_is_protected(const struct exchange *exchange, const struct attempt *attempt);

/* Whether the exchange's deputy is keeping its response from the client for now. */
bool attempt_is_withheld(struct exchange *exchange, struct attempt *attempt);

/* Its client has had an answer, so from here on only finish_within ends it. */
void attempt_go_on_alone(struct attempt *attempt);

/* Whether a response head, or the trailers that end it, say that the upstream ran out of the time it was told. */
bool attempt_ran_out(const struct exchange *exchange, const struct attempt *attempt, const struct head *head);

/* What the fault on its stream means. */
struct failure attempt_stream_failure(const struct exchange *exchange, const struct attempt *attempt, enum phase phase);

/* Gives up its place with the upstream, but keeps its response. */
void attempt_hold(struct exchange *exchange, struct attempt *attempt);

/* For one that was held. False if its response can no longer be relayed whole. */
bool attempt_resume(const struct exchange *exchange, struct attempt *attempt);

/* Makes it the attempt that the record speaks of. */
void attempt_record(struct exchange *exchange, const struct attempt *attempt);

/* Cancels it if it is unfinished, and frees it. `reason` is why the exchange ends it; REASON_OK if another won. */
void attempt_end(struct exchange *exchange, struct attempt *attempt, enum reason reason);
