#include "behaviour.h"

#include <math.h>

/* Of the underlying normal distribution. It puts the 99th percentile at 3.2 times the median. */
constexpr double LOGNORMAL_SIGMA = 0.5;

static bool parse_distribution(struct text text, void *value)
{
    static const char *const names[SHAPE_COUNT] = {"fixed", "uniform", "exponential", "lognormal"};
    struct distribution *distribution = value;
    struct text shape = text_find(text, ':') < text.length ? text_cut(&text, ':') : TEXT("fixed");
    for (distribution->shape = 0; distribution->shape < SHAPE_COUNT; distribution->shape++)
        if (text_equal(shape, text_from_string(names[distribution->shape])))
            return duration_parse(text, &distribution->mean);
    return false;
}

static bool parse_status(struct text text, void *value)
{
    uint64_t status = 0;
    text_to_number(text, &status);
    *(unsigned *)value = (unsigned)status;
    return status >= 200 && status <= 599;
}

static const struct value_type distribution_type = {
    parse_distribution, "a duration such as 20ms, which may follow uniform:, exponential: or lognormal:"};
static const struct value_type status_type = {parse_status, "a status from 200 to 599"};

const struct setting behaviour_settings[] = {
    {"delay", &distribution_type, offsetof(struct behaviour, delay)},
    {"tail", &chance_type, offsetof(struct behaviour, tail)},
    {"hangs", &share_type, offsetof(struct behaviour, hangs)},
    {"drops", &share_type, offsetof(struct behaviour, drops)},
    {"errors", &share_type, offsetof(struct behaviour, errors)},
    {"status", &status_type, offsetof(struct behaviour, status)},
    {"error-status", &status_type, offsetof(struct behaviour, error_status)},
    {"size", &size_type, offsetof(struct behaviour, size)},
    {"pieces", &count_type, offsetof(struct behaviour, pieces)},
    {"pause", &time_type, offsetof(struct behaviour, pause)},
    {},
};

/* A '%' that starts no escape stands for itself, so that "tail=2%:1s" may be typed as it is. */
static struct text decode(struct text text, char *storage, size_t size)
{
    size_t length = 0;
    while (text.length && length < size) {
        bool is_escape = text.length >= 3 && text.data[0] == '%' && ascii_hex_value(text.data[1]) >= 0 &&
                         ascii_hex_value(text.data[2]) >= 0;
        storage[length++] =
            (char)(is_escape ? ascii_hex_value(text.data[1]) * 16 + ascii_hex_value(text.data[2]) : text.data[0]);
        text = text_skip(text, is_escape ? 3 : 1);
    }
    return (struct text){storage, text.length ? 0 : length};
}

const struct setting *behaviour_override(struct behaviour *behaviour, struct text query)
{
    while (query.length) {
        char storage[64];
        struct text value = text_cut(&query, '&');
        const struct setting *setting = setting_find(behaviour_settings, text_cut(&value, '='));
        if (setting && !setting_parse(setting, decode(value, storage, sizeof storage), behaviour))
            return setting;
    }
    return nullptr;
}

double draw_exponential(struct random *random)
{
    return -log(1 - random_fraction(random));
}

/* Each shape has a mean of one. */
static double draw_factor(struct distribution distribution, struct random *random)
{
    switch (distribution.shape) {
    case SHAPE_UNIFORM:
        return 2 * random_fraction(random);
    case SHAPE_EXPONENTIAL:
        return draw_exponential(random);
    case SHAPE_LOGNORMAL: {
        double radius = sqrt(2 * draw_exponential(random)); /* Box and Muller's transform */
        double normal = radius * cos(2 * M_PI * random_fraction(random));
        return exp(LOGNORMAL_SIGMA * normal - LOGNORMAL_SIGMA * LOGNORMAL_SIGMA / 2);
    }
    default:
        return 1;
    }
}

struct duration distribution_draw(struct distribution distribution, struct random *random)
{
    double ns = (double)distribution.mean.ns * draw_factor(distribution, random);
    return (struct duration){(int64_t)fmin(ns, (double)LONGEST_DURATION.ns)};
}
