#include "log_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "curfew/base/memory.h"

enum {
    BATCH_CAPACITY = 4 << 20, /* pages that are never used cost nothing */
    SECONDS_TO_FINISH = 2,
    POLL_MS = 100,
    INTERRUPTION = SIGURG, /* which nothing else here uses */
};

struct batch {
    char *bytes;
    size_t length;
};

struct log_writer {
    pthread_t thread;
    int descriptor;
    atomic_uint_least64_t dropped_lines;
    atomic_bool is_new_file;

    /* The thread's own. */
    struct batch writing;
    struct text unwritten;
    enum {
        LINE_WHOLE,
        LINE_BEGUN,
        LINE_TORN, /* and its rest dropped */
    } line;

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

/* 0 if it should be tried again. The only place where the thread can be cancelled, since it holds no lock here. */
static ssize_t write_some(int descriptor, struct text text)
{
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    ssize_t count = write(descriptor, text.data, text.length);
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) {
        poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, POLL_MS);
        count = 0;
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    return count;
}

/* False if the descriptor has failed. */
static bool write_more(struct log_writer *writer)
{
    /* A file starts with a whole line. */
    if (atomic_exchange(&writer->is_new_file, false)) {
        if (writer->line == LINE_BEGUN)
            drop(writer, text_cut(&writer->unwritten, '\n'));
        writer->line = LINE_WHOLE;
        return true;
    }
    /* A disk that filled up in the middle of a line must not spoil the next line too. */
    struct text text = writer->line == LINE_TORN ? TEXT("\n") : writer->unwritten;
    ssize_t count = write_some(writer->descriptor, text);
    if (count <= 0)
        return count == 0;
    if (writer->line != LINE_TORN)
        writer->unwritten = text_skip(text, (size_t)count);
    writer->line = text.data[count - 1] == '\n' ? LINE_WHOLE : LINE_BEGUN;
    return true;
}

static void write_batch(struct log_writer *writer)
{
    writer->unwritten = (struct text){writer->writing.bytes, writer->writing.length};
    while (writer->unwritten.length && write_more(writer))
        continue;
    if (writer->line == LINE_BEGUN)
        writer->line = LINE_TORN;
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

static void be_interrupted(int signal)
{
    (void)signal;
}

struct log_writer *log_writer_start(int descriptor)
{
    sigaction(INTERRUPTION, &(struct sigaction){.sa_handler = be_interrupted}, NULL);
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

static bool is_same_file(int one, int other)
{
    struct stat a, b;
    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

void log_writer_switch(struct log_writer *writer, int descriptor)
{
    bool is_new_file = !is_same_file(descriptor, writer->descriptor);
    dup3(descriptor, writer->descriptor, O_CLOEXEC);
    close(descriptor);
    if (!is_new_file)
        return;
    writer->is_new_file = true;
    /* A write that is stuck on a full pipe would otherwise never come to the new descriptor. */
    pthread_kill(writer->thread, INTERRUPTION);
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
