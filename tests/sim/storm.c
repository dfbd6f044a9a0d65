#include "storm.h"

#include <stdio.h>

#include "../../src/proxy/exchange.h"
#include "wire.h"

/* Over four minutes, and a multiple of every grain. */
#define LONGER_THAN_ANY_LIMIT ((struct duration){INT64_C(1) << 38})

static bool is_narrating;

#define NARRATE(...) (is_narrating ? (void)printf(__VA_ARGS__) : (void)0)

static double ms_of(const struct storm *storm, struct instant moment)
{
    struct instant start = world_call(storm->world, 0)->began_at;
    return has_happened(moment) ? (double)(moment.ns - start.ns) / NS_PER_MS : -1;
}

static struct list *pick_node(struct storm *storm, struct list *list)
{
    struct list *chosen = nullptr;
    size_t seen = 0;
    LIST_FOR_EACH (node, list)
        if (random_below(storm->random, ++seen) == 0)
            chosen = node;
    return chosen;
}

/* The scripted side of some open connection, or nullptr. */
static struct speaker *pick_speaker(struct storm *storm)
{
    struct list *node = pick_node(storm, &storm->world->ends);
    struct wire_end *end = node ? CONTAINER_OF(node, struct wire_end, node) : nullptr;
    end = end && !end->is_scripted ? end->other : end;
    if (!end)
        return nullptr;
    struct speaker *speaker = CONTAINER_OF(end->transport.owner, struct speaker, task);
    if (!speaker->welcome)
        storm_mark_disturbed(speaker);
    return speaker;
}

static void client_leaves(struct storm *storm)
{
    struct call *call = world_call(storm->world, random_below(storm->random, world_call_count(storm->world)));
    storm_mark_disturbed(call->request.connection);
    if (storm_chance(storm, 50))
        conversation_break_off(&call->conversation, THEN_CANCEL);
    else
        speaker_close(call->request.connection, storm_chance(storm, 50));
}

/* The loop stalls, and comes back just as some deadline passes. */
static void deadline_passes(struct storm *storm)
{
    struct world *world = storm->world;
    struct list *node = pick_node(storm, &storm->hop->proxy.exchanges);
    if (!node)
        return;
    int64_t grain = world->weather.grain.ns;
    struct instant deadline = {(CONTAINER_OF(node, struct exchange, node)->deadline.ns + grain - 1) & -grain};
    storm->stalls[storm->stall_count].from = world->now;
    storm->stalls[storm->stall_count++].to = world->now = instant_max(world->now, deadline);
    scheduler_read_clock(&world->scheduler);
}

static void connection_resets(struct storm *storm)
{
    struct speaker *speaker = pick_speaker(storm);
    if (speaker)
        wire_sever(wire_end_of(speaker->transport));
}

static void peer_goes_away(struct storm *storm)
{
    struct speaker *speaker = pick_speaker(storm);
    if (speaker)
        speaker_go_away(speaker);
}

static void peer_stops_reading(struct storm *storm)
{
    struct speaker *speaker = pick_speaker(storm);
    storm->has_deafened = true;
    if (speaker)
        speaker_stop_reading(speaker, storm_plan_delay(storm));
}

static void peer_stops_in_mid_write(struct storm *storm)
{
    struct speaker *speaker = pick_speaker(storm);
    storm->has_deafened = true;
    if (speaker)
        wire_ration(speaker->transport, random_below(storm->random, 200));
}

static void listener_changes(struct storm *storm)
{
    struct origin *origin = storm->origins[random_below(storm->random, STORM_ORIGINS)];
    origin->listener.state = STORM_PICK(storm, int, LISTENER_ACCEPTS, LISTENER_REFUSES, LISTENER_IGNORES);
}

static void configure(struct storm *storm)
{
    struct buffer yaml = {};
    storm_plan_config(storm, &yaml);
    NARRATE("%s", yaml.block);
    storm->has_reloaded = storm->hop != nullptr;
    if (storm->has_reloaded)
        hop_reload(storm->hop, "%s", yaml.block);
    else
        storm->hop = hop_new(storm->world, "%s", yaml.block);
    buffer_clear(&yaml);
}

