#include "curfew/http/deadline_header.h"

#include <stdio.h>

#include "curfew/base/calendar.h"
#include "curfew/base/macros.h"

constexpr int BUILTIN_COUNT = 3;
constexpr int GRPC_MOST_DIGITS = 8;
constexpr int GRPC_LARGEST = 99999999;
constexpr int CONNECT_MOST_DIGITS = 10;

constexpr int64_t CONNECT_LARGEST = 9'999'999'999;

static const struct deadline_header known[] = {
    {{FIELD_REQUEST_TIMEOUT_MS, TEXT_INIT("Request-Timeout-Ms")}, DEADLINE_MS, false, false},
    {{FIELD_GRPC_TIMEOUT, TEXT_INIT("grpc-timeout")}, DEADLINE_GRPC, false, false},
    {{FIELD_CONNECT_TIMEOUT_MS, TEXT_INIT("Connect-Timeout-Ms")}, DEADLINE_CONNECT, false, false},
    {{FIELD_OTHER, TEXT_INIT("x-envoy-expected-rq-timeout-ms")}, DEADLINE_MS, true, true},
    {{FIELD_OTHER, TEXT_INIT("x-envoy-upstream-rq-timeout-ms")}, DEADLINE_MS, true, true},
    {{FIELD_OTHER, TEXT_INIT("X-YaTaxi-Client-TimeoutMs")}, DEADLINE_MS, false, true},
    {{FIELD_OTHER, TEXT_INIT("Expect-Within")}, DEADLINE_SECONDS, false, true},
    {{FIELD_OTHER, TEXT_INIT("X-Server-Timeout")}, DEADLINE_SECONDS, false, true},
    {{FIELD_OTHER, TEXT_INIT("Request-Timeout")}, DEADLINE_SECONDS, false, true},
};

const struct deadline_headers builtin_deadline_headers = {known, BUILTIN_COUNT};
const struct deadline_headers known_deadline_headers = {known, COUNT_OF(known)};

const char *const deadline_format_names[] = {"ms", "seconds", "duration", "epoch_ms", "epoch_us", "rfc3339", nullptr};

static const struct {
    char letter;
    int64_t ns;
} grpc_units[] = {
    {'n', 1},
    {'u', NS_PER_US},
    {'m', NS_PER_MS},
    {'S', NS_PER_SECOND},
    {'M', 60 * NS_PER_SECOND},
    {'H', 3600 * NS_PER_SECOND},
};

const struct deadline_header *deadline_headers_find(struct deadline_headers headers, struct field_name name)
{
    for (size_t i = 0; i < headers.count; i++)
        if (field_name_equal(headers.items[i].name, name))
            return &headers.items[i];
    return nullptr;
}

/* A caller that subtracts past zero sends a negative number, which means expired. */
static bool read_signed(struct text text, struct duration unit, struct duration *left)
{
    bool is_negative = text_starts_with(text, TEXT("-"));
    if (!duration_parse_decimal(text_skip(text, is_negative), unit, left))
        return false;
    if (is_negative)
        left->ns = 0;
    return true;
}

static bool read_ms(struct text text, struct duration *left)
{
    if (!read_signed(text, milliseconds(1), left))
        return false;
    *left = milliseconds(duration_to_ms(*left));
    return true;
}

static bool read_seconds(struct text text, struct duration *left)
{
    return read_signed(text, seconds(1), left);
}

static bool read_duration(struct text text, struct duration *left)
{
    bool is_negative = text_starts_with(text, TEXT("-"));
    if (!text_equal(text, TEXT("0")) && !duration_parse(text_skip(text, is_negative), left))
        return false;
    if (is_negative || text_equal(text, TEXT("0")))
        left->ns = 0;
    return true;
}

static bool read_epoch(struct text text, int64_t unit_ns, struct duration *since_1970)
{
    uint64_t count, fraction;
    size_t point = text_find(text, '.');
    if (!text_to_number(text_first(text, point), &count) ||
        (point < text.length && !text_to_number(text_skip(text, point + 1), &fraction)))
        return false;
    *since_1970 = count >= (uint64_t)(INT64_MAX / unit_ns) ? FOREVER : (struct duration){(int64_t)count * unit_ns};
    return true;
}

static bool read_epoch_ms(struct text text, struct duration *since_1970)
{
    return read_epoch(text, NS_PER_MS, since_1970);
}

static bool read_epoch_us(struct text text, struct duration *since_1970)
{
    return read_epoch(text, NS_PER_US, since_1970);
}

static bool read_rfc3339(struct text text, struct duration *since_1970)
{
    struct wall_time time;
    if (!calendar_parse_rfc3339(text, &time))
        return false;
    since_1970->ns = time.ns;
    return true;
}

