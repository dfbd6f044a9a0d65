#include "client.h"

#include <math.h>

#include "curfew/base/memory.h"
#include "wire.h"

size_t world_call_count(const struct world *world)
{
    return buffer_length(&world->calls) / sizeof(struct call *);
}

struct call *world_call(const struct world *world, size_t number)
{
    return number < world_call_count(world) ? ((struct call **)(void *)world->calls.block)[number] : nullptr;
}

struct speaker *client_connect(struct world *world, uint16_t port, enum protocol protocol)
{
    struct speaker *speaker = speaker_new(world, protocol, nullptr);
    speaker->port = port;
    speaker_attach(speaker, wire_dial(world, port, &speaker->task));
    return speaker;
}

static struct speaker *find_connection(struct world *world, const struct request *request)
{
    LIST_FOR_EACH (node, &world->idle_clients) {
        struct speaker *speaker = CONTAINER_OF(node, struct speaker, idle);
        if (speaker->port == request->port && (speaker->session != nullptr) == (request->protocol == HTTP2) &&
            !speaker->is_leaving && !speaker->closes_when_flushed)
            return speaker;
    }
    return client_connect(world, request->port, request->protocol);
}

static void run(struct task *task)
{
    struct call *call = CONTAINER_OF(task, struct call, conversation.task);
    struct conversation *conversation = &call->conversation;
    struct instant next = conversation_continue(conversation);
    if (!conversation->speaker || has_happened(conversation->heard.complete_at)) {
        call->gives_up_at = NEVER;
    } else if (instant_reached(call->gives_up_at, task_now(task))) {
        call->gives_up_at = NEVER;
        conversation_break_off(conversation, THEN_CANCEL);
    }
    task_wake_at(task, instant_min(next, call->gives_up_at));
}

struct call *call_start(struct world *world, struct request request)
{
    request.port = request.port ? request.port : FRONT_PORT;
    request.method = request.method ? request.method : "GET";
    request.connection = request.connection ? request.connection : find_connection(world, &request);
    list_remove(&request.connection->idle);

    struct call *call = allocate_zeroed(1, sizeof *call);
    call->request = request;
    call->number = world_call_count(world);
    call->began_at = world->now;
    call->gives_up_at = request.patience.ns ? instant_add(world->now, request.patience) : NEVER;
    buffer_append(&world->calls, (struct text){(const char *)&call, sizeof(struct call *)});
    conversation_init(&call->conversation, request.connection, run);
    call->conversation.tag = 2 * call->number;
    call->conversation.expects_no_body = strcmp(request.method, "HEAD") == 0;

    struct buffer fields = {};
    buffer_printf(&fields, ":method: %s\n:path: %s\n:authority: example.com\n:scheme: http\n" CALL_FIELD ": %zu\n%s",
                  request.method, request.path ? request.path : "/", call->number,
                  request.fields ? request.fields : "");
    conversation_begin(&call->conversation, buffer_text(&fields), request.body, request.ending);
    buffer_clear(&fields);
    run(&call->conversation.task);
    return call;
}

void offer_load(struct world *world, struct request request, double per_second, struct duration duration)
{
    struct instant end = instant_add(world->now, duration);
    for (;;) {
        struct duration gap = {(int64_t)(-log1p(-random_fraction(&world->random)) / per_second * NS_PER_SECOND)};
        world_run_until(world, instant_min(end, instant_add(world->now, gap)));
        if (instant_reached(end, world->now))
            return;
        call_start(world, request);
    }
}
