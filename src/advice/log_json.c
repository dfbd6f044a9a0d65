/* Lines of JSON. Building a tree for each would be several times slower than everything else together. */
#include <jansson.h>

#include "curfew/http/reason.h"
#include "log_formats.h"

enum member {
    MEMBER_TIME,
    MEMBER_ROUTE,
    MEMBER_METHOD,
    MEMBER_HOST,
    MEMBER_PATH,
    MEMBER_REQUEST,
    MEMBER_STATUS,
    MEMBER_REASON,
    MEMBER_PHASE,
    MEMBER_BUDGET,
    MEMBER_BUDGET_SOURCE,
    MEMBER_ELAPSED_MS,
    MEMBER_ELAPSED_SECONDS,
    MEMBER_COUNT,
};

static const struct {
    struct text name;
    enum member member;
} names[] = {
    {TEXT_INIT("time"), MEMBER_TIME},
    {TEXT_INIT("route"), MEMBER_ROUTE},
    {TEXT_INIT("method"), MEMBER_METHOD},
    {TEXT_INIT("host"), MEMBER_HOST},
    {TEXT_INIT("path"), MEMBER_PATH},
    {TEXT_INIT("status"), MEMBER_STATUS},
    {TEXT_INIT("reason"), MEMBER_REASON},
    {TEXT_INIT("phase"), MEMBER_PHASE},
    {TEXT_INIT("budget_ms"), MEMBER_BUDGET},
    {TEXT_INIT("budget_source"), MEMBER_BUDGET_SOURCE},
    {TEXT_INIT("elapsed_ms"), MEMBER_ELAPSED_MS},
    /* nginx's variables, after which people name their members. */
    {TEXT_INIT("time_iso8601"), MEMBER_TIME},
    {TEXT_INIT("time_local"), MEMBER_TIME},
    {TEXT_INIT("request_method"), MEMBER_METHOD},
    {TEXT_INIT("request_uri"), MEMBER_PATH},
    {TEXT_INIT("uri"), MEMBER_PATH},
    {TEXT_INIT("request"), MEMBER_REQUEST},
    {TEXT_INIT("request_time"), MEMBER_ELAPSED_SECONDS},
};

#define MALFORMED "its JSON is malformed or cut short"

struct scanner {
    const char *at, *end;
    bool saw_escape; /* in the last value */
};

/* The next byte that is not a space, or NUL at the end. */
static char peek(struct scanner *scanner)
{
    while (scanner->at < scanner->end && (*scanner->at == ' ' || *scanner->at == '\t'))
        scanner->at++;
    return (char)(scanner->at < scanner->end ? *scanner->at : '\0');
}

static bool take(struct scanner *scanner, char byte)
{
    bool is_next = peek(scanner) == byte;
    scanner->at += is_next;
    return is_next;
}

/* Gives what is between the quotes. */
static bool take_string(struct scanner *scanner, struct text *string)
{
    if (!take(scanner, '"'))
        return false;
    const char *start = scanner->at, *at = start;
    for (; at < scanner->end && *at != '"'; at++) {
        if (*at == '\\' && at + 1 < scanner->end) {
            scanner->saw_escape = true;
            at++;
        }
    }
    *string = (struct text){start, (size_t)(at - start)};
    scanner->at = at;
    return take(scanner, '"');
}

/* Anything but a string. Log shippers add objects and arrays, which are only passed over. */
static bool take_other(struct scanner *scanner, struct text *value)
{
    const char *start = scanner->at;
    for (size_t depth = 0; scanner->at < scanner->end;) {
        char byte = *scanner->at;
        if (depth == 0 && (byte == ',' || byte == '}' || byte == ']'))
            break;
        depth += (size_t)(byte == '{' || byte == '[') - (size_t)(byte == '}' || byte == ']');
        if (byte != '"')
            scanner->at++;
        else if (!take_string(scanner, value))
            return false;
    }
    *value = text_trim((struct text){start, (size_t)(scanner->at - start)});
    bool is_present = value->length > 0;
    if (text_equal(*value, TEXT("null")))
        value->length = 0;
    return is_present;
}