static bool read_grpc(struct text text, struct duration *left)
{
    struct text digits = text_cut_digits(&text);
    if (digits.length > GRPC_MOST_DIGITS || text.length != 1)
        return false;
    for (size_t i = 0; i < COUNT_OF(grpc_units); i++)
        if (text.data[0] == grpc_units[i].letter)
            return duration_parse_decimal(digits, (struct duration){grpc_units[i].ns}, left);
    return false;
}

static bool read_connect(struct text text, struct duration *left)
{
    struct text digits = text_cut_digits(&text);
    return digits.length <= CONNECT_MOST_DIGITS && text.length == 0 && read_ms(digits, left);
}

static size_t write_number(int64_t number, const char *suffix, struct deadline_string *out)
{
    return (size_t)(stpcpy(text_write_number(out->string, (uint64_t)number), suffix) - out->string);
}

static size_t write_ms(struct duration value, struct deadline_string *out)
{
    return write_number(duration_to_ms(value), "", out);
}

static size_t write_us(struct duration value, struct deadline_string *out)
{
    return write_number(value.ns / NS_PER_US, "", out);
}

static size_t write_seconds(struct duration value, struct deadline_string *out)
{
    long long ms = duration_to_ms(value);
    return (size_t)snprintf(out->string, sizeof out->string, "%lld.%03lld", ms / 1000, ms % 1000);
}

static size_t write_duration(struct duration value, struct deadline_string *out)
{
    return write_number(duration_to_ms(value), "ms", out);
}

static size_t write_rfc3339(struct duration since_1970, struct deadline_string *out)
{
    struct date_string date;
    struct text text = calendar_format_rfc3339((struct wall_time){since_1970.ns}, &date);
    memcpy(out->string, text.data, text.length);
    return text.length;
}

static size_t write_grpc(struct duration value, struct deadline_string *out)
{
    size_t unit = 0;
    while (grpc_units[unit].ns < NS_PER_MS || value.ns / grpc_units[unit].ns > GRPC_LARGEST)
        unit++;
    return write_number(value.ns / grpc_units[unit].ns, (char[]){grpc_units[unit].letter, '\0'}, out);
}

static size_t write_connect(struct duration value, struct deadline_string *out)
{
    return write_ms(duration_min(value, milliseconds(CONNECT_LARGEST)), out);
}

/* An absolute format's functions deal in the time since 1970. */
static const struct format {
    bool (*read)(struct text text, struct duration *value);
    size_t (*write)(struct duration value, struct deadline_string *out);
    bool is_absolute;
} formats[] = {
    [DEADLINE_MS] = {read_ms, write_ms, false},
    [DEADLINE_SECONDS] = {read_seconds, write_seconds, false},
    [DEADLINE_DURATION] = {read_duration, write_duration, false},
    [DEADLINE_EPOCH_MS] = {read_epoch_ms, write_ms, true},
    [DEADLINE_EPOCH_US] = {read_epoch_us, write_us, true},
    [DEADLINE_RFC3339] = {read_rfc3339, write_rfc3339, true},
    [DEADLINE_GRPC] = {read_grpc, write_grpc, false},
    [DEADLINE_CONNECT] = {read_connect, write_connect, false},
};

bool deadline_format_is_absolute(enum deadline_format format)
{
    return formats[format].is_absolute;
}

enum deadline_reading deadline_header_read(const struct deadline_header *header, struct text value,
                                           struct wall_time now, struct duration *left)
{
    const struct format *format = &formats[header->format];
    *left = FOREVER;
    while (value.length) {
        struct text item = text_trim(text_cut(&value, ','));
        struct duration read;
        if (item.length == 0)
            continue;
        if (!format->read(item, &read)) {
            if (header->malformed_is_dropped)
                continue;
            return DEADLINE_MALFORMED;
        }
        if (format->is_absolute)
            read = duration_subtract(read, (struct duration){now.ns});
        if (read.ns > 0 || !header->zero_is_absent)
            *left = duration_min(*left, duration_min(read, LONGEST_DURATION));
    }
    return duration_is_finite(*left) ? DEADLINE_PRESENT : DEADLINE_ABSENT;
}

struct text deadline_header_write(const struct deadline_header *header, struct duration left, struct wall_time now,
                                  struct deadline_string *storage)
{
    const struct format *format = &formats[header->format];
    if (!duration_is_finite(left) || (header->zero_is_absent && duration_to_ms(left) == 0))
        return TEXT("");
    struct duration value = format->is_absolute ? duration_add((struct duration){now.ns}, left) : left;
    return (struct text){storage->string, format->write(value, storage)};
}
