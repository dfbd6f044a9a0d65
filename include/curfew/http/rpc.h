/* What a proxy must know of gRPC, gRPC-Web and Connect to report an error in their own form. */
#pragma once

#include "curfew/http/head.h"
#include "curfew/http/reason.h"

enum rpc_protocol {
    RPC_NONE,
    RPC_GRPC,
    RPC_GRPC_WEB,
    RPC_GRPC_WEB_TEXT, /* in base64 */
    RPC_CONNECT_UNARY,
    RPC_CONNECT_STREAM,
};

/* Follows a body of length-prefixed messages without holding any of it. All zeroes is the start. */
struct rpc_framing {
    uint32_t payload_left;
    uint8_t prefix_seen;
    bool finished; /* the closing message of gRPC-Web or Connect has begun */
    uint8_t base64_count, base64_padding;
    uint32_t base64_bits;
};

/* By content type alone, which cannot tell a unary Connect call from other HTTP. */
enum rpc_protocol rpc_protocol_of_body(const struct head *head);
enum rpc_protocol rpc_protocol_of_request(const struct head *request);

bool rpc_is_grpc(enum rpc_protocol protocol);

/* The grpc-status of trailers or of a trailers-only response, or -1. The head may be nullptr. */
int rpc_grpc_status(const struct head *head);

void rpc_framing_advance(struct rpc_framing *framing, enum rpc_protocol protocol, struct text data);

/* Whether an error may follow what has been seen so far. */
bool rpc_framing_is_between_messages(const struct rpc_framing *framing);

/* Appends the message that closes a gRPC-Web or Connect stream. */
void rpc_append_closing_message(struct buffer *out, enum rpc_protocol protocol, struct text payload);

/* Appends text as a grpc-message value. */
void rpc_append_percent_encoded(struct buffer *out, struct text text);

struct connect_error {
    const char *code;
    unsigned status; /* for a unary call */
};

struct connect_error rpc_connect_error(enum grpc_code code);
