#include "call.h"

#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "curfew/base/memory.h"
#include "curfew/http/deadline_header.h"
#include "filler.h"

#define STATS_PATH "/.lab/stats"
#define WEBSOCKET_GUID "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

enum stage {
    STAGE_NEW,
    STAGE_READING,
    STAGE_HANGING,
    STAGE_WORKING,
    STAGE_SENDING,
    STAGE_ECHOING,
    STAGE_OVER,
};

struct call {
    struct task task;
    struct list node;
    struct origin *origin;
    struct stream *stream; /* nullptr once the client has left */
    struct head *request;
    struct ledger_entry *entry;
    struct behaviour behaviour;
    struct job job;
    struct instant arrived, next_piece;
    struct duration told;
    uint64_t received, unsent, unsent_in_piece;
    enum stage stage;
    bool has_own_delay; /* otherwise the delay is that of the phase in which its work starts */
    bool answered;
    const char *ending;
};

static struct behaviour current_behaviour(const struct origin *origin)
{
    const struct origin_settings *settings = origin->settings;
    struct duration age = time_since(origin->first_request, task_now(&origin->task));
    const struct origin_phase *phase = &settings->phases[settings->phase_count - 1];
    while (duration_less(age, phase->start))
        phase--;
    struct behaviour behaviour = phase->behaviour;
    struct duration into_phase = duration_subtract(age, phase->start);
    if (phase > settings->phases && duration_less(into_phase, phase->ramp)) {
        int64_t before = phase[-1].behaviour.delay.mean.ns;
        double done = (double)into_phase.ns / (double)phase->ramp.ns;
        behaviour.delay.mean.ns = before + (int64_t)(done * (double)(behaviour.delay.mean.ns - before));
    }
    return behaviour;
}

struct duration call_work_needed(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    struct distribution delay = call->has_own_delay ? call->behaviour.delay : current_behaviour(call->origin).delay;
    return distribution_draw(delay, &call->origin->random);
}

static struct duration read_told(const struct call *call)
{
    struct duration told = FOREVER, left;
    for (size_t i = 0; i < builtin_deadline_headers.count; i++) {
        const struct deadline_header *header = &builtin_deadline_headers.items[i];
        struct text value = head_value(call->request, header->name.id);
        if (deadline_header_read(header, value, (struct wall_time){}, &left) == DEADLINE_PRESENT)
            told = duration_min(told, left);
    }
    return told;
}

static struct ledger_entry *find_entry(const struct call *call)
{
    struct tally *tally = call->origin->tally;
    struct text id = tally->ledger_size ? head_value(call->request, FIELD_X_REQUEST_ID) : TEXT("");
    uint64_t sequence;
    if (!text_starts_with(id, TEXT(SEQUENCE_PREFIX)) ||
        !text_to_number(text_skip(id, strlen(SEQUENCE_PREFIX)), &sequence) || sequence >= tally->ledger_size)
        return nullptr;
    return &tally->ledger[sequence];
}

static void send_head(struct call *call, unsigned status, struct text type, int64_t length)
{
    struct head *head = head_new();
    head->status = (uint16_t)status;
    head->content_length = length;
    head_add(head, FIELD_CONTENT_TYPE, type);
    stream_send_head(call->stream, head);
}

PRINTF_LIKE(3) static enum stage reply(struct call *call, unsigned status, const char *format, ...)
{
    char body[512];
    va_list arguments;
    va_start(arguments, format);
    size_t length = size_min((size_t)vsnprintf(body, sizeof body, format, arguments), sizeof body - 1);
    va_end(arguments);
    send_head(call, status, body[0] == '{' ? TEXT("application/json") : TEXT("text/plain"), (int64_t)length);
    if (status_has_body(status) && !head_is_method(call->request, TEXT("HEAD")))
        stream_send_data(call->stream, (struct text){body, length});
    stream_send_end(call->stream, nullptr);
    return STAGE_OVER;
}

static enum stage reply_with_tally(struct call *call)
{
    char *tally = tally_format(call->origin->tally);
    reply(call, 200, "%s\n", tally);
    free(tally);
    return STAGE_OVER;
}

static enum stage reply_with_report(struct call *call)
{
    struct duration told = read_told(call);
    struct digits digits;
    struct text told_ms =
        duration_is_finite(told) ? text_from_number((uint64_t)duration_to_ms(told), &digits) : TEXT("null");
    return reply(call, call->behaviour.status,
                 "{\"told_ms\":%.*s,\"worked_ms\":%.1f,\"elapsed_ms\":%.1f,\"received_bytes\":%llu}\n",
                 TEXT_ARGUMENTS(told_ms), in_ms(call->job.worked),
                 in_ms(time_since(call->arrived, task_now(&call->task))), (unsigned long long)call->received);
}

