#include "hop.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "client.h"
#include "curfew/base/memory.h"
#include "curfew/config/load.h"

static void accept_connection(struct listener *listener, struct transport *transport)
{
    struct hop *hop = CONTAINER_OF(listener, struct hop, listener);
    const struct listener_config *config = proxy_generation(&hop->proxy)->config->listen.items;
    struct entrance entrance = {.wait_on_half_close = config->wait_on_half_close,
                                .proxy_protocol = config->proxy_protocol};
    address_from_ip(TEXT("192.0.2.1"), 50000, &entrance.peer);
    service_adopt(&hop->service, transport, &entrance);
}

static void accept_stream(struct service *service, struct stream *stream, const struct arrival *arrival)
{
    struct hop *hop = CONTAINER_OF(service, struct hop, service);
    hop->accepted++;
    hop->world->movements++;
    proxy_accept(&hop->proxy, stream, arrival);
}

struct call *hop_find_call(const struct hop *hop, const struct head *request)
{
    uint64_t number;
    HEAD_FOR_EACH_OF (each, request, field_name_of(TEXT(CALL_FIELD)))
        if (text_to_number(each.field.value, &number))
            return world_call(hop->world, number);
    return nullptr;
}

static void note_ending(struct proxy *proxy, const struct exchange_record *record)
{
    struct hop *hop = CONTAINER_OF(proxy, struct hop, proxy);
    struct call *call = hop_find_call(hop, record->request);
    hop->ended++;
    hop->world->movements++;
    if (call && call->request.port == hop->listener.port) {
        call->records++;
        call->record = *record;
        call->record.request = nullptr;
        call->record.route = nullptr;
        call->record.upstream = nullptr;
        call->record.server = nullptr;
    }
    if (hop->observe)
        hop->observe(hop, record);
}

[[gnu::format(printf, 1, 0)]] static struct config *load(const char *format, va_list arguments)
{
    char *yaml;
    struct buffer errors = {};
    REQUIRE(vasprintf(&yaml, format, arguments) >= 0, "out of memory");
    struct config *config = config_load_text(text_from_string(yaml), "simulation.yaml", &errors);
    REQUIRE(config, "%s\n%.*s", yaml, TEXT_ARGUMENTS(buffer_text(&errors)));
    free(yaml);
    return config;
}

static void use_config(struct hop *hop, struct config *config, const struct generation *previous)
{
    const struct limits_config *limits = &config->limits;
    struct generation *generation = generation_new(config, previous, 1, hop->world->now);
    proxy_use_generation(&hop->proxy, generation);
    generation_release(generation);
    hop->service.limits = (struct service_limits){
        {(uint32_t)limits->head, limits->fields}, limits->head_timeout, limits->client_idle, limits->streams};
    proxy_sweep(&hop->proxy);
}

static void require_no_permits(struct upstream *upstream)
{
    struct admission_status status = upstream_admission_status(upstream);
    REQUIRE(status.in_flight == 0 && status.queued == 0, "%u permits are still held and %u queued", status.in_flight,
            status.queued);
    for (size_t i = 0; i < upstream->balancer.servers.count; i++)
        REQUIRE(upstream->balancer.servers.items[i]->in_flight == 0, "a server still counts a request in flight");
}

static void stop(struct resident *resident)
{
    struct hop *hop = CONTAINER_OF(resident, struct hop, resident);
    REQUIRE(list_is_empty(&hop->proxy.exchanges), "an exchange never ended");
    REQUIRE(hop->accepted == hop->ended, "%ju requests left %ju records", (uintmax_t)hop->accepted,
            (uintmax_t)hop->ended);
    for (size_t i = 0; i < proxy_generation(&hop->proxy)->config->upstreams.count; i++)
        require_no_permits(hop_upstream(hop, i));
    proxy_clear(&hop->proxy);
}

static void free_hop(struct resident *resident)
{
    free(CONTAINER_OF(resident, struct hop, resident));
}

struct hop *hop_new(struct world *world, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct config *config = load(format, arguments);
    va_end(arguments);

    struct hop *hop = allocate_zeroed(1, sizeof *hop);
    hop->world = world;
    hop->resident = (struct resident){.stop = stop, .free = free_hop};
    hop->listener =
        (struct listener){.port = address_port(&config->listen.items->address), .accept = accept_connection};
    service_init(&hop->service, &world->scheduler);
    hop->service.accept = accept_stream;
    proxy_init(&hop->proxy, &world->scheduler, &world->network, 0, (struct random){random_next(&world->random)});
    hop->proxy.exchange_ended = note_ending;
    use_config(hop, config, nullptr);
    list_push_back(&world->listeners, &hop->listener.node);
    world_add_resident(world, &hop->resident);
    return hop;
}

void hop_reload(struct hop *hop, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    use_config(hop, load(format, arguments), proxy_generation(&hop->proxy));
    va_end(arguments);
}

struct upstream *hop_upstream(const struct hop *hop, size_t upstream)
{
    return &proxy_generation(&hop->proxy)->upstreams[upstream];
}

struct standing hop_standing(const struct hop *hop, size_t upstream, size_t server)
{
    return *hop_upstream(hop, upstream)->balancer.servers.items[server];
}
