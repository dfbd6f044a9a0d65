/* A receipt is a run of netstrings ("5:hello,"): the format's number, and then each member in a fixed order. */
#include "curfew/receipt/receipt.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int ID_TIME_LENGTH = 10;
constexpr int ID_CHECK_LENGTH = 6;
constexpr int ID_CHECKED_LENGTH = RECEIPT_ID_LENGTH - ID_CHECK_LENGTH;

static const size_t text_members[] = {
    offsetof(struct receipt, id),          offsetof(struct receipt, key),        offsetof(struct receipt, route),
    offsetof(struct receipt, method),      offsetof(struct receipt, path),       offsetof(struct receipt, request_id),
    offsetof(struct receipt, owner_names), offsetof(struct receipt, owner_hash), offsetof(struct receipt, fingerprint),
    offsetof(struct receipt, fields),      offsetof(struct receipt, trailers),   offsetof(struct receipt, body),
};

static void put_text(struct buffer *out, struct text text)
{
    buffer_append_number(out, text.length);
    buffer_append_byte(out, ':');
    buffer_append(out, text);
    buffer_append_byte(out, ',');
}

static void put_number(struct buffer *out, uint64_t number)
{
    struct digits digits;
    put_text(out, text_from_number(number, &digits));
}

void receipt_encode(const struct receipt *receipt, struct buffer *out)
{
    const size_t usual_size_without_response = 512;
    buffer_reserve(out, usual_size_without_response + receipt->fields.length + receipt->body.length);
    put_number(out, RECEIPT_FORMAT);
    put_number(out, receipt->state);
    put_number(out, (uint64_t)(receipt->created.ns / NS_PER_MS));
    put_number(out, (uint64_t)(receipt->until.ns / NS_PER_MS));
    put_number(out, receipt->status);
    for (size_t i = 0; i < COUNT_OF(text_members); i++)
        put_text(out, *(const struct text *)(const void *)((const char *)receipt + text_members[i]));
}

static bool cut_text(struct text *rest, struct text *text)
{
    uint64_t length;
    if (!text_to_number(text_cut(rest, ':'), &length) || length >= rest->length || rest->data[length] != ',')
        return false;
    *text = text_first(*rest, length);
    *rest = text_skip(*rest, length + 1);
    return true;
}

static bool cut_number(struct text *rest, uint64_t most, uint64_t *number)
{
    struct text digits;
    return cut_text(rest, &digits) && text_to_number(digits, number) && *number <= most;
}

const char *receipt_decode(struct text bytes, struct receipt *receipt)
{
    const char *const damaged = "a stored receipt is damaged";
    const uint64_t latest_ms = INT64_MAX / NS_PER_MS;
    uint64_t format, state, created, until, status;
    if (!cut_number(&bytes, UINT64_MAX, &format))
        return damaged;
    if (format > RECEIPT_FORMAT)
        return "a receipt was stored by a newer curfew";
    if (!cut_number(&bytes, RECEIPT_UNKNOWN, &state) || !cut_number(&bytes, latest_ms, &created) ||
        !cut_number(&bytes, latest_ms, &until) || !cut_number(&bytes, 999, &status))
        return damaged;
    *receipt = (struct receipt){
        .state = (enum receipt_state)state,
        .created = {(int64_t)created * NS_PER_MS},
        .until = {(int64_t)until * NS_PER_MS},
        .status = (unsigned)status,
    };
    for (size_t i = 0; i < COUNT_OF(text_members); i++)
        if (!cut_text(&bytes, (struct text *)(void *)((char *)receipt + text_members[i])))
            return damaged;
    bool has_response = state != RECEIPT_FINISHED || status >= 200;
    return bytes.length == 0 && receipt->id.length == RECEIPT_ID_LENGTH && has_response ? nullptr : damaged;
}

enum receipt_state receipt_state_at(const struct receipt *receipt, struct wall_time now)
{
    return receipt->state == RECEIPT_RUNNING && now.ns >= receipt->until.ns ? RECEIPT_UNKNOWN : receipt->state;
}

const char *receipt_state_label(enum receipt_state state)
{
    static const char *const labels[] = {
        [RECEIPT_RUNNING] = "running",
        [RECEIPT_FINISHED] = "finished",
        [RECEIPT_NOT_REPLAYABLE] = "not_replayable",
        [RECEIPT_UNKNOWN] = "outcome_unknown",
    };
    return labels[state];
}

void receipt_encode_fields(const struct head *head, struct buffer *out)
{
    if (!head)
        return;
    HEAD_FOR_EACH (each, head) {
        if (each.field.hop_by_hop)
            continue;
        buffer_append(out, each.field.name.text);
        buffer_append_byte(out, ':');
        buffer_append(out, each.field.value);
        buffer_append_byte(out, '\n');
    }
}

struct head *receipt_decode_fields(struct text lines)
{
    struct head *head = head_new();
    while (lines.length) {
        struct text value = text_cut(&lines, '\n'), name = text_cut(&value, ':');
        if (text_is_token(name) && text_is_field_value(value))
            head_add_named(head, field_name_of(name), value);
    }
    return head;
}

static uint64_t check_of(struct text id)
{
    return text_hash(text_first(id, ID_CHECKED_LENGTH)) >> (64 - 4 * ID_CHECK_LENGTH);
}

struct receipt_id receipt_id_new(struct text slot, struct wall_time earliest_expiry)
{
    struct receipt_id id;
    uint64_t secret[2];
    arc4random_buf(secret, sizeof secret);
    snprintf(id.string, sizeof id.string, "%.*s%016" PRIx64 "%016" PRIx64 "%0*" PRIx64, RECEIPT_SLOT_LENGTH, slot.data,
             secret[0], secret[1], ID_TIME_LENGTH, (uint64_t)earliest_expiry.ns / NS_PER_SECOND);
    snprintf(id.string + ID_CHECKED_LENGTH, ID_CHECK_LENGTH + 1, "%0*" PRIx64, ID_CHECK_LENGTH,
             check_of(text_from_string(id.string)));
    return id;
}

static uint64_t hex_number(struct text digits)
{
    uint64_t number = 0;
    for (size_t i = 0; i < digits.length; i++)
        number = number * 16 + (uint64_t)ascii_hex_value(digits.data[i]);
    return number;
}

bool receipt_id_parse(struct text id, struct wall_time *earliest_expiry)
{
    for (size_t i = 0; i < id.length; i++)
        if (ascii_hex_value(id.data[i]) < 0)
            return false;
    if (id.length != RECEIPT_ID_LENGTH || hex_number(text_skip(id, ID_CHECKED_LENGTH)) != check_of(id))
        return false;
    uint64_t second = hex_number(text_first(text_skip(id, ID_CHECKED_LENGTH - ID_TIME_LENGTH), ID_TIME_LENGTH));
    earliest_expiry->ns = second < INT64_MAX / NS_PER_SECOND ? (int64_t)second * NS_PER_SECOND : INT64_MAX;
    return true;
}
