#include "curfew/advice/suggest.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "command.h"
#include "curfew/base/diagnostic.h"
#include "curfew/config/load.h"

constexpr int READ_SIZE = 128 << 10;

#define PROGRESS_INTERVAL milliseconds(200)
#define ERASE_LINE "\r\033[K"

static void show_progress(const struct traffic *traffic, const char *name, struct instant *next)
{
    struct instant now = system_clock.now(&system_clock);
    if (!instant_reached(*next, now))
        return;
    *next = instant_add(now, PROGRESS_INTERVAL);
    fprintf(stderr, ERASE_LINE "%llu requests so far, reading %.48s",
            (unsigned long long)traffic_line_counts(traffic)->requests, name);
}

/* Returns an errno, or 0. */
static int read_all(struct traffic *traffic, int descriptor, const char *name)
{
    static char block[READ_SIZE];
    bool is_watched = isatty(STDERR_FILENO);
    struct instant next_progress = is_watched ? (struct instant){} : NEVER;
    traffic_begin_log(traffic, name);
    ssize_t length;
    while ((length = read(descriptor, block, sizeof block)) > 0) {
        traffic_read(traffic, (struct text){block, (size_t)length});
        show_progress(traffic, name, &next_progress);
    }
    int error = length < 0 ? errno : 0;
    traffic_end_log(traffic);
    if (is_watched)
        fputs(ERASE_LINE, stderr);
    return error;
}

static bool read_log(struct traffic *traffic, const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    int descriptor = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    int error = descriptor < 0 ? errno : read_all(traffic, descriptor, is_stdin ? "stdin" : path);
    if (descriptor >= 0 && !is_stdin)
        close(descriptor);
    if (error)
        diagnose("cannot read %s: %s", path, strerror(error));
    return error == 0;
}

static bool report(struct traffic *traffic, bool as_json)
{
    const struct line_counts *counts = traffic_line_counts(traffic);
    if (counts->unreadable)
        diagnose("%s %llu unreadable line%s; the first is %s:%llu: %s",
                 counts->requests ? "skipped" : "no requests, only", (unsigned long long)counts->unreadable,
                 counts->unreadable == 1 ? "" : "s", counts->log, (unsigned long long)counts->line, counts->problem);
    else if (counts->requests == 0)
        diagnose("no requests to measure: the input is empty");
    if (counts->requests == 0)
        return false;
    if (counts->undated)
        diagnose(
            "requests with no time in the form of RFC 3339: %llu; rates and requests in flight are missing or too high",
            (unsigned long long)counts->undated);
    struct buffer out = {};
    traffic_print_suggestions(traffic, as_json, &out);
    print_report(&out);
    return true;
}

static enum exit_status suggest(int count, char **arguments)
{
    int json = false;
    const char *config_path = nullptr;
    const struct option options[] = {
        {"json", no_argument, &json, true}, {"config", required_argument, nullptr, 'c'}, {}};
    for (int option; (option = getopt_long(count, arguments, ":", options, nullptr)) != -1;) {
        if (option == 'c')
            config_path = optarg;
        else if (option)
            return option_error(&suggest_command, option, arguments);
    }
    if (optind == count)
        return usage_error(&suggest_command, "no log to read; - stands for standard input");
    struct config *config = config_path ? load_or_complain(config_path) : nullptr;
    if (config_path && !config)
        return EXIT_BAD_INPUT;

    struct traffic *traffic = traffic_new(config);
    bool is_fine = true;
    for (int i = optind; i < count && is_fine; i++)
        is_fine = read_log(traffic, arguments[i]);
    is_fine = is_fine && report(traffic, json);
    traffic_free(traffic);
    config_free(config);
    return is_fine ? EXIT_FINE : EXIT_BAD_INPUT;
}

const struct command suggest_command = {
    .name = "suggest",
    .summary = "work out budgets from access logs",
    .help = "Usage: curfew suggest [--json] [--config FILE] ACCESS_LOG...\n"
            "\n"
            "  --config FILE   group requests by this file's routes, and keep within its limits\n"
            "  --json          print the figures as one JSON object\n"
            "\n"
            "Reads curfew's log, nginx's with $request_time, and HAProxy's httplog; - is standard input. For each\n"
            "route it prints percentiles and a budget of 2.5 times the p99, and at the end YAML to paste.\n",
    .run = suggest,
};
