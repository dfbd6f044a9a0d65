/* Retries, hedges and fallbacks, all paid for from one budget. */
#include "scene.h"

#define UNAVAILABLE(...) ((struct reaction){.status = 503, __VA_ARGS__})
#define SUCCESS ((struct reaction){.status = 200})

#define assert_sent_at(call, delivery, ms) assert_at(call, delivery_request(delivery)->offered_at, ms)

static void tells_each_try_what_is_left(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, retry: {attempts: 5, try_timeout: 200ms, backoff: 1us}");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    struct call *call = scene_play(scene, GET);
    const struct delivery *third = call->deliveries, *second = third->earlier, *first = second->earlier;
    assert_int_equal(call->delivery_count, 3);
    assert_int_equal(delivery_told(first), 190);
    assert_at(call, first->conversation.cut_at, 200);
    assert_sent_at(call, second, 200);
    assert_int_equal(delivery_told(second), 190);
    assert_sent_at(call, third, 400);
    assert_int_equal(delivery_told(third), 89);
    assert_refused(call, 504, 500, "deadline_exceeded", "response", "unknown");
}

static void spreads_backoff_over_a_range_that_doubles(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 5s, retry: {attempts: 3, backoff: 100ms}");
    ORIGIN_ANSWERS(scene->first, UNAVAILABLE());
    struct duration shortest[2] = {FOREVER, FOREVER}, longest[2] = {};
    for (int round = 0; round < 100; round++) {
        const struct delivery *delivery = scene_play(scene, GET)->deliveries;
        for (int retry = 1; retry >= 0; retry--, delivery = delivery->earlier) {
            struct duration wait = time_since(delivery->earlier->answered_at, delivery_request(delivery)->offered_at);
            shortest[retry] = duration_min(shortest[retry], wait);
            longest[retry] = duration_max(longest[retry], wait);
        }
    }
    for (int retry = 0; retry < 2; retry++) {
        assert_in_range(duration_to_ms(shortest[retry]), 0, 10 << retry);
        assert_in_range(duration_to_ms(longest[retry]), 90 << retry, 100 << retry);
    }
}

static void waits_as_long_as_the_server_asks(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 5s, retry: {attempts: 3}");
    ORIGIN_ANSWERS(scene->first, UNAVAILABLE(.fields = "retry-after: 2\n"),
                   UNAVAILABLE(.fields = "retry-after-ms: 150\nretry-after: 1\n"), SUCCESS);
    struct call *call = scene_play(scene, GET);
    assert_sent_at(call, call->deliveries->earlier, 2000);
    assert_answered(call, 200, 2150);
    assert_field(call_response(call), "Curfew-Attempts", "3");
}

static void relays_at_once_when_the_wait_would_not_fit(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, retry: {}");
    ORIGIN_ANSWERS(scene->first, UNAVAILABLE(.fields = "retry-after-ms: 490\n"),
                   UNAVAILABLE(.fields = "retry-after-ms: 488\n"), SUCCESS);
    struct call *call = scene_play(scene, GET);
    assert_answered(call, 503, 0);
    call = scene_play(scene, GET);
    assert_answered(call, 200, 488);
    assert_int_equal(delivery_told(call->deliveries), 1);
}

static void obeys_a_veto(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, retry: {}");
    ORIGIN_ANSWERS(scene->first, UNAVAILABLE(.fields = "x-should-retry: false\n"));
    assert_int_equal(scene_play(scene, GET)->delivery_count, 1);
}

static void repeats_a_write_only_under_its_key(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, retry: {keyed_writes: true}, hedge: 5ms, fallback: spare");
    ORIGIN_ANSWERS(scene->first, {.after = milliseconds(50), .ending = THEN_RESET});
    struct call *call = scene_play(scene, POST);
    assert_int_equal(call->delivery_count, 1);
    assert_refused(call, 502, 50, "upstream_closed", "response", "unknown");

    call = scene_play(scene, POST_OF(.fields = "idempotency-key: k\n", .body.size = 60000));
    assert_int_equal(call->delivery_count, 2);
    assert_int_equal(buffer_length(&delivery_request(call->deliveries)->body), 60000);
    assert_true(message_body_is_from(delivery_request(call->deliveries), call->conversation.tag));
    assert_int_equal(scene->spare->requests, 0);
}

static void takes_an_unsent_write_to_another_server(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, upstream: pair");
    scene->first->listener.state = LISTENER_REFUSES;
    struct call *call = scene_play(scene, POST);
    assert_answered(call, 200, 0);
    assert_int_equal(call->record.attempts, 2);
}

static void repeats_a_read_that_met_a_stale_connection(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, SUCCESS, {.ending = THEN_CLOSE}, SUCCESS);
    scene_start(scene, GET);
    world_run_for(scene->world, seconds(1));
    struct call *call = scene_play(scene, GET);
    assert_answered(call, 200, 0);
    assert_int_equal(scene->first->connections, 2);
}

