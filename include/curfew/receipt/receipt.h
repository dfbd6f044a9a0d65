/* What is stored for one idempotency key, and the bytes that it is stored as. */
#pragma once

#include "curfew/base/time.h"
#include "curfew/http/head.h"

constexpr int RECEIPT_FORMAT = 1;
constexpr int RECEIPT_SLOT_LENGTH = 32;
constexpr int RECEIPT_ID_LENGTH = 80;

/* Stored by number. */
enum receipt_state {
    RECEIPT_RUNNING = 0,
    RECEIPT_FINISHED = 1,
    RECEIPT_NOT_REPLAYABLE = 2,
    RECEIPT_UNKNOWN = 3,
};

/* It borrows every text. */
struct receipt {
    struct text id;
    enum receipt_state state;
    struct wall_time created;
    struct wall_time until; /* running: when its process must be taken for dead; finished: when it expires */

    /* For the operator. */
    struct text key, route, method, path, request_id;

    struct text owner_names; /* separated by commas */
    struct text owner_hash, fingerprint;

    unsigned status;
    struct text fields, body, trailers; /* fields as "name:value\n" lines */
};

struct receipt_id {
    char string[RECEIPT_ID_LENGTH + 1];
};

void receipt_encode(const struct receipt *receipt, struct buffer *out);

/* nullptr, or why it cannot be read. */
const char *receipt_decode(struct text bytes, struct receipt *receipt);

/* The stored state, except that a claim which has outlived its time is unknown. */
enum receipt_state receipt_state_at(const struct receipt *receipt, struct wall_time now);
const char *receipt_state_label(enum receipt_state state);

/* The end-to-end fields of a head, which may be nullptr. */
void receipt_encode_fields(const struct head *head, struct buffer *out);
struct head *receipt_decode_fields(struct text lines);

/*
 * An id is the slot that the receipt is stored under, 128 random bits, the earliest time at which the receipt can
 * expire, and a check. The time lets an id that is no longer stored be told from one that never was.
 */
struct receipt_id receipt_id_new(struct text slot, struct wall_time earliest_expiry);

/* False if the text is not an id. */
bool receipt_id_parse(struct text id, struct wall_time *earliest_expiry);
