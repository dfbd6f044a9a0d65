#include "admin.h"

#include <errno.h>
#include <stdlib.h>

#include "curfew/base/calendar.h"
#include "curfew/base/memory.h"
#include "curfew/http/target.h"
#include "curfew/net/socket.h"
#include "supervisor.h"

/* Past the first of these a connection is not kept alive, so that idle ones never lock a health check out. */
constexpr int MOST_KEPT_CONNECTIONS = 32;
constexpr int MOST_CONNECTIONS = 128;
constexpr int MOST_STREAMS = 4;

#define PAUSE_WHEN_FULL milliseconds(20)

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define PAGE_POLICY "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:"

struct admin {
    struct task task;
    const struct supervisor *supervisor;
    struct service service;
    struct transport *listener;
    size_t connections;
    struct list visits;
    struct task *awaits_stop;
};

struct visit {
    struct list node;
    struct stream *stream;
};

struct endpoint {
    struct text path;
    const char *content_type;
    const struct text *fixed_body;
    void (*write_body)(const struct supervisor *supervisor, struct buffer *out);
    uint16_t status;
};

static const struct endpoint endpoints[] = {
    {TEXT_INIT("/"), "text/html; charset=utf-8", &page_html, nullptr, 200},
    {TEXT_INIT("/page.css"), "text/css; charset=utf-8", &page_css, nullptr, 200},
    {TEXT_INIT("/page.js"), "text/javascript; charset=utf-8", &page_js, nullptr, 200},
    {TEXT_INIT("/status"), "application/json", nullptr, status_write, 200},
    {TEXT_INIT("/metrics"), "text/plain; version=0.0.4; charset=utf-8", nullptr, metrics_write, 200},
    {TEXT_INIT("/healthz"), PLAIN_TEXT, &(const struct text)TEXT_INIT("ok\n"), nullptr, 200},
    {TEXT_INIT("/readyz"), PLAIN_TEXT, &(const struct text)TEXT_INIT("ready\n"), nullptr, 200},
};

#define REFUSAL(code, sentence) \
    {.content_type = PLAIN_TEXT, .fixed_body = &(const struct text)TEXT_INIT(sentence "\n"), .status = (code)}

static const struct endpoint invalid = REFUSAL(400, "The request is not valid.");
static const struct endpoint not_found = REFUSAL(404, "There is only /, /status, /metrics, /healthz and /readyz.");
static const struct endpoint read_only = REFUSAL(405, "Only GET and HEAD are allowed.");
static const struct endpoint draining = REFUSAL(503, "draining");

static const struct endpoint *find_endpoint(const struct supervisor *supervisor, const struct head *request)
{
    struct text path = target_path(head_part(request, HEAD_TARGET));
    if (!head_is_method(request, TEXT("GET")) && !head_is_method(request, TEXT("HEAD")))
        return &read_only;
    if (text_equal(path, TEXT("/readyz")) && supervisor_is_draining(supervisor))
        return &draining;
    for (size_t i = 0; i < COUNT_OF(endpoints); i++)
        if (text_equal(path, endpoints[i].path))
            return &endpoints[i];
    return &not_found;
}

static struct head *response_head(const struct admin *admin, const struct endpoint *endpoint, size_t length)
{
    struct head *head = head_new();
    struct date_string date;
    head->status = endpoint->status;
    head->content_length = (int64_t)length;
    head_add(head, FIELD_DATE, calendar_format_http(scheduler_wall_time(admin->task.scheduler), &date));
    head_add(head, FIELD_CONTENT_TYPE, text_from_string(endpoint->content_type));
    head_add(head, FIELD_CACHE_CONTROL, TEXT("no-store"));
    head_add_named(head, field_name_of(TEXT("X-Content-Type-Options")), TEXT("nosniff"));
    head_add_named(head, field_name_of(TEXT("Content-Security-Policy")), TEXT(PAGE_POLICY));
    if (endpoint == &read_only)
        head_add_named(head, field_name_of(TEXT("Allow")), TEXT("GET, HEAD"));
    return head;
}

static void answer(const struct admin *admin, struct stream *stream)
{
    const struct endpoint *endpoint =
        stream->fault ? &invalid : find_endpoint(admin->supervisor, stream->incoming.heads);
    struct buffer body = {};
    if (endpoint->write_body)
        endpoint->write_body(admin->supervisor, &body);
    else
        buffer_append(&body, *endpoint->fixed_body);
    stream_send_head(stream, response_head(admin, endpoint, buffer_length(&body)));
    stream_send_buffer(stream, &body);
    stream_send_end(stream, nullptr);
}

static void answer_visits(struct admin *admin)
{
    for (struct list *node; (node = list_pop_front(&admin->visits));) {
        struct visit *visit = CONTAINER_OF(node, struct visit, node);
        if (admin->service.state != SERVICE_STOPPED && visit->stream->fault != STREAM_CLOSED)
            answer(admin, visit->stream);
        stream_close(visit->stream);
        free(visit);
    }
}

/* Returns 0, or the errno that stopped it. */
static int accept_one(struct admin *admin)
{
    if (admin->connections >= MOST_CONNECTIONS)
        return EMFILE;
    struct entrance entrance = {.wait_on_half_close = true, .surplus = admin->connections >= MOST_KEPT_CONNECTIONS};
    int descriptor = socket_accept(admin->listener, &entrance.peer, true);
    if (descriptor < 0)
        return -descriptor;
    struct transport *transport = socket_adopt(admin->supervisor->loop, descriptor, &admin->task);
    if (transport) {
        admin->connections++;
        service_adopt(&admin->service, transport, &entrance);
    }
    return 0;
}

static void run(struct task *task)
{
    struct admin *admin = CONTAINER_OF(task, struct admin, task);
    answer_visits(admin);
    int error = admin->listener ? 0 : EAGAIN;
    while (!error)
        error = accept_one(admin);
    if (error != EAGAIN)
        task_wake_at(task, instant_add(task_now(task), PAUSE_WHEN_FULL));
}

static void accept_stream(struct service *service, struct stream *stream, const struct arrival *)
{
    struct admin *admin = CONTAINER_OF(service, struct admin, service);
    struct visit *visit = allocate_zeroed(1, sizeof *visit);
    visit->stream = stream;
    list_push_back(&admin->visits, &visit->node);
    stream->user = &admin->task;
    task_wake(&admin->task);
}

static void note_connection_closed(struct service *service)
{
    struct admin *admin = CONTAINER_OF(service, struct admin, service);
    admin->connections--;
    if (admin->awaits_stop)
        task_wake(admin->awaits_stop);
}

struct admin *admin_new(const struct supervisor *supervisor)
{
    struct admin *admin = allocate_zeroed(1, sizeof *admin);
    admin->supervisor = supervisor;
    list_init(&admin->visits);
    task_init(&admin->task, supervisor->task.scheduler, run);
    service_init(&admin->service, supervisor->task.scheduler);
    admin->service.accept = accept_stream;
    admin->service.connection_closed = note_connection_closed;
    admin->service.limits.streams = MOST_STREAMS;
    return admin;
}

void admin_listen(struct admin *admin, int descriptor)
{
    if (admin->listener)
        transport_close(admin->listener);
    admin->listener = descriptor < 0 ? nullptr : socket_adopt(admin->supervisor->loop, descriptor, &admin->task);
}

bool admin_stop(struct admin *admin, struct task *task)
{
    admin->awaits_stop = task;
    admin_listen(admin, -1);
    service_stop(&admin->service);
    answer_visits(admin);
    return admin->connections == 0;
}

void admin_free(struct admin *admin)
{
    task_retire(&admin->task);
    free(admin);
}