static void hedges_after_its_delay_and_cancels_the_loser(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, upstream: pair, hedge: 50ms");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    ORIGIN_ANSWERS(scene->second, {.after = milliseconds(20), .status = 200});
    struct call *call = scene_play(scene, GET);
    assert_sent_at(call, call->deliveries, 50);
    assert_int_equal(delivery_told(call->deliveries), 439);
    assert_answered(call, 200, 70);
    assert_at(call, call->deliveries->earlier->conversation.cut_at, 70);
}

static void waits_for_the_first_when_the_hedge_fails(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, upstream: pair, hedge: 50ms");
    ORIGIN_ANSWERS(scene->first, {.after = milliseconds(300), .status = 200});
    ORIGIN_ANSWERS(scene->second, UNAVAILABLE());
    struct call *call = scene_play(scene, GET);
    assert_int_equal(call->delivery_count, 2);
    assert_answered(call, 200, 300);
}

static void falls_back_on_what_is_left_and_without_credentials(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, first_byte: 200ms, fallback: spare");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    struct call *call = scene_play(scene, (struct request){.fields = "authorization: secret\n"});
    assert_answered(call, 200, 200);
    assert_ptr_equal(call->deliveries->origin, scene->spare);
    assert_int_equal(delivery_told(call->deliveries), 289);
    assert_field(delivery_request(call->deliveries), "authorization", "");
    assert_field(delivery_request(call->deliveries->earlier), "authorization", "secret");
}

static void reports_the_most_useful_failure(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, fallback: spare");
    ORIGIN_ANSWERS(scene->first, UNAVAILABLE(.body.size = 20));
    scene->spare->listener.state = LISTENER_REFUSES;
    struct call *call = scene_play(scene, GET);
    assert_answered(call, 503, 0);
    assert_int_equal(buffer_length(&call_response(call)->body), 20);
}

static void substitutes_on_the_deadline(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, substitute: {status: 200, body: nothing}");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    struct call *call = scene_play(scene, GET);
    assert_refused(call, 200, 500, "deadline_exceeded", "response", "unknown");
    assert_text_equal(buffer_text(&call_response(call)->body), "nothing");
}

static void repeats_a_write_that_was_refused(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, {.refusal = REFUSE_STREAM}, {.refusal = REFUSE_WITH_GOAWAY}, SUCCESS);
    struct call *call = scene_play(scene, POST);
    assert_answered(call, 200, 0);
    assert_int_equal(call->delivery_count, 1);
    assert_int_equal(scene->first->requests, 3);
    assert_int_equal(scene->first->connections, 2);
}

static void says_not_sent_when_every_try_was_refused(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, {.refusal = REFUSE_STREAM});
    struct call *call = scene_play(scene, POST_OF());
    assert_refused(call, 502, 0, "upstream_closed", "response", "not-sent");
    assert_int_equal(scene->first->requests, 5);
}

static void finishes_streams_that_a_goaway_covers(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, {.after = milliseconds(100), .status = 200});
    struct call *before = scene_start(scene, POST);
    world_run_for(scene->world, milliseconds(50));
    speaker_go_away(before->deliveries->conversation.speaker);
    struct call *after = scene_play(scene, POST);
    assert_answered(before, 200, 100);
    assert_answered(after, 200, 100);
    assert_int_equal(after->delivery_count, 1);
}

static void does_not_queue_behind_a_full_socket(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    scene->world->weather.capacity = 10000;
    scene->first->deaf_for = seconds(10);
    scene_start(scene, POST_OF(.body.size = 1 << 20));
    world_run_for(scene->world, milliseconds(50));
    struct call *call = scene_play(scene, GET);
    assert_answered(call, 200, 0);
    assert_int_equal(scene->first->connections, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_EVERY_PROTOCOL(tells_each_try_what_is_left),
        IN_EVERY_PROTOCOL(spreads_backoff_over_a_range_that_doubles),
        IN_EVERY_PROTOCOL(waits_as_long_as_the_server_asks),
        IN_EVERY_PROTOCOL(relays_at_once_when_the_wait_would_not_fit),
        IN_EVERY_PROTOCOL(obeys_a_veto),
        IN_EVERY_PROTOCOL(repeats_a_write_only_under_its_key),
        IN_EVERY_PROTOCOL(takes_an_unsent_write_to_another_server),
        IN_EVERY_PROTOCOL(repeats_a_read_that_met_a_stale_connection),
        IN_EVERY_PROTOCOL(hedges_after_its_delay_and_cancels_the_loser),
        IN_EVERY_PROTOCOL(waits_for_the_first_when_the_hedge_fails),
        IN_EVERY_PROTOCOL(falls_back_on_what_is_left_and_without_credentials),
        IN_EVERY_PROTOCOL(reports_the_most_useful_failure),
        IN_EVERY_PROTOCOL(substitutes_on_the_deadline),
        TO_HTTP2(repeats_a_write_that_was_refused),
        TO_HTTP2(says_not_sent_when_every_try_was_refused),
        TO_HTTP2(finishes_streams_that_a_goaway_covers),
        TO_HTTP2(does_not_queue_behind_a_full_socket),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
