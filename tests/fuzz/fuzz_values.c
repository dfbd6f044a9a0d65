/* The small parsers, each with the property that its users rely on. */
#include <jansson.h>

#include "curfew/advice/suggest.h"
#include "curfew/base/calendar.h"
#include "curfew/base/json.h"
#include "curfew/codec/proxy_protocol.h"
#include "curfew/config/load.h"
#include "curfew/http/rpc.h"
#include "curfew/http/target.h"
#include "curfew/http/trace_context.h"
#include "curfew/proxy/terms.h"
#include "fuzzing.h"

/* What is written reads back as no more time, and as little less as the format's unit explains. */
static void check_deadline(struct text input)
{
    const struct wall_time now = {1800000000 * NS_PER_SECOND};
    const struct deadline_header header = {.format = cut_choice(&input) % (DEADLINE_CONNECT + 1)};
    struct duration left, again;
    if (deadline_header_read(&header, input, now, &left) != DEADLINE_PRESENT)
        return;
    REQUIRE(left.ns >= 0 && left.ns <= LONGEST_DURATION.ns, "a deadline is out of range");
    struct deadline_string storage;
    struct text written = deadline_header_write(&header, left, now, &storage);
    REQUIRE(deadline_header_read(&header, written, now, &again) == DEADLINE_PRESENT, "a deadline does not read back");
    REQUIRE(again.ns <= left.ns, "a deadline grew");
    REQUIRE(left.ns - again.ns < NS_PER_MS || left.ns > 3600 * NS_PER_SECOND, "a deadline lost more than its unit");
}

static const struct config *routing_config(void)
{
    static struct config *config;
    struct buffer errors = {};
    if (!config)
        config = config_load_text(TEXT("listen: 127.0.0.1:8080\n"
                                       "upstreams: {api: {servers: 'http://127.0.0.1:9001'}}\n"
                                       "defaults: {upstream: api, budget: 1s}\n"
                                       "routes:\n"
                                       "- {name: rest}\n"
                                       "- {match: {prefix: /admin}}\n"
                                       "- {match: {path: /admin/*/export}}\n"
                                       "- {match: {prefix: '/a%2Fb', host: '*.example.com'}}\n"
                                       "- {match: {prefix: /*/b, methods: GET}}\n"),
                                  "routes.yaml", &errors);
    REQUIRE(config, "%.*s", TEXT_ARGUMENTS(buffer_text(&errors)));
    return config;
}

static struct terms terms_of(struct text host, struct text target)
{
    struct head *request = head_new();
    head_set_part(request, HEAD_METHOD, TEXT("GET"));
    head_set_part(request, HEAD_AUTHORITY, host);
    head_set_part(request, HEAD_TARGET, target);
    struct terms terms = terms_of_request(routing_config(), request, &system_clock, seconds(0));
    head_free(request);
    return terms;
}

static void respell(struct text path, struct buffer *out)
{
    for (struct text segment; path_cut_segment(&path, &segment);) {
        buffer_append(out, TEXT("//"));
        for (size_t i = 0; i < segment.length; i++) {
            bool may_be_in_escape = (i > 0 && segment.data[i - 1] == '%') || (i > 1 && segment.data[i - 2] == '%');
            bool is_encoded = ascii_is_alphanumeric(segment.data[i]) && !may_be_in_escape;
            buffer_printf(out, is_encoded ? "%%%02x" : "%c", segment.data[i]);
        }
    }
    buffer_append_byte(out, '/');
}

/* No other spelling of a path reaches another route. */
static void check_routing(struct text input)
{
    struct text host = text_cut(&input, ' '), path = target_path(input);
    struct terms terms = terms_of(host, input);
    if (!terms.choice.route)
        return;
    struct buffer other = {};
    respell(path, &other);
    REQUIRE(terms_of(host, buffer_text(&other)).choice.route == terms.choice.route, "a spelling changed the route");
    struct text rest = target_skip_segments(input, terms.choice.matched_segments);
    REQUIRE(rest.length == 0 || rest.data[0] == '/' || rest.data[0] == '?', "strip_prefix cut inside a segment");
    for (struct text segment; path_cut_segment(&path, &segment);) {
        buffer_clear(&other);
        path_normalise_segment(segment, &other);
        REQUIRE(!text_equal(buffer_text(&other), TEXT("..")), "a dot segment was accepted");
    }
    buffer_clear(&other);
}

