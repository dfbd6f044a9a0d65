#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "curfew/codec/pool.h"
#include "curfew/http/target.h"
#include "curfew/net/loop.h"
#include "filler.h"
#include "origin.h"
#include "traffic.h"

#define WATCH_INTERVAL milliseconds(100)

/* Shorter than servers usually keep an idle connection, so that no request meets one that is being closed. */
#define POOL_LIMITS ((struct pool_limits){seconds(10), seconds(3), DEFAULT_HEAD_LIMITS})

struct sender {
    struct task task;
    struct traffic *traffic;
    struct loop *loop;
    struct pool *pool;
    struct list clients;
    struct text authority;
    struct buffer target;
    struct instant next_watch;
    unsigned stop_requests;
    bool is_closing;
};

struct client {
    struct task task;
    struct list node;
    struct sender *sender;
    struct sample *sample;
    struct lease lease;
    struct head *response;
    uint64_t unsent;
    bool has_sent_head;
};

static struct duration elapsed_now(const struct sender *sender)
{
    return time_since(sender->traffic->start, scheduler_read_clock(sender->task.scheduler));
}

static uint8_t outcome_named(struct traffic *traffic, const char *name)
{
    size_t index = 0;
    while (index < traffic->outcome_count && strcmp(traffic->outcomes[index], name) != 0)
        index++;
    if (index == MOST_OUTCOMES)
        return MOST_OUTCOMES - 1;
    if (index == traffic->outcome_count)
        snprintf(traffic->outcomes[traffic->outcome_count++], sizeof traffic->outcomes[0], "%s",
                 index == MOST_OUTCOMES - 1 ? "other" : name);
    return (uint8_t)index;
}

static void add_headers(struct head *head, const struct string_list *headers)
{
    for (size_t i = 0; i < headers->count; i++) {
        struct text value = text_from_string(headers->items[i]);
        struct field_name name = field_name_of(text_cut(&value, ':'));
        if (name.id == FIELD_HOST)
            head_set_part(head, HEAD_AUTHORITY, text_trim(value));
        else if (name.id == FIELD_TE)
            head->accepts_trailers = text_equal_nocase(text_trim(value), TEXT("trailers"));
        else if (name.id != FIELD_CONTENT_LENGTH && !field_has_trait(name.id, FIELD_IS_HOP_BY_HOP))
            head_add_named(head, name, text_trim(value));
    }
}

static void send_head(struct client *client)
{
    const struct sender *sender = client->sender;
    const struct traffic_settings *settings = &sender->traffic->settings;
    struct sample *sample = client->sample;
    const char *usual_method = settings->body_size ? "POST" : "GET";
    struct head *head = head_new();
    head_set_part(head, HEAD_METHOD, text_from_string(settings->method ? settings->method : usual_method));
    head_set_part(head, HEAD_TARGET, buffer_text(&sender->target));
    head_set_part(head, HEAD_AUTHORITY, sender->authority);
    head->content_length = settings->body_size ? (int64_t)settings->body_size : LENGTH_UNKNOWN;
    add_headers(head, &settings->headers);
    if (settings->is_numbered) {
        char id[32];
        snprintf(id, sizeof id, SEQUENCE_PREFIX "%td", sample - sender->traffic->samples);
        head_add(head, FIELD_X_REQUEST_ID, text_from_string(id));
    }
    sample->sent = elapsed_now(sender);
    struct duration left = duration_subtract(duration_add(sample->scheduled, sample->deadline), sample->sent);
    if (!settings->hides_deadline)
        head_add_number(head, FIELD_REQUEST_TIMEOUT_MS, (uint64_t)duration_to_ms(left));
    stream_send_head(client->lease.stream, head);
    client->unsent = settings->body_size;
    client->has_sent_head = true;
}

static void send_request(struct client *client)
{
    struct stream *stream = client->lease.stream;
    if (!client->has_sent_head)
        send_head(client);
    if (client->unsent && flow_has_room(&stream->outgoing))
        client->unsent -= send_filler(stream, client->unsent);
    if (!client->unsent && !stream->outgoing.ended)
        stream_send_end(stream, nullptr);
}

