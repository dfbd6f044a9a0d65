/* How an exchange can end, and what each ending is called in every protocol. */
#pragma once

#include "curfew/base/text.h"

enum reason {
    REASON_OK,
    REASON_UPSTREAM_DEADLINE,
    REASON_DEADLINE_EXCEEDED,
    REASON_CONNECT_TIMEOUT,
    REASON_TRY_TIMEOUT,
    REASON_FIRST_BYTE_TIMEOUT,
    REASON_IDLE_TIMEOUT,
    REASON_CLIENT_TOO_SLOW,
    REASON_OVERLOADED,
    REASON_NO_SERVER,
    REASON_DNS_FAILED,
    REASON_CONNECT_REFUSED,
    REASON_TLS_FAILED,
    REASON_UPSTREAM_CLOSED,
    REASON_UPSTREAM_INVALID,
    REASON_LOOP,
    REASON_NO_ROUTE,
    REASON_BAD_REQUEST,
    REASON_BAD_DEADLINE,
    REASON_BODY_TOO_LARGE,
    REASON_HEAD_TOO_LARGE,
    REASON_MISDIRECTED,
    REASON_CLIENT_LEFT,
    /* Receipts. */
    REASON_REPLAYED,
    REASON_ACCEPTED,
    REASON_KEY_CONFLICT,
    REASON_IN_PROGRESS,
    REASON_OUTCOME_UNKNOWN,
    REASON_NOT_REPLAYABLE,
    REASON_STORE_UNAVAILABLE,
    REASON_RECEIPT_EXPIRED,
    REASON_NO_RECEIPT,
    REASON_COUNT,
};

/* What an exchange was doing when it ended. An attempt passes through its phases in this order. */
enum phase {
    PHASE_ARRIVAL,
    PHASE_QUEUE,
    PHASE_CONNECT,
    PHASE_UPLOAD,
    PHASE_RESPONSE,
    PHASE_BACKOFF,
    PHASE_BODY,
    PHASE_TUNNEL,
    PHASE_COUNT,
};

enum grpc_code {
    GRPC_OK = 0,
    GRPC_CANCELLED = 1,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_ABORTED = 10,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
};

struct reason_info {
    struct text label;
    unsigned status;
    enum grpc_code grpc_code;
    const char *proxy_error; /* from RFC 9209 */
    const char *sentence;    /* without its full stop, so that a detail can follow */
};

const struct reason_info *reason_info(enum reason reason);
const char *reason_proxy_error(enum reason reason, enum phase phase);

/* Whether time ran out, here or in an upstream that obeyed what it was told. */
bool reason_is_expiry(enum reason reason);

struct text phase_label(enum phase phase);
