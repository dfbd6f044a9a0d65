#include "curfew/advice/review.h"
#include "writing.h"

static void print_link(const struct chain_link *link, struct buffer *out)
{
    buffer_printf(out, "  %s \"%s\" tells %s, and %s \"%s\" allows %s\n", link->outer.config->name.data,
                  link->outer.route->name.data, duration_is_finite(link->told) ? SPELL(link->told) : "nothing",
                  link->inner.config->name.data, link->inner.route->name.data,
                  duration_is_finite(link->allowed) ? SPELL(link->allowed) : "any time");
}

void review_print(const struct review *review, struct buffer *out)
{
    for (size_t file = 0; file < review->files.count; file++) {
        const struct config *config = review->files.items[file];
        for (size_t i = 0; i < config->routes.count; i++) {
            const struct route_config *route = &config->routes.items[i];
            buffer_printf(out, "route \"%s\" (%s:%u)\n", route->name.data, config->path.data,
                          source_position(route->source).line);
            ladder_print(route, ladder_usual_request(route), out);
            buffer_append_byte(out, '\n');
        }
    }
    if (review_link_count(review) == 0)
        return;
    buffer_append(out, TEXT("chain\n"));
    for (size_t i = 0; i < review_link_count(review); i++)
        print_link(review_link(review, i), out);
    buffer_append_byte(out, '\n');
}

static void write_rung(struct json_writer *writer, const struct rung *rung)
{
    static const char *const kinds[] = {[RUNG_ATTEMPT] = "attempt", [RUNG_HEDGE] = "hedge", [RUNG_BACKOFF] = "backoff"};
    write_open(writer, nullptr, '{');
    write_string(writer, "kind", kinds[rung->kind]);
    write_string(writer, "upstream", rung->upstream->name.data);
    write_ms(writer, "start_ms", (struct duration){rung->start.ns});
    write_ms(writer, "end_ms", (struct duration){rung->end.ns});
    write_ms(writer, "told_ms", rung->told);
    write_close(writer, '}');
}

static void write_route(struct json_writer *writer, const struct config *config, const struct route_config *route)
{
    struct ladder_request request = ladder_usual_request(route);
    struct ladder ladder = ladder_build(route, request);
    write_open(writer, nullptr, '{');
    write_string(writer, "name", route->name.data);
    write_string(writer, "file", config->path.data);
    write_number(writer, "line", source_position(route->source).line);
    write_string(writer, "upstream", route->upstream->name.data);
    write_ms(writer, "caller_timeout_ms", route->caller_timeout);
    write_ms(writer, "budget_ms", route->budget.budget);
    write_ms(writer, "max_budget_ms", route->budget.max_budget);
    write_ms(writer, "finish_within_ms", route->finish_within);
    write_ms(writer, "told_ms", ladder.told);
    write_ms(writer, "worst_case_ms", ladder.worst_case);
    write_ms(writer, "hang_ms", ladder.longest_hang);
    write_number(writer, "max_deliveries", ladder.most_deliveries);
    request.idempotent = route->idempotent;
    write_number(writer, "max_post_deliveries", ladder_most_deliveries(route, request));
    write_open(writer, "rungs", '[');
    for (size_t i = 0; i < ladder_rung_count(&ladder); i++)
        write_rung(writer, ladder_rung(&ladder, i));
    write_close(writer, ']');
    write_close(writer, '}');
    ladder_clear(&ladder);
}

static void write_link(struct json_writer *writer, const struct chain_link *link)
{
    write_open(writer, nullptr, '{');
    write_string(writer, "outer_file", link->outer.config->path.data);
    write_string(writer, "outer_route", link->outer.route->name.data);
    write_string(writer, "inner_file", link->inner.config->path.data);
    write_string(writer, "inner_route", link->inner.route->name.data);
    write_ms(writer, "told_ms", link->told);
    write_ms(writer, "allowed_ms", link->allowed);
    write_close(writer, '}');
}

static void write_finding(struct json_writer *writer, const struct finding *finding)
{
    write_open(writer, nullptr, '{');
    write_string(writer, "severity", finding->severity == SEVERITY_ERROR ? "error" : "warning");
    write_string(writer, "file", finding->path);
    write_number(writer, "line", finding->position.line);
    write_number(writer, "column", finding->position.column);
    write_string(writer, "route", finding->route);
    write_string(writer, "message", finding->message);
    write_text(writer, "fix", buffer_text(&finding->fix));
    write_close(writer, '}');
}

void review_print_json(const struct review *review, struct buffer *out)
{
    struct json_writer writer = {.out = out};
    write_open(&writer, nullptr, '{');
    write_open(&writer, "routes", '[');
    for (size_t file = 0; file < review->files.count; file++)
        for (size_t i = 0; i < review->files.items[file]->routes.count; i++)
            write_route(&writer, review->files.items[file], &review->files.items[file]->routes.items[i]);
    write_close(&writer, ']');
    write_open(&writer, "links", '[');
    for (size_t i = 0; i < review_link_count(review); i++)
        write_link(&writer, review_link(review, i));
    write_close(&writer, ']');
    write_open(&writer, "findings", '[');
    for (size_t i = 0; i < review->findings.count; i++)
        write_finding(&writer, findings_at(&review->findings, i));
    write_close(&writer, ']');
    write_close(&writer, '}');
}