static enum stage accept_websocket(struct call *call)
{
    struct buffer key = {};
    HEAD_FOR_EACH_OF (each, call->request, field_name_of(TEXT("Sec-WebSocket-Key")))
        buffer_append(&key, each.field.value);
    buffer_append(&key, TEXT(WEBSOCKET_GUID));
    unsigned char digest[EVP_MAX_MD_SIZE], proof[2 * EVP_MAX_MD_SIZE];
    unsigned size = 0;
    EVP_Digest(buffer_text(&key).data, buffer_length(&key), digest, &size, EVP_sha1(), nullptr);
    EVP_EncodeBlock(proof, digest, (int)size);
    buffer_clear(&key);

    struct head *head = head_new();
    head->status = 101;
    head->websocket = true;
    head_add_named(head, field_name_of(TEXT("Sec-WebSocket-Accept")), text_from_string((const char *)proof));
    stream_send_head(call->stream, head);
    stream_begin_tunnel(call->stream);
    return STAGE_ECHOING;
}

static enum stage echo(struct call *call)
{
    struct stream *stream = call->stream;
    struct buffer data = {};
    if (!flow_has_room(&stream->outgoing))
        return STAGE_ECHOING;
    stream_receive(stream, &data);
    call->origin->tally->echoed_bytes += buffer_length(&data);
    if (!buffer_is_empty(&data))
        stream_send_buffer(stream, &data);
    if (!stream->incoming.ended)
        return STAGE_ECHOING;
    stream_send_end(stream, nullptr);
    return STAGE_OVER;
}

static void note_answer(struct call *call)
{
    call->answered = true;
    call->ending = "answered";
    call->origin->tally->answered++;
    call->origin->tally->errors += call->behaviour.status >= 400;
}

static enum stage send_body(struct call *call)
{
    struct behaviour *behaviour = &call->behaviour;
    if (call->unsent && !call->unsent_in_piece) {
        if (!instant_reached(call->next_piece, task_now(&call->task))) {
            task_wake_at(&call->task, call->next_piece);
            return STAGE_SENDING;
        }
        call->unsent_in_piece = size_max(call->unsent / behaviour->pieces--, 1);
        call->next_piece = instant_add(task_now(&call->task), behaviour->pause);
    }
    if (call->unsent && flow_has_room(&call->stream->outgoing)) {
        size_t size = send_filler(call->stream, call->unsent_in_piece);
        call->unsent_in_piece -= size;
        call->unsent -= size;
    }
    if (call->unsent)
        return STAGE_SENDING;
    stream_send_end(call->stream, nullptr);
    note_answer(call);
    return STAGE_OVER;
}

static enum stage answer(struct call *call)
{
    struct behaviour *behaviour = &call->behaviour;
    if (happens(behaviour->drops, &call->origin->random)) {
        call->ending = "dropped";
        return STAGE_OVER;
    }
    if (happens(behaviour->errors, &call->origin->random))
        behaviour->status = behaviour->error_status;
    if (behaviour->size == SIZE_OF_REPORT && behaviour->pieces == 1) {
        note_answer(call);
        return reply_with_report(call);
    }
    uint64_t size = behaviour->size == SIZE_OF_REPORT ? behaviour->pieces : behaviour->size;
    send_head(call, behaviour->status, TEXT("text/plain"), behaviour->pieces > 1 ? LENGTH_UNKNOWN : (int64_t)size);
    call->unsent = status_has_body(behaviour->status) && !head_is_method(call->request, TEXT("HEAD")) ? size : 0;
    return STAGE_SENDING;
}

static enum stage work(struct call *call)
{
    struct instant deadline = instant_add(call->arrived, call->told);
    if (call->job.state == JOB_OUTSIDE)
        return call->stream ? answer(call) : STAGE_OVER;
    if (!instant_reached(deadline, task_now(&call->task))) {
        task_wake_at(&call->task, deadline);
        return STAGE_WORKING;
    }
    if (!call->stream)
        return STAGE_OVER;
    call->origin->tally->expired++;
    call->ending = "given up at its deadline";
    return reply(call, 504, "The time that this request was told has passed.\n");
}

static enum stage start_work(struct call *call)
{
    struct origin *origin = call->origin;
    struct behaviour *behaviour = &call->behaviour;
    if (happens(behaviour->hangs, &origin->random))
        return STAGE_HANGING;
    if (happens(behaviour->tail.share, &origin->random)) {
        behaviour->delay = (struct distribution){SHAPE_FIXED, behaviour->tail.time};
        call->has_own_delay = true;
    }
    if (behaviour->delay.mean.ns == 0)
        return STAGE_WORKING;
    if (origin->settings->queue && origin->station.queued >= origin->settings->queue) {
        behaviour->status = 503;
        note_answer(call);
        return reply(call, behaviour->status, "The queue is full.\n");
    }
    if (origin->settings->obeys_deadlines)
        call->told = read_told(call);
    station_admit(&origin->station, &call->job);
    return STAGE_WORKING;
}

static enum stage read_body(struct call *call)
{
    call->received += discard_received(call->stream);
    return call->stream->incoming.ended ? start_work(call) : STAGE_READING;
}

