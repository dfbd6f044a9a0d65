#include "rig.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "curfew/base/memory.h"
#include "curfew/net/socket.h"
#include "files.h"
#include "traffic.h"

constexpr int PATIENCE_SECONDS = 10;

/* Only the pages that are touched take memory. */
#define TALLY_SIZE (sizeof(struct tally) + MOST_REQUESTS * sizeof(struct ledger_entry))

constexpr int QUOTED_OUTPUT = 600;

struct file_name rig_file(const struct rig *rig, const char *kind, size_t index, const char *ending)
{
    struct file_name name;
    snprintf(name.string, sizeof name.string, "%zu-%s%zu.%s", rig->seat, kind, index, ending);
    return name;
}

bool rig_fail(struct rig *rig, const char *format, ...)
{
    char message[2 * QUOTED_OUTPUT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* It may quote anything, and it goes into JSON and to a terminal. */
    for (char *byte = message; *byte; byte++)
        if (*byte < ' ' || *byte > '~')
            *byte = ' ';
    if (buffer_is_empty(&rig->problem))
        buffer_append(&rig->problem, text_trim(text_from_string(message)));
    return false;
}

bool rig_fail_with_output(struct rig *rig, const char *what, const char *output)
{
    struct buffer content = {};
    file_read(output, &content);
    struct text all = buffer_text(&content);
    rig_fail(rig, "%s: %.*s", what, TEXT_ARGUMENTS(text_skip(all, all.length - size_min(all.length, QUOTED_OUTPUT))));
    buffer_clear(&content);
    return false;
}

static bool expand(struct rig *rig, const json_t *template, struct buffer *out)
{
    const char *text = json_is_string(template) ? json_string_value(template) : "";
    enum expansion result = template_expand(text_from_string(text), rig->values, out);
    rig->is_skipped = result == EXPANSION_DECLINED;
    return result == EXPANDED || rig_fail(rig, "%s", buffer_string(out));
}

static bool expand_words(struct rig *rig, const json_t *template, struct words *words)
{
    struct buffer line = {};
    bool is_expanded = expand(rig, template, &line);
    words_split(words, buffer_text(&line));
    buffer_clear(&line);
    return is_expanded;
}

bool rig_client_words(struct rig *rig, struct words *words)
{
    return expand_words(rig, json_object_get(rig->scenario, "client"), words) &&
           (words->count || rig_fail(rig, "the scenario has no client"));
}

static int listen_on_free_port(struct rig *rig, struct address *address)
{
    address_from_ip(TEXT("127.0.0.1"), 0, address);
    int listener = socket_listen(address);
    if (listener < 0)
        rig_fail(rig, "cannot listen on 127.0.0.1: %s", strerror(-listener));
    else
        socket_local_address(listener, address);
    return listener;
}

static bool open_upstream_ports(struct rig *rig)
{
    json_t *servers = json_array();
    json_object_set_new(rig->values, "servers", servers);
    while (rig->upstream_count < json_array_size(json_object_get(rig->scenario, "upstreams"))) {
        int listener = listen_on_free_port(rig, &rig->entrance);
        if (listener < 0)
            return false;
        rig->upstreams[rig->upstream_count++].listener = listener;
        json_array_append_new(servers, json_string(address_format(&rig->entrance).string));
    }
    return true;
}

void socket_limit_waiting(int descriptor)
{
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){PATIENCE_SECONDS, 0}, sizeof(struct timeval));
}

