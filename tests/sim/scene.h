/* The usual stage of a scenario: one hop, three servers, and a run for each pair of protocols. */
#pragma once

#include "hop.h"
#include "origin.h"
#include "testing.h"
#include "wire.h"

struct scene {
    struct world *world;
    struct hop *hop;
    struct origin *first, *second; /* upstream `api` has the first, and `pair` both */
    struct origin *spare;          /* upstream `spare` */
    enum protocol front, back;
};

/* The one route has these keys. `upstream_keys` go to every upstream, and may be empty. */
struct scene *scene_begin_with(void **state, const char *route_keys, const char *upstream_keys);
/* The same, for upstream `api`. */
struct scene *scene_begin(void **state, const char *route_keys);
int scene_end(void **state);

#define GET ((struct request){})
#define POST_OF(...) ((struct request){.method = "POST", __VA_ARGS__})
#define POST POST_OF(.body.size = 100)

/* In the scene's front protocol. */
struct call *scene_start(struct scene *scene, struct request request);
/* Also lets all of it play out. */
struct call *scene_play(struct scene *scene, struct request request);

// clang-format off
#define SCENARIO(test, from, to) {#test " " #from " to " #to, test, nullptr, scene_end, &(struct scene){.front = (from), .back = (to)}}
// clang-format on
#define TO_HTTP2(test) SCENARIO(test, HTTP1, HTTP2), SCENARIO(test, HTTP2, HTTP2)
#define IN_EVERY_PROTOCOL(test) SCENARIO(test, HTTP1, HTTP1), SCENARIO(test, HTTP2, HTTP1), TO_HTTP2(test)

/* Whole milliseconds from the start of a call, rounded down: so a moment that is at all early fails. */
#define assert_at(call, moment, ms) assert_int_equal(duration_to_ms(time_since((call)->began_at, moment)), ms)

#define assert_field(message, name, value) assert_text_equal(message_field(message, name), value)

#define assert_answered(call, expected_status, ms)                      \
    do {                                                                \
        assert_int_equal(call_response(call)->status, expected_status); \
        assert_at(call, call_response(call)->complete_at, ms);          \
    } while (0)

#define assert_recorded(call, expected_reason, expected_phase)                                 \
    do {                                                                                       \
        assert_int_equal((call)->records, 1);                                                  \
        assert_text_equal(reason_info((call)->record.outcome.reason)->label, expected_reason); \
        assert_text_equal(phase_label((call)->record.outcome.phase), expected_phase);          \
    } while (0)

/* A reply of curfew's own. */
#define assert_refused(call, status, ms, reason, phase, delivery)       \
    do {                                                                \
        assert_recorded(call, reason, phase);                           \
        assert_answered(call, status, ms);                              \
        assert_field(call_response(call), "Curfew-Reason", reason);     \
        assert_field(call_response(call), "Curfew-Delivery", delivery); \
    } while (0)
