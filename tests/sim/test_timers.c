/* What an upstream is told, and when each timer answers. */
#include "scene.h"

static void relays_an_answer_that_comes_just_in_time(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, {.after = milliseconds(499), .status = 200, .body.size = 300000});
    struct call *call = scene_play(scene, POST_OF(.body.size = 300000));
    assert_answered(call, 200, 499);
    assert_int_equal(buffer_length(&call_response(call)->body), 300000);
    assert_true(message_body_is_from(call_response(call), call->deliveries->conversation.tag));
    assert_int_equal(buffer_length(&delivery_request(call->deliveries)->body), 300000);
    assert_true(message_body_is_from(delivery_request(call->deliveries), call->conversation.tag));
}

static void answers_504_on_the_routes_budget(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    struct call *call = scene_play(scene, GET);
    assert_int_equal(delivery_told(call->deliveries), 490);
    assert_refused(call, 504, 500, "deadline_exceeded", "response", "unknown");
    assert_at(call, call->deliveries->conversation.cut_at, 500);
}

static void answers_504_before_the_callers_timer(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    struct call *call = scene_play(scene, (struct request){.fields = "Request-Timeout-Ms: 300\n"});
    assert_int_equal(delivery_told(call->deliveries), 285);
    assert_refused(call, 504, 295, "deadline_exceeded", "response", "unknown");
}

static void caps_a_caller_at_max_budget(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, max_budget: 2s");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    struct call *call = scene_play(scene, (struct request){.fields = "Request-Timeout-Ms: 60000\n"});
    assert_int_equal(delivery_told(call->deliveries), 1990);
    assert_refused(call, 504, 2000, "deadline_exceeded", "response", "unknown");
}

static void never_fires_early_however_often_it_is_woken(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, {.status = 200, .body = {.size = 1000, .piece = 1, .pause = milliseconds(1)}});
    struct call *call = scene_start(scene, GET);
    world_run_for(scene->world, (struct duration){500 * NS_PER_MS - 1});
    assert_int_equal(call->records, 0);
    world_run_for(scene->world, milliseconds(1));
    assert_recorded(call, "deadline_exceeded", "body");
    assert_at(call, call->conversation.cut_at, 500);
    assert_false(has_happened(call_response(call)->complete_at));
}

static void sends_nothing_when_too_little_is_left(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, min_budget: 20ms");
    struct call *call = scene_play(scene, (struct request){.fields = "Request-Timeout-Ms: 34\n"});
    assert_refused(call, 504, 0, "deadline_exceeded", "arrival", "not-sent");
    assert_int_equal(scene->first->connections, 0);

    call = scene_play(scene, (struct request){.fields = "Request-Timeout-Ms: 35\n"});
    assert_int_equal(delivery_told(call->deliveries), 20);
}

static void counts_from_the_first_byte_of_the_head(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    struct speaker *client = client_connect(scene->world, FRONT_PORT, scene->front);
    world_run_for(scene->world, seconds(1));
    wire_ration(client->transport, 12);
    struct call *call = scene_start(scene, (struct request){.connection = client});
    world_run_for(scene->world, milliseconds(200));
    wire_ration(client->transport, SIZE_MAX);
    world_run_out(scene->world);
    assert_int_equal(delivery_told(call->deliveries), 290);
    assert_refused(call, 504, 500, "deadline_exceeded", "response", "unknown");
}

static void tells_what_is_left_after_the_queue(void **state)
{
    struct scene *scene = scene_begin_with(state, "budget: 500ms", "concurrency: 1");
    ORIGIN_ANSWERS(scene->first, {.after = milliseconds(100), .status = 200});
    scene_start(scene, GET);
    struct call *call = scene_play(scene, GET);
    assert_int_equal(delivery_told(call->deliveries), 389);
    assert_int_equal(duration_to_ms(call->record.queue), 100);
    assert_answered(call, 200, 200);
}

static void expires_while_connecting(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    scene->first->listener.state = LISTENER_IGNORES;
    struct call *call = scene_play(scene, GET);
    assert_refused(call, 504, 500, "deadline_exceeded", "connect", "not-sent");
}

static void gives_up_connecting_at_connect_timeout(void **state)
{
    struct scene *scene = scene_begin_with(state, "budget: 500ms", "connect_timeout: 120ms");
    scene->first->listener.state = LISTENER_IGNORES;
    struct call *call = scene_play(scene, GET);
    assert_refused(call, 504, 120, "connect_timeout", "connect", "not-sent");
}

