#include "curfew/advice/explain.h"

#include <ctype.h>
#include <getopt.h>

#include "command.h"
#include "curfew/config/load.h"
#include "curfew/http/target.h"

enum operand {
    OPERAND_FILE,
    OPERAND_METHOD,
    OPERAND_URL,
    OPERAND_COUNT,
};

static bool add_header(struct head *request, struct text line)
{
    bool has_colon = text_find(line, ':') < line.length;
    struct text name = text_cut(&line, ':'), value = text_trim(line);
    if (!has_colon || !text_is_token(name) || !text_is_field_value(value))
        return false;
    head_add_named(request, field_name_of(name), value);
    return true;
}

/* As with curl, the scheme may be left out, the fragment is not sent, and a Host header replaces the URL's host. */
static void set_target(struct head *request, struct text url)
{
    url = text_cut(&url, '#');
    struct text authority, rest;
    if (!target_split_absolute(url, &authority, &rest)) {
        authority =
            text_first(url, text_equal(url, TEXT("*")) ? 0 : size_min(text_find(url, '/'), text_find(url, '?')));
        rest = text_skip(url, authority.length);
    }
    head_open_record(request);
    head_extend_value(request, authority.length && !text_starts_with(rest, TEXT("/")) ? TEXT("/") : TEXT(""));
    head_extend_value(request, rest);
    head_close_part(request, HEAD_TARGET);
    if (head_has(request, FIELD_HOST))
        head_point_part(request, HEAD_AUTHORITY, head_value(request, FIELD_HOST));
    else
        head_set_part(request, HEAD_AUTHORITY, authority);
}

/* Routes name methods in upper case, and nobody who types "get" means another method. */
static void set_method(struct head *request, char *method)
{
    for (char *letter = method; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    head_set_part(request, HEAD_METHOD, text_from_string(method));
}

static void apply_framing(struct head *request)
{
    uint64_t length;
    if (text_to_number(head_value(request, FIELD_CONTENT_LENGTH), &length))
        request->content_length = length < INT64_MAX ? (int64_t)length : INT64_MAX;
    request->websocket = head_is_method(request, TEXT("GET")) && head_lists(request, FIELD_UPGRADE, TEXT("websocket"));
}

static enum exit_status read_request(struct head *request, int count, char **arguments)
{
    const struct option options[] = {{"header", required_argument, nullptr, 'H'}, {}};
    for (int option; (option = getopt_long(count, arguments, ":H:", options, nullptr)) != -1;) {
        if (option != 'H')
            return option_error(&explain_command, option, arguments);
        if (!add_header(request, text_from_string(optarg)))
            return usage_error(&explain_command, "a header is written as -H 'Name: value'");
    }
    if (count - optind != OPERAND_COUNT)
        return usage_error(&explain_command, "give a file, a method and a URL");
    char *method = arguments[optind + OPERAND_METHOD];
    struct text url = text_from_string(arguments[optind + OPERAND_URL]);
    if (!text_is_token(text_from_string(method)))
        return usage_error(&explain_command, "expected a method such as GET after the file");
    if (url.length == 0 || !text_is_field_value(url) || text_find(url, ' ') < url.length)
        return usage_error(&explain_command, "expected a URL or a path, with no spaces, after the method");
    set_method(request, method);
    set_target(request, url);
    apply_framing(request);
    return EXIT_FINE;
}

static enum exit_status explain(int count, char **arguments)
{
    struct head *request = head_new();
    enum exit_status status = read_request(request, count, arguments);
    struct config *config = status == EXIT_FINE ? load_or_complain(arguments[optind + OPERAND_FILE]) : nullptr;
    if (config) {
        struct buffer out = {};
        explain_request(config, request, &system_clock, &out);
        print_report(&out);
    }
    head_free(request);
    config_free(config);
    return status == EXIT_FINE && !config ? EXIT_BAD_INPUT : status;
}

const struct command explain_command = {
    .name = "explain",
    .summary = "say what would happen to one request, without sending it",
    .help = "Usage: curfew explain FILE METHOD URL [-H 'Name: value']...\n"
            "\n"
            "  -H, --header 'Name: value'   a request header, such as 'Request-Timeout-Ms: 300'; may be repeated\n"
            "\n"
            "Says which route the request takes and why, what sets its deadline, what the upstream would be told,\n"
            "and whether it could be retried. The URL may be just a path.\n",
    .run = explain,
};
