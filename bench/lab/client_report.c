#include "client_report.h"

#include "files.h"

static struct client_report read_wrk(struct text output)
{
    const char *count = memmem(output.data, output.length, " requests in ", strlen(" requests in "));
    while (count && count > output.data && ascii_is_digit(count[-1]))
        count--;
    struct text errors = text_after(output, "Socket errors:");
    return (struct client_report){
        .responses = count ? number_after(text_skip(output, (size_t)(count - output.data)), "") : 0,
        .error_responses = number_after(output, "Non-2xx or 3xx responses:"),
        .failures = number_after(errors, "connect") + number_after(errors, "read") + number_after(errors, "write") +
                    number_after(errors, "timeout"),
    };
}

static struct client_report read_h2load(struct text output)
{
    struct text requests = text_after(output, "\nrequests:"), statuses = text_after(output, "status codes:");
    return (struct client_report){
        .responses = number_after(requests, "started,"),
        .error_responses = number_after(statuses, "3xx,") + number_after(statuses, "4xx,"),
        .failures = number_after(requests, "failed,") + number_after(requests, "errored,"),
    };
}

struct client_report client_report_read(const char *path)
{
    struct buffer output = {};
    file_read(path, &output);
    bool is_h2load = text_after(buffer_text(&output), "status codes:").length;
    struct client_report report = is_h2load ? read_h2load(buffer_text(&output)) : read_wrk(buffer_text(&output));
    buffer_clear(&output);
    return report;
}
