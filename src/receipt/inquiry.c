/* Finds out what the store knows of a key or an id, and what the request therefore gets. */
#include <stdlib.h>

#include "clerk.h"
#include "curfew/http/target.h"

/* For the last write to the store, and for clocks that differ between replicas. */
#define CLAIM_SLACK seconds(2)

static bool is_poll(const struct clerk *clerk)
{
    return clerk->deputy.needs_no_route;
}

static void decide(struct clerk *clerk, enum reason reason, const char *detail)
{
    bool work_was_sent = reason == REASON_ACCEPTED || reason == REASON_IN_PROGRESS || reason == REASON_REPLAYED ||
                         reason == REASON_OUTCOME_UNKNOWN || reason == REASON_NOT_REPLAYABLE;
    clerk->ruling.kind = reason == REASON_REPLAYED ? RULING_ANSWER : RULING_OWN_REPLY;
    clerk->ruling.outcome = (struct failure){reason, reason_is_expiry(reason) ? PHASE_QUEUE : PHASE_ARRIVAL, detail};
    clerk->ruling.delivered = work_was_sent;
    if (!clerk->errand)
        clerk->state = CLERK_DONE;
    clerk->next_try = NEVER;
}

static struct buffer join_owner_names(const struct receipts_config *rules)
{
    struct buffer names = {};
    for (size_t i = 0; i < rules->owner.count; i++) {
        buffer_append(&names, i ? TEXT(",") : TEXT(""));
        buffer_append(&names, rules->owner.items[i].text);
    }
    return names;
}

static void write_claim(struct clerk *clerk, struct text key)
{
    const struct route_config *route = clerk->record->route->config;
    const struct head *request = clerk->record->request;
    struct text id = text_from_string(clerk->request.id.string);
    struct buffer owner_names = join_owner_names(&route->receipts);
    struct digest owner = identity_owner(id, buffer_text(&owner_names), request);
    struct digest fingerprint = identity_fingerprint(id, &clerk->content);
    /* It may wait to be sent until its deadline, and finish_within counts from then. */
    struct duration to_send = time_until(clerk->deadline, task_now(&clerk->task));
    if (!duration_is_finite(to_send) || route->observe)
        to_send = route->finish_within;
    clerk->deputy.send_by = instant_add(task_now(&clerk->task), to_send);
    struct receipt claim = {
        .id = id,
        .state = RECEIPT_RUNNING,
        .created = clerk_wall_time(clerk, seconds(0)),
        .until = clerk_wall_time(clerk, duration_add(duration_add(to_send, route->finish_within), CLAIM_SLACK)),
        .key = key,
        .route = route->name,
        .method = head_part(request, HEAD_METHOD),
        .path = target_path(head_part(request, HEAD_TARGET)),
        .request_id = record_request_id(clerk->record),
        .owner_names = buffer_text(&owner_names),
        .owner_hash = digest_text(&owner),
        .fingerprint = digest_text(&fingerprint),
    };
    receipt_encode(&claim, &clerk->claim);
    buffer_clear(&owner_names);
}

static void claim_key(struct clerk *clerk, struct text key, struct text body)
{
    const struct route_config *route = clerk->record->route->config;
    struct digest slot = identity_slot(route, clerk->record->request, key);
    clerk->keep = route->receipts.keep;
    clerk->max_response = route->receipts.max_response;
    clerk->content = identity_content(clerk->record->request, body);
    clerk->request.verb = STORE_CLAIM;
    clerk->request.id = receipt_id_new(digest_text(&slot), clerk_wall_time(clerk, clerk->keep));
    write_claim(clerk, key);
    buffer_append(&clerk->request.value, buffer_text(&clerk->claim));
    clerk_ask_store(clerk);
}

static void begin_claim(struct clerk *clerk, struct text body)
{
    struct buffer key = {};
    const char *problem = identity_read_key(clerk->record->request, &key);
    if (!problem && buffer_is_empty(&key) && clerk->record->route->config->receipts.require_key &&
        !head_is_method(clerk->record->request, TEXT("GET")))
        problem = "this route needs an Idempotency-Key";
    /* A caller with no key may still want to poll. Nobody can send this key, since it is not printable. */
    if (buffer_is_empty(&key))
        buffer_printf(&key, "\t%08x%08x%08x%08x", arc4random(), arc4random(), arc4random(), arc4random());
    if (problem)
        decide(clerk, REASON_BAD_REQUEST, problem);
    else
        claim_key(clerk, buffer_text(&key), body);
    buffer_clear(&key);
}

static void begin_poll(struct clerk *clerk)
{
    const struct head *request = clerk->record->request;
    struct text id = text_skip(target_path(head_part(request, HEAD_TARGET)), strlen(RECEIPTS_PATH));
    struct wall_time earliest_expiry;
    bool reads = head_is_method(request, TEXT("GET")) || head_is_method(request, TEXT("HEAD"));
    if (!reads || !receipt_id_parse(id, &earliest_expiry)) {
        decide(clerk, REASON_NO_RECEIPT, nullptr);
        return;
    }
    clerk->request.verb = STORE_READ;
    memcpy(clerk->request.id.string, id.data, id.length);
    clerk_ask_store(clerk);
}

struct ruling inquiry_rule(struct deputy *deputy, struct text body, bool time_is_up)
{
    struct clerk *clerk = CONTAINER_OF(deputy, struct clerk, deputy);
    if (clerk->state == CLERK_HIRED) {
        clerk->state = CLERK_ASKING;
        if (is_poll(clerk))
            begin_poll(clerk);
        else
            begin_claim(clerk, body);
    }
    if (clerk->ruling.kind == RULING_PENDING && time_is_up) {
        bool wants_202 = instant_is_set(deputy->accept_at);
        if (clerk->saw_running)
            decide(clerk, wants_202 ? REASON_ACCEPTED : REASON_IN_PROGRESS, nullptr);
        else
            decide(clerk, REASON_DEADLINE_EXCEEDED, "the receipt store did not answer");
    }
    struct ruling ruling = clerk->ruling;
    clerk->ruling.answer = (struct answer){};
    return ruling;
}

