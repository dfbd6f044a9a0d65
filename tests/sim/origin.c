#include "origin.h"

#include <stdlib.h>

#include "curfew/base/memory.h"

static void respond(struct delivery *delivery)
{
    const struct reaction *answer = &delivery->answer;
    struct conversation *conversation = &delivery->conversation;
    delivery->answer_due = NEVER;
    if (answer->status == 0) {
        conversation_break_off(conversation, answer->ending);
        return;
    }
    struct buffer fields = {};
    buffer_printf(&fields, ":status: %u\n" DELIVERY_FIELD ": %zu\n%s", answer->status, delivery->number,
                  answer->fields ? answer->fields : "");
    delivery->answered_at = conversation->world->now;
    conversation_begin(conversation, buffer_text(&fields), answer->body, answer->ending);
    buffer_clear(&fields);
}

static void run(struct task *task)
{
    struct delivery *delivery = CONTAINER_OF(task, struct delivery, conversation.task);
    struct conversation *conversation = &delivery->conversation;
    if (conversation->speaker && instant_reached(delivery->answer_due, task_now(task)))
        respond(delivery);
    struct instant next = conversation_continue(conversation);
    task_wake_at(task, conversation->speaker ? instant_min(next, delivery->answer_due) : NEVER);
}

void delivery_answer(struct delivery *delivery, struct reaction answer)
{
    delivery->answer = answer;
    delivery->answer_due = instant_add(delivery->conversation.world->now, answer.after);
    task_wake(&delivery->conversation.task);
}

static void refuse(struct delivery *delivery)
{
    struct speaker *speaker = delivery->conversation.speaker;
    int32_t id = delivery->conversation.stream_id;
    delivery->was_refused = true;
    if (delivery->answer.refusal == REFUSE_STREAM) {
        nghttp2_submit_rst_stream(speaker->session, NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM);
    } else {
        nghttp2_submit_goaway(speaker->session, NGHTTP2_FLAG_NONE, id > 1 ? id - 2 : 0, NGHTTP2_NO_ERROR, nullptr, 0);
        speaker->is_leaving = true;
    }
}

static struct reaction choose_answer(struct delivery *delivery)
{
    struct origin *origin = delivery->origin;
    size_t turn = size_min(origin->requests++, origin->answer_count - 1);
    return origin->script ? origin->script(delivery) : origin->answers[turn];
}

static void take_request(struct delivery *delivery)
{
    struct conversation *conversation = &delivery->conversation;
    struct call *call = world_call(conversation->world, (size_t)message_number(&conversation->heard, CALL_FIELD));
    delivery->is_scripted = true;
    delivery->call = call;
    conversation->expects_no_body = text_equal(message_field(&conversation->heard, ":method"), TEXT("HEAD"));
    if (!delivery->was_refused)
        delivery->answer = choose_answer(delivery);
    if (delivery->answer.refusal && conversation->speaker->session)
        refuse(delivery);
    else if (delivery->answer.early)
        delivery_answer(delivery, delivery->answer);
    if (delivery->answer.invites && !delivery->was_refused)
        conversation->speaker->dialect->say_continue(conversation);
    if (delivery->origin->deaf_for.ns)
        speaker_stop_reading(conversation->speaker, delivery->origin->deaf_for);
    if (call) {
        delivery->earlier = call->deliveries;
        call->deliveries = delivery;
        call->delivery_count += !delivery->was_refused;
    }
}

static void notice(struct conversation *conversation)
{
    struct delivery *delivery = CONTAINER_OF(conversation, struct delivery, conversation);
    if (has_happened(conversation->cut_at)) {
        if (delivery->is_scripted && !delivery->was_refused && delivery->origin->cancelled)
            delivery->origin->cancelled(delivery);
    } else if (!delivery->is_scripted) {
        take_request(delivery);
    } else if (!delivery->was_refused && !delivery->answer.early && !has_happened(delivery->answer_due)) {
        delivery_answer(delivery, delivery->answer);
    }
}

static struct conversation *welcome(struct speaker *speaker)
{
    struct delivery *delivery = allocate_zeroed(1, sizeof *delivery);
    conversation_init(&delivery->conversation, speaker, run);
    delivery->origin = speaker->context;
    delivery->number = speaker->world->deliveries++;
    delivery->answer_due = delivery->answered_at = NEVER;
    delivery->was_refused = speaker->session && speaker->is_leaving;
    delivery->conversation.tag = 2 * delivery->number + 1;
    delivery->conversation.notice = notice;
    return &delivery->conversation;
}

static void accept_connection(struct listener *listener, struct transport *transport)
{
    struct origin *origin = CONTAINER_OF(listener, struct origin, listener);
    struct speaker *speaker = speaker_new(origin->world, origin->protocol, welcome);
    speaker->context = origin;
    speaker_attach(speaker, transport);
    origin->connections++;
}

static void withdraw(struct resident *resident)
{
    struct origin *origin = CONTAINER_OF(resident, struct origin, resident);
    origin->listener.state = LISTENER_REFUSES;
    origin->cancelled = nullptr;
}

static void free_origin(struct resident *resident)
{
    free(CONTAINER_OF(resident, struct origin, resident));
}

struct origin *origin_new(struct world *world, uint16_t port, enum protocol protocol)
{
    struct origin *origin = allocate_zeroed(1, sizeof *origin);
    origin->world = world;
    origin->protocol = protocol;
    origin->resident = (struct resident){.withdraw = withdraw, .free = free_origin};
    origin->listener = (struct listener){.port = port, .accept = accept_connection};
    ORIGIN_ANSWERS(origin, {.status = 200});
    list_push_back(&world->listeners, &origin->listener.node);
    world_add_resident(world, &origin->resident);
    return origin;
}

void origin_answers(struct origin *origin, const struct reaction *answers, size_t count)
{
    REQUIRE(count <= COUNT_OF(origin->answers), "too many answers");
    memcpy(origin->answers, answers, count * sizeof *answers);
    origin->answer_count = count;
    origin->requests = 0;
}
