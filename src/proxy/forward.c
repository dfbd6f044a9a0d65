#include "forward.h"

#include "curfew/base/calendar.h"
#include "curfew/config/apply.h"
#include "curfew/http/target.h"
#include "measure.h"

/* One request head in the making. */
struct draft {
    const struct exchange *exchange;
    const struct head *request;
    const struct upstream_config *upstream;
    struct head *head;
    bool is_fallback;
    bool peer_is_trusted;
};

/* A fallback may be someone else's service, so it sees secrets only by name. */
static bool may_see(const struct draft *draft, struct field_name name)
{
    for (size_t i = 0; i < draft->upstream->pass_headers.count; i++)
        if (field_name_equal(draft->upstream->pass_headers.items[i], name))
            return true;
    return !draft->is_fallback;
}

static bool is_deadline_header(const struct draft *draft, struct field_name name)
{
    return deadline_headers_find(exchange_config(draft->exchange)->deadline_headers, name) ||
           deadline_headers_find(draft->upstream->send_headers, name);
}

static bool is_copied(const struct draft *draft, const struct field *field)
{
    const struct route_config *route = exchange_route(draft->exchange);
    enum field_id id = field->name.id;
    if (field->hop_by_hop || id == FIELD_VIA || id == FIELD_X_FORWARDED_FOR)
        return false;
    if (id == FIELD_EXPECT)
        return draft->request->version != HTTP_1_0 && !duration_is_finite(route->finish_within);
    unsigned traits = field_apparent_traits(field->name);
    if (traits & FIELD_IS_CREDENTIAL)
        return may_see(draft, field->name);
    if (traits & FIELD_IS_PROVENANCE)
        return draft->peer_is_trusted;
    return route->observe || !is_deadline_header(draft, field->name);
}

/* Opens a field that holds the request's own values of that name, if they are kept, for one more to be added. */
static void open_list(struct draft *draft, enum field_id id, bool keeps_values)
{
    head_add(draft->head, id, TEXT(""));
    HEAD_FOR_EACH_OF (each, draft->request, field_name(id)) {
        if (keeps_values && !each.field.hop_by_hop && each.field.value.length) {
            head_extend_value(draft->head, each.field.value);
            head_extend_value(draft->head, TEXT(", "));
        }
    }
}

static void add_provenance(struct draft *draft)
{
    static const struct text versions[] = {
        [HTTP_1_1] = TEXT_INIT("1.1 "), [HTTP_1_0] = TEXT_INIT("1.0 "), [HTTP_2] = TEXT_INIT("2 ")};
    const struct peer *peer = &draft->exchange->record.peer;
    struct head *head = draft->head;
    open_list(draft, FIELD_VIA, true);
    head_extend_value(head, versions[draft->request->version]);
    head_extend_value(head, exchange_config(draft->exchange)->name);

    open_list(draft, FIELD_X_FORWARDED_FOR, draft->peer_is_trusted);
    head_extend_value(head, peer_label(peer, &(struct ip_string){}));
    if (!head_has(head, FIELD_X_FORWARDED_PROTO))
        head_add(head, FIELD_X_FORWARDED_PROTO, peer->secure ? TEXT("https") : TEXT("http"));
    struct text authority = head_part(draft->request, HEAD_AUTHORITY);
    if (!head_has(head, FIELD_X_FORWARDED_HOST) && authority.length)
        head_add(head, FIELD_X_FORWARDED_HOST, authority);
}

static void add_deadline_header(struct draft *draft, const struct deadline_header *header, struct duration told)
{
    struct wall_time now = {};
    if (deadline_format_is_absolute(header->format))
        now = scheduler_wall_time(draft->exchange->task.scheduler);
    struct deadline_string storage;
    struct text value = deadline_header_write(header, told, now, &storage);
    if (value.length)
        head_add_named(draft->head, header->name, value);
}

static bool is_owed(const struct exchange *exchange, enum field_id id)
{
    if (id == FIELD_GRPC_TIMEOUT)
        return rpc_is_grpc(exchange->rpc);
    if (id == FIELD_CONNECT_TIMEOUT_MS)
        return exchange->rpc == RPC_CONNECT_UNARY || exchange->rpc == RPC_CONNECT_STREAM;
    return id == FIELD_REQUEST_TIMEOUT_MS;
}

static void add_deadline_headers(struct draft *draft, struct duration told)
{
    const struct exchange *exchange = draft->exchange;
    struct deadline_headers read = exchange_config(exchange)->deadline_headers, extra = draft->upstream->send_headers;
    for (size_t i = 0; i < read.count; i++)
        if ((exchange->headers_read >> i & 1 || is_owed(exchange, read.items[i].name.id)) &&
            !deadline_headers_find(extra, read.items[i].name))
            add_deadline_header(draft, &read.items[i], told);
    for (size_t i = 0; i < extra.count; i++)
        add_deadline_header(draft, &extra.items[i], told);
}

static void apply_settings(struct draft *draft)
{
    struct header_settings routes = exchange_route(draft->exchange)->set_headers;
    header_settings_apply(routes, draft->head);
    for (size_t i = 0; i < routes.count; i++)
        if (!may_see(draft, routes.items[i].name))
            head_remove(draft->head, routes.items[i].name);
    header_settings_apply(draft->upstream->set_headers, draft->head);
}