static void counts_first_byte_from_the_end_of_the_request(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, first_byte: 100ms");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    struct call *call = scene_play(scene, POST_OF(.body = {.size = 10, .pause = milliseconds(150)}));
    assert_int_equal(delivery_told(call->deliveries), 490);
    assert_refused(call, 504, 250, "first_byte_timeout", "response", "unknown");
    assert_field(call_response(call), "x-should-retry", "false");
}

static void counts_idle_from_the_last_byte_that_moved(void **state)
{
    struct scene *scene = scene_begin(state, "budget: none, first_byte: 1s, idle: 100ms");
    ORIGIN_ANSWERS(scene->first,
                   {.status = 200, .body = {.size = 5, .piece = 1, .pause = milliseconds(90)}, .ending = THEN_STALL});
    struct call *call = scene_play(scene, GET);
    assert_int_equal(delivery_told(call->deliveries), -1);
    assert_recorded(call, "idle_timeout", "body");
    assert_at(call, call->conversation.cut_at, 550);
    assert_int_equal(buffer_length(&call_response(call)->body), 5);
}

static void answers_408_when_the_client_stops_sending(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    struct call *call = scene_play(scene, POST_OF(.body.size = 10, .ending = THEN_STALL));
    assert_refused(call, 408, 500, "client_too_slow", "upload", "unknown");
}

static void answers_504_when_the_upstream_stops_reading(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    scene->first->deaf_for = seconds(10);
    struct call *call = scene_play(scene, POST_OF(.body.size = 4 << 20));
    assert_refused(call, 504, 500, "deadline_exceeded", "upload", "unknown");
}

static void answers_504_when_the_upstream_owes_a_100(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    struct call *call = scene_play(scene, POST_OF(.fields = "Expect: 100-continue\n", .ending = THEN_STALL));
    assert_refused(call, 504, 500, "deadline_exceeded", "upload", "unknown");
}

static void counts_an_obedient_504_as_an_expiry(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, {.after = milliseconds(441), .status = 504},
                   {.after = milliseconds(440), .status = 504});
    assert_int_equal(scene_play(scene, GET)->record.outcome.reason, REASON_UPSTREAM_DEADLINE);
    assert_int_equal(scene_play(scene, GET)->record.outcome.reason, REASON_OK);
}

static void delivers_a_timely_response_to_a_slow_reader(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    scene->world->weather.capacity = 1000;
    ORIGIN_ANSWERS(scene->first, {.status = 200, .body.size = 2500});
    struct call *call = scene_start(scene, GET);
    speaker_stop_reading(call->request.connection, seconds(2));
    world_run_out(scene->world);
    assert_answered(call, 200, 2000);
}

static void only_notes_the_deadline_when_observing(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, mode: observe");
    ORIGIN_ANSWERS(scene->first, {.after = seconds(3), .status = 200});
    struct call *call = scene_play(scene, GET);
    assert_answered(call, 200, 3000);
    assert_int_equal(call->record.would_reason, REASON_DEADLINE_EXCEEDED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_EVERY_PROTOCOL(relays_an_answer_that_comes_just_in_time),
        IN_EVERY_PROTOCOL(answers_504_on_the_routes_budget),
        IN_EVERY_PROTOCOL(answers_504_before_the_callers_timer),
        IN_EVERY_PROTOCOL(caps_a_caller_at_max_budget),
        IN_EVERY_PROTOCOL(never_fires_early_however_often_it_is_woken),
        IN_EVERY_PROTOCOL(sends_nothing_when_too_little_is_left),
        IN_EVERY_PROTOCOL(counts_from_the_first_byte_of_the_head),
        IN_EVERY_PROTOCOL(tells_what_is_left_after_the_queue),
        IN_EVERY_PROTOCOL(expires_while_connecting),
        IN_EVERY_PROTOCOL(gives_up_connecting_at_connect_timeout),
        IN_EVERY_PROTOCOL(counts_first_byte_from_the_end_of_the_request),
        IN_EVERY_PROTOCOL(counts_idle_from_the_last_byte_that_moved),
        IN_EVERY_PROTOCOL(answers_408_when_the_client_stops_sending),
        IN_EVERY_PROTOCOL(answers_504_when_the_upstream_stops_reading),
        IN_EVERY_PROTOCOL(answers_504_when_the_upstream_owes_a_100),
        IN_EVERY_PROTOCOL(counts_an_obedient_504_as_an_expiry),
        IN_EVERY_PROTOCOL(delivers_a_timely_response_to_a_slow_reader),
        IN_EVERY_PROTOCOL(only_notes_the_deadline_when_observing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
