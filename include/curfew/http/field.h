/* Header fields. Those that curfew acts on are recognised once, when they are parsed. */
#pragma once

#include "curfew/base/text.h"

enum field_id {
    FIELD_OTHER,
    FIELD_API_KEY,
    FIELD_AUTHORIZATION,
    FIELD_CACHE_CONTROL,
    FIELD_CONNECT_PROTOCOL_VERSION,
    FIELD_CONNECT_TIMEOUT_MS,
    FIELD_CONNECTION,
    FIELD_CONTENT_LENGTH,
    FIELD_CONTENT_TYPE,
    FIELD_COOKIE,
    FIELD_CURFEW_ATTEMPTS,
    FIELD_CURFEW_DELIVERY,
    FIELD_CURFEW_REASON,
    FIELD_DATE,
    FIELD_EXPECT,
    FIELD_FORWARDED,
    FIELD_GRPC_MESSAGE,
    FIELD_GRPC_RETRY_PUSHBACK_MS,
    FIELD_GRPC_STATUS,
    FIELD_GRPC_TIMEOUT,
    FIELD_HOST,
    FIELD_HTTP2_SETTINGS,
    FIELD_IDEMPOTENCY_KEY,
    FIELD_KEEP_ALIVE,
    FIELD_MAX_FORWARDS,
    FIELD_PREFER,
    FIELD_PROXY_AUTHORIZATION,
    FIELD_PROXY_CONNECTION,
    FIELD_PROXY_STATUS,
    FIELD_REQUEST_TIMEOUT_MS,
    FIELD_RETRY_AFTER,
    FIELD_RETRY_AFTER_MS,
    FIELD_SERVER_TIMING,
    FIELD_TE,
    FIELD_TRACEPARENT,
    FIELD_TRAILER,
    FIELD_TRANSFER_ENCODING,
    FIELD_UPGRADE,
    FIELD_VIA,
    FIELD_X_API_KEY,
    FIELD_X_FORWARDED_FOR,
    FIELD_X_FORWARDED_HOST,
    FIELD_X_FORWARDED_PROTO,
    FIELD_X_REAL_IP,
    FIELD_X_REQUEST_ID,
    FIELD_X_SHOULD_RETRY,
    FIELD_ID_COUNT,
};

enum field_trait {
    /* Describes one connection or one message's framing. Each codec writes its own. */
    FIELD_IS_HOP_BY_HOP = 1 << 0,
    FIELD_IS_CREDENTIAL = 1 << 1,
    /* Says who the client is, so only a trusted proxy may. */
    FIELD_IS_PROVENANCE = 1 << 2,
    FIELD_MAY_TRAIL = 1 << 3,
};

struct field_name {
    enum field_id id;
    struct text text;
};

struct field {
    struct field_name name;
    struct text value;
    bool hop_by_hop;
};

/* Keeps the given spelling. */
struct field_name field_name_of(struct text text);

/* In its usual spelling. */
struct field_name field_name(enum field_id id);

bool field_has_trait(enum field_id id, enum field_trait trait);

/* Also those of what some server might take it for: those in the CGI tradition read X_Real_IP as X-Real-IP. */
unsigned field_apparent_traits(struct field_name name);

static inline bool field_name_equal(struct field_name a, struct field_name b)
{
    return a.id == b.id && (a.id != FIELD_OTHER || text_equal_nocase(a.text, b.text));
}

/* RFC 9110's token: what a field name or a method is made of. */
bool text_is_token(struct text text);

/* No control characters but the tab. */
bool text_is_field_value(struct text text);
