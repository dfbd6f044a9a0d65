/* The text formats of nginx and HAProxy. */
#include "log_formats.h"

constexpr int HAPROXY_TIMERS = 5;
constexpr int HAPROXY_STATE_LENGTH = 4;

/* Takes a word, or a value in quotes with any name before it, such as rt="0.1". The quotes stay. */
static struct text cut_word(struct text *rest)
{
    *rest = text_trim(*rest);
    bool is_quoted = false;
    size_t length = 0;
    for (; length < rest->length && (is_quoted || (rest->data[length] != ' ' && rest->data[length] != '\t'));
         length++) {
        is_quoted ^= rest->data[length] == '"';
        length += is_quoted && rest->data[length] == '\\';
    }
    struct text word = text_first(*rest, length);
    *rest = text_skip(*rest, length);
    return word;
}

static struct text unquote(struct text word)
{
    bool is_quoted = word.length >= 2 && word.data[0] == '"' && word.data[word.length - 1] == '"';
    return is_quoted ? text_first(text_skip(word, 1), word.length - 2) : word;
}

#define LONGEST_REQUEST seconds(INT64_C(365) * 86400)

/* People dress a time in quotes, brackets, a unit or a comma. */
static bool read_seconds(struct text word, struct duration *time)
{
    while (word.length && strchr("\"[(", word.data[0]))
        word = text_skip(word, 1);
    while (word.length && strchr("\"]),s", word.data[word.length - 1]))
        word.length--;
    /* nginx writes exactly three decimals, and so does nothing else in a usual line but $msec, which is a date. */
    const size_t fraction = strlen(".000");
    return word.length > fraction && word.data[word.length - fraction] == '.' &&
           duration_parse_decimal(word, seconds(1), time) && duration_less(*time, LONGEST_REQUEST);
}

static bool names_request_time(struct text name)
{
    return text_equal(name, TEXT("rt")) || text_equal(name, TEXT("request_time"));
}

/* A value named as $request_time, or else the first bare time. */
static struct duration find_request_time(struct text rest)
{
    struct duration found = FOREVER, time;
    for (unsigned field = 0; rest.length; field++) {
        struct text word = cut_word(&rest), value = word;
        bool is_quoted = text_starts_with(word, TEXT("\""));
        struct text name = is_quoted ? TEXT("") : text_cut(&value, text_find(word, '=') < word.length ? '=' : ':');
        if (names_request_time(name)) {
            value = value.length ? value : cut_word(&rest);
            if (read_seconds(value, &time) || duration_parse_decimal(unquote(value), seconds(1), &time))
                return time;
        }
        /* The size comes first, and then the referrer and the user agent, which a client chooses. */
        bool is_clients = is_quoted && field <= 2;
        if (!is_clients && !duration_is_finite(found) && read_seconds(word, &time))
            found = time;
    }
    return found;
}

const char *read_nginx_line(struct text rest, struct log_entry *entry)
{
    struct text request = cut_word(&rest);
    uint64_t status;
    if (!text_starts_with(request, TEXT("\"")) || !text_to_number(cut_word(&rest), &status))
        return UNKNOWN_FORMAT;
    read_request_line(unquote(request), entry);
    entry->outcome = entry->path.length ? outcome_of_status(status) : LOG_UNTIMED;
    entry->elapsed = find_request_time(rest);
    return duration_is_finite(entry->elapsed) ? nullptr : "it has no duration; add $request_time to nginx's log_format";
}

/* The first letter says who ended the request: '-' nobody, 's' a server timeout, 'C' the client. */
static enum log_outcome outcome_of_state(struct text state, struct text status)
{
    if (state.data[0] == 's')
        return LOG_EXPIRED;
    if (state.data[0] == 'C')
        return state.data[1] == 'R' || text_equal(status, TEXT("101")) ? LOG_UNTIMED : LOG_ABANDONED;
    uint64_t code;
    return state.data[0] == '-' && text_to_number(status, &code) ? outcome_of_status(code) : LOG_UNTIMED;
}

/* Of TR/Tw/Tc/Tr/Ta, the last: the time from the request's first byte to the response's last. */
static bool read_active_time(struct text timers, struct duration *time)
{
    for (int i = 1; i < HAPROXY_TIMERS; i++)
        text_cut(&timers, '/');
    /* `option logasap` marks a time that ends at the response's head. */
    return duration_parse_decimal(text_skip(timers, text_starts_with(timers, TEXT("+"))), milliseconds(1), time);
}

/* frontend backend/server timers status bytes cookie cookie state connections queues {captures} "request" */
const char *read_haproxy_line(struct text rest, struct log_entry *entry)
{
    if (text_starts_with(rest, TEXT("\"")))
        return UNKNOWN_FORMAT;
    struct text words[8];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = cut_word(&rest);
    struct text timers = words[2], status = words[3], state = words[7];
    if (state.length != HAPROXY_STATE_LENGTH || !read_active_time(timers, &entry->elapsed))
        return UNKNOWN_FORMAT;
    entry->outcome = outcome_of_state(state, status);
    text_cut(&rest, '"');
    read_request_line(text_cut(&rest, '"'), entry);
    return nullptr;
}
