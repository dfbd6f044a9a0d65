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
#include "curfew/base/time.h"

constexpr int BATCH_CAPACITY = 4 << 20; /* pages that are never used cost nothing */
constexpr int POLL_MS = 100;
constexpr int INTERRUPTION = SIGURG; /* which nothing else here uses */

#define TIME_TO_FINISH seconds(2)

struct batch {
    char *bytes;
    size_t length;
};

struct log_writer {
    pthread_t thread;
    int descriptor;
    atomic_uint_least64_t dropped_lines;
    atomic_bool is_new_file, is_out_of_time;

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

/* 0 if it should be tried again. */
static ssize_t write_some(int descriptor, struct text text)
{
    ssize_t count = write(descriptor, text.data, text.length);
    if (count >= 0 || (errno != EINTR && errno != EAGAIN))
        return count;
    poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, POLL_MS);
    return 0;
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
    while (writer->unwritten.length && !writer->is_out_of_time && write_more(writer))
        continue;
    if (writer->line == LINE_BEGUN)
        writer->line = LINE_TORN;
    drop(writer, writer->unwritten);
    writer->writing.length = 0;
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
    while (await_batch(argument))
        write_batch(argument);
    return nullptr;
}

static void be_interrupted(int)
{
}

struct log_writer *log_writer_start(int descriptor)
{
    sigaction(INTERRUPTION, &(struct sigaction){.sa_handler = be_interrupted}, nullptr);
    struct log_writer *writer = allocate_zeroed(1, sizeof *writer);
    writer->descriptor = descriptor;
    writer->filling.bytes = require_memory(malloc(BATCH_CAPACITY));
    writer->writing.bytes = require_memory(malloc(BATCH_CAPACITY));
    pthread_mutex_init(&writer->lock, nullptr);
    pthread_cond_init(&writer->changed, nullptr);
    if (pthread_create(&writer->thread, nullptr, run, writer) != 0)
        require_memory(nullptr);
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

static bool join_within(pthread_t thread, struct duration patience)
{
    int64_t limit = system_clock.wall(&system_clock).ns + patience.ns;
    return pthread_timedjoin_np(thread, nullptr, &(struct timespec){limit / NS_PER_SECOND, limit % NS_PER_SECOND}) == 0;
}

uint64_t log_writer_stop(struct log_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->lock);

    /* More than once, because a signal that comes just before a write does not interrupt it. */
    for (struct duration patience = TIME_TO_FINISH; !join_within(writer->thread, patience);
         patience = milliseconds(POLL_MS)) {
        writer->is_out_of_time = true;
        pthread_kill(writer->thread, INTERRUPTION);
    }
    uint64_t dropped = writer->dropped_lines;
    close(writer->descriptor);
    free(writer->filling.bytes);
    free(writer->writing.bytes);
    free(writer);
    return dropped;
}