static void drain_begins(struct storm *storm)
{
    service_drain(&storm->hop->service);
}

static void maybe_inject_fault(struct world *world)
{
    static const struct {
        const char *name;
        void (*inject)(struct storm *storm);
    } faults[] = {
        {"a client leaves", client_leaves},
        {"a deadline passes", deadline_passes},
        {"a connection resets", connection_resets},
        {"a peer goes away", peer_goes_away},
        {"a peer stops reading", peer_stops_reading},
        {"a peer stops in mid-write", peer_stops_in_mid_write},
        {"a listener changes", listener_changes},
        {"a reload", configure},
        {"a drain begins", drain_begins},
    };
    struct storm *storm = world->context;
    if (storm->faults == STORM_MOST_FAULTS || random_below(storm->random, storm->turns_per_fault) != 0)
        return;
    size_t choice = random_below(storm->random, COUNT_OF(faults));
    NARRATE("%9.3f %s\n", ms_of(storm, world->now), faults[choice].name);
    storm->faults++;
    faults[choice].inject(storm);
}

static void note_route(struct hop *hop, const struct exchange_record *record)
{
    struct storm *storm = hop->world->context;
    struct call *call = hop_find_call(hop, record->request);
    if (!call || !record->route)
        return;
    struct dossier *dossier = &storm->dossiers[call->number];
    dossier->was_routed = true;
    dossier->route = *record->route->config;
    dossier->upstream = *dossier->route.upstream;
}

/* Sharing a busy connection pipelines in HTTP/1 and multiplexes in HTTP/2. */
static void start_call(struct storm *storm)
{
    size_t count = world_call_count(storm->world);
    struct request request = storm_plan_request(storm, &storm->dossiers[count]);
    struct call *neighbour = world_call(storm->world, random_below(storm->random, 2 * count));
    struct speaker *shared = neighbour ? neighbour->request.connection : nullptr;
    if (shared && shared->transport && !shared->is_leaving && !shared->closes_when_flushed) {
        request.connection = shared;
        request.protocol = neighbour->request.protocol;
    }
    struct call *call = call_start(storm->world, request);
    if (request.patience.ns || request.ending > THEN_STALL)
        storm_mark_disturbed(call->request.connection);
}

static void narrate_delivery(const struct storm *storm, const struct delivery *delivery)
{
    const struct message *heard = delivery_request(delivery);
    const struct reaction *answer = &delivery->answer;
    printf("    delivery %zu to %u in HTTP/%d%s: offered %.3f, told %jd, whole %.3f, answered %.3f with %u "
           "(%zu bytes, framing %d, ending %d), cut %.3f\n",
           delivery->number, delivery->origin->listener.port, delivery->origin->protocol + 1,
           delivery->was_refused ? ", refused" : "", ms_of(storm, heard->offered_at), (intmax_t)delivery_told(delivery),
           ms_of(storm, heard->complete_at), ms_of(storm, delivery->answered_at), answer->status, answer->body.size,
           answer->body.framing, answer->ending, ms_of(storm, delivery->conversation.cut_at));
}

static void narrate_call(const struct storm *storm, const struct call *call)
{
    const struct request *request = &call->request;
    const struct exchange_record *record = &call->record;
    const struct message *heard = call_response(call);
    printf("call %zu at %.3f in HTTP/%d on %p: %s %s (%zu bytes, ending %d)\n%s", call->number,
           ms_of(storm, call->began_at), request->protocol + 1, (void *)request->connection, request->method,
           request->path, request->body.size, request->ending, request->fields);
    if (call->records)
        printf("    recorded %u %.*s in %.*s (%s), %.3f to %.3f\n", record->status,
               TEXT_ARGUMENTS(reason_info(record->outcome.reason)->label),
               TEXT_ARGUMENTS(phase_label(record->outcome.phase)), record->outcome.detail ? record->outcome.detail : "",
               ms_of(storm, record->began), ms_of(storm, instant_add(record->began, record->elapsed)));
    printf("    heard %u (%zu bytes): offered %.3f, whole %.3f, cut %.3f\n", heard->status, buffer_length(&heard->body),
           ms_of(storm, heard->offered_at), ms_of(storm, heard->complete_at), ms_of(storm, call->conversation.cut_at));
    for (const struct delivery *delivery = call->deliveries; delivery; delivery = delivery->earlier)
        narrate_delivery(storm, delivery);
}

