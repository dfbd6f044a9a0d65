/*
 * A request head, a response head or a trailer section, in a form that belongs to no version of HTTP.
 * Everything is packed in one buffer, so adding to a head invalidates every text taken from it.
 */
#pragma once

#include "curfew/base/buffer.h"
#include "curfew/http/field.h"
#include "curfew/http/head_records.h"

enum head_part {
    HEAD_METHOD,
    HEAD_TARGET, /* path and query, or "*" */
    HEAD_AUTHORITY,
    HEAD_PHRASE,
    HEAD_PART_COUNT,
};

enum http_version : uint8_t {
    HTTP_1_1,
    HTTP_1_0,
    HTTP_2,
};

constexpr int64_t LENGTH_UNKNOWN = -1;

struct head {
    struct head *next; /* in a flow's queue */
    struct buffer records;
    uint64_t present;       /* a bit for each field_id */
    int64_t content_length; /* as declared; an answer to HEAD has one and no body */
    struct {
        uint32_t offset, length;
    } parts[HEAD_PART_COUNT];
    uint32_t open_record;
    uint16_t status;           /* 0 in a request and in trailers */
    enum http_version version; /* as received */
    bool websocket : 1;        /* a request that offers the upgrade, or the 101 that accepts it */
    bool accepts_trailers : 1;
};

/* Visits the fields in order. The body may call head_remove_current(), and change the head in no other way. */
#define HEAD_FOR_EACH(field, head) for (struct head_cursor field = {.at = 0}; head_advance(head, &(field));)

/* The same, over the fields with one name. */
#define HEAD_FOR_EACH_OF(field, head, name) \
    for (struct head_cursor field = {.at = 0}; head_advance_to(head, name, &(field));)

struct head_cursor {
    struct field field;
    size_t at, next;
};

struct head *head_new(void);

/* With room for about this many bytes of text. */
struct head *head_new_sized(size_t size);

/* nullptr is fine. */
void head_free(struct head *head);

void head_set_part(struct head *head, enum head_part part, struct text text);

static inline struct text head_part(const struct head *head, enum head_part part)
{
    return (struct text){buffer_text(&head->records).data + head->parts[part].offset, head->parts[part].length};
}

/* Makes a part of a text that already lies in this head. */
void head_point_part(struct head *head, enum head_part part, struct text text);

void head_add_named(struct head *head, struct field_name name, struct text value);
void head_add(struct head *head, enum field_id id, struct text value);
void head_add_number(struct head *head, enum field_id id, uint64_t number);

/* Replaces every field of that name. */
void head_set(struct head *head, enum field_id id, struct text value);
void head_remove(struct head *head, struct field_name name);
void head_remove_current(struct head *head, const struct head_cursor *cursor);

/* Lengthens whatever was added last. */
void head_extend_value(struct head *head, struct text piece);

/* For text that comes in pieces: open, extend the name, extend the value, and close one way or the other. */
void head_open_record(struct head *head);
void head_extend_name(struct head *head, struct text piece);
void head_close_field(struct head *head);
void head_close_part(struct head *head, enum head_part part);

static inline bool head_has(const struct head *head, enum field_id id)
{
    return head->present >> id & 1;
}

/* The next record that is a field, or nullptr. */
static inline const struct head_record *head_step(const struct head *head, struct head_cursor *cursor)
{
    while (cursor->next < head->records.end) {
        const struct head_record *record = head_record_at(&head->records, cursor->next);
        cursor->at = cursor->next;
        cursor->next += sizeof *record + record->name_length + record->value_length;
        if (record->visible)
            return record;
    }
    return nullptr;
}

static inline struct field head_record_field(const struct head_record *record)
{
    return (struct field){{record->id, head_record_name(record)}, head_record_value(record), record->hop_by_hop};
}

static inline bool head_advance(const struct head *head, struct head_cursor *cursor)
{
    const struct head_record *record = head_step(head, cursor);
    if (record)
        cursor->field = head_record_field(record);
    return record != nullptr;
}

ALWAYS_INLINE bool head_advance_to(const struct head *head, struct field_name name, struct head_cursor *cursor)
{
    for (const struct head_record *record; head_has(head, name.id) && (record = head_step(head, cursor));) {
        if (record->id == name.id && field_name_equal((struct field_name){name.id, head_record_name(record)}, name)) {
            cursor->field = head_record_field(record);
            return true;
        }
    }
    return false;
}

/* The first such field's value, or an empty text. */
struct text head_value(const struct head *head, enum field_id id);

/* Whether a comma-separated field lists this token, in any case. */
bool head_lists(const struct head *head, enum field_id id, struct text token);

/* Marks the fields that Connection names. False if it names too many to look for. */
bool head_mark_hop_by_hop(struct head *head);

static inline bool head_is_method(const struct head *head, struct text method)
{
    return text_equal(head_part(head, HEAD_METHOD), method);
}

/* A 101 is not: it is the last head on its stream. */
static inline bool head_is_informational(const struct head *head)
{
    return head->status >= 100 && head->status < 200 && head->status != 101;
}

bool method_is_idempotent(struct text method);

/* Whether a response with this status can have a body, unless it answers HEAD. */
bool status_has_body(unsigned status);

/* Empty for a status that has no usual phrase. */
struct text status_phrase(unsigned status);
