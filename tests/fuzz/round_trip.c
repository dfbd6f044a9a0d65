#include "fuzzing.h"
#include "sim/wire.h"

constexpr int UPSTREAM_SPEAKS_HTTP2 = 1 << 0;
constexpr int SPLITS_BYTES = 1 << 1;
constexpr int CLIENT_LEAVES_AT_ONCE = 1 << 2;

struct ledger {
    struct buffer deliveries; /* pointers */
    struct buffer records;    /* of struct accepted */
    bool upstream_may_object;
};

struct accepted {
    struct head *request;
    uint64_t body_size;
};

static struct reaction note_delivery(struct delivery *delivery)
{
    struct ledger *ledger = delivery->conversation.world->context;
    buffer_append(&ledger->deliveries, (struct text){(const char *)&delivery, sizeof(struct delivery *)});
    return (struct reaction){.status = 200, .body.size = 2};
}

/* llhttp knows a fixed list of methods, takes only ASCII targets, and stops at an upgrade. */
static bool is_beyond_llhttp(const struct head *request)
{
    struct text target = head_part(request, HEAD_TARGET);
    bool is_ascii = true;
    for (size_t i = 0; i < target.length; i++) {
        REQUIRE((uint8_t)target.data[i] > ' ', "a target with a space or a control character was forwarded");
        is_ascii &= (uint8_t)target.data[i] < 0x7f;
    }
    struct text method = head_part(request, HEAD_METHOD);
    REQUIRE(text_is_token(method), "a method that is no token was forwarded");
    return !is_ascii || request->websocket || !(method_is_idempotent(method) || text_equal(method, TEXT("POST")));
}

static void note_record(struct hop *hop, const struct exchange_record *record)
{
    struct ledger *ledger = hop->world->context;
    if (!record->delivered)
        return;
    struct accepted accepted = {head_new(), record->bytes_in};
    struct buffer records = accepted.request->records;
    *accepted.request = *record->request;
    accepted.request->records = records;
    buffer_append(&accepted.request->records, buffer_text(&record->request->records));
    buffer_append(&ledger->records, (struct text){(const char *)&accepted, sizeof accepted});
    ledger->upstream_may_object |= is_beyond_llhttp(record->request);
}

static bool has_field(const struct message *message, struct field field)
{
    for (struct text rest = buffer_text(&message->fields); rest.length;) {
        struct text value = text_cut(&rest, '\n'), name = text_cut(&value, ':');
        if (text_equal_nocase(name, field.name.text) && text_equal(text_trim(value), text_trim(field.value)))
            return true;
    }
    return false;
}

static bool must_pass_unchanged(struct field field)
{
    bool may_name_the_client = text_starts_with_nocase(text_skip(field.name.text, strlen("x-")), TEXT("forwarded"));
    bool is_plain = field.name.id == FIELD_OTHER || field.name.id == FIELD_X_REQUEST_ID;
    return is_plain && !field.hop_by_hop && !may_name_the_client;
}

static bool is_same_request(const struct accepted *accepted, const struct message *heard)
{
    HEAD_FOR_EACH (each, accepted->request)
        if (must_pass_unchanged(each.field) && !has_field(heard, each.field))
            return false;
    size_t body_size = buffer_length(&heard->body);
    return text_equal(message_field(heard, ":method"), head_part(accepted->request, HEAD_METHOD)) &&
           text_equal(message_field(heard, ":path"), head_part(accepted->request, HEAD_TARGET)) &&
           (has_happened(heard->complete_at) ? body_size == accepted->body_size : body_size <= accepted->body_size);
}

/* Requests may be alike, so each delivery is checked against all: it must match one, and they must not outnumber. */
static void require_accounted_for(const struct ledger *ledger)
{
    const struct accepted *records = (const void *)ledger->records.block;
    struct delivery *const *deliveries = (const void *)ledger->deliveries.block;
    size_t record_count = buffer_length(&ledger->records) / sizeof *records;
    size_t delivery_count = buffer_length(&ledger->deliveries) / sizeof(struct delivery *);
    REQUIRE(delivery_count <= record_count, "%zu requests became %zu", record_count, delivery_count);
    for (size_t i = 0; i < delivery_count; i++) {
        const struct message *heard = delivery_request(deliveries[i]);
        size_t match = 0;
        while (match < record_count && !is_same_request(&records[match], heard))
            match++;
        REQUIRE(match < record_count, "this was never accepted:\n%.*s", TEXT_ARGUMENTS(buffer_text(&heard->fields)));
    }
    for (size_t i = 0; i < record_count; i++)
        head_free(records[i].request);
}

void fuzz_requests(struct text greeting, struct text input)
{
    struct ledger ledger = {};
    unsigned choice = cut_choice(&input);
    struct world *world = world_new(choice);
    world->context = &ledger;
    world->weather.split_percent = choice & SPLITS_BYTES ? 80 : 0;
    origin_new(world, 9001, choice & UPSTREAM_SPEAKS_HTTP2 ? HTTP2 : HTTP1)->script = note_delivery;
    struct hop *hop = hop_new(world,
                              "{listen: '127.0.0.1:8080', limits: {head: 2KiB, fields: 24, streams: 8},"
                              " upstreams: {api: {servers: '%s://127.0.0.1:9001'}},"
                              " defaults: {upstream: api, budget: 1s, max_body: 1KiB},"
                              " routes: [{name: plain}, {match: {prefix: /f}, finish_within: 2s}]}",
                              choice & UPSTREAM_SPEAKS_HTTP2 ? "h2c" : "http");
    hop->observe = note_record;

    struct speaker *client = raw_peer_new(world, wire_dial(world, FRONT_PORT, nullptr));
    raw_peer_say(client, greeting);
    raw_peer_say(client, input);
    client->closes_when_flushed = choice & CLIENT_LEAVES_AT_ONCE;
    world_run_out(world);

    REQUIRE(!world->nonsense || ledger.upstream_may_object, "the upstream could not parse it: %s", world->nonsense);
    require_accounted_for(&ledger);
    buffer_clear(&ledger.deliveries);
    buffer_clear(&ledger.records);
    world_free(world);
}
