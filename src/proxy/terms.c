#include "curfew/proxy/terms.h"

#include "curfew/http/target.h"

constexpr int VIA_ENTRIES_IN_A_LOOP = 10;

/* What is wrong with the request line or the host, or nullptr. */
static const char *check_target(const struct head *request)
{
    struct text target = head_part(request, HEAD_TARGET);
    if (head_is_method(request, TEXT("CONNECT")))
        return "CONNECT is not supported";
    if (!authority_is_valid(head_part(request, HEAD_AUTHORITY)))
        return "its host is malformed";
    if (text_equal(target, TEXT("*")))
        return head_is_method(request, TEXT("OPTIONS")) ? nullptr : "only OPTIONS can have the target *";
    if (!text_starts_with(target, TEXT("/")) || text_find(target, '#') < target.length)
        return "its target is not a path with an optional query";
    return path_has_dot_segment(target_path(target)) ? "its path has a . or .. segment" : nullptr;
}

static size_t count_via_entries(const struct head *request)
{
    size_t count = 0;
    HEAD_FOR_EACH_OF (each, request, field_name(FIELD_VIA)) {
        size_t comment_depth = 0;
        bool in_entry = false;
        for (size_t i = 0; i < each.field.value.length; i++) {
            char byte = each.field.value.data[i];
            comment_depth += (size_t)(byte == '(') - (size_t)(byte == ')' && comment_depth);
            bool separates = byte == ',' && comment_depth == 0;
            count += !in_entry && !separates && byte != ' ';
            in_entry = !separates && (in_entry || byte != ' ');
        }
    }
    return count;
}

static void refuse(struct terms *terms, enum reason reason, const char *detail)
{
    terms->refusal = (struct failure){reason, PHASE_ARRIVAL, detail};
}

static void read_deadline_headers(struct terms *terms, struct deadline_headers headers, const struct head *request,
                                  const struct clock *clock, struct duration age)
{
    for (size_t i = 0; i < headers.count; i++) {
        const struct deadline_header *header = &headers.items[i];
        HEAD_FOR_EACH_OF (each, request, header->name) {
            struct wall_time first_byte = {};
            if (deadline_format_is_absolute(header->format))
                first_byte.ns = clock->wall(clock).ns - age.ns;
            struct duration left;
            enum deadline_reading reading = deadline_header_read(header, each.field.value, first_byte, &left);
            if (reading == DEADLINE_MALFORMED)
                refuse(terms, REASON_BAD_DEADLINE, header->name.text.data);
            if (reading != DEADLINE_PRESENT)
                continue;
            terms->headers_read |= UINT32_C(1) << i;
            if (duration_less(left, terms->asked)) {
                terms->asked = left;
                terms->source = header;
            }
        }
    }
}

struct terms terms_of_request(const struct config *config, const struct head *request, const struct clock *clock,
                              struct duration age)
{
    struct terms terms = {.asked = FOREVER, .allowed = FOREVER};
    const char *problem = check_target(request);
    if (problem) {
        refuse(&terms, REASON_BAD_REQUEST, problem);
        return terms;
    }
    terms.choice = route_table_find(config->route_table, request);
    const struct route_config *route = terms.choice.route;
    if (!route) {
        refuse(&terms, REASON_NO_ROUTE, nullptr);
        return terms;
    }

    read_deadline_headers(&terms, config->deadline_headers, request, clock, age);
    struct allowance allowance = budget_allow(&route->budget, terms.asked);
    terms.allowed = allowance.allowed;
    terms.source = allowance.set_by_caller ? terms.source : nullptr;
    terms.idempotent = route->idempotent || method_is_idempotent(head_part(request, HEAD_METHOD));
    if (request->content_length != LENGTH_UNKNOWN && (uint64_t)request->content_length > route->max_body)
        refuse(&terms, REASON_BODY_TOO_LARGE, nullptr);
    if (count_via_entries(request) >= VIA_ENTRIES_IN_A_LOOP)
        refuse(&terms, REASON_LOOP, nullptr);
    return terms;
}
