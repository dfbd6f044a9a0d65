#include "speaker.h"

#include <stdlib.h>

#include "curfew/base/memory.h"
#include "wire.h"

constexpr int PATTERN_PERIOD = 65521; /* a prime, so that a lost or repeated buffer shows */

/* Up to `size` bytes of the body that a tag stands for. */
static struct text pattern(uint64_t tag, size_t offset, size_t size)
{
    static char bytes[PATTERN_PERIOD];
    struct random random = {};
    for (size_t i = 0; !bytes[PATTERN_PERIOD - 1]; i++)
        bytes[i] = (char)('a' + random_below(&random, 26));
    return text_first(text_skip((struct text){bytes, sizeof bytes}, (tag * 977 + offset) % PATTERN_PERIOD), size);
}

bool message_body_is_from(const struct message *message, uint64_t tag)
{
    struct text body = buffer_text(&message->body);
    for (size_t offset = 0; offset < body.length;) {
        struct text expected = pattern(tag, offset, body.length - offset);
        if (!text_starts_with(text_skip(body, offset), expected))
            return false;
        offset += expected.length;
    }
    return true;
}

struct text message_field(const struct message *message, const char *name)
{
    struct text value = TEXT("");
    for (struct text rest = buffer_text(&message->fields); rest.length;) {
        struct text line = text_cut(&rest, '\n'), after_name = text_skip(line, strlen(name));
        if (text_starts_with_nocase(line, text_from_string(name)) && text_starts_with(after_name, TEXT(": ")))
            value = text_skip(after_name, strlen(": "));
    }
    return value;
}

int64_t message_number(const struct message *message, const char *name)
{
    uint64_t number;
    return text_to_number(message_field(message, name), &number) ? (int64_t)number : -1;
}

void conversation_note(struct conversation *conversation, struct instant *moment)
{
    *moment = conversation->world->now;
    task_wake(&conversation->task);
    if (conversation->notice)
        conversation->notice(conversation);
}

void conversation_leave(struct conversation *conversation)
{
    list_remove(&conversation->node);
    conversation->speaker = nullptr;
    task_wake(&conversation->task);
    if (!has_happened(conversation->heard.complete_at) || !conversation->has_finished ||
        !buffer_is_empty(&conversation->unsent))
        conversation_note(conversation, &conversation->cut_at);
    buffer_clear(&conversation->unsent);
}

static void free_conversation(struct resident *resident)
{
    struct conversation *conversation = CONTAINER_OF(resident, struct conversation, resident);
    buffer_clear(&conversation->heard.fields);
    buffer_clear(&conversation->heard.body);
    free(conversation);
}

void conversation_init(struct conversation *conversation, struct speaker *speaker, void (*run)(struct task *))
{
    conversation->world = speaker->world;
    conversation->speaker = speaker;
    conversation->heard = (struct message){.offered_at = NEVER, .head_at = NEVER, .complete_at = NEVER};
    conversation->cut_at = NEVER;
    conversation->resident.free = free_conversation;
    world_add_resident(speaker->world, &conversation->resident);
    task_init(&conversation->task, &speaker->world->scheduler, run);
    list_push_back(&speaker->conversations, &conversation->node);
}

void conversation_begin(struct conversation *conversation, struct text fields, struct body body, enum ending ending)
{
    struct speaker *speaker = conversation->speaker;
    bool is_empty = body.size == 0 && body.framing == BODY_SIZED && ending == THEN_FINISH;
    struct buffer head = {};
    buffer_append(&head, fields);
    if (body.framing == BODY_SIZED && (speaker->welcome || !is_empty))
        buffer_printf(&head, "content-length: %zu\n", body.size + (ending != THEN_FINISH));

    conversation->body = body;
    conversation->ending = ending;
    conversation->has_finished = is_empty || (conversation->expects_no_body && speaker->welcome);
    conversation->is_speaking = !conversation->has_finished;
    conversation->next_piece_at = instant_add(speaker->world->now, body.pause);
    speaker->dialect->say_head(conversation, buffer_text(&head), conversation->has_finished);
    buffer_clear(&head);
    task_wake(&speaker->task);
}

static void say_piece(struct conversation *conversation)
{
    const struct body *body = &conversation->body;
    size_t end = body->piece ? size_min(body->size, conversation->produced + body->piece) : body->size;
    while (conversation->produced < end) {
        struct text data = pattern(conversation->tag, conversation->produced, end - conversation->produced);
        conversation->speaker->dialect->say_data(conversation, data);
        conversation->produced += data.length;
    }
    conversation->next_piece_at = instant_add(conversation->next_piece_at, body->pause);
    conversation->is_speaking = end < body->size;
}