static const struct setting *choose_behaviour(struct call *call, struct text query)
{
    struct behaviour usual = current_behaviour(call->origin);
    call->behaviour = usual;
    call->behaviour.delay.mean = FOREVER;
    const struct setting *wrong = behaviour_override(&call->behaviour, query);
    call->has_own_delay = duration_is_finite(call->behaviour.delay.mean);
    if (!call->has_own_delay)
        call->behaviour.delay = usual.delay;
    return wrong;
}

static enum stage begin(struct call *call)
{
    struct origin *origin = call->origin;
    struct text query = head_part(call->request, HEAD_TARGET);
    if (call->stream->fault && call->stream->fault != STREAM_CLOSED)
        return reply(call, 400, "This is not a valid request.\n");
    if (text_equal(text_cut(&query, '?'), TEXT(STATS_PATH)))
        return reply_with_tally(call);
    origin->first_request = instant_min(origin->first_request, call->arrived);
    const struct setting *wrong = choose_behaviour(call, query);
    if (wrong)
        return reply(call, 400, "%s takes %s.\n", wrong->name, wrong->type->expected);
    origin->tally->requests++;
    if (call->request->websocket)
        return accept_websocket(call);
    origin->tally->open++;
    call->ending = "cancelled";
    call->entry = find_entry(call);
    if (call->entry)
        call->entry->deliveries++;
    if (head_lists(call->request, FIELD_EXPECT, TEXT("100-continue")))
        send_head(call, 100, TEXT("text/plain"), LENGTH_UNKNOWN);
    return STAGE_READING;
}

static enum stage notice_departure(struct call *call)
{
    stream_close(call->stream);
    call->stream = nullptr;
    call->origin->tally->cancelled += call->stage != STAGE_ECHOING;
    return call->stage == STAGE_WORKING && !call->origin->settings->obeys_cancellation ? STAGE_WORKING : STAGE_OVER;
}

/* A request that arrived whole is taken on, even if its client was gone by the time it was read. */
static bool is_abandoned(const struct call *call)
{
    const struct stream *stream = call->stream;
    if (!stream || call->stage == STAGE_NEW || (call->stage == STAGE_READING && stream->incoming.ended))
        return false;
    return stream->fault || !stream->wire;
}

static enum stage advance(struct call *call)
{
    if (is_abandoned(call))
        return notice_departure(call);
    switch (call->stage) {
    case STAGE_NEW:
        return begin(call);
    case STAGE_READING:
        return read_body(call);
    case STAGE_WORKING:
        return work(call);
    case STAGE_SENDING:
        return send_body(call);
    case STAGE_ECHOING:
        return echo(call);
    default:
        return call->stage;
    }
}

static void describe(const struct call *call)
{
    printf("%.*s %.*s: told %s, %s after %.0f ms, %.0f ms of work\n",
           TEXT_ARGUMENTS(head_part(call->request, HEAD_METHOD)), TEXT_ARGUMENTS(head_part(call->request, HEAD_TARGET)),
           duration_format(read_told(call)).string, call->ending,
           in_ms(time_since(call->arrived, task_now(&call->task))), in_ms(call->job.worked));
}

static void account(const struct call *call)
{
    struct tally *tally = call->origin->tally;
    struct duration worked = call->job.worked;
    tally->open--;
    if (call->origin->settings->verbose)
        describe(call);
    if (worked.ns == 0)
        return;
    tally->worked_ns += (uint64_t)worked.ns;
    tally->wasted_ns += call->answered ? 0 : (uint64_t)worked.ns;
    if (!call->entry)
        return;
    call->entry->worked = duration_add(call->entry->worked, worked);
    call->entry->last_worked = task_now(&call->task);
    if (call->answered)
        call->entry->on_answer = worked;
}

static void end_call(struct call *call)
{
    station_withdraw(&call->origin->station, &call->job);
    if (call->ending)
        account(call);
    if (call->stream)
        stream_close(call->stream);
    if (call->origin->service.state == SERVICE_STOPPED)
        task_wake(&call->origin->task);
    head_free(call->request);
    list_remove(&call->node);
    task_retire(&call->task);
    MEMORY_DELETE(call);
}

static void run(struct task *task)
{
    struct call *call = CONTAINER_OF(task, struct call, task);
    for (enum stage before = STAGE_OVER; call->stage != before && call->stage != STAGE_OVER;) {
        before = call->stage;
        call->stage = advance(call);
    }
    if (call->stage == STAGE_OVER || call->origin->service.state == SERVICE_STOPPED)
        end_call(call);
}

void call_accept(struct service *service, struct stream *stream, const struct arrival *arrival)
{
    struct call *call = MEMORY_NEW(struct call);
    call->origin = CONTAINER_OF(service, struct origin, service);
    call->stream = stream;
    call->request = flow_take_head(&stream->incoming);
    call->arrived = arrival->first_byte;
    call->told = FOREVER;
    call->job.owner = stream->user = &call->task;
    list_push_back(&call->origin->calls, &call->node);
    task_init(&call->task, service->scheduler, run);
    task_wake(&call->task);
}

void calls_wake_all(struct origin *origin)
{
    LIST_FOR_EACH (node, &origin->calls)
        task_wake(&CONTAINER_OF(node, struct call, node)->task);
}