int rig_connect(const struct rig *rig)
{
    int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    socket_limit_waiting(descriptor);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(descriptor, &rig->entrance.any, address_size(&rig->entrance)) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

bool socket_read_head(int descriptor, struct buffer *head)
{
    while (!strstr(buffer_string(head), "\r\n\r\n")) {
        ssize_t size = TEMP_FAILURE_RETRY(read(descriptor, buffer_reserve(head, BUFSIZ), BUFSIZ));
        if (size <= 0)
            return false;
        buffer_commit(head, (size_t)size);
    }
    return true;
}

bool rig_is_sound(struct rig *rig)
{
    for (size_t i = 0; i < rig->hop_count; i++)
        if (process_has_ended(rig->hops[i]))
            return rig_fail_with_output(rig, "the proxy ended", rig_file(rig, "hop", i, "out").string);
    for (size_t i = 0; i < rig->upstream_count; i++)
        if (rig->upstreams[i].process && process_has_ended(rig->upstreams[i].process))
            return rig_fail_with_output(rig, "an upstream ended", rig_file(rig, "upstream", i, "out").string);
    return !was_interrupted() || rig_fail(rig, "interrupted");
}

static bool await_listening(struct rig *rig)
{
    struct instant limit = instant_add(clock_now(), seconds(PATIENCE_SECONDS));
    while (rig_is_sound(rig) && !instant_reached(limit, clock_now())) {
        int descriptor = rig_connect(rig);
        if (descriptor >= 0) {
            close(descriptor);
            return true;
        }
        pause_for(milliseconds(10));
    }
    return rig_fail(rig, "the proxy does not listen on %s", address_format(&rig->entrance).string);
}

static bool write_configuration(struct rig *rig, const char *path)
{
    struct buffer content = {};
    bool is_written = expand(rig, json_object_get(rig->proxy, "template"), &content) &&
                      (file_write(path, buffer_text(&content)) || rig_fail(rig, "%s: %s", path, strerror(errno)));
    buffer_clear(&content);
    return is_written;
}

static bool run_hop(struct rig *rig)
{
    struct file_name written = rig_file(rig, "hop", rig->hop_count, "conf"),
                     output = rig_file(rig, "hop", rig->hop_count, "out");
    const char *own = json_string_value(json_object_get(rig->proxy, "own_configuration"));
    struct words words = {};
    words_add(&words, text_from_string(json_string_value(json_object_get(rig->proxy, "program"))));
    bool is_ready = expand_words(rig, json_object_get(rig->proxy, "arguments"), &words) &&
                    (own || write_configuration(rig, written.string));
    words_add(&words, text_from_string(own ? own : written.string));
    if (is_ready)
        rig->hops[rig->hop_count++] = process_start(words.items, rig->proxy_placement, output.string);
    words_clear(&words);
    return is_ready;
}

/* In front of whatever was the entrance so far. */
static bool start_hop(struct rig *rig)
{
    char url[sizeof "http://" + sizeof(struct address_string)];
    snprintf(url, sizeof url, "http://%s", address_format(&rig->entrance).string);
    int reservation = listen_on_free_port(rig, &rig->entrance);
    if (reservation < 0)
        return false;
    close(reservation);
    struct address_string listen = address_format(&rig->entrance);
    json_object_set_new(rig->values, "listen", json_string(listen.string));
    setenv("LAB_UPSTREAM", url, 1);
    setenv("LAB_LISTEN", listen.string, 1);
    if (!run_hop(rig))
        return false;
    json_object_set_new(rig->values, "servers", json_pack("[s]", listen.string));
    return await_listening(rig);
}

bool rig_start_proxy(struct rig *rig)
{
    json_int_t hops = json_integer_value(json_object_get(rig->values, "hops"));
    bool has_one_worker = json_integer_value(json_object_get(rig->values, "workers")) == 1;
    rig->proxy_placement = has_one_worker ? PROXY_CORE : ANY_CORE;
    rig->load_placement = has_one_worker ? LOAD_CORE : ANY_CORE;
    move_to(rig->load_placement);
    json_object_set_new(rig->values, "log_file", json_string(rig_file(rig, "access", 0, "log").string));
    if (hops < 1 || hops > MOST_HOPS)
        return rig_fail(rig, "hops must be from 1 to %d", MOST_HOPS);
    if (!open_upstream_ports(rig))
        return false;
    while (rig->hop_count < (size_t)hops)
        if (!start_hop(rig))
            return false;
    const char *path = json_string_value(json_object_get(rig->values, "path"));
    json_object_set_new(rig->values, "url",
                        json_sprintf("%s://%s%s", value_is_set(rig->values, "tls") ? "https" : "http",
                                     address_format(&rig->entrance).string, path ? path : "/"));
    return true;
}

/* A fork, so that its tally can be read at the very moment at which the proxy's clock is. */
static bool start_upstream(struct rig *rig, size_t index)
{
    struct rig_upstream *upstream = &rig->upstreams[index];
    struct origin_settings settings;
    struct words words = {};
    bool is_ready = expand_words(rig, json_array_get(json_object_get(rig->scenario, "upstreams"), index), &words) &&
                    (origin_settings_read(&settings, words.items) || rig_fail(rig, "an upstream's options are wrong"));
    if (is_ready) {
        void *shared =
            mmap(nullptr, TALLY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        upstream->tally = require_memory(shared == MAP_FAILED ? nullptr : shared);
        upstream->tally->ledger_size = MOST_REQUESTS;
        upstream->process = process_fork(rig->load_placement, rig_file(rig, "upstream", index, "out").string);
        if (upstream->process == 0)
            _exit(!origin_serve(&settings, upstream->listener, upstream->tally, nullptr));
    }
    words_clear(&words);
    return is_ready;
}

bool rig_start(struct rig *rig)
{
    if (!rig_start_proxy(rig))
        return false;
    for (size_t i = 0; i < rig->upstream_count; i++)
        if (!start_upstream(rig, i))
            return false;
    /* A proxy may listen before its workers have started. */
    pause_for(milliseconds(100));
    return rig_is_sound(rig);
}

void rig_stop(struct rig *rig)
{
    for (size_t i = 0; i < rig->hop_count; i++) {
        if (value_is_set(rig->values, "drain"))
            process_ask_to_end(rig->hops[i], seconds(PATIENCE_SECONDS));
        else
            process_end(rig->hops[i]);
    }
    for (struct rig_upstream *upstream = rig->upstreams; upstream < rig->upstreams + rig->upstream_count; upstream++) {
        process_end(upstream->process);
        close(upstream->listener);
        if (upstream->tally)
            munmap(upstream->tally, TALLY_SIZE);
    }
    unlink(rig_file(rig, "access", 0, "log").string);
    move_to(ANY_CORE);
}
