#include "curfew/http/reason.h"

static const struct reason_info reasons[REASON_COUNT] = {
    [REASON_OK] = {TEXT_INIT("ok"), 200, GRPC_OK, nullptr, "The upstream's response was relayed"},
    [REASON_UPSTREAM_DEADLINE] = {TEXT_INIT("upstream_deadline"), 504, GRPC_DEADLINE_EXCEEDED, "http_response_timeout",
                                  "The upstream gave up when the time that it was told ran out"},
    [REASON_DEADLINE_EXCEEDED] = {TEXT_INIT("deadline_exceeded"), 504, GRPC_DEADLINE_EXCEEDED, "http_response_timeout",
                                  "The upstream did not answer"},
    [REASON_CONNECT_TIMEOUT] = {TEXT_INIT("connect_timeout"), 504, GRPC_UNAVAILABLE, "connection_timeout",
                                "No connection to the upstream was made within connect_timeout"},
    [REASON_TRY_TIMEOUT] = {TEXT_INIT("try_timeout"), 504, GRPC_DEADLINE_EXCEEDED, "http_response_timeout",
                            "The upstream did not answer within try_timeout"},
    [REASON_FIRST_BYTE_TIMEOUT] = {TEXT_INIT("first_byte_timeout"), 504, GRPC_DEADLINE_EXCEEDED,
                                   "http_response_timeout", "The upstream did not begin to answer within first_byte"},
    [REASON_IDLE_TIMEOUT] = {TEXT_INIT("idle_timeout"), 504, GRPC_DEADLINE_EXCEEDED, "http_response_timeout",
                             "No byte of a body moved for longer than idle"},
    [REASON_CLIENT_TOO_SLOW] = {TEXT_INIT("client_too_slow"), 408, GRPC_DEADLINE_EXCEEDED, "http_request_error",
                                "Time ran out while waiting for the rest of the request"},
    [REASON_OVERLOADED] = {TEXT_INIT("overloaded"), 503, GRPC_UNAVAILABLE, "connection_limit_reached",
                           "There is no room for this request now"},
    [REASON_NO_SERVER] = {TEXT_INIT("no_server"), 503, GRPC_UNAVAILABLE, "destination_unavailable",
                          "No server of the upstream is healthy"},
    [REASON_DNS_FAILED] = {TEXT_INIT("dns_failed"), 502, GRPC_UNAVAILABLE, "dns_error",
                           "The upstream's name could not be resolved"},
    [REASON_CONNECT_REFUSED] = {TEXT_INIT("connect_refused"), 502, GRPC_UNAVAILABLE, "connection_refused",
                                "The connection to the upstream failed"},
    [REASON_TLS_FAILED] = {TEXT_INIT("tls_failed"), 502, GRPC_UNAVAILABLE, "tls_protocol_error",
                           "TLS with the upstream failed"},
    [REASON_UPSTREAM_CLOSED] = {TEXT_INIT("upstream_closed"), 502, GRPC_UNAVAILABLE, "connection_terminated",
                                "The upstream stopped before its response was complete"},
    [REASON_UPSTREAM_INVALID] = {TEXT_INIT("upstream_invalid"), 502, GRPC_UNAVAILABLE, "http_protocol_error",
                                 "The upstream's response is not valid HTTP"},
    [REASON_LOOP] = {TEXT_INIT("loop"), 502, GRPC_UNAVAILABLE, "proxy_loop_detected",
                     "The request has passed through so many proxies that it must be in a loop"},
    [REASON_NO_ROUTE] = {TEXT_INIT("no_route"), 404, GRPC_UNIMPLEMENTED, "destination_not_found",
                         "No route matches the request"},
    [REASON_BAD_REQUEST] = {TEXT_INIT("bad_request"), 400, GRPC_INTERNAL, "http_request_error",
                            "The request is not valid"},
    [REASON_BAD_DEADLINE] = {TEXT_INIT("bad_deadline"), 400, GRPC_INTERNAL, "http_request_error",
                             "A deadline header is malformed"},
    [REASON_BODY_TOO_LARGE] = {TEXT_INIT("body_too_large"), 413, GRPC_RESOURCE_EXHAUSTED, "http_request_error",
                               "The request's body is larger than the route's max_body"},
    [REASON_HEAD_TOO_LARGE] = {TEXT_INIT("head_too_large"), 431, GRPC_RESOURCE_EXHAUSTED, "http_request_error",
                               "The request's head is too large"},
    [REASON_CLIENT_LEFT] = {TEXT_INIT("client_left"), 499, GRPC_CANCELLED, nullptr, "The client left"},
    [REASON_MISDIRECTED] = {TEXT_INIT("misdirected"), 421, GRPC_UNAVAILABLE, "http_request_denied",
                            "This connection cannot serve the request's host"},

    [REASON_REPLAYED] = {TEXT_INIT("replayed"), 200, GRPC_OK, nullptr, "The stored response was sent"},
    [REASON_ACCEPTED] = {TEXT_INIT("accepted"), 202, GRPC_ABORTED, "proxy_internal_response",
                         "The request is still running, and its response will be kept at the Location"},
    [REASON_KEY_CONFLICT] = {TEXT_INIT("key_conflict"), 422, GRPC_FAILED_PRECONDITION, "http_request_denied",
                             "This Idempotency-Key was used for another request, or by another caller"},
    [REASON_IN_PROGRESS] = {TEXT_INIT("in_progress"), 409, GRPC_ABORTED, "proxy_internal_response",
                            "The first request with this Idempotency-Key is still running"},
    [REASON_OUTCOME_UNKNOWN] = {TEXT_INIT("outcome_unknown"), 409, GRPC_FAILED_PRECONDITION, "proxy_internal_response",
                                "The request was sent and its result was lost, so it will not be sent again"},
    [REASON_NOT_REPLAYABLE] = {TEXT_INIT("not_replayable"), 409, GRPC_FAILED_PRECONDITION, "proxy_internal_response",
                               "The request has finished, but its response was too large to keep"},
    [REASON_STORE_UNAVAILABLE] = {TEXT_INIT("store_unavailable"), 503, GRPC_UNAVAILABLE, "proxy_internal_error",
                                  "The receipt store is not available"},
    [REASON_RECEIPT_EXPIRED] = {TEXT_INIT("receipt_expired"), 410, GRPC_FAILED_PRECONDITION, "proxy_internal_response",
                                "This receipt is no longer kept"},
    [REASON_NO_RECEIPT] = {TEXT_INIT("no_receipt"), 404, GRPC_FAILED_PRECONDITION, "proxy_internal_response",
                           "There is no such receipt for this caller"},
};