static void set_target(struct draft *draft)
{
    struct text target = head_part(draft->request, HEAD_TARGET);
    if (!exchange_route(draft->exchange)->strip_prefix || !draft->exchange->matched_segments) {
        head_set_part(draft->head, HEAD_TARGET, target);
        return;
    }
    target = target_skip_segments(target, draft->exchange->matched_segments);
    head_set_part(draft->head, HEAD_TARGET, text_starts_with(target, TEXT("/")) ? TEXT("") : TEXT("/"));
    head_extend_value(draft->head, target);
    head_close_part(draft->head, HEAD_TARGET);
}

static struct text choose_authority(const struct draft *draft, const struct server *server)
{
    struct text callers = head_part(draft->request, HEAD_AUTHORITY);
    if (draft->upstream->host.length)
        return draft->upstream->host;
    return draft->is_fallback || callers.length == 0 ? text_from_string(server->authority) : callers;
}

bool forward_hops_left(const struct head *request, uint64_t *hops)
{
    return head_has(request, FIELD_MAX_FORWARDS) &&
           (head_is_method(request, TEXT("OPTIONS")) || head_is_method(request, TEXT("TRACE"))) &&
           text_to_number(head_value(request, FIELD_MAX_FORWARDS), hops);
}

static void copy_fields(struct draft *draft)
{
    HEAD_FOR_EACH (each, draft->request)
        if (is_copied(draft, &each.field))
            head_add_named(draft->head, each.field.name, each.field.value);
    uint64_t hops;
    if (forward_hops_left(draft->request, &hops)) {
        head_remove(draft->head, field_name(FIELD_MAX_FORWARDS));
        head_add_number(draft->head, FIELD_MAX_FORWARDS, hops - 1);
    }
}

struct head *forward_request_head(const struct exchange *exchange, const struct permit *permit, struct duration told)
{
    struct draft draft = {
        .exchange = exchange,
        .request = exchange->record.request,
        .upstream = permit->leg->upstream->config,
        .head = head_new(),
        .is_fallback = permit->leg != exchange->record.route->legs.items,
        .peer_is_trusted = config_trusts(exchange_config(exchange), exchange->record.peer.ip),
    };
    struct head *head = draft.head;
    head->version = draft.request->version;
    head->content_length = draft.request->content_length;
    head->accepts_trailers = draft.request->accepts_trailers || exchange->rpc == RPC_GRPC;
    head_set_part(head, HEAD_METHOD, head_part(draft.request, HEAD_METHOD));
    head_set_part(head, HEAD_AUTHORITY, choose_authority(&draft, permit->server));
    set_target(&draft);

    copy_fields(&draft);
    add_provenance(&draft);
    add_deadline_headers(&draft, told);
    apply_settings(&draft);
    return head;
}

/* Whether asking again is how the caller gets the answer to work that is still going on. */
static bool receipt_will_answer(const struct exchange *exchange)
{
    enum reason reason = exchange->record.outcome.reason;
    if (!exchange->deputy || !head_has(exchange->record.request, FIELD_IDEMPOTENCY_KEY))
        return reason == REASON_ACCEPTED;
    return reason == REASON_ACCEPTED || reason == REASON_IN_PROGRESS || exchange->state == EXCHANGE_FINISHING;
}

void forward_add_delivery(const struct exchange *exchange, struct head *head, bool delivered)
{
    head_set(head, FIELD_CURFEW_DELIVERY, delivered ? TEXT("unknown") : TEXT("not-sent"));
    if (!delivered || exchange->idempotent || receipt_will_answer(exchange))
        return;
    if (rpc_is_grpc(exchange->rpc))
        head_set(head, FIELD_GRPC_RETRY_PUSHBACK_MS, TEXT("-1"));
    else
        head_set(head, FIELD_X_SHOULD_RETRY, TEXT("false"));
}

void forward_correct_delivery(const struct exchange *exchange, struct head *head)
{
    if (head && head_has(head, FIELD_CURFEW_DELIVERY))
        forward_add_delivery(exchange, head, exchange->record.delivered);
}

void forward_response_head(const struct exchange *exchange, struct head *response)
{
    const struct exchange_record *record = &exchange->record;
    if (!head_has(response, FIELD_DATE)) {
        struct date_string storage;
        struct wall_time now = scheduler_rough_wall_time(exchange->task.scheduler);
        head_add(response, FIELD_DATE, calendar_format_http(now, &storage));
    }
    if (!head_has(response, FIELD_X_REQUEST_ID))
        head_add(response, FIELD_X_REQUEST_ID, record_request_id(record));
    if (record->route && exchange_route(exchange)->retry.enabled) {
        head_remove(response, field_name(FIELD_CURFEW_ATTEMPTS));
        head_add_number(response, FIELD_CURFEW_ATTEMPTS, record->attempts);
    }
    if (record->route && exchange_route(exchange)->server_timing)
        measure_add_server_timing(exchange, response);
    if (record->route)
        header_settings_apply(exchange_route(exchange)->set_response_headers, response);
}
