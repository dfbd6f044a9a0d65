#include "clerk.h"

#include "curfew/base/memory.h"
#include "curfew/config/apply.h"
#include "curfew/http/target.h"

#define FIRST_PAUSE milliseconds(5)
#define LONGEST_PAUSE milliseconds(100)

struct wall_time clerk_wall_time(const struct clerk *clerk, struct duration later)
{
    return (struct wall_time){duration_add((struct duration){scheduler_wall_time(clerk->task.scheduler).ns}, later).ns};
}

void clerk_set_location(struct clerk *clerk, struct text id)
{
    char *end = mempcpy(stpcpy(clerk->location, RECEIPTS_PATH), id.data, RECEIPT_ID_LENGTH);
    clerk->deputy.location = (struct text){clerk->location, (size_t)(end - clerk->location)};
}

/* The value travels with the errand, and comes back with it. */
void clerk_ask_store(struct clerk *clerk)
{
    clerk->errand = errand_start(clerk->archive, &clerk->request, &clerk->task);
    clerk->request.value = (struct buffer){};
    clerk->next_try = NEVER;
}

void clerk_ask_again_later(struct clerk *clerk)
{
    clerk->pause = duration_min(duration_max(duration_add(clerk->pause, clerk->pause), FIRST_PAUSE), LONGEST_PAUSE);
    clerk->next_try = instant_add(task_now(&clerk->task), clerk->pause);
}

static void collect_errand(struct clerk *clerk)
{
    struct errand *errand = clerk->errand;
    struct store_operation *operation = &errand->operation;
    clerk->errand = nullptr;
    buffer_move(&clerk->request.value, &operation->value, buffer_length(&operation->value));
    if (clerk->state != CLERK_SETTLING)
        inquiry_hear(clerk, operation);
    else if (operation->result == STORE_DONE)
        clerk->state = CLERK_DONE;
    else
        clerk_ask_again_later(clerk);
    errand_close(errand);
    if (clerk->exchange)
        task_wake(clerk->exchange);
}

/* Whether a clerk whose exchange has gone has nothing more to wait for. */
static bool wind_up(struct clerk *clerk)
{
    if (clerk->state == CLERK_HOLDING)
        custody_give_up(clerk, clerk->delivered);
    if (!clerk->office->stopping)
        return clerk->state != CLERK_SETTLING && !clerk->errand;

    /* The store works in order, so this undoes a claim that is still on its way there. */
    if (clerk->errand && clerk->request.verb == STORE_CLAIM) {
        errand_close(clerk->errand);
        custody_give_up(clerk, false);
    } else if (!clerk->errand && clerk->state == CLERK_SETTLING) {
        clerk_ask_store(clerk);
    }
    return true;
}

static void leave(struct clerk *clerk)
{
    struct office *office = clerk->office;
    if (clerk->errand)
        errand_close(clerk->errand);
    head_free(clerk->ruling.answer.head);
    head_free(clerk->ruling.answer.trailers);
    buffer_clear(&clerk->ruling.answer.body);
    buffer_clear(&clerk->request.value);
    buffer_clear(&clerk->claim);
    buffer_clear(&clerk->response_body);
    list_remove(&clerk->node);
    task_retire(&clerk->task);
    MEMORY_DELETE(clerk);
    if (office->watcher && list_is_empty(&office->clerks))
        task_wake(office->watcher);
}

static void run(struct task *task)
{
    struct clerk *clerk = CONTAINER_OF(task, struct clerk, task);
    if (clerk->errand && !clerk->exchange && clerk->state != CLERK_SETTLING)
        errand_withdraw(clerk->errand);
    if (clerk->errand && errand_is_done(clerk->errand))
        collect_errand(clerk);
    if (!clerk->exchange && wind_up(clerk)) {
        leave(clerk);
        return;
    }
    if (instant_reached(clerk->next_try, task_now(task)))
        clerk_ask_store(clerk);
    task_wake_at(task, clerk->next_try);
}

static void dismiss(struct deputy *deputy, bool delivered)
{
    struct clerk *clerk = CONTAINER_OF(deputy, struct clerk, deputy);
    clerk->exchange = nullptr;
    clerk->record = nullptr;
    clerk->generation = nullptr;
    clerk->delivered = delivered && clerk->ruling.kind == RULING_FORWARD;
    task_wake(&clerk->task);
}

static bool wants_receipt(const struct exchange_record *record)
{
    const struct head *request = record->request;
    if (!record->route || !route_keeps_receipt(record->route->config, request))
        return false;
    return head_has(request, FIELD_IDEMPOTENCY_KEY) || duration_is_finite(identity_read_patience(request)) ||
           (record->route->config->receipts.require_key && !head_is_method(request, TEXT("GET")));
}

static struct deputy *hire(struct deputy_source *source, const struct generation *generation,
                           const struct exchange_record *record, struct task *exchange, struct instant deadline)
{
    struct office *office = CONTAINER_OF(source, struct office, source);
    bool is_poll = text_starts_with(head_part(record->request, HEAD_TARGET), TEXT(RECEIPTS_PATH));
    if (!is_poll && !wants_receipt(record))
        return nullptr;
    struct clerk *clerk = MEMORY_NEW(struct clerk);
    clerk->deputy = (struct deputy){
        .rule = inquiry_rule,
        .withholds = custody_withholds,
        .dismiss = dismiss,
        .accept_at = instant_add(record->began, identity_read_patience(record->request)),
        .needs_no_route = is_poll,
    };
    clerk->office = office;
    clerk->archive = archives_find(office->archives, &generation->config->receipt_store);
    clerk->exchange = exchange;
    clerk->record = record;
    clerk->generation = generation;
    clerk->deadline = deadline;
    clerk->next_try = NEVER;
    list_push_back(&office->clerks, &clerk->node);
    task_init(&clerk->task, exchange->scheduler, run);
    return &clerk->deputy;
}

void office_init(struct office *office, struct archives *archives)
{
    *office = (struct office){.source.hire = hire, .archives = archives};
    list_init(&office->clerks);
}

void office_stop(struct office *office)
{
    office->stopping = true;
    LIST_FOR_EACH (node, &office->clerks)
        task_wake(&CONTAINER_OF(node, struct clerk, node)->task);
}
