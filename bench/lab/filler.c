#include "filler.h"

constexpr int LARGEST_WRITE = 256 << 10;

size_t send_filler(struct stream *stream, uint64_t wanted)
{
    struct buffer data = {};
    size_t size = size_min(wanted, LARGEST_WRITE);
    memset(buffer_reserve(&data, size), 'x', size);
    buffer_commit(&data, size);
    stream_send_buffer(stream, &data);
    return size;
}

size_t discard_received(struct stream *stream)
{
    struct buffer data = {};
    stream_receive(stream, &data);
    size_t size = buffer_length(&data);
    buffer_clear(&data);
    return size;
}
