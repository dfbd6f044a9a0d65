#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "curfew/advice/log_line.h"
#include "curfew/base/memory.h"
#include "testing.h"

#define NGINX "::1 - - [02/Jan/2027:14:00:03 +0000] \"GET /a?b HTTP/1.1\" 200 2 "
#define HAPROXY "::1:4 [02/Jan/2027:14:00:03.611] fe~ be/s1 "

static void reads_the_duration_and_the_outcome(void **)
{
    static const struct {
        const char *line;
        int64_t us;
        enum log_outcome outcome;
    } cases[] = {
        {NGINX "0.250", 250000, LOG_ANSWERED},
        {NGINX "\"-\" \"a\" \"10.0.0.1\" \"0.250\"", 250000, LOG_ANSWERED},
        {NGINX "\"-\" \"a\" 78 0.250 [default-web-80] [] 10.0.0.1:80 2 0.249 200 4f", 250000, LOG_ANSWERED},
        {NGINX "\"-\" \"a \\\" 1.000\" 0.100 request_time=0.250", 250000, LOG_ANSWERED},
        {HAPROXY "0/0/0/20/+21 200 +116 - - ---- 1/1/0/0/0 0/0 \"GET /a HTTP/1.1\"", 21000, LOG_ANSWERED},
        {HAPROXY "0/0/0/20/900 200 116 - - sD-- 1/1/0/0/0 0/0 \"GET /a HTTP/1.1\"", 900000, LOG_EXPIRED},
        {HAPROXY "0/0/0/-1/90 400 0 - - CH-- 1/1/0/0/0 0/0 {a|b} {c} \"GET /a", 90000, LOG_ABANDONED},
        {HAPROXY "0/0/-1/-1/3 503 0 - - SC-- 1/1/0/0/3 0/0 \"GET /a HTTP/1.1\"", 3000, LOG_UNTIMED},
        {"{\"pod\":{\"a\":[\"}\"],\"elapsed_ms\":9},\"path\":\"\\/\\u0061\",\"elapsed_ms\":1.5}", 1500, LOG_ANSWERED},
        {"{ \"path\": \"/a\", \"reason\": \"idle_timeout\", \"status\": 200, \"elapsed_ms\": 7 }", 7000, LOG_EXPIRED},
    };
    struct log_parser parser = {};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct log_entry entry;
        assert_null(log_line_parse(&parser, text_from_string(cases[i].line), &entry));
        assert_int_equal(entry.elapsed.ns, cases[i].us * NS_PER_US);
        assert_int_equal(entry.outcome, cases[i].outcome);
        assert_text_equal(entry.path, "/a");
    }
    log_parser_clear(&parser);
}

static void refuses_rather_than_guesses(void **)
{
    static const char *const lines[] = {
        NGINX "\"-\" \"1.000\"", NGINX "\"-\" \"a\" urt=0.100", HAPROXY "0/0/21 116 -- 1/1/0/0/0 0/0",
        "{\"elapsed_ms\":-1}",   "{\"elapsed_ms\":null}",       "{\"elapsed_ms\":1}{\"elapsed_ms\":2}",
        "{\"elapsed_ms\":12",
    };
    struct log_parser parser = {};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_non_null(log_line_parse(&parser, text_from_string(lines[i]), &(struct log_entry){}));
    log_parser_clear(&parser);
}

/* Each in a block of its exact size, so that a sanitizer sees a read past the end. */
static void parse_every_beginning(struct log_parser *parser, struct text line)
{
    for (size_t length = 1; length <= line.length; length++) {
        char *copy = memcpy(allocate_zeroed(length, 1), line.data, length);
        struct log_entry entry;
        if (!log_line_parse(parser, (struct text){copy, length}, &entry))
            assert_in_range(entry.elapsed.ns, 0, NS_PER_SECOND);
        free(copy);
    }
}

static void survives_a_line_that_is_cut_anywhere(void **)
{
    glob_t logs;
    assert_int_equal(glob("tests/e2e/logs/*", 0, nullptr, &logs), 0);
    struct log_parser parser = {};
    for (size_t i = 0; i < logs.gl_pathc; i++) {
        FILE *log = fopen(logs.gl_pathv[i], "re");
        assert_non_null(log);
        for (char line[512]; fgets(line, sizeof line, log);)
            parse_every_beginning(&parser, text_from_string(line));
        fclose(log);
    }
    log_parser_clear(&parser);
    globfree(&logs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_duration_and_the_outcome),
        cmocka_unit_test(refuses_rather_than_guesses),
        cmocka_unit_test(survives_a_line_that_is_cut_anywhere),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
