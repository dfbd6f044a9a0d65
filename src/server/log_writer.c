#include "log_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "curfew/base/memory.h"

enum {
    BATCH_CAPACITY = 4 << 20, /* pages that are never used cost nothing */
    SECONDS_TO_FINISH = 2,
};

struct batch {
    char *bytes;
    size_t length;
};

struct log_writer {
    pthread_t thread;
    int descriptor;
    atomic_uint_least64_t dropped_lines;

    /* The thread's own. */
    struct batch writing;
    struct text unwritten;
    bool line_is_torn;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct batch filling;
    bool stopping;
};

static void drop(struct log_writer *writer, struct text lines)
{
    uint64_t count = 0;
    for (; lines.length; count++)
        text_cut(&lines, '\n');
    writer->dropped_lines += count;
}

/* The only place where the thread can be cancelled, since it holds no lock here. */
static ssize_t write_blocking(int descriptor, struct text text)
{
    ssize_t count;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    while ((count = write(descriptor, text.data, text.length)) < 0 && (errno == EINTR || errno == EAGAIN))
        poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    return count;
}

static void write_batch(struct log_writer *writer)
{
    writer->unwritten = (struct text){writer->writing.bytes, writer->writing.length};
    /* A disk that filled up in the middle of a line must not spoil the next line too. */
    if (writer->line_is_torn && write_blocking(writer->descriptor, TEXT("\n")) > 0)
        writer->line_is_torn = false;
    for (ssize_t count;
         writer->unwritten.length && (count = write_blocking(writer->descriptor, writer->unwritten)) > 0;) {
        writer->line_is_torn = writer->unwritten.data[count - 1] != '\n';
        writer->unwritten = text_skip(writer->unwritten, (size_t)count);
    }
    drop(writer, writer->unwritten);
    writer->unwritten.length = writer->writing.length = 0;
}

static bool await_batch(struct log_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    while (writer->filling.length == 0 && !writer->stopping)
        pthread_cond_wait(&writer->changed, &writer->lock);
    struct batch empty = writer->writing;
    writer->writing = writer->filling;
    writer->filling = empty;
    pthread_mutex_unlock(&writer->lock);
    return writer->writing.length > 0;
}

static void *run(void *argument)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    while (await_batch(argument))
        write_batch(argument);
    return NULL;
}

struct log_writer *log_writer_start(int descriptor)
{
    struct log_writer *writer = allocate_zeroed(1, sizeof *writer);
    writer->descriptor = descriptor;
    writer->filling.bytes = require_memory(malloc(BATCH_CAPACITY));
    writer->writing.bytes = require_memory(malloc(BATCH_CAPACITY));
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->changed, NULL);
    if (pthread_create(&writer->thread, NULL, run, writer) != 0)
        require_memory(NULL);
    pthread_setname_np(writer->thread, "curfew-log");
    return writer;
}

void log_writer_switch(struct log_writer *writer, int descriptor)
{
    dup3(descriptor, writer->descriptor, O_CLOEXEC);
    close(descriptor);
}

void log_writer_submit(struct log_writer *writer, struct text lines)
{
    pthread_mutex_lock(&writer->lock);
    bool fits = lines.length <= BATCH_CAPACITY - writer->filling.length;
    if (fits) {
        memcpy(writer->filling.bytes + writer->filling.length, lines.data, lines.length);
        writer->filling.length += lines.length;
    }
    pthread_mutex_unlock(&writer->lock);
    if (fits)
        pthread_cond_signal(&writer->changed);
    else
        drop(writer, lines);
}

uint64_t log_writer_dropped_lines(const struct log_writer *writer)
{
    return writer->dropped_lines;
}

uint64_t log_writer_stop(struct log_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->lock);

    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += SECONDS_TO_FINISH;
    if (pthread_timedjoin_np(writer->thread, NULL, &limit) != 0) {
        pthread_cancel(writer->thread);
        pthread_join(writer->thread, NULL);
    }
    drop(writer, writer->unwritten);
    drop(writer, (struct text){writer->filling.bytes, writer->filling.length});
    uint64_t dropped = writer->dropped_lines;
    close(writer->descriptor);
    free(writer->filling.bytes);
    free(writer->writing.bytes);
    free(writer);
    return dropped;
}
