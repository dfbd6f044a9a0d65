/* Whatever an upstream says in either protocol, each client gets one well-formed response or a visible cut. */
#include "fuzzing.h"

constexpr int UPSTREAM_SPEAKS_HTTP2 = 1 << 0;
constexpr int SPLITS_BYTES = 1 << 1;
constexpr int UPSTREAM_CLOSES = 1 << 2;
constexpr int CLIENT_SPEAKS_HTTP2 = 1 << 3;
constexpr int REQUEST_KIND_SHIFT = 4;

struct raw_server {
    struct listener listener;
    struct world *world;
    struct speaker *first_connection;
    struct text greeting;
};

static void accept_connection(struct listener *listener, struct transport *transport)
{
    struct raw_server *server = CONTAINER_OF(listener, struct raw_server, listener);
    server->first_connection = raw_peer_new(server->world, transport);
    raw_peer_say(server->first_connection, server->greeting);
    listener->state = LISTENER_REFUSES;
}

static void start_call(struct world *world, unsigned choice)
{
    static const struct request kinds[] = {
        {.method = "GET"},
        {.method = "HEAD"},
        {.method = "POST", .fields = "content-type: application/grpc\n", .body.size = 5},
        {.method = "POST", .fields = "content-type: application/grpc-web-text\n", .body.size = 8},
        {.method = "POST", .fields = "content-type: application/connect+json\n", .body.size = 5},
        {.method = "PUT", .fields = "expect: 100-continue\n", .body.size = 5, .ending = THEN_STALL},
    };
    struct request request = kinds[(choice >> REQUEST_KIND_SHIFT) % COUNT_OF(kinds)];
    request.protocol = choice & CLIENT_SPEAKS_HTTP2 ? HTTP2 : HTTP1;
    request.connection = client_connect(world, FRONT_PORT, request.protocol);
    call_start(world, request);
}

static void require_one_outcome(const struct call *call)
{
    REQUIRE(call->records == 1, "a request left %u records", call->records);
    bool is_complete = has_happened(call_response(call)->complete_at);
    REQUIRE(is_complete || call->record.outcome.phase == PHASE_BODY, "a response is neither whole nor recorded as cut");
    bool is_cut = call->record.outcome.phase == PHASE_BODY && call->record.outcome.reason != REASON_OK;
    bool has_body = call->record.bytes_out > 0 && !call->conversation.expects_no_body;
    if (!call->request.fields && is_cut && has_body &&
        call->record.bytes_out != (uint64_t)message_number(call_response(call), "content-length"))
        REQUIRE(!is_complete, "a cut response looks complete");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = {(const char *)data, size};
    unsigned choice = cut_choice(&input);
    struct world *world = world_new(choice);
    world->weather.split_percent = choice & SPLITS_BYTES ? 80 : 0;
    struct raw_server server = {.listener = {.port = 9001, .accept = accept_connection}, .world = world};
    server.greeting = choice & UPSTREAM_SPEAKS_HTTP2 ? TEXT(HTTP2_EMPTY_SETTINGS) : TEXT("");
    list_push_back(&world->listeners, &server.listener.node);
    hop_new(world,
            "{listen: '127.0.0.1:8080', upstreams: {api: {servers: '%s://127.0.0.1:9001'}},"
            " routes: {upstream: api, budget: 1s, retry: {}}}",
            choice & UPSTREAM_SPEAKS_HTTP2 ? "h2c" : "http");

    start_call(world, choice);
    world_settle(world);
    if (choice & UPSTREAM_SPEAKS_HTTP2)
        start_call(world, choice);
    world_settle(world);
    raw_peer_say(server.first_connection, input);
    server.first_connection->closes_when_flushed = choice & UPSTREAM_CLOSES;
    world_settle(world);
    start_call(world, choice);
    world_run_out(world);

    REQUIRE(!world->nonsense, "a client could not parse its response: %s", world->nonsense);
    for (size_t i = 0; i < world_call_count(world); i++)
        require_one_outcome(world_call(world, i));
    world_free(world);
    return 0;
}
