#include "exporter.h"

#include <stdlib.h>

#include "collector.h"
#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "spans.h"

constexpr int BATCH_SIZE = 512 << 10;
constexpr int MOST_BATCHES = 16;
constexpr int MOST_TRIES = 3;

#define GATHERING_TIME milliseconds(500)
#define PATIENCE seconds(10)
#define PAUSE_AFTER_FAILURE seconds(1)

struct batch {
    struct list node;
    struct instant due;
    size_t spans, length;
    unsigned tries;
    char bytes[BATCH_SIZE];
};

struct exporter {
    struct task task;
    struct loop *loop;
    struct generation *generation;
    struct batch *sending;
    struct post *post; /* nullptr between the tries of that batch */
    struct instant post_ends, next_try;
    bool failing;
    struct task *awaits_flush;
    struct instant flush_ends;

    pthread_mutex_t lock;
    struct doorbell bell;
    struct list batches; /* oldest first; workers add to the last */
    size_t batch_count;
    struct span_counts counts;
};

static struct batch *last_batch(const struct exporter *exporter)
{
    return CONTAINER_OF(exporter->batches.previous, struct batch, node);
}

/* nullptr if there is none. Under the lock. */
static struct batch *find_room(struct exporter *exporter, size_t length, struct instant now)
{
    if (exporter->batch_count && last_batch(exporter)->length + 1 + length <= BATCH_SIZE)
        return last_batch(exporter);
    if (exporter->batch_count == MOST_BATCHES || length > BATCH_SIZE)
        return nullptr;
    struct batch *batch = require_memory(malloc(sizeof *batch));
    memset(batch, 0, offsetof(struct batch, bytes));
    batch->due = instant_add(now, GATHERING_TIME);
    list_push_back(&exporter->batches, &batch->node);
    exporter->batch_count++;
    doorbell_ring(&exporter->bell);
    return batch;
}

void exporter_submit(struct exporter *exporter, const struct exchange_record *record, const struct scheduler *scheduler)
{
    struct buffer spans = {};
    buffer_reserve(&spans, 4096);
    size_t count = spans_append(&spans, record, scheduler);
    struct text text = buffer_text(&spans);
    pthread_mutex_lock(&exporter->lock);
    struct batch *batch = find_room(exporter, text.length, scheduler->now);
    if (batch) {
        if (batch->length)
            batch->bytes[batch->length++] = ',';
        memcpy(batch->bytes + batch->length, text.data, text.length);
        batch->length += text.length;
        batch->spans += count;
    } else {
        exporter->counts.dropped += count;
    }
    pthread_mutex_unlock(&exporter->lock);
    buffer_clear(&spans);
}

/* Takes the oldest batch if it is full or has waited long enough. Returns when it is due. */
static struct instant take_batch(struct exporter *exporter, struct instant now)
{
    struct instant due = NEVER;
    pthread_mutex_lock(&exporter->lock);
    if (exporter->batch_count)
        due = exporter->batch_count > 1 || exporter->awaits_flush ? now : last_batch(exporter)->due;
    if (instant_reached(due, now)) {
        exporter->sending = CONTAINER_OF(list_pop_front(&exporter->batches), struct batch, node);
        exporter->batch_count--;
    }
    pthread_mutex_unlock(&exporter->lock);
    return due;
}

static void finish_batch(struct exporter *exporter, bool exported)
{
    pthread_mutex_lock(&exporter->lock);
    *(exported ? &exporter->counts.exported : &exporter->counts.dropped) += exporter->sending->spans;
    pthread_mutex_unlock(&exporter->lock);
    free(exporter->sending);
    exporter->sending = nullptr;
}

static void start_post(struct exporter *exporter, struct instant now)
{
    struct buffer body = {};
    struct batch *batch = exporter->sending;
    spans_wrap(&body, exporter->generation->config->name, (struct text){batch->bytes, batch->length});
    exporter->post = post_start(exporter->loop, &exporter->task, exporter->generation, &body);
    exporter->post_ends = instant_add(now, PATIENCE);
    batch->tries++;
}

static void finish_post(struct exporter *exporter, enum post_result result, struct instant now)
{
    bool failed = result != POST_ACCEPTED;
    if (failed && !exporter->failing)
        diagnose("tracing: cannot export to the collector: %s", post_problem(exporter->post));
    else if (!failed && exporter->failing)
        diagnose("tracing: the collector accepts spans again");
    exporter->failing = failed;
    post_end(exporter->post);
    exporter->post = nullptr;
    exporter->next_try = failed ? instant_add(now, PAUSE_AFTER_FAILURE) : now;
    if (!failed || result == POST_REJECTED || exporter->sending->tries == MOST_TRIES || exporter->awaits_flush)
        finish_batch(exporter, !failed);
}

/* One step. Returns when the next is due, which is `now` if something moved. */
static struct instant advance(struct exporter *exporter, struct instant now)
{
    if (!exporter->sending)
        return take_batch(exporter, now);
    if (exporter->post) {
        struct instant limit = instant_min(exporter->post_ends, exporter->flush_ends);
        enum post_result result = post_advance(exporter->post);
        if (result == POST_PENDING && !instant_reached(limit, now))
            return limit;
        finish_post(exporter, result, now);
    } else if (!exporter->generation->config->tracing.enabled || instant_reached(exporter->flush_ends, now)) {
        finish_batch(exporter, false);
    } else if (exporter->awaits_flush || instant_reached(exporter->next_try, now)) {
        start_post(exporter, now);
    } else {
        return exporter->next_try;
    }
    return now;
}

static void run(struct task *task)
{
    struct exporter *exporter = CONTAINER_OF(task, struct exporter, task);
    struct instant now = task_now(task), next;
    do
        next = advance(exporter, now);
    while (instant_reached(next, now));
    task_wake_at(task, next);
    if (exporter->awaits_flush && !exporter->sending)
        task_wake(exporter->awaits_flush);
}

struct exporter *exporter_new(struct loop *loop)
{
    struct exporter *exporter = allocate_zeroed(1, sizeof *exporter);
    exporter->loop = loop;
    exporter->flush_ends = NEVER;
    task_init(&exporter->task, loop_scheduler(loop), run);
    pthread_mutex_init(&exporter->lock, nullptr);
    doorbell_init(&exporter->bell, &exporter->task);
    list_init(&exporter->batches);
    return exporter;
}

void exporter_use_generation(struct exporter *exporter, struct generation *generation)
{
    if (exporter->generation)
        generation_release(exporter->generation);
    exporter->generation = generation_retain(generation);
}

struct span_counts exporter_counts(struct exporter *exporter)
{
    pthread_mutex_lock(&exporter->lock);
    struct span_counts counts = exporter->counts;
    pthread_mutex_unlock(&exporter->lock);
    return counts;
}

bool exporter_flush(struct exporter *exporter, struct instant until, struct task *task)
{
    exporter->awaits_flush = task;
    exporter->flush_ends = instant_min(exporter->flush_ends, until);
    if (!exporter->sending && exporter->batch_count == 0)
        return true;
    task_wake(&exporter->task);
    return false;
}

void exporter_free(struct exporter *exporter)
{
    if (exporter->generation)
        generation_release(exporter->generation);
    doorbell_retire(&exporter->bell);
    task_retire(&exporter->task);
    free(exporter);
}