static void replay(struct clerk *clerk, const struct receipt *receipt)
{
    struct answer *answer = &clerk->ruling.answer;
    answer->head = receipt_decode_fields(receipt->fields);
    answer->head->status = (uint16_t)receipt->status;
    head_add_named(answer->head, field_name_of(TEXT("Idempotent-Replayed")), TEXT("true"));
    answer->trailers = receipt->trailers.length ? receipt_decode_fields(receipt->trailers) : nullptr;
    buffer_append(&answer->body, receipt->body);
    decide(clerk, REASON_REPLAYED, nullptr);
}

static void watch(struct clerk *clerk, const struct receipt *receipt)
{
    clerk->saw_running = true;
    clerk_set_location(clerk, receipt->id);
    if (is_poll(clerk) || instant_reached(clerk->deputy.accept_at, task_now(&clerk->task))) {
        decide(clerk, REASON_ACCEPTED, nullptr);
        return;
    }
    clerk->state = CLERK_WATCHING;
    clerk_ask_again_later(clerk);
}

static void follow(struct clerk *clerk, const struct receipt *receipt)
{
    switch (receipt_state_at(receipt, clerk_wall_time(clerk, seconds(0)))) {
    case RECEIPT_RUNNING:
        watch(clerk, receipt);
        break;
    case RECEIPT_FINISHED:
        replay(clerk, receipt);
        break;
    case RECEIPT_NOT_REPLAYABLE:
        decide(clerk, REASON_NOT_REPLAYABLE, nullptr);
        break;
    case RECEIPT_UNKNOWN:
        decide(clerk, REASON_OUTCOME_UNKNOWN, nullptr);
        break;
    }
}

static bool is_owner(const struct clerk *clerk, const struct receipt *receipt)
{
    struct digest owner = identity_owner(receipt->id, receipt->owner_names, clerk->record->request);
    return secrets_equal(digest_text(&owner), receipt->owner_hash);
}

static const struct route *find_route(const struct generation *generation, struct text name)
{
    for (size_t i = 0; i < generation->config->routes.count; i++)
        if (text_equal(generation->routes[i].config->name, name))
            return &generation->routes[i];
    return nullptr;
}

static void answer_poll(struct clerk *clerk, const struct receipt *receipt)
{
    struct text id = text_from_string(clerk->request.id.string);
    struct wall_time earliest_expiry = {INT64_MAX};
    receipt_id_parse(id, &earliest_expiry);
    if (!receipt || !secrets_equal(receipt->id, id)) {
        bool may_have_expired = clerk_wall_time(clerk, seconds(0)).ns >= earliest_expiry.ns;
        decide(clerk, may_have_expired ? REASON_RECEIPT_EXPIRED : REASON_NO_RECEIPT, nullptr);
    } else if (!is_owner(clerk, receipt)) {
        decide(clerk, REASON_NO_RECEIPT, nullptr);
    } else {
        clerk->ruling.route = find_route(clerk->generation, receipt->route);
        follow(clerk, receipt);
    }
}

/* The reply does not say which differs, or it would tell a stranger when it had guessed the request. */
static void answer_duplicate(struct clerk *clerk, const struct receipt *receipt)
{
    struct digest fingerprint = identity_fingerprint(receipt->id, &clerk->content);
    if (is_owner(clerk, receipt) && secrets_equal(digest_text(&fingerprint), receipt->fingerprint))
        follow(clerk, receipt);
    else
        decide(clerk, REASON_KEY_CONFLICT, nullptr);
}

static void hold_claim(struct clerk *clerk)
{
    clerk->state = CLERK_HOLDING;
    clerk_set_location(clerk, text_from_string(clerk->request.id.string));
    if (clerk->ruling.kind == RULING_PENDING)
        clerk->ruling.kind = RULING_FORWARD;
}

/* A duplicate that has seen the work running goes on waiting: "not sent" would be untrue of that work. */
static void hear_failure(struct clerk *clerk, const struct store_operation *operation, const char *detail)
{
    bool may_hold_claim = operation->verb == STORE_CLAIM && operation->result == STORE_UNCERTAIN;
    if (clerk->ruling.kind == RULING_PENDING && clerk->exchange && clerk->saw_running && !may_hold_claim)
        clerk_ask_again_later(clerk);
    else if (clerk->ruling.kind == RULING_PENDING)
        decide(clerk, clerk->saw_running ? REASON_IN_PROGRESS : REASON_STORE_UNAVAILABLE, detail);
    if (may_hold_claim)
        custody_give_up(clerk, false);
}

void inquiry_hear(struct clerk *clerk, const struct store_operation *operation)
{
    struct receipt receipt;
    bool is_empty = buffer_is_empty(&operation->found);
    const char *problem = is_empty ? nullptr : receipt_decode(buffer_text(&operation->found), &receipt);
    if (operation->result != STORE_DONE || problem) {
        hear_failure(clerk, operation, problem);
    } else if (!is_poll(clerk) && (is_empty || text_equal(receipt.id, text_from_string(operation->id.string)))) {
        hold_claim(clerk);
    } else if (clerk->exchange && clerk->ruling.kind == RULING_PENDING) {
        if (is_poll(clerk))
            answer_poll(clerk, is_empty ? nullptr : &receipt);
        else
            answer_duplicate(clerk, &receipt);
    }
}
