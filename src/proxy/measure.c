#include "measure.h"

#include <stdio.h>

static struct tally *tally_of(const struct exchange *exchange)
{
    const struct route *route = exchange->record.route;
    return meter_tally(route ? route->meter : exchange->pin->generation->unrouted, exchange->proxy->thread_index);
}

void measure_start(const struct exchange *exchange)
{
    tally_add(tally_of(exchange), METER_BEGUN, 1);
}

/* An upstream can invent any status, so one beyond those in common use counts under its class, such as 4. */
static unsigned status_or_class(unsigned status)
{
    static const unsigned last_of_class[] = {0, 101, 208, 308, 431, 511};
    unsigned class = status / 100;
    bool is_common =
        (class < COUNT_OF(last_of_class) && status <= last_of_class[class]) || status == 451 || status == 499;
    return is_common ? status : class;
}

static void count_outcome(struct tally *tally, const struct exchange_record *record)
{
    tally_count(tally, METER_BY_STATUS, record->outcome.reason, status_or_class(record->status));
    if (record->outcome.reason != REASON_OK)
        tally_count(tally, METER_BY_PHASE, record->outcome.reason, record->outcome.phase);
    if (record->would_reason != REASON_OK)
        tally_count(tally, METER_OBSERVED, record->would_reason, 0);
}

static void count_work(struct tally *tally, const struct exchange_record *record)
{
    tally_add(tally, METER_ENDED, 1);
    tally_add(tally, METER_ATTEMPTS, record->attempts);
    tally_add(tally, METER_RETRIES, record->retries);
    tally_add(tally, METER_HEDGES, record->hedges);
    tally_add(tally, METER_CANCELLATIONS, record->cancellations);
    tally_add(tally, METER_BYTES_IN, record->bytes_in);
    tally_add(tally, METER_BYTES_OUT, record->bytes_out);
}

/* Work that finish_within let go on was no part of the caller's wait. */
static struct duration callers_wait(const struct exchange *exchange)
{
    const struct route_config *route = exchange_route(exchange);
    bool may_outlast_caller = duration_is_finite(route->finish_within) && !route->observe;
    return duration_min(exchange->record.elapsed, may_outlast_caller ? exchange->record.budget : FOREVER);
}

static void sample_times(struct tally *tally, const struct exchange *exchange)
{
    const struct exchange_record *record = &exchange->record;
    if (duration_is_finite(record->queue))
        tally_sample(tally, METER_QUEUE_WAIT, (uint64_t)(record->queue.ns / NS_PER_US));
    /* A tunnel lasts as long as its users like, which says nothing about latency. */
    if (record->status == 101)
        return;
    struct duration wait = callers_wait(exchange);
    tally_sample(tally, METER_LATENCY, (uint64_t)(wait.ns / NS_PER_US));
    if (duration_is_finite(record->budget) && duration_to_ms(record->budget) > 0)
        tally_sample(tally, METER_BUDGET_USED, (uint64_t)((double)wait.ns * MILLION / (double)record->budget.ns));
}

void measure_end(const struct exchange *exchange)
{
    struct tally *tally = tally_of(exchange);
    count_outcome(tally, &exchange->record);
    if (!exchange->record.route)
        return;
    count_work(tally, &exchange->record);
    sample_times(tally, exchange);
}

static void extend_timing(struct head *response, struct text hop, const char *suffix, struct duration duration)
{
    if (!duration_is_finite(duration))
        return;
    char rest[64];
    snprintf(rest, sizeof rest, "%s;dur=%.3f", suffix, (double)duration.ns / NS_PER_MS);
    head_extend_value(response, *suffix ? TEXT(", ") : TEXT(""));
    head_extend_value(response, hop);
    head_extend_value(response, text_from_string(rest));
}

/* Each metric starts with this hop's name, so that several hops and the service can all have their say. */
void measure_add_server_timing(const struct exchange *exchange, struct head *response)
{
    const struct exchange_record *record = &exchange->record;
    struct text hop = exchange_config(exchange)->name;
    head_add(response, FIELD_SERVER_TIMING, TEXT(""));
    extend_timing(response, hop, "", time_since(record->began, exchange_now(exchange)));
    extend_timing(response, hop, "-queue", record->queue);
    extend_timing(response, hop, "-connect", record->connect);
    extend_timing(response, hop, "-upstream", record->first_byte);
    extend_timing(response, hop, "-budget", record->budget);
}
