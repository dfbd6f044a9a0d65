#include "archive.h"

#include <stdlib.h>
#include <time.h>

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "stores.h"

constexpr int LARGEST_BATCH = 512;

#define TIDY_INTERVAL seconds(1)

struct archive {
    struct archive *next;
    struct store_config config;
    struct store *store;
    pthread_t thread;
    bool is_failing;
    struct instant next_complaint, next_tidy;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list waiting;
    bool stopping;
};

/* Archives are only ever added, at the front, so workers read the list with no lock. */
struct archives {
    struct archive *_Atomic first;
};

static struct errand *errand_of(struct list *node)
{
    return CONTAINER_OF(node, struct errand, operation.node);
}

static void free_errand(struct errand *errand)
{
    buffer_clear(&errand->operation.value);
    buffer_clear(&errand->operation.found);
    free(errand);
}

/* The batch is empty when it is only time to tidy. False when it is time to end. */
static bool await_batch(struct archive *archive, struct list *batch)
{
    const struct timespec until = {archive->next_tidy.ns / NS_PER_SECOND, archive->next_tidy.ns % NS_PER_SECOND};
    pthread_mutex_lock(&archive->lock);
    if (list_is_empty(&archive->waiting) && !archive->stopping)
        pthread_cond_clockwait(&archive->changed, &archive->lock, CLOCK_MONOTONIC, &until);
    for (size_t count = 0; count < LARGEST_BATCH && !list_is_empty(&archive->waiting); count++) {
        struct list *node = list_pop_front(&archive->waiting);
        errand_of(node)->started = true;
        list_push_back(batch, node);
    }
    bool goes_on = !archive->stopping || !list_is_empty(batch);
    pthread_mutex_unlock(&archive->lock);
    return goes_on;
}

static void hand_back(struct archive *archive, struct list *batch)
{
    pthread_mutex_lock(&archive->lock);
    for (struct list *node; (node = list_pop_front(batch));) {
        struct errand *errand = errand_of(node);
        errand->done = true;
        if (errand->abandoned)
            free_errand(errand);
        else
            doorbell_ring(&errand->bell);
    }
    pthread_mutex_unlock(&archive->lock);
}

static void report(struct archive *archive, bool worked, struct instant now)
{
    if (!worked && diagnostic_is_due(&archive->next_complaint, now)) {
        diagnose("receipt store %s is failing: %s", archive->store->name, archive->store->error);
        archive->is_failing = true;
    } else if (worked && archive->is_failing) {
        diagnose("receipt store %s works again", archive->store->name);
        archive->is_failing = false;
    }
}

static void *work(void *argument)
{
    struct archive *archive = argument;
    struct store *store = archive->store;
    struct list batch;
    list_init(&batch);
    while (await_batch(archive, &batch)) {
        struct instant now = system_clock.now(&system_clock);
        if (!list_is_empty(&batch))
            report(archive, store->ops->run(store, &batch), now);
        hand_back(archive, &batch);
        if (instant_reached(archive->next_tidy, now) && !store->ops->tidy(store))
            archive->next_tidy = instant_add(now, TIDY_INTERVAL);
    }
    memory_drop_free_lists();
    return nullptr;
}

struct errand *errand_start(struct archive *archive, const struct store_operation *operation, struct task *task)
{
    struct errand *errand = allocate_zeroed(1, sizeof *errand);
    errand->operation = *operation;
    errand->archive = archive;
    doorbell_init(&errand->bell, task);
    pthread_mutex_lock(&archive->lock);
    list_push_back(&archive->waiting, &errand->operation.node);
    pthread_mutex_unlock(&archive->lock);
    pthread_cond_signal(&archive->changed);
    return errand;
}

bool errand_is_done(struct errand *errand)
{
    pthread_mutex_lock(&errand->archive->lock);
    bool done = errand->done;
    pthread_mutex_unlock(&errand->archive->lock);
    return done;
}

void errand_withdraw(struct errand *errand)
{
    pthread_mutex_lock(&errand->archive->lock);
    if (!errand->started) {
        list_remove(&errand->operation.node);
        errand->operation.result = STORE_FAILED;
        errand->done = true;
    }
    pthread_mutex_unlock(&errand->archive->lock);
}

void errand_close(struct errand *errand)
{
    struct archive *archive = errand->archive;
    pthread_mutex_lock(&archive->lock);
    bool done = errand->done;
    errand->abandoned = true;
    doorbell_retire(&errand->bell);
    pthread_mutex_unlock(&archive->lock);
    if (done)
        free_errand(errand);
}

struct archives *archives_new(void)
{
    return allocate_zeroed(1, sizeof(struct archives));
}

static bool is_same_store(const struct store_config *a, const struct store_config *b)
{
    return a->kind == b->kind && a->port == b->port && a->database == b->database && text_equal(a->place, b->place) &&
           text_equal(a->user, b->user) && text_equal(a->password, b->password);
}

struct archive *archives_find(struct archives *archives, const struct store_config *config)
{
    struct archive *archive = archives->first;
    while (archive && !is_same_store(&archive->config, config))
        archive = archive->next;
    return archive;
}

bool archives_open(struct archives *archives, const struct config *config, struct buffer *errors)
{
    if (config->receipt_store.kind == STORE_NONE || archives_find(archives, &config->receipt_store))
        return true;
    struct store *store = store_open(&config->receipt_store, STORE_TO_SERVE, errors);
    if (!store)
        return false;
    struct archive *archive = allocate_zeroed(1, sizeof *archive);
    *archive =
        (struct archive){.next = archives->first, .config = store_config_copy(&config->receipt_store), .store = store};
    pthread_mutex_init(&archive->lock, nullptr);
    pthread_cond_init(&archive->changed, nullptr);
    list_init(&archive->waiting);
    if (pthread_create(&archive->thread, nullptr, work, archive) != 0)
        require_memory(nullptr);
    pthread_setname_np(archive->thread, "curfew-store");
    archives->first = archive;
    return true;
}

void archives_free(struct archives *archives)
{
    for (struct archive *archive = archives->first, *next; archive; archive = next) {
        pthread_mutex_lock(&archive->lock);
        archive->stopping = true;
        pthread_cond_signal(&archive->changed);
        pthread_mutex_unlock(&archive->lock);
        pthread_join(archive->thread, nullptr);
        archive->store->ops->close(archive->store);
        store_config_clear(&archive->config);
        next = archive->next;
        free(archive);
    }
    free(archives);
}
