#include "figures.h"

#include <math.h>
#include <stdlib.h>

void series_add(struct series *series, double number)
{
    buffer_append(&series->numbers, (struct text){(const char *)&number, sizeof number});
    series->is_sorted = false;
}

static int compare_numbers(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

size_t series_count(const struct series *series)
{
    return buffer_length(&series->numbers) / sizeof(double);
}

double series_quantile(struct series *series, double fraction)
{
    double *numbers = (void *)series->numbers.block;
    size_t count = series_count(series);
    if (count == 0)
        return NAN;
    if (!series->is_sorted)
        qsort(numbers, count, sizeof *numbers, compare_numbers);
    series->is_sorted = true;
    double place = fraction * (double)(count - 1), below = numbers[(size_t)place];
    return below + (place - floor(place)) * (numbers[(size_t)ceil(place)] - below);
}

void series_clear(struct series *series)
{
    buffer_clear(&series->numbers);
}

void figure_set(json_t *figures, const char *name, double value)
{
    if (isfinite(value))
        json_object_set_new(figures, name, json_real(value));
}

double figure_get(const json_t *figures, const char *name)
{
    const json_t *figure = json_object_get(figures, name);
    return json_is_number(figure) ? json_number_value(figure) : NAN;
}

static json_t *name_outcomes(const struct traffic *traffic, const size_t counts[static MOST_OUTCOMES])
{
    json_t *outcomes = json_object();
    for (size_t i = 0; i < traffic->outcome_count; i++)
        if (counts[i])
            json_object_set_new(outcomes, traffic->outcomes[i], json_integer((json_int_t)counts[i]));
    return outcomes;
}

json_t *traffic_figures(const struct traffic *traffic, struct window window)
{
    struct series latency = {}, lag = {};
    size_t requests = 0, counts[MOST_OUTCOMES] = {};
    for (const struct sample *sample = traffic->samples; sample < traffic->samples + traffic->started; sample++) {
        if (!window_holds(window, sample->scheduled))
            continue;
        requests++;
        counts[sample->outcome]++;
        series_add(&lag, in_ms(sample->started) - in_ms(sample->scheduled));
        if (sample->outcome == OUTCOME_GOOD)
            series_add(&latency, in_ms(sample->finished) - in_ms(sample->scheduled));
    }
    double length = in_seconds(duration_subtract(window.to, window.from)), good = (double)counts[OUTCOME_GOOD];
    json_t *figures =
        json_pack("{sI so}", "requests", (json_int_t)requests, "outcomes", name_outcomes(traffic, counts));
    figure_set(figures, "offered", (double)requests / length);
    figure_set(figures, "goodput", good / length);
    figure_set(figures, "good_percent", 100 * good / (double)requests);
    figure_set(figures, "p50_ms", series_quantile(&latency, 0.5));
    figure_set(figures, "p90_ms", series_quantile(&latency, 0.9));
    figure_set(figures, "p99_ms", series_quantile(&latency, 0.99));
    figure_set(figures, "max_ms", series_quantile(&latency, 1));
    figure_set(figures, "lag_p50_ms", series_quantile(&lag, 0.5));
    figure_set(figures, "lag_p99_ms", series_quantile(&lag, 0.99));
    figure_set(figures, "lag_max_ms", series_quantile(&lag, 1));
    series_clear(&latency);
    series_clear(&lag);
    return figures;
}

json_t *traffic_timeline(const struct traffic *traffic, struct duration length)
{
    json_t *timeline = json_array();
    while (duration_less(seconds((int64_t)json_array_size(timeline)), length))
        json_array_append_new(timeline, json_integer(0));
    for (const struct sample *sample = traffic->samples; sample < traffic->samples + traffic->started; sample++) {
        json_t *second = json_array_get(timeline, (size_t)(sample->finished.ns / NS_PER_SECOND));
        if (second && sample->outcome == OUTCOME_GOOD)
            json_integer_set(second, json_integer_value(second) + 1);
    }
    return timeline;
}

void print_json(FILE *out, const json_t *json)
{
    json_dumpf(json, out, JSON_STYLE);
    fputc('\n', out);
}
