#include <math.h>

#include "catalogue.h"
#include "contest.h"
#include "measure.h"

static double quantile_of_runs(const json_t *runs, const char *figure, double fraction)
{
    struct series series = {};
    for (size_t i = 0; i < json_array_size(runs); i++)
        if (!isnan(figure_get(json_array_get(runs, i), figure)))
            series_add(&series, figure_get(json_array_get(runs, i), figure));
    double quantile = series_quantile(&series, fraction);
    series_clear(&series);
    return quantile;
}

static json_t *median_timeline(const json_t *runs)
{
    json_t *timeline = json_array();
    for (size_t second = 0; second < json_array_size(json_object_get(json_array_get(runs, 0), "timeline")); second++) {
        struct series series = {};
        for (size_t i = 0; i < json_array_size(runs); i++)
            series_add(&series,
                       json_number_value(json_array_get(json_object_get(json_array_get(runs, i), "timeline"), second)));
        json_array_append_new(timeline, json_real(series_quantile(&series, 0.5)));
        series_clear(&series);
    }
    return timeline;
}

static void add_median(json_t *row, const struct measure *measure)
{
    json_t *runs = json_object_get(row, "runs"), *run, *value;
    if (json_array_size(runs) == 0 || json_object_get(row, "failed"))
        return;
    json_t *median = json_object();
    const char *figure;
    size_t index;
    json_array_foreach (runs, index, run)
        json_object_foreach (run, figure, value)
            if (!json_object_get(median, figure))
                figure_set(median, figure, quantile_of_runs(runs, figure, 0.5));
    if (!measure->is_cost)
        json_object_set_new(median, "timeline", median_timeline(runs));
    json_object_set_new(row, "median", median);
    figure_set(row, "least", quantile_of_runs(runs, measure->columns[0].figure, 0));
    figure_set(row, "most", quantile_of_runs(runs, measure->columns[0].figure, 1));
}

static double median_of(const json_t *row, const char *figure)
{
    return figure_get(json_object_get(row, "median"), figure);
}

/* The least among the rows for the same case and window, of one proxy or else of the peers. */
static double least_beside(const json_t *rows, const json_t *row, const char *proxy, const char *figure)
{
    double least = NAN;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *other = json_array_get(rows, i);
        bool counts = proxy ? strcmp(string_of(other, "proxy"), proxy) == 0 : value_is_set(other, "peer");
        if (counts && strcmp(string_of(other, "case"), string_of(row, "case")) == 0 &&
            strcmp(string_of(other, "window"), string_of(row, "window")) == 0)
            least = fmin(least, median_of(other, figure));
    }
    return least;
}

static bool applies_to(const json_t *claim, const json_t *row)
{
    const json_t *cases = json_object_get(claim, "cases");
    bool is_listed = !cases;
    for (size_t i = 0; i < json_array_size(cases); i++)
        is_listed |= json_equal(json_array_get(cases, i), json_object_get(row, "case"));
    return is_listed && strcmp(string_of(row, "proxy"), SUBJECT) == 0 && json_object_get(row, "median");
}

static json_t *judge_claim(json_t *claim, const json_t *row, const json_t *rows)
{
    const char *figure = string_of(claim, "figure");
    double value = median_of(row, figure);
    if (json_object_get(claim, "relative_to"))
        value /= least_beside(rows, row, string_of(claim, "relative_to"), figure);
    bool is_missed = value < figure_get(claim, "at_least") || value > figure_get(claim, "at_most");
    json_t *verdict = json_pack("{ss ss}", "case", string_of(row, "case"), "window", string_of(row, "window"));
    json_object_update(verdict, claim);
    json_object_del(verdict, "cases");
    figure_set(verdict, "value", value);
    if (!isnan(value))
        json_object_set_new(verdict, "holds", json_boolean(!is_missed));
    return verdict;
}

void contest_judge(json_t *result, const json_t *scenario)
{
    const struct measure *measure = measure_named(string_of(scenario, "measure"));
    const char *cost = measure->columns[0].figure;
    json_t *rows = json_object_get(result, "rows"), *verdicts = json_array(), *row, *claim;
    size_t i, j;
    json_array_foreach (rows, i, row)
        add_median(row, measure);
    json_array_foreach (rows, i, row) {
        double best = least_beside(rows, row, nullptr, cost);
        if (measure->is_cost && !value_is_set(row, "peer") && best > 0)
            figure_set(row, "ratio", median_of(row, cost) / best);
        json_array_foreach (json_object_get(scenario, "claims"), j, claim)
            if (applies_to(claim, row))
                json_array_append_new(verdicts, judge_claim(claim, row, rows));
    }
    json_object_set_new(result, "claims", verdicts);
}
