/* What a proxy does with requests whose upstream does not answer. */
#include "measure.h"

constexpr int SETTLING_WATCHES = 3;

struct memory_watch {
    const struct rig *rig;
    struct family proxy;
    unsigned watches_when_full;
    uint64_t resident;
};

static bool watch_memory(const struct traffic *traffic, void *context)
{
    struct memory_watch *watch = context;
    if (watch->rig->upstreams[0].tally->open == traffic->count && ++watch->watches_when_full == SETTLING_WATCHES)
        watch->resident = family_resident_bytes(&watch->proxy);
    return !watch->resident && traffic->finished == 0 && !was_interrupted();
}

static const char *latest_outcome(const struct traffic *traffic)
{
    return traffic->outcomes[traffic->outcome_count - 1];
}

static bool weigh(struct rig *rig, struct traffic *traffic, json_t *results)
{
    struct memory_watch watch = {rig, .proxy = family_of(rig->hops[rig->hop_count - 1])};
    double before = (double)family_resident_bytes(&watch.proxy);
    traffic->watch = watch_memory;
    traffic->context = &watch;
    if (!measure_send_traffic(rig, traffic))
        return false;
    if (!watch.resident)
        return rig_fail(rig, "a request ended (%s) when %zu of %zu had reached the upstream", latest_outcome(traffic),
                        (size_t)rig->upstreams[0].tally->requests, traffic->count);
    json_t *figures = json_object();
    figure_set(figures, "kib_each", ((double)watch.resident - before) / 1024 / (double)traffic->count);
    figure_set(figures, "idle_mib", before / (1 << 20));
    figure_set(figures, "full_mib", (double)watch.resident / (1 << 20));
    return json_array_append_new(results, figures) == 0;
}

static bool measure_memory(struct rig *rig, json_t *results)
{
    return measure_with_traffic(rig, weigh, results);
}

/* `sent` is read before the write and `finished` after the read, so nothing that is on time can look early. */
static bool time_expiries(struct rig *rig, struct traffic *traffic, json_t *results)
{
    if (!measure_send_traffic(rig, traffic))
        return false;
    struct series lateness = {};
    size_t early = 0;
    for (const struct sample *sample = traffic->samples; sample < traffic->samples + traffic->count; sample++) {
        double late = in_ms(sample->finished) - in_ms(sample->sent) - figure_get(rig->values, "budget_ms");
        series_add(&lateness, late);
        early += late < 0;
        if (sample->status != 504)
            rig_fail(rig, "a request ended with \"%s\" and not with a 504", traffic->outcomes[sample->outcome]);
    }
    json_t *figures = json_pack("{sI}", "early", (json_int_t)early);
    figure_set(figures, "late_min_ms", series_quantile(&lateness, 0));
    figure_set(figures, "late_p50_ms", series_quantile(&lateness, 0.5));
    figure_set(figures, "late_p90_ms", series_quantile(&lateness, 0.9));
    figure_set(figures, "late_p99_ms", series_quantile(&lateness, 0.99));
    json_array_append_new(results, figures);
    series_clear(&lateness);
    return buffer_is_empty(&rig->problem);
}

static bool measure_lateness(struct rig *rig, json_t *results)
{
    return measure_with_traffic(rig, time_expiries, results);
}

const struct measure memory_measure = {
    "memory",
    measure_memory,
    .is_cost = true,
    {{"kib_each", "KiB each", 2}, {"idle_mib", "idle MiB", 1}, {"full_mib", "full MiB", 1}},
};

const struct measure lateness_measure = {
    "lateness",
    measure_lateness,
    .is_cost = true,
    {{"late_p99_ms", "p99 ms", 2},
     {"late_p90_ms", "p90 ms", 2},
     {"late_p50_ms", "p50 ms", 2},
     {"late_min_ms", "least ms", 2},
     {"early", "early", 0}},
};
