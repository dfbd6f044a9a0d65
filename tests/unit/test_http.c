#include "curfew/http/rpc.h"
#include "curfew/http/target.h"
#include "curfew/http/trace_context.h"
#include "testing.h"

static void every_known_field_is_recognised_in_any_case(void **)
{
    for (enum field_id id = FIELD_OTHER + 1; id < FIELD_ID_COUNT; id++) {
        struct text name = field_name(id).text;
        char lower[64];
        for (size_t i = 0; i < name.length; i++)
            lower[i] = ascii_lower(name.data[i]);
        assert_int_equal(field_name_of(name).id, id);
        assert_int_equal(field_name_of((struct text){lower, name.length}).id, id);
        assert_int_equal(field_name_of(text_first(name, name.length - 1)).id, FIELD_OTHER);
    }
}

static void a_head_keeps_its_parts_as_it_grows(void **)
{
    struct head *head = head_new();
    head_set_part(head, HEAD_TARGET, TEXT("/a"));
    for (int i = 0; i < 500; i++)
        head_add_number(head, FIELD_VIA, (uint64_t)i);
    head_open_record(head);
    head_extend_name(head, TEXT("coo"));
    head_extend_name(head, TEXT("kie"));
    head_extend_value(head, TEXT(" a="));
    head_extend_value(head, TEXT("1 \t"));
    head_close_field(head);
    head_set(head, FIELD_VIA, TEXT("one"));
    assert_text_equal(head_part(head, HEAD_TARGET), "/a");
    assert_text_equal(head_value(head, FIELD_COOKIE), "a=1");
    assert_text_equal(head_value(head, FIELD_VIA), "one");
    head_free(head);
}

static void dot_segments_are_found_however_they_are_spelled(void **)
{
    const char *const dotted[] = {"/..", "/a/./b", "/a/%2e%2E/b", "/a%2F..%2Fb", "/a\\..\\b", "/a/..;x/b", "/.%5c"};
    const char *const plain[] = {"/", "/a..b", "/...", "/.well-known/a", "/a./b", "/%252e%252e/", "/a;../b"};
    for (size_t i = 0; i < COUNT_OF(dotted); i++)
        assert_true(path_has_dot_segment(text_from_string(dotted[i])));
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        assert_false(path_has_dot_segment(text_from_string(plain[i])));
}

static void segments_are_skipped_and_normalised(void **)
{
    assert_text_equal(target_skip_segments(TEXT("//api//v1//x%2F?a=/b"), 2), "//x%2F?a=/b");
    assert_text_equal(target_skip_segments(TEXT("/api?a=/b"), 1), "?a=/b");
    struct buffer out = {};
    path_normalise_segment(TEXT("%61%2fb%7E%"), &out);
    assert_text_equal(buffer_text(&out), "a%2Fb~%");
    buffer_clear(&out);
}

static void message_boundaries_are_found_byte_by_byte(void **)
{
    struct text body = TEXT("\0\0\0\0\2ab"
                            "\0\0\0\0\0"
                            "\2\0\0\0\2{}");
    struct rpc_framing framing = {};
    for (size_t seen = 1; seen <= body.length; seen++) {
        rpc_framing_advance(&framing, RPC_CONNECT_STREAM, (struct text){body.data + seen - 1, 1});
        assert_int_equal(rpc_framing_is_between_messages(&framing), seen == 7 || seen == 12);
    }
}

static void base64_messages_are_followed_and_written(void **)
{
    struct rpc_framing framing = {};
    rpc_framing_advance(&framing, RPC_GRPC_WEB_TEXT, TEXT("AAAAAAJhYg="));
    assert_false(rpc_framing_is_between_messages(&framing));
    rpc_framing_advance(&framing, RPC_GRPC_WEB_TEXT, TEXT("="));
    assert_true(rpc_framing_is_between_messages(&framing));
    struct buffer out = {};
    rpc_append_closing_message(&out, RPC_GRPC_WEB_TEXT, TEXT("ab"));
    assert_text_equal(buffer_text(&out), "gAAAAAJhYg==");
    buffer_clear(&out);
}

static bool is_traceparent(const char *value)
{
    struct trace_context context;
    struct head *head = head_new();
    head_add(head, FIELD_TRACEPARENT, text_from_string(value));
    bool is_valid = trace_context_read(head, &context);
    head_free(head);
    return is_valid;
}

static void only_a_valid_traceparent_is_read(void **)
{
    assert_true(is_traceparent("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"));
    assert_true(is_traceparent("01-0123456789abcdef0123456789abcdef-0123456789abcdef-00-more"));
    assert_false(is_traceparent("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01-more"));
    assert_false(is_traceparent("00-0123456789ABCDEF0123456789abcdef-0123456789abcdef-01"));
    assert_false(is_traceparent("00-00000000000000000000000000000000-0123456789abcdef-01"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_known_field_is_recognised_in_any_case),
        cmocka_unit_test(a_head_keeps_its_parts_as_it_grows),
        cmocka_unit_test(dot_segments_are_found_however_they_are_spelled),
        cmocka_unit_test(segments_are_skipped_and_normalised),
        cmocka_unit_test(message_boundaries_are_found_byte_by_byte),
        cmocka_unit_test(base64_messages_are_followed_and_written),
        cmocka_unit_test(only_a_valid_traceparent_is_read),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