/* However the header is split, the verdict is the same. */
static void check_proxy_header(struct text input)
{
    struct address source = {};
    size_t size = 0, partial_size;
    enum progress whole = proxy_protocol_parse(input, &size, &source);
    REQUIRE(whole != PROGRESS_DONE || (size > 0 && size <= input.length), "a PROXY header is longer than its input");
    for (size_t length = 0; length < size_min(input.length, 256); length++) {
        enum progress partial = proxy_protocol_parse(text_first(input, length), &partial_size, &source);
        REQUIRE(partial == PROGRESS_PENDING || partial == whole, "a split changed the verdict on a PROXY header");
        REQUIRE(partial != PROGRESS_DONE || partial_size == size, "a split changed the size of a PROXY header");
    }
}

/* Splits change nothing, and a closing message put between messages is seen as the end. */
static void check_rpc_framing(struct text input)
{
    static const enum rpc_protocol protocols[] = {RPC_GRPC, RPC_GRPC_WEB, RPC_GRPC_WEB_TEXT, RPC_CONNECT_STREAM};
    enum rpc_protocol protocol = protocols[cut_choice(&input) % COUNT_OF(protocols)];
    struct rpc_framing whole = {}, bytewise = {};
    rpc_framing_advance(&whole, protocol, input);
    for (size_t i = 0; i < input.length; i++)
        rpc_framing_advance(&bytewise, protocol, text_first(text_skip(input, i), 1));
    bool is_between = rpc_framing_is_between_messages(&whole);
    REQUIRE(is_between == rpc_framing_is_between_messages(&bytewise), "a split changed the framing");
    if (!is_between)
        return;
    struct buffer closing = {};
    rpc_append_closing_message(&closing, protocol, input);
    rpc_framing_advance(&whole, protocol, buffer_text(&closing));
    REQUIRE(whole.finished && whole.prefix_seen == 0, "a closing message is not one whole message");
    buffer_clear(&closing);
}

/* A client's text stays text in a log line and in a gRPC message. */
static void check_escaping(struct text input)
{
    struct buffer out = {};
    json_append_string(&out, input);
    json_t *parsed = json_loadb(out.block, buffer_length(&out), JSON_DECODE_ANY | JSON_ALLOW_NUL, nullptr);
    json_t *original = json_stringn(input.data, input.length);
    REQUIRE(parsed && (!original || json_equal(parsed, original)), "a JSON string does not read back");
    json_decref(parsed);
    json_decref(original);
    buffer_clear(&out);
    rpc_append_percent_encoded(&out, input);
    REQUIRE(text_is_field_value(buffer_text(&out)), "a gRPC message is no field value");
    buffer_clear(&out);
}

static void check_other_fields(struct text input)
{
    struct wall_time time;
    struct trace_context context;
    struct head *head = head_new();
    calendar_parse_http(input, &time);
    head_add(head, FIELD_TRACEPARENT, input);
    if (trace_context_read(head, &context))
        REQUIRE(context.trace_id.length == 32 && text_is_made_of(context.trace_id, ""), "a trace id is malformed");
    head_free(head);
}

static struct line_counts read_log(const struct config *config, struct text log, size_t split)
{
    struct traffic *traffic = traffic_new(config);
    struct buffer report = {};
    traffic_begin_log(traffic, "access.log");
    traffic_read(traffic, text_first(log, split));
    traffic_read(traffic, text_skip(log, split));
    traffic_end_log(traffic);
    struct line_counts counts = *traffic_line_counts(traffic);
    bool as_json = split > 0;
    if (counts.requests) {
        traffic_print_suggestions(traffic, as_json, &report);
        json_t *parsed = json_loadb(report.block, buffer_length(&report), JSON_ALLOW_NUL, nullptr);
        REQUIRE(parsed || !as_json, "a report is not JSON");
        json_decref(parsed);
    }
    buffer_clear(&report);
    traffic_free(traffic);
    return counts;
}

/* A log reads the same in any pieces, and its report is JSON whatever bytes it held. */
static void check_log(struct text input)
{
    unsigned choice = cut_choice(&input);
    const struct config *config = choice % 2 ? routing_config() : nullptr;
    struct line_counts whole = read_log(config, input, 0), split = read_log(config, input, 1 + choice / 2);
    REQUIRE(whole.requests == split.requests && whole.unreadable == split.unreadable, "a split changed a log");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const checks[])(struct text) = {
        ['d' % 32] = check_deadline,    ['r' % 32] = check_routing,  ['p' % 32] = check_proxy_header,
        ['g' % 32] = check_rpc_framing, ['e' % 32] = check_escaping, ['f' % 32] = check_other_fields,
        ['l' % 32] = check_log,
    };
    struct text input = {(const char *)data, size};
    unsigned choice = cut_choice(&input) % 32;
    if (choice < COUNT_OF(checks) && checks[choice])
        checks[choice](input);
    return 0;
}
