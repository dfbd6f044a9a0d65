#include "curfew/base/address.h"
#include "curfew/base/buffer.h"
#include "curfew/base/calendar.h"
#include "curfew/base/json.h"
#include "curfew/base/memory.h"
#include "testing.h"

static int64_t parsed_ns(const char *string)
{
    struct duration duration;
    return duration_parse(text_from_string(string), &duration) ? duration.ns : -1;
}

static void durations_are_read_exactly(void **)
{
    assert_int_equal(parsed_ns("250ms"), 250 * NS_PER_MS);
    assert_int_equal(parsed_ns("500 ms"), 500 * NS_PER_MS);
    assert_int_equal(parsed_ns("0.29s"), 290 * NS_PER_MS);
    assert_int_equal(parsed_ns("1m30s"), 90 * NS_PER_SECOND);
    assert_int_equal(parsed_ns("1m 30s"), 90 * NS_PER_SECOND);
    assert_int_equal(parsed_ns("1.5h"), 5400 * NS_PER_SECOND);
    assert_int_equal(parsed_ns("99999999999999999999999h"), LONGEST_DURATION.ns);
    const char *const bad[] = {"", "5", "s", "-1s", "1.2.3s", "1 s 2", "5 years", ".s"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(parsed_ns(bad[i]), -1);
}

static void durations_are_written_as_they_are_read(void **)
{
    const char *const spellings[] = {"0ms", "0.5ms", "250ms", "1s", "1.5s", "90s", "2m", "24h"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        assert_string_equal(duration_format((struct duration){parsed_ns(spellings[i])}).string, spellings[i]);
    assert_string_equal(duration_format(FOREVER).string, "none");
}

static void time_arithmetic_saturates(void **)
{
    struct instant now = {5};
    assert_int_equal(instant_add(now, FOREVER).ns, NEVER.ns);
    assert_int_equal(time_until(NEVER, now).ns, FOREVER.ns);
    assert_int_equal(time_until((struct instant){1}, now).ns, 0);
    assert_int_equal(duration_subtract(FOREVER, seconds(1)).ns, FOREVER.ns);
}

static int64_t rfc3339_ms(const char *string)
{
    struct wall_time time;
    return calendar_parse_rfc3339(text_from_string(string), &time) ? time.ns / NS_PER_MS : -1;
}

static void dates_go_both_ways(void **)
{
    const int64_t ms = INT64_C(1772357400250);
    struct date_string storage;
    struct wall_time time = {ms * NS_PER_MS + 999999};
    assert_text_equal(calendar_format_rfc3339(time, &storage), "2026-03-01T09:30:00.250Z");
    assert_text_equal(calendar_format_http(time, &storage), "Sun, 01 Mar 2026 09:30:00 GMT");
    assert_int_equal(rfc3339_ms("2026-03-01T09:30:00.25Z"), ms);
    assert_int_equal(rfc3339_ms("2026-03-01t11:00:00.250+01:30"), ms);
    assert_int_equal(rfc3339_ms("9999-12-31T23:59:59Z"), INT64_MAX / NS_PER_MS);
    assert_int_equal(rfc3339_ms("2026-02-30T09:30:00Z"), -1);
    assert_int_equal(rfc3339_ms("2026-03-01T09:30:00"), -1);
    assert_true(calendar_parse_http(TEXT("Sun, 01 Mar 2026 09:30:00 GMT"), &time));
    assert_int_equal(time.ns / NS_PER_MS, ms - 250);
}

static void assert_json(struct text text, const char *expected)
{
    struct buffer out = {};
    json_append_string(&out, text);
    assert_text_equal(buffer_text(&out), expected);
    buffer_clear(&out);
}

static void json_strings_are_always_valid(void **)
{
    assert_json(TEXT("a\"b\\c\n\0"), "\"a\\\"b\\\\c\\u000a\\u0000\"");
    assert_json(TEXT("caf\xc3\xa9 \xf0\x9f\x8c\x99"), "\"caf\xc3\xa9 \xf0\x9f\x8c\x99\"");
    assert_json(TEXT("\xc3"), "\"\\ufffd\"");
    assert_json(TEXT("\xc0\xaf"), "\"\\ufffd\\ufffd\"");
    assert_json(TEXT("\xed\xa0\x80"), "\"\\ufffd\\ufffd\\ufffd\"");
    assert_json(TEXT("a long and plain run of text, then a \" and more"),
                "\"a long and plain run of text, then a \\\" and more\"");
}

static void assert_nocase_agrees(size_t length, size_t place, char byte)
{
    char first[] = "Seventeen-bytes-1", second[] = "sEVENTEEN-BYTES-1";
    first[place] = byte;
    for (int other = 0; other < 256; other++) {
        second[place] = (char)other;
        assert_int_equal(text_equal_nocase((struct text){first, length}, (struct text){second, length}),
                         ascii_lower(byte) == ascii_lower((char)other));
    }
}

static void assert_byte_is_noticed(size_t length, size_t place, char byte)
{
    char bytes[] = "abcdefghijklmnopq";
    bytes[place] = byte;
    struct text text = {bytes, length};
    unsigned char code = (unsigned char)byte;
    assert_int_equal(text_is_ascii(text), code < 0x80);
    assert_int_equal(text_is_made_of(text, "-~"), ascii_is_alphanumeric(byte) || byte == '-' || byte == '~');

    size_t written = byte == '"' || byte == '\\' ? 2 : code < ' ' || code >= 0x7f ? strlen("\\u0000") : 1;
    struct buffer json = {};
    json_append_string(&json, text);
    assert_int_equal(buffer_length(&json), length - 1 + written + strlen("\"\""));
    buffer_clear(&json);
}

static void word_at_a_time_routines_see_every_byte(void **)
{
    for (size_t length = 1; length <= 17; length++) {
        for (size_t place = 0; place < length; place++) {
            for (int byte = 0; byte < 256; byte++) {
                assert_nocase_agrees(length, place, (char)byte);
                assert_byte_is_noticed(length, place, (char)byte);
            }
        }
    }
}

static void numbers_and_copies_are_written_whole(void **)
{
    struct digits storage;
    assert_text_equal(text_from_number(0, &storage), "0");
    assert_text_equal(text_from_number(10, &storage), "10");
    assert_text_equal(text_from_number(909, &storage), "909");
    assert_text_equal(text_from_number(UINT64_MAX, &storage), "18446744073709551615");
    char digits[16];
    text_write_hex(digits, UINT64_C(0x0123456789abcdef));
    assert_text_equal(((struct text){digits, sizeof digits}), "0123456789abcdef");
    for (size_t length = 0; length <= 40; length++) {
        char copy[48] = {};
        struct text text = text_first(TEXT("The quick brown fox jumps over a lazy dog"), length);
        assert_ptr_equal(text_copy(copy, text), copy + length);
        assert_true(text_equal(text_from_string(copy), text));
    }
}

static void a_buffer_hands_its_block_over_and_frees_it_when_empty(void **)
{
    ptrdiff_t before = memory_blocks_in_use();
    struct buffer from = {}, to = {};
    buffer_append(&from, TEXT("hello world"));
    const char *block = from.block;
    buffer_move(&to, &from, buffer_length(&from));
    assert_ptr_equal(to.block, block);
    buffer_move(&from, &to, strlen("hello "));
    assert_text_equal(buffer_text(&from), "hello ");
    assert_text_equal(buffer_text(&to), "world");
    buffer_consume(&from, buffer_length(&from));
    buffer_consume(&to, buffer_length(&to));
    assert_int_equal(memory_blocks_in_use(), before);
}

static bool range_has(const char *range, const char *ip)
{
    struct cidr cidr;
    struct address address;
    assert_true(cidr_parse(text_from_string(range), &cidr));
    assert_true(address_from_ip(text_from_string(ip), 0, &address));
    return cidr_contains(&cidr, address_ip(&address));
}

static void ranges_keep_to_their_family(void **)
{
    assert_true(range_has("10.0.0.0/9", "10.127.255.255"));
    assert_false(range_has("10.0.0.0/9", "10.128.0.0"));
    assert_true(range_has("10.0.0.0/8", "::ffff:10.1.2.3"));
    assert_true(range_has("fd00::/8", "fdff::1"));
    assert_true(range_has("0.0.0.0/0", "192.0.2.1"));
    assert_false(range_has("0.0.0.0/0", "::1"));
    assert_false(range_has("::/0", "192.0.2.1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_exactly),
        cmocka_unit_test(durations_are_written_as_they_are_read),
        cmocka_unit_test(time_arithmetic_saturates),
        cmocka_unit_test(dates_go_both_ways),
        cmocka_unit_test(json_strings_are_always_valid),
        cmocka_unit_test(word_at_a_time_routines_see_every_byte),
        cmocka_unit_test(numbers_and_copies_are_written_whole),
        cmocka_unit_test(a_buffer_hands_its_block_over_and_frees_it_when_empty),
        cmocka_unit_test(ranges_keep_to_their_family),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
