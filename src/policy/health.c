#include "curfew/policy/health.h"

constexpr int DEMERITS_TO_EJECT = 5; /* five errors in a row, or three silences or failed connections */
constexpr int MOST_DOUBLINGS = 4;
constexpr int FAILED_PROBES_TO_GO_DOWN = 2;
constexpr int USUAL_TIMES_FOR_FAIR = 4;

#define FIRST_EJECTION seconds(1)
#define SHORTEST_FAIR_WAIT milliseconds(100)

bool health_wait_was_fair(struct duration waited, struct duration limit, struct duration usual)
{
    if (waited.ns >= limit.ns / 2)
        return true;
    return usual.ns > 0 && waited.ns / USUAL_TIMES_FOR_FAIR >= usual.ns && !duration_less(waited, SHORTEST_FAIR_WAIT);
}

struct duration health_update_usual(struct duration usual, struct duration latency)
{
    int64_t gap = latency.ns - usual.ns;
    return (struct duration){usual.ns == 0 ? latency.ns + 1 : usual.ns + gap / (gap > 0 ? 4 : 64)};
}

/* One slow answer says little, so a sample counts only as far as the one before it agrees. */
static void record_latency(struct standing *server, struct duration sample)
{
    struct duration agreed = duration_min(sample, server->last_sample);
    server->last_sample = sample;
    int64_t gap = agreed.ns - server->latency.ns;
    server->latency.ns += server->latency.ns == 0 ? gap : gap / (gap > 0 ? 4 : 2);
}

static enum health_change record_success(struct standing *server, struct duration elapsed, struct instant now)
{
    server->failure_rate -= server->failure_rate / 8;
    if (server->failure_rate < 0.001) {
        server->failure_rate = 0;
        server->ejections = 0;
    }
    /* An answer to a request from before the ejection proves nothing about the present. */
    bool regained = server->ejected && instant_reached(server->trial_at, now);
    if (regained) {
        server->ejected = false;
        server->latency = server->last_sample = seconds(0);
    }
    server->demerits = 0;
    record_latency(server, elapsed);
    return regained ? HEALTH_REGAINED : HEALTH_UNCHANGED;
}

/* When all are failing the fault is not this server's, and the rest must be left able to bear the load. */
static bool others_can_cover(struct standings all, enum evidence evidence)
{
    size_t sound = 0, ejected = 0;
    for (size_t i = 0; i < all.count; i++) {
        const struct standing *server = all.items[i];
        ejected += server->ejected;
        sound += !server->ejected && !server->down && server->demerits == 0;
    }
    return sound > 0 && (evidence == EVIDENCE_UNREACHABLE || 2 * ejected < all.count);
}

static void eject(struct standing *server, struct instant now)
{
    unsigned doublings = server->ejections < MOST_DOUBLINGS ? server->ejections++ : MOST_DOUBLINGS;
    server->ejected = true;
    server->trial_at = instant_add(now, (struct duration){FIRST_EJECTION.ns << doublings});
}

enum health_change health_record(struct standings all, struct standing *server, enum evidence evidence,
                                 struct duration elapsed, struct instant now)
{
    if (evidence == EVIDENCE_NONE)
        return HEALTH_UNCHANGED;
    if (evidence == EVIDENCE_ANSWERED)
        return record_success(server, elapsed, now);

    server->failure_rate += (1 - server->failure_rate) / 8;
    if (evidence == EVIDENCE_DECLINED)
        return HEALTH_UNCHANGED;
    if (server->demerits < DEMERITS_TO_EJECT)
        server->demerits += evidence == EVIDENCE_ERROR ? 1 : 2;
    if (evidence == EVIDENCE_SILENT)
        record_latency(server, elapsed);
    if (server->ejected) {
        if (instant_reached(server->trial_at, now))
            eject(server, now);
        return HEALTH_UNCHANGED;
    }
    if (server->demerits < DEMERITS_TO_EJECT || !others_can_cover(all, evidence))
        return HEALTH_UNCHANGED;
    eject(server, now);
    return HEALTH_LOST;
}

enum health_change health_record_probe(struct standing *server, bool passed)
{
    bool was_down = server->down;
    server->failed_probes = passed ? 0 : server->failed_probes + !was_down;
    server->down = server->failed_probes >= FAILED_PROBES_TO_GO_DOWN;
    if (server->down == was_down)
        return HEALTH_UNCHANGED;
    /* The probe has seen it come back, so it need not sit out an ejection from the same outage. */
    if (!server->down)
        server->trial_at = (struct instant){};
    return server->down ? HEALTH_LOST : HEALTH_REGAINED;
}
