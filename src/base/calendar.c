#include "curfew/base/calendar.h"

#include <time.h>

#define HTTP_DATE_FORMAT "%a, %d %b %Y %H:%M:%S GMT"
#define RFC3339_SECONDS_FORMAT "%Y-%m-%dT%H:%M:%S"

/* strftime() takes longer than the rest of a log line, and a thread asks for the same second many times. */
struct formatted_second {
    time_t second;
    size_t length;
    struct date_string date;
};

static size_t format_second(struct formatted_second *last, const char *format, struct wall_time time,
                            struct date_string *storage)
{
    time_t second = time.ns / NS_PER_SECOND;
    if (last->length == 0 || last->second != second) {
        struct tm parts;
        last->second = second;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
        last->length = strftime(last->date.string, sizeof last->date.string, format, gmtime_r(&second, &parts));
#pragma GCC diagnostic pop
    }
    *storage = last->date;
    return last->length;
}

struct text calendar_format_rfc3339(struct wall_time time, struct date_string *storage)
{
    static thread_local struct formatted_second last;
    size_t length = format_second(&last, RFC3339_SECONDS_FORMAT, time, storage);
    int ms = (int)(time.ns / NS_PER_MS % 1000);
    const char ending[] = {'.', (char)('0' + ms / 100), (char)('0' + ms / 10 % 10), (char)('0' + ms % 10), 'Z', '\0'};
    memcpy(storage->string + length, ending, sizeof ending);
    return (struct text){storage->string, length + sizeof ending - 1};
}

struct text calendar_format_http(struct wall_time time, struct date_string *storage)
{
    static thread_local struct formatted_second last;
    return (struct text){storage->string, format_second(&last, HTTP_DATE_FORMAT, time, storage)};
}

/* Reads exactly the bytes of `text`. */
static bool parse_seconds(struct text text, const char *format, int64_t *second)
{
    struct date_string copy = {};
    if (text.length == 0 || text.length >= sizeof copy.string)
        return false;
    memcpy(copy.string, text.data, text.length);

    struct tm parts = {};
    if (strptime(copy.string, format, &parts) != copy.string + text.length)
        return false;
    int day = parts.tm_mday;
    bool is_leap_second = parts.tm_sec == 60;
    *second = timegm(&parts);
    /* timegm() turns 30 February into a day in March. */
    return parts.tm_mday == day || is_leap_second;
}

static struct wall_time wall_time_from(int64_t second, struct duration fraction)
{
    if (second >= INT64_MAX / NS_PER_SECOND - 1)
        return (struct wall_time){INT64_MAX};
    return (struct wall_time){second < 0 ? 0 : second * NS_PER_SECOND + fraction.ns};
}

/* "Z", "+01:30" or "-08:00". */
static bool parse_offset(struct text text, int64_t *offset)
{
    *offset = 0;
    if (text_equal_nocase(text, TEXT("Z")))
        return true;
    uint64_t hours, minutes;
    if (text.length != 6 || (text.data[0] != '+' && text.data[0] != '-') || text.data[3] != ':' ||
        !text_to_number(text_first(text_skip(text, 1), 2), &hours) || !text_to_number(text_skip(text, 4), &minutes))
        return false;
    *offset = (int64_t)(hours * 3600 + minutes * 60) * (text.data[0] == '-' ? -1 : 1);
    return hours < 24 && minutes < 60;
}

bool calendar_parse_rfc3339(struct text text, struct wall_time *time)
{
    const size_t date_length = strlen("2026-03-01"), stamp_length = strlen("2026-03-01T09:30:00");
    if (text.length <= stamp_length)
        return false;
    const char *format = text.data[date_length] == 'T'   ? RFC3339_SECONDS_FORMAT
                         : text.data[date_length] == 't' ? "%Y-%m-%dt%H:%M:%S"
                                                         : "%Y-%m-%d %H:%M:%S";
    struct text rest = text_skip(text, stamp_length);
    struct duration fraction = {};
    if (rest.data[0] == '.') {
        struct text decimal = rest;
        rest = text_skip(rest, 1);
        decimal.length = 1 + text_cut_digits(&rest).length;
        if (!duration_parse_decimal(decimal, seconds(1), &fraction))
            return false;
    }
    int64_t second, offset;
    if (!parse_seconds(text_first(text, stamp_length), format, &second) || !parse_offset(rest, &offset))
        return false;
    *time = wall_time_from(second - offset, fraction);
    return true;
}

bool calendar_parse_http(struct text text, struct wall_time *time)
{
    int64_t second;
    if (!parse_seconds(text, HTTP_DATE_FORMAT, &second))
        return false;
    *time = wall_time_from(second, seconds(0));
    return true;
}