static void receive_response(struct client *client)
{
    struct stream *stream = client->lease.stream;
    for (struct head *head; (head = flow_take_head(&stream->incoming));) {
        head_free(client->response);
        client->response = head;
        client->sample->status = head->status;
    }
    discard_received(stream);
}

/* A substitute has a good status and a reason, and is not the service's answer. */
static uint8_t judge_response(const struct client *client)
{
    struct text reason = head_value(client->response, FIELD_CURFEW_REASON);
    if (!text_is_token(reason) || text_equal(reason, TEXT("ok")))
        reason = TEXT("");
    if (client->response->status < 400 && !reason.length)
        return OUTCOME_GOOD;
    char name[64];
    snprintf(name, sizeof name, "%u%s%.*s", client->response->status, reason.length ? " " : "", TEXT_ARGUMENTS(reason));
    return outcome_named(client->sender->traffic, name);
}

static uint8_t converse(struct client *client)
{
    struct traffic *traffic = client->sender->traffic;
    if (client->lease.state == LEASE_WAITING)
        return OUTCOME_PENDING;
    if (client->lease.state != LEASE_GRANTED) {
        char name[64];
        snprintf(name, sizeof name, "cannot connect: %s", client->lease.detail);
        return outcome_named(traffic, name);
    }
    send_request(client);
    receive_response(client);
    if (client->response && client->lease.stream->incoming.ended)
        return judge_response(client);
    if (client->lease.stream->fault)
        return outcome_named(traffic, client->response ? "response cut" : "connection lost");
    return OUTCOME_PENDING;
}

static void end_client(struct client *client, uint8_t outcome)
{
    struct traffic *traffic = client->sender->traffic;
    client->sample->outcome = outcome;
    traffic->good += outcome == OUTCOME_GOOD;
    if (++traffic->finished == traffic->started)
        task_wake(&client->sender->task);
    lease_end(&client->lease);
    head_free(client->response);
    list_remove(&client->node);
    task_retire(&client->task);
    MEMORY_DELETE(client);
}

static void run_client(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, task);
    struct traffic *traffic = client->sender->traffic;
    struct sample *sample = client->sample;
    bool leaves_early = sample->leaves && duration_less(traffic->settings.leaving.time, sample->deadline);
    struct duration limit =
        duration_add(sample->scheduled, leaves_early ? traffic->settings.leaving.time : sample->deadline);
    sample->finished = elapsed_now(client->sender);
    uint8_t outcome = duration_less(sample->finished, limit)
                          ? converse(client)
                          : outcome_named(traffic, leaves_early ? "left" : "no answer in time");
    if (outcome != OUTCOME_PENDING || client->sender->stop_requests)
        end_client(client, outcome);
    else
        task_wake_at(task, instant_add(traffic->start, limit));
}

static void start_client(struct sender *sender, struct sample *sample)
{
    struct client *client = MEMORY_NEW(struct client);
    client->sender = sender;
    client->sample = sample;
    sample->started = sender->traffic->elapsed;
    list_push_back(&sender->clients, &client->node);
    task_init(&client->task, sender->task.scheduler, run_client);
    lease_request(&client->lease, sender->pool, &client->task, false);
    task_wake(&client->task);
}

/* Returns when the next one is due. */
static struct instant start_due_clients(struct sender *sender)
{
    struct traffic *traffic = sender->traffic;
    for (; traffic->started < traffic->count; traffic->started++) {
        struct sample *sample = &traffic->samples[traffic->started];
        if (duration_less(traffic->elapsed, sample->scheduled))
            return instant_add(traffic->start, sample->scheduled);
        start_client(sender, sample);
    }
    return NEVER;
}

