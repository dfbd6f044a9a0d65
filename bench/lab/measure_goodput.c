/* What clients get, and what it costs the upstreams, under open-loop load. */
#include <math.h>

#include "measure.h"

struct upstream_use {
    double requests, deliveries, to_first, most_deliveries;
    double worked, useful;
};

/* Deliveries count where their request was due. Work counts where it was done, which may be much later. */
static void add_request(struct upstream_use *use, const struct rig *rig, const struct traffic *traffic, size_t index,
                        struct window window)
{
    const struct sample *sample = &traffic->samples[index];
    double deliveries = 0, useful = 0;
    for (size_t i = 0; i < rig->upstream_count; i++) {
        const struct ledger_entry *entry = &rig->upstreams[i].tally->ledger[index];
        deliveries += entry->deliveries;
        if (window_holds(window, time_since(traffic->start, entry->last_worked))) {
            use->worked += in_ms(entry->worked);
            useful = fmax(useful, in_ms(entry->on_answer));
        }
    }
    if (sample->outcome == OUTCOME_GOOD)
        use->useful += useful;
    if (!window_holds(window, sample->scheduled))
        return;
    use->requests++;
    use->deliveries += deliveries;
    use->most_deliveries = fmax(use->most_deliveries, deliveries);
    use->to_first += rig->upstreams[0].tally->ledger[index].deliveries;
}

/* An upstream cannot tell that the proxy which took its answer had nobody left to give it to, but the client can. */
static void add_upstream_figures(json_t *figures, const struct rig *rig, const struct traffic *traffic,
                                 struct window window)
{
    struct upstream_use use = {};
    for (size_t i = 0; i < traffic->count; i++)
        add_request(&use, rig, traffic, i, window);
    figure_set(figures, "wasted_percent", 100 * (use.worked - use.useful) / use.worked);
    figure_set(figures, "deliveries", use.deliveries / use.requests);
    figure_set(figures, "most_deliveries", use.most_deliveries);
    if (rig->upstream_count > 1)
        figure_set(figures, "first_server_percent", 100 * use.to_first / use.deliveries);
}

static json_t *window_figures(const struct rig *rig, const struct traffic *traffic, const json_t *description)
{
    struct window window = {.to = traffic->settings.duration};
    if (json_object_get(description, "from"))
        window.from.ns = (int64_t)(figure_get(description, "from") * NS_PER_SECOND);
    if (json_object_get(description, "to"))
        window.to.ns = (int64_t)(figure_get(description, "to") * NS_PER_SECOND);
    json_t *figures = traffic_figures(traffic, window);
    figure_set(figures, "capacity_percent", 100 * figure_get(figures, "goodput") / figure_get(description, "capacity"));
    add_upstream_figures(figures, rig, traffic, window);
    json_object_set_new(figures, "timeline", traffic_timeline(traffic, traffic->settings.duration));
    return figures;
}

static bool observe(struct rig *rig, struct traffic *traffic, json_t *results)
{
    traffic->settings.is_numbered = true;
    if (!measure_send_traffic(rig, traffic))
        return false;
    if (traffic->count && rig->upstreams[0].tally->requests == 0)
        return rig_fail(rig, "no request reached the upstream; clients got \"%s\"",
                        traffic->outcomes[traffic->samples[0].outcome]);
    size_t index;
    json_t *window;
    json_array_foreach (json_object_get(rig->scenario, "windows"), index, window)
        json_array_append_new(results, window_figures(rig, traffic, window));
    return true;
}

static bool measure_goodput(struct rig *rig, json_t *results)
{
    return measure_with_traffic(rig, observe, results);
}

const struct measure goodput_measure = {
    "goodput",
    measure_goodput,
    .is_cost = false,
    {
        {"goodput", "good/s", 0},
        {"capacity_percent", "% of capacity", 1},
        {"good_percent", "% good", 1},
        {"p50_ms", "p50 ms", 1},
        {"p99_ms", "p99 ms", 1},
        {"wasted_percent", "% wasted", 1},
        {"deliveries", "deliveries", 2},
        {"most_deliveries", "most", 0},
        {"first_server_percent", "% to first", 1},
        {"lag_p99_ms", "lag ms", 1},
    },
};
