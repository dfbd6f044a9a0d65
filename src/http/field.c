#include "curfew/http/field.h"

static const struct {
    struct text name;
    unsigned traits;
} known_fields[FIELD_ID_COUNT] = {
    [FIELD_OTHER] = {TEXT_INIT(""), FIELD_MAY_TRAIL},
    [FIELD_API_KEY] = {TEXT_INIT("Api-Key"), FIELD_IS_CREDENTIAL},
    [FIELD_AUTHORIZATION] = {TEXT_INIT("Authorization"), FIELD_IS_CREDENTIAL},
    [FIELD_CACHE_CONTROL] = {TEXT_INIT("Cache-Control"), 0},
    [FIELD_CONNECT_PROTOCOL_VERSION] = {TEXT_INIT("Connect-Protocol-Version"), 0},
    [FIELD_CONNECT_TIMEOUT_MS] = {TEXT_INIT("Connect-Timeout-Ms"), 0},
    [FIELD_CONNECTION] = {TEXT_INIT("Connection"), FIELD_IS_HOP_BY_HOP},
    [FIELD_CONTENT_LENGTH] = {TEXT_INIT("Content-Length"), FIELD_IS_HOP_BY_HOP},
    [FIELD_CONTENT_TYPE] = {TEXT_INIT("Content-Type"), 0},
    [FIELD_COOKIE] = {TEXT_INIT("Cookie"), FIELD_IS_CREDENTIAL},
    [FIELD_CURFEW_ATTEMPTS] = {TEXT_INIT("Curfew-Attempts"), FIELD_MAY_TRAIL},
    [FIELD_CURFEW_DELIVERY] = {TEXT_INIT("Curfew-Delivery"), FIELD_MAY_TRAIL},
    [FIELD_CURFEW_REASON] = {TEXT_INIT("Curfew-Reason"), FIELD_MAY_TRAIL},
    [FIELD_DATE] = {TEXT_INIT("Date"), 0},
    [FIELD_EXPECT] = {TEXT_INIT("Expect"), 0},
    [FIELD_FORWARDED] = {TEXT_INIT("Forwarded"), FIELD_IS_PROVENANCE},
    [FIELD_GRPC_MESSAGE] = {TEXT_INIT("grpc-message"), FIELD_MAY_TRAIL},
    [FIELD_GRPC_RETRY_PUSHBACK_MS] = {TEXT_INIT("grpc-retry-pushback-ms"), FIELD_MAY_TRAIL},
    [FIELD_GRPC_STATUS] = {TEXT_INIT("grpc-status"), FIELD_MAY_TRAIL},
    [FIELD_GRPC_TIMEOUT] = {TEXT_INIT("grpc-timeout"), 0},
    [FIELD_HOST] = {TEXT_INIT("Host"), FIELD_IS_HOP_BY_HOP},
    [FIELD_HTTP2_SETTINGS] = {TEXT_INIT("HTTP2-Settings"), FIELD_IS_HOP_BY_HOP},
    [FIELD_IDEMPOTENCY_KEY] = {TEXT_INIT("Idempotency-Key"), 0},
    [FIELD_KEEP_ALIVE] = {TEXT_INIT("Keep-Alive"), FIELD_IS_HOP_BY_HOP},
    [FIELD_MAX_FORWARDS] = {TEXT_INIT("Max-Forwards"), 0},
    [FIELD_PREFER] = {TEXT_INIT("Prefer"), 0},
    [FIELD_PROXY_AUTHORIZATION] = {TEXT_INIT("Proxy-Authorization"), FIELD_IS_HOP_BY_HOP},
    [FIELD_PROXY_CONNECTION] = {TEXT_INIT("Proxy-Connection"), FIELD_IS_HOP_BY_HOP},
    [FIELD_PROXY_STATUS] = {TEXT_INIT("Proxy-Status"), FIELD_MAY_TRAIL},
    [FIELD_REQUEST_TIMEOUT_MS] = {TEXT_INIT("Request-Timeout-Ms"), 0},
    [FIELD_RETRY_AFTER] = {TEXT_INIT("Retry-After"), FIELD_MAY_TRAIL},
    [FIELD_RETRY_AFTER_MS] = {TEXT_INIT("retry-after-ms"), FIELD_MAY_TRAIL},
    [FIELD_SERVER_TIMING] = {TEXT_INIT("Server-Timing"), FIELD_MAY_TRAIL},
    [FIELD_TE] = {TEXT_INIT("TE"), FIELD_IS_HOP_BY_HOP},
    [FIELD_TRACEPARENT] = {TEXT_INIT("traceparent"), 0},
    [FIELD_TRAILER] = {TEXT_INIT("Trailer"), 0},
    [FIELD_TRANSFER_ENCODING] = {TEXT_INIT("Transfer-Encoding"), FIELD_IS_HOP_BY_HOP},
    [FIELD_UPGRADE] = {TEXT_INIT("Upgrade"), FIELD_IS_HOP_BY_HOP},
    [FIELD_VIA] = {TEXT_INIT("Via"), 0},
    [FIELD_X_API_KEY] = {TEXT_INIT("X-Api-Key"), FIELD_IS_CREDENTIAL},
    [FIELD_X_FORWARDED_FOR] = {TEXT_INIT("X-Forwarded-For"), FIELD_IS_PROVENANCE},
    [FIELD_X_FORWARDED_HOST] = {TEXT_INIT("X-Forwarded-Host"), FIELD_IS_PROVENANCE},
    [FIELD_X_FORWARDED_PROTO] = {TEXT_INIT("X-Forwarded-Proto"), FIELD_IS_PROVENANCE},
    [FIELD_X_REAL_IP] = {TEXT_INIT("X-Real-IP"), FIELD_IS_PROVENANCE},
    [FIELD_X_REQUEST_ID] = {TEXT_INIT("X-Request-Id"), FIELD_MAY_TRAIL},
    [FIELD_X_SHOULD_RETRY] = {TEXT_INIT("x-should-retry"), FIELD_MAY_TRAIL},
};