/* The loop goes on for a moment, in which the pool closes its connections. */
static void wind_down(struct sender *sender)
{
    LIST_FOR_EACH (node, &sender->clients)
        task_wake(&CONTAINER_OF(node, struct client, node)->task);
    if (!list_is_empty(&sender->clients))
        return;
    if (!sender->is_closing) {
        sender->is_closing = true;
        pool_close(sender->pool);
        sender->next_watch = instant_add(task_now(&sender->task), WATCH_INTERVAL);
    }
    task_wake_at(&sender->task, sender->next_watch);
    if (instant_reached(sender->next_watch, task_now(&sender->task)))
        loop_stop(sender->loop);
}

static void run_sender(struct task *task)
{
    struct sender *sender = CONTAINER_OF(task, struct sender, task);
    struct traffic *traffic = sender->traffic;
    if (sender->stop_requests || traffic->finished == traffic->count) {
        wind_down(sender);
        return;
    }
    traffic->elapsed = elapsed_now(sender);
    struct instant next_arrival = start_due_clients(sender);
    if (instant_reached(sender->next_watch, task_now(task))) {
        sender->next_watch = instant_add(task_now(task), WATCH_INTERVAL);
        if (traffic->watch && !traffic->watch(traffic, traffic->context))
            sender->stop_requests++;
    }
    task_wake_at(task, instant_min(next_arrival, sender->next_watch));
}

static bool resolve(const char *host, struct text port, struct address *address)
{
    uint64_t number;
    if (!text_to_number(port, &number) || number > UINT16_MAX) {
        diagnose("%.*s is not a port", TEXT_ARGUMENTS(port));
        return false;
    }
    char service[8];
    snprintf(service, sizeof service, "%u", (unsigned)number);
    struct addrinfo *found;
    int error = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error) {
        diagnose("cannot resolve %s: %s", host, gai_strerror(error));
        return false;
    }
    memcpy(address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

static bool trust(const char *ca, struct destination *destination)
{
    struct tls_error error;
    destination->tls = tls_context_for_upstream(&(struct tls_files){.ca = ca}, &error);
    if (!destination->tls)
        diagnose("%s", error.message);
    return destination->tls != nullptr;
}

static bool open_pool(struct sender *sender)
{
    const struct traffic_settings *settings = &sender->traffic->settings;
    struct text url = text_from_string(settings->url), rest, host, port;
    bool is_secure = text_starts_with_nocase(url, TEXT("https:"));
    if (!text_is_made_of(url, "-._~:/?#[]@!$&'()*+,;=%") ||
        !target_split_absolute(text_cut(&url, '#'), &sender->authority, &rest) ||
        !authority_is_valid(sender->authority) || !authority_split(sender->authority, &host, &port)) {
        diagnose("%s is not a URL such as http://127.0.0.1:8080/", settings->url);
        return false;
    }
    buffer_printf(&sender->target, "%s%.*s", text_starts_with(rest, TEXT("/")) ? "" : "/", TEXT_ARGUMENTS(rest));
    char *name = allocate_string(host);
    struct destination destination = {.http2 = settings->http2, .tls_name = name};
    struct text usual_port = is_secure ? TEXT("443") : TEXT("80");
    if (resolve(name, port.length ? port : usual_port, &destination.address) &&
        (!is_secure || trust(settings->ca, &destination)))
        sender->pool = pool_new(sender->task.scheduler, loop_network(sender->loop), &destination, &POOL_LIMITS);
    tls_context_release(destination.tls);
    free(name);
    return sender->pool != nullptr;
}

bool traffic_run(struct traffic *traffic)
{
    int error;
    struct sender sender = {.traffic = traffic, .loop = loop_new(&error)};
    if (!sender.loop) {
        diagnose("cannot start an event loop: %s", strerror(error));
        return false;
    }
    list_init(&sender.clients);
    task_init(&sender.task, loop_scheduler(sender.loop), run_sender);
    bool can_send = open_pool(&sender);
    if (can_send) {
        if (traffic->stops_at_interrupt)
            loop_watch_signal(sender.loop, SIGINT, &sender.task, &sender.stop_requests);
        traffic->start = scheduler_read_clock(sender.task.scheduler);
        task_wake(&sender.task);
        loop_run(sender.loop);
    }
    loop_free(sender.loop);
    buffer_clear(&sender.target);
    return can_send;
}