static const struct {
    struct text label;
    const char *deadline_error;
} phases[PHASE_COUNT] = {
    [PHASE_ARRIVAL] = {TEXT_INIT("arrival"), "proxy_internal_response"},
    [PHASE_QUEUE] = {TEXT_INIT("queue"), "proxy_internal_response"},
    [PHASE_CONNECT] = {TEXT_INIT("connect"), "connection_timeout"},
    [PHASE_UPLOAD] = {TEXT_INIT("upload"), "http_response_timeout"},
    [PHASE_RESPONSE] = {TEXT_INIT("response"), "http_response_timeout"},
    [PHASE_BACKOFF] = {TEXT_INIT("backoff"), "proxy_internal_response"},
    [PHASE_BODY] = {TEXT_INIT("body"), "http_response_timeout"},
    [PHASE_TUNNEL] = {TEXT_INIT("tunnel"), "http_response_timeout"},
};

const struct reason_info *reason_info(enum reason reason)
{
    return &reasons[reason];
}

const char *reason_proxy_error(enum reason reason, enum phase phase)
{
    return reason == REASON_DEADLINE_EXCEEDED ? phases[phase].deadline_error : reasons[reason].proxy_error;
}

bool reason_is_expiry(enum reason reason)
{
    return reasons[reason].status == 504;
}

struct text phase_label(enum phase phase)
{
    return phases[phase].label;
}
