#include <math.h>
#include <stdlib.h>

#include "behaviour.h"
#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "curfew/http/field.h"
#include "traffic.h"

static bool parse_rate(struct text text, void *value)
{
    return parse_decimal(text, value);
}

static bool parse_mix(struct text text, void *value)
{
    struct deadline_mix *mix = value;
    double total = 0;
    for (mix->count = 0; text.length && mix->count < COUNT_OF(mix->items); mix->count++) {
        struct chance *item = &mix->items[mix->count];
        struct text part = text_trim(text_cut(&text, ','));
        item->share = 1;
        if (!duration_parse(part, &item->time) && !chance_type.parse(part, item))
            return false;
        total += item->share;
    }
    for (size_t i = 0; i < mix->count && total > 0; i++)
        mix->items[i].share /= total;
    return total > 0 && text.length == 0;
}

static bool parse_header(struct text text, void *value)
{
    struct text rest = text, name = text_cut(&rest, ':');
    return name.length < text.length && text_is_token(name) && text_is_field_value(rest) &&
           list_type.parse(text, value);
}

static bool parse_method(struct text text, void *value)
{
    return text_is_token(text) && string_type.parse(text, value);
}

static bool parse_url(struct text text, void *value)
{
    return !*(const char **)value && string_type.parse(text, value);
}

static bool start_phase(struct text text, void *value)
{
    struct traffic_settings *settings = value;
    struct traffic_phase before = settings->draft;
    settings->draft.burst = 0;
    settings->phases[settings->phase_count++] = before;
    return settings->phase_count < COUNT_OF(settings->phases) && duration_parse(text, &settings->draft.start) &&
           duration_less(before.start, settings->draft.start);
}

static const struct value_type rate_type = {parse_rate, "a number of requests a second"};
static const struct value_type mix_type = {parse_mix, "up to 8 durations, such as 200ms or 70%:200ms,30%:2s"};
static const struct value_type header_type = {parse_header, "\"Name: value\", 64 times at most"};
static const struct value_type method_type = {parse_method, "a method, such as POST"};
static const struct value_type url_type = {parse_url, "one URL"};
static const struct value_type phase_type = {start_phase, "a duration that is longer each time, 31 times at most"};

static const struct setting table[] = {
    {"", &url_type, offsetof(struct traffic_settings, url)},
    {"rate", &rate_type, offsetof(struct traffic_settings, draft.rate)},
    {"burst", &count_type, offsetof(struct traffic_settings, draft.burst)},
    {"after", &phase_type, 0},
    {"duration", &time_type, offsetof(struct traffic_settings, duration)},
    {"steady", &switch_type, offsetof(struct traffic_settings, steady)},
    {"deadline", &mix_type, offsetof(struct traffic_settings, deadlines)},
    {"hide-deadline", &switch_type, offsetof(struct traffic_settings, hides_deadline)},
    {"leave", &chance_type, offsetof(struct traffic_settings, leaving)},
    {"http2", &switch_type, offsetof(struct traffic_settings, http2)},
    {"ca", &string_type, offsetof(struct traffic_settings, ca)},
    {"method", &method_type, offsetof(struct traffic_settings, method)},
    {"header", &header_type, offsetof(struct traffic_settings, headers)},
    {"body-size", &size_type, offsetof(struct traffic_settings, body_size)},
    {"seed", &count_type, offsetof(struct traffic_settings, seed)},
    {"json", &switch_type, offsetof(struct traffic_settings, json)},
    {},
};

static struct duration draw_deadline(const struct deadline_mix *mix, struct random *random)
{
    double place = random_fraction(random);
    size_t i = 0;
    while (i + 1 < mix->count && place >= mix->items[i].share)
        place -= mix->items[i++].share;
    return mix->items[i].time;
}

/* With no array yet, it only counts. */
static void add_arrival(struct traffic *traffic, double at_seconds, struct random *random)
{
    struct sample sample = {.scheduled = {(int64_t)(at_seconds * NS_PER_SECOND)}};
    sample.deadline = draw_deadline(&traffic->settings.deadlines, random);
    sample.leaves = happens(traffic->settings.leaving.share, random);
    if (traffic->samples)
        traffic->samples[traffic->count] = sample;
    traffic->count++;
}

static void plan_phase(struct traffic *traffic, const struct traffic_phase *phase, struct duration end,
                       struct random *random)
{
    for (uint64_t i = 0; i < phase->burst && traffic->count <= MOST_REQUESTS; i++)
        add_arrival(traffic, in_seconds(phase->start), random);
    double expected = phase->rate * in_seconds(duration_subtract(end, phase->start));
    double gaps = traffic->settings.steady ? 0 : draw_exponential(random);
    while (gaps < expected && traffic->count <= MOST_REQUESTS) {
        add_arrival(traffic, in_seconds(phase->start) + gaps / phase->rate, random);
        gaps += traffic->settings.steady ? 1 : draw_exponential(random);
    }
}

static void plan_arrivals(struct traffic *traffic, struct random random)
{
    const struct traffic_settings *settings = &traffic->settings;
    traffic->count = 0;
    for (size_t i = 0; i < settings->phase_count; i++) {
        struct duration end = i + 1 < settings->phase_count ? settings->phases[i + 1].start : settings->duration;
        plan_phase(traffic, &settings->phases[i], end, &random);
    }
}

static const char *plan(struct traffic *traffic)
{
    struct traffic_settings *settings = &traffic->settings;
    if (!settings->url)
        return "give a URL";
    if (!duration_less(settings->draft.start, settings->duration))
        return "--duration must be longer than zero, and than any --after";
    if (duration_less(seconds(24 * 60 * 60), settings->duration))
        return "--duration is at most 24h";
    settings->phases[settings->phase_count++] = settings->draft;
    struct random random = settings->seed ? (struct random){settings->seed} : random_from_system();
    plan_arrivals(traffic, random);
    if (traffic->count > MOST_REQUESTS)
        return "a run is at most 10 million requests; lower --rate or --duration";
    traffic->samples = allocate_zeroed(traffic->count + 1, sizeof *traffic->samples);
    plan_arrivals(traffic, random);
    return nullptr;
}

bool traffic_plan(struct traffic *traffic, char **words)
{
    *traffic = (struct traffic){
        .settings = {.draft.rate = 100, .duration = seconds(10), .deadlines = {{{1, seconds(5)}}, 1}},
        .outcomes = {[OUTCOME_PENDING] = "unfinished", [OUTCOME_GOOD] = "ok"},
        .outcome_count = OUTCOME_GOOD + 1,
    };
    if (!settings_read(words, &(struct setting_group){table, &traffic->settings}, 1))
        return false;
    const char *problem = plan(traffic);
    if (problem)
        diagnose("%s", problem);
    return !problem;
}

void traffic_clear(struct traffic *traffic)
{
    free(traffic->samples);
}
