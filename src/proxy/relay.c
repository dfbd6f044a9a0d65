/* Carries the chosen attempt's response to the client, and whatever is left of the request the other way. */
#include "attempt.h"
#include "forward.h"
#include "reply.h"

/* Which protocol's error could be appended to this response. */
static enum rpc_protocol appendable_protocol(const struct exchange *exchange, const struct head *response)
{
    if (exchange->rpc == RPC_NONE || response->status != 200 || response->content_length != LENGTH_UNKNOWN)
        return RPC_NONE;
    HEAD_FOR_EACH_OF (each, response, field_name_of(TEXT("Content-Encoding")))
        return RPC_NONE;
    return rpc_protocol_of_body(response);
}

static void send_head(struct exchange *exchange, struct attempt *attempt)
{
    struct head *response = attempt->response;
    attempt->response = nullptr;
    forward_correct_delivery(exchange, response);
    /* A length would leave no room for trailers, where gRPC has its status. */
    if (exchange->rpc == RPC_GRPC && rpc_protocol_of_body(response) == RPC_GRPC)
        response->content_length = LENGTH_UNKNOWN;
    exchange->body_rpc = appendable_protocol(exchange, response);
    exchange->record.status = response->status;
    forward_response_head(exchange, response);
    stream_send_head(exchange->client, response);
}

enum exchange_state relay_begin(struct exchange *exchange, struct attempt *attempt)
{
    struct exchange_record *record = &exchange->record;
    exchange->chosen = attempt;
    attempt_record(exchange, attempt);
    record->delivered |= attempt_was_delivered(attempt);
    upload_stop_keeping(&exchange->upload, attempt->fed);
    if (attempt->outcome == TICKET_MISSED) {
        record->outcome = (struct failure){REASON_UPSTREAM_DEADLINE, PHASE_RESPONSE, nullptr};
        if (reply_has_substitute(exchange, REASON_UPSTREAM_DEADLINE))
            return exchange_fail(exchange, record->outcome);
    }
    bool is_upgrade = attempt->status == 101;
    if (is_upgrade) {
        stream_begin_tunnel(exchange->client);
        stream_begin_tunnel(attempt_stream(attempt));
    }
    send_head(exchange, attempt);
    return is_upgrade ? EXCHANGE_TUNNELLING : EXCHANGE_RELAYING;
}

/* Returns how many bytes moved. */
static size_t move_data(struct stream *from, struct stream *to)
{
    struct buffer piece = {};
    stream_receive(from, &piece);
    size_t length = buffer_length(&piece);
    if (length)
        stream_send_buffer(to, &piece);
    return length;
}

static void move_response_data(struct exchange *exchange, struct stream *upstream)
{
    if (exchange->body_rpc != RPC_NONE)
        rpc_framing_advance(&exchange->framing, exchange->body_rpc, buffer_text(&upstream->incoming.data));
    exchange->record.bytes_out += move_data(upstream, exchange->client);
}

static enum exchange_state complete(struct exchange *exchange, struct stream *upstream)
{
    struct head *trailers = take_safe_trailers(upstream);
    if (attempt_ran_out(exchange, exchange->chosen, trailers))
        exchange->record.outcome = (struct failure){REASON_UPSTREAM_DEADLINE, PHASE_BODY, nullptr};
    forward_correct_delivery(exchange, trailers);
    stream_send_end(exchange->client, trailers);
    return EXCHANGE_OVER;
}

struct failure relay_find_cut(struct exchange *exchange, const struct attempt *attempt)
{
    const struct stream *upstream = attempt_stream(attempt);
    struct failure cut = {REASON_OK, PHASE_BODY, nullptr};
    if (upstream->fault)
        return attempt_stream_failure(exchange, attempt, PHASE_BODY);
    if (exchange_timer_fired(exchange, exchange->deadline, REASON_DEADLINE_EXCEEDED))
        cut.reason = REASON_DEADLINE_EXCEEDED;
    else if (exchange_timer_fired(exchange, attempt_finish_limit(exchange, attempt), REASON_DEADLINE_EXCEEDED))
        cut = (struct failure){REASON_DEADLINE_EXCEEDED, PHASE_BODY, PAST_FINISH_WITHIN};
    else if (exchange_timer_fired(exchange, attempt_try_limit(exchange, attempt), REASON_TRY_TIMEOUT))
        cut.reason = REASON_TRY_TIMEOUT;
    else if (exchange_is_idle(exchange, upstream, exchange_route(exchange)->idle))
        cut.reason = REASON_IDLE_TIMEOUT;
    return cut;
}

enum exchange_state relay_body(struct exchange *exchange)
{
    struct attempt *attempt = exchange->chosen;
    struct stream *upstream = attempt_stream(attempt);
    struct failure failure;
    if (exchange_client_failed(exchange, PHASE_BODY, &failure))
        return exchange_fail(exchange, failure);
    upload_feed(&exchange->upload, exchange->client, upstream, &attempt->fed);

    /* What has arrived in full no longer needs the upstream, so it is handed over however slow the client is. */
    if (upstream->incoming.ended || flow_has_room(&exchange->client->outgoing))
        move_response_data(exchange, upstream);
    if (upstream->incoming.ended)
        return complete(exchange, upstream);

    failure = relay_find_cut(exchange, attempt);
    if (failure.reason == REASON_OK)
        return EXCHANGE_RELAYING;
    move_response_data(exchange, upstream);
    return exchange_fail(exchange, failure);
}

/* Returns how many bytes moved. An end is passed on as a half-close. */
static size_t pump(struct stream *from, struct stream *to, bool is_last_chance)
{
    if (to->outgoing.ended || !(is_last_chance || flow_has_room(&to->outgoing)))
        return 0;
    size_t moved = move_data(from, to);
    if (is_last_chance || from->incoming.ended)
        stream_send_end(to, nullptr);
    return moved;
}

enum exchange_state relay_tunnel(struct exchange *exchange)
{
    struct stream *client = exchange->client, *upstream = attempt_stream(exchange->chosen);
    bool is_over = !client->wire || !upstream->wire || exchange->proxy->stopping;
    if (!is_over && exchange_is_idle(exchange, upstream, exchange_route(exchange)->tunnel_idle)) {
        exchange->record.outcome = (struct failure){REASON_IDLE_TIMEOUT, PHASE_TUNNEL, nullptr};
        is_over = true;
    }
    exchange->upload.received += pump(client, upstream, is_over);
    exchange->record.bytes_out += pump(upstream, client, is_over);
    return client->outgoing.ended && upstream->outgoing.ended ? EXCHANGE_OVER : EXCHANGE_TUNNELLING;
}

enum exchange_state relay_to_nobody(struct exchange *exchange)
{
    struct attempt *attempt = exchange->chosen;
    struct stream *upstream = attempt_stream(attempt);
    struct buffer unwanted = {};
    attempt_advance(exchange, attempt);
    upload_feed(&exchange->upload, nullptr, upstream, &attempt->fed);
    if (!attempt_is_withheld(exchange, attempt))
        stream_receive(upstream, &unwanted);
    buffer_clear(&unwanted);
    if (attempt_is_protected(exchange, attempt) && !exchange->proxy->stopping &&
        !exchange_await(exchange, attempt_finish_limit(exchange, attempt)))
        return EXCHANGE_FINISHING;
    attempt_record(exchange, attempt);
    return EXCHANGE_OVER;
}