struct instant conversation_continue(struct conversation *conversation)
{
    struct speaker *speaker = conversation->speaker;
    if (!speaker || !conversation->is_speaking)
        return NEVER;
    task_wake(&speaker->task);
    while (conversation->is_speaking && instant_reached(conversation->next_piece_at, speaker->world->now))
        say_piece(conversation);
    if (conversation->is_speaking)
        return conversation->next_piece_at;
    if (conversation->ending == THEN_FINISH) {
        conversation->has_finished = true;
        speaker->dialect->say_end(conversation);
    } else {
        conversation_break_off(conversation, conversation->ending);
    }
    return NEVER;
}

void conversation_break_off(struct conversation *conversation, enum ending ending)
{
    struct speaker *speaker = conversation->speaker;
    if (!speaker || ending == THEN_STALL)
        return;
    conversation->is_speaking = false;
    speaker->dialect->write(speaker);
    if (ending != THEN_CANCEL) {
        speaker->closes_when_flushed = true;
        speaker->resets_on_close = ending == THEN_RESET;
    } else if (conversation->speaker) {
        speaker->dialect->cancel(conversation);
    }
    task_wake(&speaker->task);
}

void speaker_close(struct speaker *speaker, bool reset)
{
    if (!speaker->transport)
        return;
    buffer_clear(&speaker->transport->output);
    (reset ? transport_reset : transport_close)(speaker->transport);
    speaker->transport = nullptr;
    nghttp2_session_del(speaker->session);
    speaker->session = nullptr;
    list_remove(&speaker->idle);
    task_retire(&speaker->task);
    LIST_FOR_EACH (node, &speaker->conversations)
        conversation_leave(CONTAINER_OF(node, struct conversation, node));
}

void speaker_go_away(struct speaker *speaker)
{
    if (!speaker->transport || speaker->is_leaving)
        return;
    speaker->is_leaving = true;
    speaker->dialect->go_away(speaker);
    task_wake(&speaker->task);
}

void speaker_stop_reading(struct speaker *speaker, struct duration how_long)
{
    speaker->deaf_until = instant_add(speaker->world->now, how_long);
    task_wake(&speaker->task);
}

void speaker_object(struct speaker *speaker, const char *why)
{
    speaker->heard_nonsense = true;
    speaker->world->nonsense = why;
}

/* False once nothing more will come. */
static bool listen_to_peer(struct speaker *speaker)
{
    struct transport *transport = speaker->transport;
    if (!instant_reached(speaker->deaf_until, speaker->world->now)) {
        task_wake_at(&speaker->task, speaker->deaf_until);
        return true;
    }
    if (transport_fill(transport))
        speaker->dialect->read(speaker, buffer_text(&transport->input));
    buffer_clear(&transport->input);
    speaker->heard_reset = transport->input_state == INPUT_RESET;
    if (transport->input_state == INPUT_ENDED)
        speaker->dialect->read_end(speaker);
    return transport->input_state == INPUT_OPEN && !speaker->heard_nonsense;
}

static void run(struct task *task)
{
    struct speaker *speaker = CONTAINER_OF(task, struct speaker, task);
    if (!speaker->transport)
        return;
    bool is_open = listen_to_peer(speaker);
    if (!speaker->closes_when_flushed)
        speaker->dialect->write(speaker);
    transport_flush(speaker->transport);
    bool is_unused = list_is_empty(&speaker->conversations);
    bool is_done = speaker->closes_when_flushed || (speaker->is_leaving && is_unused && !speaker->session);
    if (!is_open || (is_done && transport_is_flushed(speaker->transport)))
        speaker_close(speaker, speaker->resets_on_close);
    else if (is_unused && !speaker->welcome && !list_is_linked(&speaker->idle))
        list_push_front(&speaker->world->idle_clients, &speaker->idle);
}

static void withdraw(struct resident *resident)
{
    struct speaker *speaker = CONTAINER_OF(resident, struct speaker, resident);
    speaker_close(speaker, true);
}

static void free_speaker(struct resident *resident)
{
    free(CONTAINER_OF(resident, struct speaker, resident));
}

struct speaker *speaker_new(struct world *world, enum protocol protocol,
                            struct conversation *(*welcome)(struct speaker *))
{
    struct speaker *speaker = allocate_zeroed(1, sizeof *speaker);
    speaker->world = world;
    speaker->dialect = protocol == HTTP2 ? &http2_dialect : &http1_dialect;
    speaker->welcome = welcome;
    speaker->resident = (struct resident){.withdraw = withdraw, .free = free_speaker};
    list_init(&speaker->conversations);
    list_init(&speaker->idle);
    task_init(&speaker->task, &world->scheduler, run);
    world_add_resident(world, &speaker->resident);
    return speaker;
}

void speaker_attach(struct speaker *speaker, struct transport *transport)
{
    speaker->transport = transport;
    transport->owner = &speaker->task;
    wire_end_of(transport)->is_scripted = true;
    speaker->dialect->start(speaker);
    task_wake(&speaker->task);
}
