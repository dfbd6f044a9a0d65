#include "curfew/http/head.h"

#include "curfew/base/memory.h"

constexpr int USUAL_HEAD_SIZE = 500;
constexpr int MOST_CONNECTION_OPTIONS = 32;

struct head *head_new(void)
{
    return head_new_sized(USUAL_HEAD_SIZE);
}

struct head *head_new_sized(size_t size)
{
    struct head *head = memory_take(sizeof *head);
    *head = (struct head){.content_length = LENGTH_UNKNOWN};
    buffer_reserve(&head->records, size);
    return head;
}

void head_free(struct head *head)
{
    if (!head)
        return;
    buffer_clear(&head->records);
    MEMORY_DELETE(head);
}

/* Returns where its name and value go. */
ALWAYS_INLINE char *append_record(struct head *head, struct head_record record)
{
    size_t size = sizeof record + record.name_length + record.value_length;
    char *start = buffer_reserve(&head->records, size);
    head->open_record = (uint32_t)head->records.end;
    buffer_commit(&head->records, size);
    return mempcpy(start, &record, sizeof record);
}

void head_open_record(struct head *head)
{
    append_record(head, (struct head_record){});
}

void head_extend_name(struct head *head, struct text piece)
{
    buffer_append(&head->records, piece);
    head_record_at(&head->records, head->open_record)->name_length += piece.length;
}

INLINE_ACROSS_FILES void head_extend_value(struct head *head, struct text piece)
{
    buffer_append(&head->records, piece);
    head_record_at(&head->records, head->open_record)->value_length += piece.length;
}

void head_close_field(struct head *head)
{
    struct head_record *record = head_record_at(&head->records, head->open_record);
    struct text value = head_record_value(record), trimmed = text_trim(value);
    if (trimmed.length < value.length) {
        memmove((char *)value.data, trimmed.data, trimmed.length);
        head->records.end -= value.length - trimmed.length;
        record->value_length = trimmed.length;
    }
    enum field_id id = field_name_of(head_record_name(record)).id;
    record->id = id;
    record->visible = true;
    record->hop_by_hop = field_has_trait(id, FIELD_IS_HOP_BY_HOP);
    head->present |= UINT64_C(1) << id;
}

void head_close_part(struct head *head, enum head_part part)
{
    head_point_part(head, part, head_record_value(head_record_at(&head->records, head->open_record)));
}

void head_point_part(struct head *head, enum head_part part, struct text text)
{
    head->parts[part].offset = text.length ? (uint32_t)(text.data - head->records.block) : 0;
    head->parts[part].length = (uint32_t)text.length;
}

void head_set_part(struct head *head, enum head_part part, struct text text)
{
    char *value = append_record(head, (struct head_record){.value_length = text.length});
    head_point_part(head, part, (struct text){value, text.length});
    text_copy(value, text);
}

void head_add_named(struct head *head, struct field_name name, struct text value)
{
    const struct head_record record = {
        .value_length = value.length,
        .name_length = name.text.length,
        .id = name.id,
        .visible = true,
        .hop_by_hop = field_has_trait(name.id, FIELD_IS_HOP_BY_HOP),
    };
    head->present |= UINT64_C(1) << name.id;
    text_copy(text_copy(append_record(head, record), name.text), value);
}

void head_add(struct head *head, enum field_id id, struct text value)
{
    head_add_named(head, field_name(id), value);
}

void head_add_number(struct head *head, enum field_id id, uint64_t number)
{
    struct digits digits;
    head_add(head, id, text_from_number(number, &digits));
}

void head_set(struct head *head, enum field_id id, struct text value)
{
    head_remove(head, field_name(id));
    head_add(head, id, value);
}

void head_remove(struct head *head, struct field_name name)
{
    HEAD_FOR_EACH_OF (each, head, name)
        head_remove_current(head, &each);
    if (name.id != FIELD_OTHER)
        head->present &= ~(UINT64_C(1) << name.id);
}

void head_remove_current(struct head *head, const struct head_cursor *cursor)
{
    head_record_at(&head->records, cursor->at)->visible = false;
}

struct text head_value(const struct head *head, enum field_id id)
{
    HEAD_FOR_EACH_OF (each, head, field_name(id))
        return each.field.value;
    return TEXT("");
}

static bool lists(const struct head *head, enum field_id id, struct text token)
{
    HEAD_FOR_EACH_OF (each, head, field_name(id))
        for (struct text rest = each.field.value; rest.length;)
            if (text_equal_nocase(text_trim(text_cut(&rest, ',')), token))
                return true;
    return false;
}

bool head_lists(const struct head *head, enum field_id id, struct text token)
{
    return head_has(head, id) && lists(head, id, token);
}

bool head_mark_hop_by_hop(struct head *head)
{
    size_t options = 0;
    HEAD_FOR_EACH_OF (connection, head, field_name(FIELD_CONNECTION)) {
        for (struct text rest = connection.field.value; rest.length;) {
            if (++options > MOST_CONNECTION_OPTIONS)
                return false;
            struct field_name name = field_name_of(text_trim(text_cut(&rest, ',')));
            HEAD_FOR_EACH_OF (each, head, name)
                head_record_at(&head->records, each.at)->hop_by_hop = true;
        }
    }
    return true;
}

bool method_is_idempotent(struct text method)
{
    static const struct text idempotent[] = {
        TEXT_INIT("GET"),    TEXT_INIT("HEAD"),  TEXT_INIT("OPTIONS"), TEXT_INIT("PUT"),
        TEXT_INIT("DELETE"), TEXT_INIT("TRACE"), TEXT_INIT("QUERY"),
    };
    for (size_t i = 0; i < COUNT_OF(idempotent); i++)
        if (text_equal(method, idempotent[i]))
            return true;
    return false;
}

bool status_has_body(unsigned status)
{
    return status >= 200 && status != 204 && status != 304;
}

struct text status_phrase(unsigned status)
{
    static const struct {
        unsigned status;
        struct text phrase;
    } phrases[] = {
        {200, TEXT_INIT("OK")},
        {100, TEXT_INIT("Continue")},
        {201, TEXT_INIT("Created")},
        {202, TEXT_INIT("Accepted")},
        {204, TEXT_INIT("No Content")},
        {304, TEXT_INIT("Not Modified")},
        {400, TEXT_INIT("Bad Request")},
        {404, TEXT_INIT("Not Found")},
        {405, TEXT_INIT("Method Not Allowed")},
        {408, TEXT_INIT("Request Timeout")},
        {409, TEXT_INIT("Conflict")},
        {410, TEXT_INIT("Gone")},
        {413, TEXT_INIT("Content Too Large")},
        {421, TEXT_INIT("Misdirected Request")},
        {422, TEXT_INIT("Unprocessable Content")},
        {429, TEXT_INIT("Too Many Requests")},
        {431, TEXT_INIT("Request Header Fields Too Large")},
        {500, TEXT_INIT("Internal Server Error")},
        {502, TEXT_INIT("Bad Gateway")},
        {503, TEXT_INIT("Service Unavailable")},
        {504, TEXT_INIT("Gateway Timeout")},
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return TEXT("");
}
