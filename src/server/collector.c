#include "collector.h"

#include <stdio.h>
#include <stdlib.h>

#include "curfew/base/memory.h"
#include "curfew/net/lookup.h"

#define CONNECT_PATIENCE seconds(2)

struct post {
    struct loop *loop;
    struct task *task;
    struct generation *generation;
    struct buffer body;
    struct lookup *lookup; /* nullptr if the URL holds an address */
    size_t addresses_tried;
    struct pool *pool;
    struct lease lease;
    bool sent;
    const char *problem;
    char status_phrase[sizeof "it answered 65535"];
};

static const struct tracing_config *settings_of(const struct post *post)
{
    return &post->generation->config->tracing;
}

struct post *post_start(struct loop *loop, struct task *task, struct generation *generation, struct buffer *body)
{
    const struct location *location = &generation->config->tracing.otlp;
    struct post *post = allocate_zeroed(1, sizeof *post);
    *post = (struct post){
        .loop = loop, .task = task, .generation = generation_retain(generation), .problem = "no answer in time"};
    buffer_move(&post->body, body, buffer_length(body));
    if (location->needs_lookup)
        post->lookup = lookup_start(location->host.data, location->port, task);
    return post;
}

static void disconnect(struct post *post)
{
    lease_end(&post->lease);
    if (post->pool)
        pool_close(post->pool);
    post->pool = nullptr;
}

static void connect_to(struct post *post, const struct address *address)
{
    const struct tracing_config *settings = settings_of(post);
    struct destination destination = {*address, settings->otlp.scheme != SCHEME_HTTP, settings->tls,
                                      settings->otlp.host.data};
    struct pool_limits limits = {CONNECT_PATIENCE, CONNECT_PATIENCE, DEFAULT_HEAD_LIMITS};
    disconnect(post);
    post->pool = pool_new(post->task->scheduler, loop_network(post->loop), &destination, &limits);
    lease_request(&post->lease, post->pool, post->task, true);
}

/* A name such as localhost has several addresses, and the collector may listen on only one. */
static enum post_result try_next_address(struct post *post)
{
    const struct lookup_result literal = {&settings_of(post)->otlp.address, 1, nullptr};
    const struct lookup_result *found = post->lookup ? lookup_result(post->lookup) : &literal;
    if (!found)
        return POST_PENDING;
    if (post->addresses_tried == found->count) {
        post->problem = found->error ? found->error : post->lease.detail;
        return POST_FAILED;
    }
    connect_to(post, &found->addresses[post->addresses_tried++]);
    return POST_PENDING;
}

static void send_request(struct post *post)
{
    struct head *head = head_new();
    head_set_part(head, HEAD_METHOD, TEXT("POST"));
    head_set_part(head, HEAD_TARGET, settings_of(post)->path);
    head_set_part(head, HEAD_AUTHORITY, settings_of(post)->otlp.authority);
    head_add(head, FIELD_CONTENT_TYPE, TEXT("application/json"));
    head_add_named(head, field_name_of(TEXT("User-Agent")), TEXT("curfew/" CURFEW_VERSION));
    head->content_length = (int64_t)buffer_length(&post->body);
    stream_send_head(post->lease.stream, head);
    stream_send_buffer(post->lease.stream, &post->body);
    stream_send_end(post->lease.stream, nullptr);
    post->sent = true;
}

/* OTLP names the four statuses that may be retried. */
static enum post_result judge(struct post *post, uint16_t status)
{
    snprintf(post->status_phrase, sizeof post->status_phrase, "it answered %u", status);
    post->problem = post->status_phrase;
    if (status < 300)
        return POST_ACCEPTED;
    return status == 429 || (status >= 502 && status <= 504) ? POST_FAILED : POST_REJECTED;
}

enum post_result post_advance(struct post *post)
{
    if (post->lease.state == LEASE_WAITING)
        return POST_PENDING;
    if (post->lease.state != LEASE_GRANTED)
        return try_next_address(post);
    if (!post->sent)
        send_request(post);
    const struct stream *stream = post->lease.stream;
    for (const struct head *head = stream->incoming.heads; head; head = head->next)
        if (head->status >= 200)
            return judge(post, head->status);
    if (!stream->fault)
        return POST_PENDING;
    post->problem = stream->fault_detail ? stream->fault_detail : "it closed the connection";
    return POST_FAILED;
}

const char *post_problem(const struct post *post)
{
    return post->problem;
}

void post_end(struct post *post)
{
    disconnect(post);
    if (post->lookup)
        lookup_close(post->lookup);
    buffer_clear(&post->body);
    generation_release(post->generation);
    free(post);
}
