#include "access_log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "curfew/base/calendar.h"
#include "curfew/base/json.h"
#include "curfew/http/target.h"

constexpr int FLUSH_SIZE = 192 << 10;
constexpr int GATHERING_ROOM = 256 << 10;

/* Waking the writer for every line would cost more than making the line. */
#define FLUSH_INTERVAL milliseconds(5)

#define KEY(name) TEXT(",\"" name "\":")

int access_log_open(const struct config *config)
{
    const char *path = config->access_log == ACCESS_LOG_FILE ? config->access_log_path.data : "/dev/null";
    /* Without O_NONBLOCK, opening a pipe that nobody reads would hang. */
    int descriptor = config->access_log == ACCESS_LOG_STDOUT
                         ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                         : open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0640);
    return descriptor < 0 ? -errno : descriptor;
}

ALWAYS_INLINE void add_text(struct buffer *out, struct text key, struct text value)
{
    buffer_append(out, key);
    if (value.length)
        json_append_string(out, value);
    else
        buffer_append(out, TEXT("null"));
}

/* For curfew's own words, and ids that have been checked. */
ALWAYS_INLINE void add_label(struct buffer *out, struct text key, struct text value)
{
    char *end = text_copy(buffer_reserve(out, key.length + value.length + strlen("null")), key);
    if (value.length)
        end = text_copy(text_copy(text_copy(end, TEXT("\"")), value), TEXT("\""));
    else
        end = text_copy(end, TEXT("null"));
    buffer_commit_to(out, end);
}

ALWAYS_INLINE void add_number(struct buffer *out, struct text key, uint64_t value)
{
    char *end = text_copy(buffer_reserve(out, key.length + sizeof(struct digits)), key);
    buffer_commit_to(out, text_write_number(end, value));
}

ALWAYS_INLINE void add_status(struct buffer *out, struct text key, unsigned status)
{
    if (status)
        add_number(out, key, status);
    else
        add_label(out, key, TEXT(""));
}

ALWAYS_INLINE void add_whole_ms(struct buffer *out, struct text key, struct duration value)
{
    if (duration_is_finite(value))
        add_number(out, key, (uint64_t)duration_to_ms(value));
    else
        add_label(out, key, TEXT(""));
}

/* To the microsecond, since a fast service answers in less than a millisecond. */
ALWAYS_INLINE void add_measured_ms(struct buffer *out, struct text key, struct duration value)
{
    add_whole_ms(out, key, value);
    unsigned us = (uint64_t)value.ns / NS_PER_US % 1000;
    const char fraction[] = {'.', (char)('0' + us / 100), (char)('0' + us / 10 % 10), (char)('0' + us % 10)};
    if (duration_is_finite(value) && us)
        buffer_append(out, (struct text){fraction, sizeof fraction});
}

static void add_request(struct buffer *out, const struct exchange_record *record)
{
    const struct head *request = record->request;
    add_label(out, KEY("request_id"), record_request_id(record));
    add_label(out, KEY("trace_id"), record_trace_id(record));
    add_label(out, KEY("client"), peer_label(&record->peer, &(struct ip_string){}));
    add_text(out, KEY("method"), head_part(request, HEAD_METHOD));
    add_text(out, KEY("host"), head_part(request, HEAD_AUTHORITY));
    add_text(out, KEY("path"), target_path(head_part(request, HEAD_TARGET)));
    add_text(out, KEY("route"), record->route ? record->route->config->name : TEXT(""));
    add_text(out, KEY("upstream"), record->upstream ? record->upstream->config->name : TEXT(""));
    add_text(out, KEY("server"), record->server ? text_from_string(record->server->label.string) : TEXT(""));
}

static void add_outcome(struct buffer *out, const struct exchange_record *record)
{
    bool failed = record->outcome.reason != REASON_OK;
    add_status(out, KEY("status"), record->status);
    add_status(out, KEY("upstream_status"), record->upstream_status);
    add_label(out, KEY("reason"), reason_info(record->outcome.reason)->label);
    add_label(out, KEY("phase"), failed ? phase_label(record->outcome.phase) : TEXT(""));
    add_label(out, KEY("delivery"), failed ? record_delivery(record) : TEXT(""));
    if (record->outcome.detail)
        add_text(out, KEY("detail"), text_from_string(record->outcome.detail));
    if (record->would_reason != REASON_OK)
        add_label(out, KEY("would_reason"), reason_info(record->would_reason)->label);
    add_number(out, KEY("attempts"), record->attempts);
}

static void add_times(struct buffer *out, const struct exchange_record *record)
{
    add_whole_ms(out, KEY("budget_ms"), record->budget);
    buffer_append(out, KEY("budget_source"));
    if (record->route)
        record_append_budget_source(record, out);
    else
        buffer_append(out, TEXT("null"));
    add_whole_ms(out, KEY("told_ms"), record->told);
    add_measured_ms(out, KEY("queue_ms"), record->queue);
    add_measured_ms(out, KEY("connect_ms"), record->connect);
    add_measured_ms(out, KEY("first_byte_ms"), record->first_byte);
    add_measured_ms(out, KEY("elapsed_ms"), record->elapsed);
}

static void flush(struct access_log *log)
{
    if (!buffer_is_empty(&log->lines))
        log_writer_submit(log->writer, buffer_text(&log->lines));
    buffer_clear(&log->lines);
    log->next_flush = instant_add(task_now(&log->task), FLUSH_INTERVAL);
}

static void run(struct task *task)
{
    flush(CONTAINER_OF(task, struct access_log, task));
}

void access_log_init(struct access_log *log, struct scheduler *scheduler, struct log_writer *writer)
{
    *log = (struct access_log){.writer = writer};
    task_init(&log->task, scheduler, run);
}

void access_log_add(struct access_log *log, const struct exchange_record *record)
{
    struct buffer *out = &log->lines;
    if (buffer_is_empty(out)) {
        buffer_reserve(out, GATHERING_ROOM);
        task_wake_at(&log->task, log->next_flush);
    }
    struct date_string date;
    buffer_append(out, TEXT("{\"time\":\""));
    buffer_append(out, calendar_format_rfc3339(scheduler_rough_wall_time(log->task.scheduler), &date));
    buffer_append_byte(out, '"');
    add_request(out, record);
    add_outcome(out, record);
    add_times(out, record);
    add_number(out, KEY("bytes_in"), record->bytes_in);
    add_number(out, KEY("bytes_out"), record->bytes_out);
    buffer_append(out, TEXT("}\n"));
    if (buffer_length(out) >= FLUSH_SIZE)
        flush(log);
}

void access_log_clear(struct access_log *log)
{
    flush(log);
    task_retire(&log->task);
}