static void set_stage(struct storm *storm)
{
    struct world *world = storm->world;
    struct weather *weather = &world->weather;
    world->context = storm;
    *weather = storm_plan_weather(storm);
    NARRATE("latency %s, jitter %s, grain %s, capacity %zu, %u%% split\n", duration_format(weather->latency).string,
            duration_format(weather->jitter).string, duration_format(weather->grain).string, weather->capacity,
            weather->split_percent);
    storm->pool_idle = STORM_PICK(storm, const char *, "4s", "20ms");
    storm->trouble_percent = STORM_PICK(storm, unsigned, 10, 40, 80);
    storm->turns_per_fault = STORM_PICK(storm, unsigned, 10, 40, 200, 1000000);
    for (size_t i = 0; i < STORM_ORIGINS; i++) {
        storm->origins[i] = origin_new(world, STORM_FIRST_PORT + i, storm_chance(storm, 50) ? HTTP2 : HTTP1);
        storm->origins[i]->script = storm_plan_answer;
    }
    configure(storm);
    storm->hop->observe = note_route;
    world->before_turn = maybe_inject_fault;
    /* Spare wake-ups could also hide a fault, so half of the runs have none. */
    world->at_rest = storm_chance(storm, 50) ? storm_check_rest : nullptr;
}

/* Only `mode: observe` waits for ever. With no such exchange, every connection times out by itself. */
static void play_out(struct storm *storm)
{
    struct world *world = storm->world;
    world_run_for(world, LONGER_THAN_ANY_LIMIT);
    world->before_turn = nullptr;
    world_run_for(world, LONGER_THAN_ANY_LIMIT);
    for (size_t i = 0; i < world_call_count(world); i++)
        if (world_call(world, i)->records == 0 && world_call(world, i)->conversation.speaker)
            storm_mark_disturbed(world_call(world, i)->request.connection);
    LIST_FOR_EACH (node, &world->ends) {
        struct wire_end *end = CONTAINER_OF(node, struct wire_end, node);
        REQUIRE(end->is_scripted || !list_is_empty(&storm->hop->proxy.exchanges), "a connection is kept for ever");
        wire_sever(end);
    }
    world_run_out(world);
}

static void count_call(struct storm_tally *tally, const struct call *call)
{
    tally->calls++;
    tally->reasons[call->record.outcome.reason] += call->records;
    tally->retries += call->record.retries;
    tally->hedges += call->record.hedges;
}

void storm_run(uint64_t seed, struct storm_tally *tally, bool narrates)
{
    struct world *world = world_new(seed);
    struct storm storm = {.world = world, .random = &world->random};
    is_narrating = narrates;
    set_stage(&storm);
    for (size_t left = 1 + random_below(storm.random, STORM_MOST_CALLS); left > 0; left--) {
        start_call(&storm);
        struct instant next = instant_add(world->now, storm_chance(&storm, 40) ? seconds(0) : storm_plan_delay(&storm));
        world_run_until(world, (struct instant){next.ns & -world->weather.grain.ns});
    }
    play_out(&storm);

    for (size_t i = 0; narrates && i < world_call_count(world); i++)
        narrate_call(&storm, world_call(world, i));
    REQUIRE(!world->nonsense, "a peer could not parse what curfew wrote: %s", world->nonsense);
    for (size_t i = 0; i < world_call_count(world); i++) {
        storm_check_call(&storm, world_call(world, i));
        count_call(tally, world_call(world, i));
    }
    tally->faults += storm.faults;
    world_free(world);
}
