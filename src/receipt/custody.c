/* Turns a claim into an outcome. No caller sees a response before the store has it. */
#include "clerk.h"
#include "curfew/http/rpc.h"

static void settle(struct clerk *clerk, enum store_verb verb)
{
    clerk->state = CLERK_SETTLING;
    clerk->request.verb = verb;
    clerk->pause = seconds(0);
    clerk_ask_store(clerk);
}

/* `response` and `trailers` may be nullptr. */
static void record_outcome(struct clerk *clerk, enum receipt_state state, const struct head *response,
                           const struct head *trailers)
{
    struct receipt receipt;
    struct buffer fields = {}, trailer_fields = {};
    receipt_decode(buffer_text(&clerk->claim), &receipt);
    receipt.state = state;
    receipt.status = response ? response->status : 0;
    if (state == RECEIPT_FINISHED) {
        receipt_encode_fields(response, &fields);
        receipt_encode_fields(trailers, &trailer_fields);
        receipt.fields = buffer_text(&fields);
        receipt.trailers = buffer_text(&trailer_fields);
        receipt.body = buffer_text(&clerk->response_body);
    }
    if (state != RECEIPT_UNKNOWN)
        clerk->request.expires = receipt.until = clerk_wall_time(clerk, clerk->keep);
    buffer_clear(&clerk->request.value);
    receipt_encode(&receipt, &clerk->request.value);
    buffer_clear(&fields);
    buffer_clear(&trailer_fields);
    settle(clerk, STORE_REPLACE);
}

void custody_give_up(struct clerk *clerk, bool delivered)
{
    buffer_clear(&clerk->request.value);
    if (delivered)
        record_outcome(clerk, RECEIPT_UNKNOWN, nullptr, nullptr);
    else
        settle(clerk, STORE_REMOVE);
}

/* What an RPC's status would have been in plain HTTP, where that matters here. The trailers may be nullptr. */
static unsigned effective_status(const struct head *response, const struct head *trailers)
{
    const struct head *last = trailers ? trailers : response;
    int grpc_status = rpc_grpc_status(last);
    /* Another curfew's 502 or 504, in whichever form the caller's protocol has for it. */
    if (grpc_status == GRPC_DEADLINE_EXCEEDED || text_equal(head_value(last, FIELD_CURFEW_DELIVERY), TEXT("unknown")))
        return 504;
    return grpc_status == GRPC_UNAUTHENTICATED ? 401 : response->status;
}

static void gather(struct clerk *clerk, const struct head *response, struct stream *upstream)
{
    stream_receive(upstream, &clerk->response_body);
    unsigned status = effective_status(response, upstream->incoming.trailers);
    bool has_ended = upstream->incoming.ended;
    if (status == 401 || status == 429)
        custody_give_up(clerk, false);
    else if (status == 502 || status == 504 || (upstream->fault && !has_ended))
        record_outcome(clerk, RECEIPT_UNKNOWN, response, nullptr);
    else if (buffer_length(&clerk->response_body) > clerk->max_response)
        record_outcome(clerk, RECEIPT_NOT_REPLAYABLE, response, nullptr);
    else if (has_ended)
        record_outcome(clerk, RECEIPT_FINISHED, response, upstream->incoming.trailers);
}

static void put_data_back(struct clerk *clerk, struct stream *upstream)
{
    struct buffer *data = &upstream->incoming.data;
    if (buffer_is_empty(&clerk->response_body))
        return;
    buffer_move(&clerk->response_body, data, buffer_length(data));
    buffer_move(data, &clerk->response_body, buffer_length(&clerk->response_body));
}

bool custody_withholds(struct deputy *deputy, const struct head *response, struct stream *upstream, bool delivered)
{
    struct clerk *clerk = CONTAINER_OF(deputy, struct clerk, deputy);
    /* Another attempt may follow one that was not delivered, so the claim stands until the dismissal. */
    if (clerk->state == CLERK_HOLDING && delivered)
        gather(clerk, response, upstream);
    if ((clerk->state == CLERK_HOLDING && delivered) || clerk->state == CLERK_SETTLING)
        return true;
    put_data_back(clerk, upstream);
    return false;
}
