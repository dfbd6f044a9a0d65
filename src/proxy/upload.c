#include "upload.h"

constexpr int REPLAY_PIECE = 64 << 10;

static struct head *copy_trailers(const struct head *trailers)
{
    if (!trailers)
        return nullptr;
    struct head *copy = nullptr;
    HEAD_FOR_EACH (each, trailers) {
        if (field_apparent_traits(each.field.name) & FIELD_MAY_TRAIL) {
            copy = copy ? copy : head_new();
            head_add_named(copy, each.field.name, each.field.value);
        }
    }
    return copy;
}

struct head *take_safe_trailers(struct stream *stream)
{
    struct head *trailers = stream_take_trailers(stream);
    struct head *safe = copy_trailers(trailers);
    head_free(trailers);
    return safe;
}

static void receive(struct upload *upload, struct stream *client, struct buffer *into)
{
    upload->received += buffer_length(&client->incoming.data);
    stream_receive(client, into);
    if (client->incoming.ended) {
        upload->ended = true;
        upload->trailers = take_safe_trailers(client);
    }
}

void upload_collect(struct upload *upload, struct stream *client)
{
    if (!upload->ended)
        receive(upload, client, &upload->kept);
}

static void feed_live(struct upload *upload, struct stream *client, struct stream *upstream)
{
    bool was_replayable = upload_is_replayable(upload);
    struct buffer piece = {};
    receive(upload, client, &piece);
    if (was_replayable && upload->received <= upload->keep_limit)
        buffer_append(&upload->kept, buffer_text(&piece));
    else
        buffer_clear(&upload->kept);
    if (!buffer_is_empty(&piece))
        stream_send_buffer(upstream, &piece);
}

void upload_feed(struct upload *upload, struct stream *client, struct stream *upstream, uint64_t *fed)
{
    if (upstream->outgoing.ended || !flow_has_room(&upstream->outgoing))
        return;
    if (*fed < upload->received) {
        struct text piece = text_first(text_skip(buffer_text(&upload->kept), *fed), REPLAY_PIECE);
        stream_send_data(upstream, piece);
        *fed += piece.length;
    } else if (client && !upload->ended) {
        feed_live(upload, client, upstream);
        *fed = upload->received;
    }
    if (upload->ended && *fed == upload->received)
        stream_send_end(upstream, copy_trailers(upload->trailers));
}

void upload_stop_keeping(struct upload *upload, uint64_t fed)
{
    upload->keep_limit = 0;
    if (fed == upload->received)
        buffer_clear(&upload->kept);
}

void upload_clear(struct upload *upload)
{
    buffer_clear(&upload->kept);
    head_free(upload->trailers);
}
