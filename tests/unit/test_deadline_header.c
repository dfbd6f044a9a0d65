#include "curfew/base/macros.h"
#include "curfew/base/random.h"
#include "curfew/http/deadline_header.h"
#include "testing.h"

constexpr int ABSENT = -1;
constexpr int MALFORMED = -2;

/* 2026-03-01T09:30:00Z */
static const struct wall_time now = {INT64_C(1772357400) * NS_PER_SECOND};

static int64_t read_us(const struct deadline_header *header, struct text value)
{
    struct duration left;
    enum deadline_reading reading = deadline_header_read(header, value, now, &left);
    return reading == DEADLINE_PRESENT ? left.ns / NS_PER_US : reading == DEADLINE_ABSENT ? ABSENT : MALFORMED;
}

static const struct deadline_header *known(const char *name)
{
    return deadline_headers_find(known_deadline_headers, field_name_of(text_from_string(name)));
}

static void known_headers_follow_their_own_rules(void **)
{
    const int64_t longest = LONGEST_DURATION.ns / NS_PER_US;
    const struct {
        const char *name, *value;
        int64_t us;
    } cases[] = {
        {"request-timeout-ms", "300", 300000},
        {"Request-Timeout-Ms", "300.9", 300000},
        {"Request-Timeout-Ms", "900, 200,", 200000},
        {"Request-Timeout-Ms", "-5", 0},
        {"Request-Timeout-Ms", "", ABSENT},
        {"Request-Timeout-Ms", "1e3", MALFORMED},
        {"Request-Timeout-Ms", "999999999999999999999999", longest},
        {"grpc-timeout", "250u", 250},
        {"grpc-timeout", "2M", 120000000},
        {"grpc-timeout", "99999999H", longest},
        {"grpc-timeout", "123456789m", MALFORMED},
        {"grpc-timeout", "5s", MALFORMED},
        {"grpc-timeout", "m", MALFORMED},
        {"Connect-Timeout-Ms", "0", 0},
        {"Connect-Timeout-Ms", "1.5", MALFORMED},
        {"Connect-Timeout-Ms", "12345678901", MALFORMED},
        {"x-envoy-expected-rq-timeout-ms", "0", ABSENT},
        {"x-envoy-expected-rq-timeout-ms", "soon", ABSENT},
        {"X-YaTaxi-Client-TimeoutMs", "0", 0},
        {"Expect-Within", "0.29", 290000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(read_us(known(cases[i].name), text_from_string(cases[i].value)), cases[i].us);
}

static void absolute_formats_count_from_now(void **)
{
    assert_int_equal(read_us(&(struct deadline_header){.format = DEADLINE_EPOCH_MS}, TEXT("1772357400250")), 250000);
    assert_int_equal(read_us(&(struct deadline_header){.format = DEADLINE_EPOCH_MS}, TEXT("5")), 0);
    assert_int_equal(read_us(&(struct deadline_header){.format = DEADLINE_EPOCH_US}, TEXT("1772357400000007")), 7);
    assert_int_equal(read_us(&(struct deadline_header){.format = DEADLINE_RFC3339}, TEXT("2026-03-01T09:30:02Z")),
                     2000000);
}

static void no_format_ever_tells_more_than_is_left(void **)
{
    struct random random = {7};
    for (int round = 0; round < 20000; round++) {
        struct deadline_header header = {.format = (enum deadline_format)(round % (DEADLINE_CONNECT + 1))};
        int64_t ms = 1 + (int64_t)random_below(&random, UINT64_C(1) << random_below(&random, 39));
        struct deadline_string storage;
        int64_t read = read_us(&header, deadline_header_write(&header, milliseconds(ms), now, &storage));
        assert_in_range(read, 1, ms * 1000);
        if (ms < 100000000)
            assert_int_equal(read, ms * 1000);
    }
}

static void what_cannot_be_expressed_is_left_out(void **)
{
    struct deadline_string storage;
    assert_text_equal(deadline_header_write(known("x-envoy-expected-rq-timeout-ms"), seconds(0), now, &storage), "");
    assert_text_equal(deadline_header_write(known("grpc-timeout"), FOREVER, now, &storage), "");
    assert_text_equal(deadline_header_write(known("grpc-timeout"), milliseconds(100000999), now, &storage), "100000S");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_headers_follow_their_own_rules),
        cmocka_unit_test(absolute_formats_count_from_now),
        cmocka_unit_test(no_format_ever_tells_more_than_is_left),
        cmocka_unit_test(what_cannot_be_expressed_is_left_out),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
