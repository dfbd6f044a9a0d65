#include "measure.h"

const struct measure *measure_named(const char *name)
{
    static const struct measure *const measures[] = {
        &cpu_measure,    &expiry_measure,   &scrape_measure,    &tunnel_measure,
        &memory_measure, &lateness_measure, &departure_measure, &goodput_measure,
    };
    for (size_t i = 0; i < COUNT_OF(measures); i++)
        if (strcmp(measures[i]->name, name) == 0)
            return measures[i];
    return nullptr;
}

static bool watch_for_interruption(const struct traffic *, void *)
{
    return !was_interrupted();
}

bool measure_with_traffic(struct rig *rig, bool (*observe)(struct rig *, struct traffic *, json_t *), json_t *results)
{
    struct words words = {};
    struct traffic traffic = {};
    bool is_planned = rig_start(rig) && rig_client_words(rig, &words) &&
                      (traffic_plan(&traffic, words.items) || rig_fail(rig, "the client's options are wrong"));
    traffic.watch = watch_for_interruption;
    bool is_measured = is_planned && observe(rig, &traffic, results);
    traffic_clear(&traffic);
    words_clear(&words);
    return is_measured;
}

bool measure_send_traffic(struct rig *rig, struct traffic *traffic)
{
    traffic->settings.http2 |= value_is_set(rig->values, "http2");
    traffic->settings.ca = CERTIFICATE_FILE;
    return (traffic_run(traffic) || rig_fail(rig, "the client could not start")) && rig_is_sound(rig);
}
