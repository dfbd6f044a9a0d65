#include <time.h>

#include "curfew/http/target.h"
#include "log_formats.h"

static struct wall_time parse_minute(const char *minute)
{
    /* With no zone it is the local time of some machine. Only differences matter, so UTC does as well. */
    static const char *const formats[] = {"%Y-%m-%dT%H:%M%z", "%Y-%m-%dT%H:%M",    "%Y-%m-%d %H:%M %z",
                                          "%Y-%m-%d %H:%M",   "%d/%b/%Y:%H:%M %z", "%d/%b/%Y:%H:%M"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm parts = {};
        const char *end = strptime(minute, formats[i], &parts);
        long offset = parts.tm_gmtoff;
        time_t second = end && !*end ? timegm(&parts) - offset : 0;
        if (second > 0 && second < INT64_MAX / NS_PER_SECOND / 2)
            return (struct wall_time){second * NS_PER_SECOND};
    }
    return (struct wall_time){};
}

struct wall_time read_log_time(struct log_parser *parser, struct text text)
{
    bool starts_with_day = text_starts_with(text_skip(text, strlen("01")), TEXT("/"));
    struct text minute = text_first(text, starts_with_day ? strlen("01/Mar/2026:09:30") : strlen("2026-03-01T09:30"));
    struct text rest = text_skip(text, minute.length + strlen(":")), second = text_first(rest, 0);
    while (second.length < rest.length && (ascii_is_digit(rest.data[second.length]) || rest.data[second.length] == '.'))
        second.length++;
    struct text zone = text_skip(rest, second.length);

    char key[sizeof parser->minute] = {};
    struct duration within;
    if (minute.length + zone.length >= sizeof key || !duration_parse_decimal(second, seconds(1), &within))
        return (struct wall_time){};
    memcpy(mempcpy(key, minute.data, minute.length), zone.data, zone.length);
    if (memcmp(key, parser->minute, sizeof key) != 0) {
        memcpy(parser->minute, key, sizeof key);
        parser->minute_start = parse_minute(key);
    }
    return (struct wall_time){parser->minute_start.ns ? parser->minute_start.ns + within.ns : 0};
}

void read_request_line(struct text line, struct log_entry *entry)
{
    entry->method = text_cut(&line, ' ');
    struct text target = text_cut(&line, ' '), host, rest;
    if (target_split_absolute(target, &host, &rest)) {
        entry->host = host;
        target = text_starts_with(rest, TEXT("/")) ? rest : TEXT("/");
    }
    entry->path = target;
}

enum log_outcome outcome_of_status(uint64_t status)
{
    switch (status) {
    case 504:
        return LOG_EXPIRED;
    case 499:
        return LOG_ABANDONED;
    case 101:
    case 408:
    case 502:
    case 503:
        return LOG_UNTIMED;
    default:
        return LOG_ANSWERED;
    }
}

/* Whatever precedes the date is skipped: the client, and any prefix that syslog or a container runtime added. */
static const char *read_text_line(struct log_parser *parser, struct text rest, struct log_entry *entry)
{
    while (text_cut(&rest, '['), rest.length) {
        struct text after = rest;
        entry->time =
            read_log_time(parser, text_first(rest, text_find(text_first(rest, sizeof parser->minute + 1), ']')));
        if (entry->time.ns == 0)
            continue;
        text_cut(&after, ']');
        const char *haproxy_problem = read_haproxy_line(text_trim(after), entry);
        return haproxy_problem ? read_nginx_line(text_skip(after, text_find(after, '"')), entry) : nullptr;
    }
    return UNKNOWN_FORMAT;
}

const char *log_line_parse(struct log_parser *parser, struct text line, struct log_entry *entry)
{
    *entry = (struct log_entry){.route = TEXT(""),
                                .method = TEXT(""),
                                .host = TEXT(""),
                                .path = TEXT(""),
                                .elapsed = FOREVER,
                                .budget = FOREVER};
    struct text before_quote = text_trim(text_first(line, text_find(line, '"')));
    bool is_json = before_quote.length && before_quote.data[before_quote.length - 1] == '{';
    const char *problem =
        is_json ? read_json_line(
                      parser, text_skip(line, (size_t)(before_quote.data - line.data) + before_quote.length - 1), entry)
                : read_text_line(parser, line, entry);
    entry->path = text_starts_with(entry->path, TEXT("/")) ? target_path(entry->path) : TEXT("");
    return problem;
}

void log_parser_clear(struct log_parser *parser)
{
    buffer_clear(&parser->unescaped);
}
