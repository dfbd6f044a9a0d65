/* No work for nobody, unless a route asks for it to finish. */
#include "scene.h"

static void cancels_at_once_when_the_client_gives_up(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    struct call *call = scene_play(scene, (struct request){.patience = milliseconds(120)});
    assert_recorded(call, "client_left", "response");
    assert_at(call, call->deliveries->conversation.cut_at, 120);
    if (scene->back == HTTP2)
        assert_int_equal(call->deliveries->conversation.reset_code, NGHTTP2_CANCEL);
}

static void notices_a_reset_under_back_pressure(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    scene->first->deaf_for = seconds(10);
    struct call *call = scene_start(scene, POST_OF(.body.size = 4 << 20));
    world_run_for(scene->world, milliseconds(120));
    speaker_close(call->request.connection, true);
    world_settle(scene->world);
    assert_recorded(call, "client_left", "upload");
}

static void never_sends_what_was_abandoned_in_the_queue(void **state)
{
    struct scene *scene = scene_begin_with(state, "budget: 500ms", "concurrency: 1");
    ORIGIN_ANSWERS(scene->first, {.after = milliseconds(100), .status = 200});
    scene_start(scene, GET);
    struct call *call = scene_play(scene, (struct request){.patience = milliseconds(50)});
    assert_recorded(call, "client_left", "queue");
    assert_int_equal(scene->first->requests, 1);
}

static void never_sends_what_was_abandoned_while_connecting(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    scene->world->weather.latency = milliseconds(20);
    struct call *call = scene_play(scene, (struct request){.patience = milliseconds(30)});
    assert_recorded(call, "client_left", "connect");
    assert_int_equal(scene->first->connections, 1);
    assert_int_equal(scene->first->requests, 0);
}

static void leaves_other_requests_alone(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, {.after = milliseconds(100), .status = 200});
    struct call *leaver = scene_start(scene, (struct request){.patience = milliseconds(50)});
    struct speaker *shared = scene->front == HTTP2 ? leaver->request.connection : nullptr;
    struct call *call = scene_play(scene, (struct request){.connection = shared});
    assert_answered(call, 200, 100);
    assert_int_equal(scene->first->connections, scene->back == HTTP2 ? 1 : 2);
}

static void never_completes_a_response_that_the_upstream_cut(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, {.status = 200,
                                  .body = {.size = 10, .pause = milliseconds(30), .framing = BODY_UNTIL_CLOSE},
                                  .ending = THEN_RESET});
    struct call *call = scene_play(scene, GET);
    assert_recorded(call, "upstream_closed", "body");
    assert_at(call, call->conversation.cut_at, 30);
    assert_false(has_happened(call_response(call)->complete_at));
}

static void lets_work_finish_after_the_504(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, finish_within: 2s");
    ORIGIN_ANSWERS(scene->first, {.after = milliseconds(1500), .status = 201});
    struct call *call = scene_play(scene, POST);
    assert_int_equal(delivery_told(call->deliveries), 1990);
    assert_refused(call, 504, 500, "deadline_exceeded", "response", "unknown");
    assert_false(has_happened(call->deliveries->conversation.cut_at));
    assert_int_equal(call->record.upstream_status, 201);
    assert_int_equal(duration_to_ms(call->record.elapsed), 1500);
}

static void cancels_at_finish_within_and_no_sooner(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, finish_within: 2s");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    struct call *call = scene_play(scene, POST_OF(.patience = milliseconds(100)));
    assert_recorded(call, "client_left", "response");
    assert_at(call, call->deliveries->conversation.cut_at, 2000);
}

static void sends_nothing_to_finish_until_the_body_is_whole(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms, finish_within: 2s");
    struct call *call = scene_play(scene, POST_OF(.body.size = 10, .ending = THEN_STALL));
    assert_refused(call, 408, 500, "client_too_slow", "upload", "not-sent");
    assert_int_equal(scene->first->connections, 0);
}

static void keeps_the_old_deadline_across_a_reload(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 500ms");
    ORIGIN_ANSWERS(scene->first, NO_ANSWER);
    struct call *before = scene_start(scene, GET);
    world_run_for(scene->world, milliseconds(100));
    hop_reload(scene->hop, "{listen: '127.0.0.1:8080', upstreams: {new: {servers: 'http://127.0.0.1:1'}},"
                           " routes: {upstream: new, budget: 50ms}}");
    struct call *after = scene_play(scene, GET);
    assert_refused(before, 504, 500, "deadline_exceeded", "response", "unknown");
    assert_refused(after, 502, 0, "connect_refused", "connect", "not-sent");
}

/* The client takes a GOAWAY to mean that it may send the later requests again. */
static void forwards_nothing_that_a_goaway_will_disown(void **state)
{
    struct scene *scene = scene_begin(state, "budget: 5s");
    scene->world->weather.capacity = 1000;
    ORIGIN_ANSWERS(scene->first, {.status = 200, .body.size = 20000}, {.after = seconds(3), .status = 200});
    struct speaker *client = scene_start(scene, GET)->request.connection;
    speaker_stop_reading(client, seconds(2));
    world_settle(scene->world);
    service_drain(&scene->hop->service);
    world_run_for(scene->world, milliseconds(1500));
    struct call *call = scene_play(scene, POST_OF(.connection = client));
    assert_int_equal(call->conversation.reset_code, NGHTTP2_REFUSED_STREAM);
    assert_int_equal(call->delivery_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_EVERY_PROTOCOL(cancels_at_once_when_the_client_gives_up),
        IN_EVERY_PROTOCOL(notices_a_reset_under_back_pressure),
        IN_EVERY_PROTOCOL(never_sends_what_was_abandoned_in_the_queue),
        IN_EVERY_PROTOCOL(never_sends_what_was_abandoned_while_connecting),
        IN_EVERY_PROTOCOL(leaves_other_requests_alone),
        IN_EVERY_PROTOCOL(never_completes_a_response_that_the_upstream_cut),
        IN_EVERY_PROTOCOL(lets_work_finish_after_the_504),
        IN_EVERY_PROTOCOL(cancels_at_finish_within_and_no_sooner),
        IN_EVERY_PROTOCOL(sends_nothing_to_finish_until_the_body_is_whole),
        IN_EVERY_PROTOCOL(keeps_the_old_deadline_across_a_reload),
        SCENARIO(forwards_nothing_that_a_goaway_will_disown, HTTP2, HTTP1),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
