#include "curfew/config/finding.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "curfew/base/memory.h"

struct finding *findings_add(struct findings *findings, enum severity severity, struct finding_place place,
                             const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message;
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    struct finding finding = {
        .severity = severity,
        .path = allocate_string(text_from_string(place.path)),
        .position = place.position,
        .route = place.route ? allocate_string(text_from_string(place.route)) : nullptr,
        .message = require_memory(length < 0 ? nullptr : message),
        .sequence = findings->count,
    };
    buffer_append(&findings->records, (struct text){(const char *)&finding, sizeof finding});
    findings->errors += severity == SEVERITY_ERROR;
    return findings_at(findings, findings->count++);
}

void finding_offer(struct finding *finding, const char *key, const char *value)
{
    buffer_printf(&finding->fix, "%s %s: %s", buffer_is_empty(&finding->fix) ? "use" : " or", key, value);
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    int order = strcmp(a->path, b->path);
    if (order)
        return order;
    if (a->position.line != b->position.line)
        return a->position.line < b->position.line ? -1 : 1;
    if (a->position.column != b->position.column)
        return a->position.column < b->position.column ? -1 : 1;
    return a->sequence < b->sequence ? -1 : a->sequence > b->sequence;
}

void findings_sort(struct findings *findings)
{
    if (findings->count)
        qsort(findings_at(findings, 0), findings->count, sizeof(struct finding), compare_findings);
}

static void print_finding(const struct finding *finding, struct buffer *out)
{
    buffer_printf(out, "%s:", finding->path);
    if (finding->position.line)
        buffer_printf(out, "%u:%u:", finding->position.line, finding->position.column);
    if (finding->severity == SEVERITY_WARNING)
        buffer_append(out, TEXT(" warning:"));
    if (finding->route)
        buffer_printf(out, " route \"%s\":", finding->route);
    buffer_printf(out, " %s%s%.*s\n", finding->message, buffer_is_empty(&finding->fix) ? "" : "; ",
                  TEXT_ARGUMENTS(buffer_text(&finding->fix)));
}

void findings_print(const struct findings *findings, enum severity severity, struct buffer *out)
{
    for (size_t i = 0; i < findings->count; i++)
        if (findings_at(findings, i)->severity == severity)
            print_finding(findings_at(findings, i), out);
}

void findings_clear(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = findings_at(findings, i);
        free(finding->path);
        free(finding->route);
        free(finding->message);
        buffer_clear(&finding->fix);
    }
    buffer_clear(&findings->records);
    *findings = (struct findings){};
}