/* The parser has room, since no string grows by being unescaped. One that is not UTF-8 stays as it is. */
static struct text unescape(struct log_parser *parser, struct text string)
{
    json_t *parsed = json_loadb(string.data - 1, string.length + 2, JSON_DECODE_ANY, nullptr);
    if (!parsed)
        return string;
    size_t start = buffer_length(&parser->unescaped);
    buffer_append(&parser->unescaped, (struct text){json_string_value(parsed), json_string_length(parsed)});
    json_decref(parsed);
    return text_skip(buffer_text(&parser->unescaped), start);
}

static bool take_member(struct log_parser *parser, struct scanner *scanner, struct text *members)
{
    struct text name, value;
    if (!take_string(scanner, &name) || !take(scanner, ':'))
        return false;
    scanner->saw_escape = false;
    bool is_string = peek(scanner) == '"';
    if (is_string ? !take_string(scanner, &value) : !take_other(scanner, &value))
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_equal(name, names[i].name)) {
            members[names[i].member] = is_string && scanner->saw_escape ? unescape(parser, value) : value;
            break;
        }
    }
    return true;
}

static enum log_outcome judge_outcome(const struct text *members)
{
    uint64_t status = 0;
    text_to_number(members[MEMBER_STATUS], &status);
    if (members[MEMBER_REASON].length == 0)
        return outcome_of_status(status);
    enum reason reason = REASON_OK;
    while (reason < REASON_COUNT && !text_equal(members[MEMBER_REASON], reason_info(reason)->label))
        reason++;
    if (status == 101 || reason == REASON_COUNT)
        return LOG_UNTIMED;
    /* A 504 that an inner hop gave early was relayed as `ok`, and is no more of a latency than curfew's own. */
    if (reason == REASON_OK)
        return status == 504 ? LOG_EXPIRED : LOG_ANSWERED;
    if (text_equal(members[MEMBER_PHASE], phase_label(PHASE_ARRIVAL)))
        return LOG_UNTIMED;
    return reason_is_expiry(reason) ? LOG_EXPIRED : reason == REASON_CLIENT_LEFT ? LOG_ABANDONED : LOG_UNTIMED;
}

static const char *fill_entry(struct log_parser *parser, const struct text *members, struct log_entry *entry)
{
    if (!duration_parse_decimal(members[MEMBER_ELAPSED_MS], milliseconds(1), &entry->elapsed) &&
        !duration_parse_decimal(members[MEMBER_ELAPSED_SECONDS], seconds(1), &entry->elapsed))
        return "it has no elapsed_ms or request_time that is a plain number";
    entry->route = members[MEMBER_ROUTE];
    entry->method = members[MEMBER_METHOD];
    entry->host = members[MEMBER_HOST];
    entry->path = members[MEMBER_PATH];
    if (members[MEMBER_REQUEST].length && entry->path.length == 0)
        read_request_line(members[MEMBER_REQUEST], entry);
    entry->time = read_log_time(parser, members[MEMBER_TIME]);
    entry->outcome = judge_outcome(members);
    entry->is_unrouted = entry->route.length == 0 && members[MEMBER_REASON].length && entry->outcome == LOG_UNTIMED;
    if (text_equal(members[MEMBER_BUDGET_SOURCE], TEXT("route")))
        duration_parse_decimal(members[MEMBER_BUDGET], milliseconds(1), &entry->budget);
    return nullptr;
}

const char *read_json_line(struct log_parser *parser, struct text line, struct log_entry *entry)
{
    parser->unescaped.end = parser->unescaped.start;
    buffer_reserve(&parser->unescaped, line.length);
    struct text members[MEMBER_COUNT];
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        members[i] = TEXT("");

    struct scanner scanner = {line.data + strlen("{"), line.data + line.length, false};
    do {
        if (!take_member(parser, &scanner, members))
            return MALFORMED;
    } while (take(&scanner, ','));
    return take(&scanner, '}') && peek(&scanner) == '\0' ? fill_entry(parser, members, entry) : MALFORMED;
}
