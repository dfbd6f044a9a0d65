#include "curfew/base/time.h"

#include <stdio.h>
#include <time.h>

#include "curfew/base/macros.h"

static const struct {
    struct text name;
    struct duration size;
} units[] = {
    {TEXT_INIT("ns"), {1}},
    {TEXT_INIT("us"), {NS_PER_US}},
    {TEXT_INIT("µs"), {NS_PER_US}},
    {TEXT_INIT("ms"), {NS_PER_MS}},
    {TEXT_INIT("s"), {NS_PER_SECOND}},
    {TEXT_INIT("m"), {60 * NS_PER_SECOND}},
    {TEXT_INIT("h"), {3600 * NS_PER_SECOND}},
    {TEXT_INIT("d"), {86400 * NS_PER_SECOND}},
};

bool duration_parse_decimal(struct text text, struct duration unit, struct duration *duration)
{
    struct text whole = text_cut_digits(&text);
    struct text fraction = TEXT("");
    if (text_starts_with(text, TEXT("."))) {
        text = text_skip(text, 1);
        fraction = text_cut_digits(&text);
    }
    if (text.length || whole.length + fraction.length == 0)
        return false;

    uint64_t count = 0;
    text_to_number(whole, &count);
    if (count >= (uint64_t)(LONGEST_DURATION.ns / unit.ns)) {
        *duration = LONGEST_DURATION;
        return true;
    }
    /* Integers throughout, since 0.29 * 1000 is 289.99 in floating point. */
    int64_t part = 0;
    for (size_t i = fraction.length; i-- > 0;)
        part = (part + (fraction.data[i] - '0') * unit.ns) / 10;
    duration->ns = (int64_t)count * unit.ns + part;
    return true;
}

static struct text cut_run(struct text *rest, bool numeric)
{
    size_t length = 0;
    while (length < rest->length && (ascii_is_digit(rest->data[length]) || rest->data[length] == '.') == numeric)
        length++;
    struct text run = text_first(*rest, length);
    *rest = text_skip(*rest, length);
    return run;
}

static bool cut_term(struct text *rest, struct duration *term)
{
    struct text number = cut_run(rest, true);
    struct text unit = text_trim(cut_run(rest, false));
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (text_equal(unit, units[i].name))
            return duration_parse_decimal(number, units[i].size, term);
    return false;
}

bool duration_parse(struct text text, struct duration *duration)
{
    struct duration total = {};
    text = text_trim(text);
    do {
        struct duration term;
        if (!cut_term(&text, &term))
            return false;
        total = duration_min(duration_add(total, term), LONGEST_DURATION);
    } while (text.length);
    *duration = total;
    return true;
}

struct duration_string duration_format(struct duration duration)
{
    const int64_t minute = 60 * NS_PER_SECOND, hour = 60 * minute;
    struct duration_string result = {"none"};
    if (!duration_is_finite(duration))
        return result;
    if (duration.ns < NS_PER_SECOND)
        snprintf(result.string, sizeof result.string, "%.9gms", (double)duration.ns / NS_PER_MS);
    else if (duration.ns % hour == 0)
        snprintf(result.string, sizeof result.string, "%lldh", (long long)(duration.ns / hour));
    else if (duration.ns % minute == 0)
        snprintf(result.string, sizeof result.string, "%lldm", (long long)(duration.ns / minute));
    else
        snprintf(result.string, sizeof result.string, "%.13gs", (double)duration.ns / NS_PER_SECOND);
    return result;
}

static int64_t read_clock(clockid_t id)
{
    struct timespec time;
    clock_gettime(id, &time);
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static struct instant system_now(const struct clock *)
{
    return (struct instant){read_clock(CLOCK_MONOTONIC)};
}

static struct wall_time system_wall(const struct clock *)
{
    return (struct wall_time){read_clock(CLOCK_REALTIME)};
}

const struct clock system_clock = {.now = system_now, .wall = system_wall};