static_assert(FIELD_ID_COUNT <= 64, "a head keeps one bit for each id");

/* An open-addressed index of the table above. FIELD_OTHER marks an empty slot. */
static uint8_t index_by_hash[UINT8_MAX + 1];

static uint8_t hash_name(struct text name)
{
    return (uint8_t)(name.length * 29 + (size_t)(name.data[0] | 0x20) * 7 +
                     (size_t)(name.data[name.length - 1] | 0x20));
}

[[gnu::constructor]] static void build_index(void)
{
    for (unsigned id = FIELD_OTHER + 1; id < FIELD_ID_COUNT; id++) {
        uint8_t slot = hash_name(known_fields[id].name);
        while (index_by_hash[slot] != FIELD_OTHER)
            slot++;
        index_by_hash[slot] = (uint8_t)id;
    }
}

struct field_name field_name_of(struct text text)
{
    if (text.length == 0)
        return (struct field_name){FIELD_OTHER, text};
    uint8_t slot = hash_name(text);
    while (index_by_hash[slot] != FIELD_OTHER && !text_equal_nocase(text, known_fields[index_by_hash[slot]].name))
        slot++;
    return (struct field_name){index_by_hash[slot], text};
}

struct field_name field_name(enum field_id id)
{
    return (struct field_name){id, known_fields[id].name};
}

bool field_has_trait(enum field_id id, enum field_trait trait)
{
    return known_fields[id].traits & trait;
}

unsigned field_apparent_traits(struct field_name name)
{
    char folded[32];
    if (name.id == FIELD_OTHER && text_find(name.text, '_') < name.text.length) {
        size_t length = size_min(name.text.length, sizeof folded);
        for (size_t i = 0; i < length; i++)
            folded[i] = (char)(name.text.data[i] == '_' ? '-' : name.text.data[i]);
        name = field_name_of((struct text){folded, length});
    }
    bool is_forwarded = name.id == FIELD_OTHER && text_starts_with_nocase(name.text, TEXT("X-Forwarded-"));
    return is_forwarded ? FIELD_IS_PROVENANCE : known_fields[name.id].traits;
}

bool text_is_token(struct text text)
{
    return text.length > 0 && text_is_made_of(text, "-_.!#$%&'*+^`|~");
}

bool text_is_field_value(struct text text)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return false;
    }
    return true;
}
