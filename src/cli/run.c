#include <getopt.h>
#include <stdio.h>

#include "command.h"
#include "curfew/base/diagnostic.h"
#include "curfew/base/json.h"
#include "curfew/config/load.h"
#include "curfew/server/supervisor.h"

enum flag {
    FLAG_LISTEN,
    FLAG_UPSTREAM,
    FLAG_BUDGET,
    FLAG_WORKERS,
    FLAG_ACCESS_LOG,
    FLAG_COUNT,
};

constexpr int FLAGS_REQUIRED = FLAG_WORKERS;

static const struct option options[] = {
    [FLAG_LISTEN] = {"listen", required_argument, nullptr, FLAG_LISTEN},
    [FLAG_UPSTREAM] = {"upstream", required_argument, nullptr, FLAG_UPSTREAM},
    [FLAG_BUDGET] = {"budget", required_argument, nullptr, FLAG_BUDGET},
    [FLAG_WORKERS] = {"workers", required_argument, nullptr, FLAG_WORKERS},
    [FLAG_ACCESS_LOG] = {"access-log", required_argument, nullptr, FLAG_ACCESS_LOG},
    [FLAG_COUNT] = {},
};

/* Flags become a file, so they are checked by the same rules. Each has one line, by which its errors are known. */
static const struct {
    const char *before, *after;
    bool repeats;
} lines[FLAG_COUNT] = {
    [FLAG_LISTEN] = {"listen: [", "]", true},
    [FLAG_UPSTREAM] = {"upstreams: {default: {servers: [", "]}}", true},
    [FLAG_BUDGET] = {"routes: [{name: default, upstream: default, budget: ", "}]", false},
    [FLAG_WORKERS] = {"workers: ", "", false},
    [FLAG_ACCESS_LOG] = {"access_log: ", "", false},
};

struct flags {
    struct buffer values[FLAG_COUNT]; /* quoted, and separated by commas */
    bool any;
};

static void print_flag_errors(struct text errors)
{
    while (errors.length) {
        struct text message = text_cut(&errors, '\n');
        uint64_t line = 0;
        text_cut(&message, ':');
        text_to_number(text_cut(&message, ':'), &line);
        text_cut(&message, ':');
        diagnose("--%s:%.*s", options[line >= 1 && line <= FLAG_COUNT ? line - 1 : 0].name, TEXT_ARGUMENTS(message));
    }
}

static struct config *load_flags(const struct flags *flags)
{
    struct buffer yaml = {}, errors = {};
    for (size_t flag = 0; flag < FLAG_COUNT; flag++) {
        struct text value = buffer_text(&flags->values[flag]);
        if (value.length)
            buffer_printf(&yaml, "%s%.*s%s", lines[flag].before, TEXT_ARGUMENTS(value), lines[flag].after);
        buffer_append_byte(&yaml, '\n');
    }
    struct config *config = config_load_text(buffer_text(&yaml), "flags", &errors);
    print_flag_errors(buffer_text(&errors));
    buffer_clear(&errors);
    buffer_clear(&yaml);
    return config;
}

static enum exit_status read_flags(struct flags *flags, int count, char **arguments)
{
    for (int flag; (flag = getopt_long(count, arguments, ":", options, nullptr)) != -1;) {
        if (flag >= FLAG_COUNT)
            return option_error(&run_command, flag, arguments);
        struct buffer *value = &flags->values[flag];
        if (!buffer_is_empty(value) && !lines[flag].repeats)
            return usage_error(&run_command, "--%s is given twice", options[flag].name);
        buffer_append(value, buffer_is_empty(value) ? TEXT("") : TEXT(", "));
        json_append_string(value, text_from_string(optarg));
        flags->any = true;
    }
    if (count - optind != !flags->any)
        return usage_error(&run_command, "give one configuration file, or else --listen, --upstream and --budget");
    for (size_t flag = 0; flags->any && flag < FLAGS_REQUIRED; flag++)
        if (buffer_is_empty(&flags->values[flag]))
            return usage_error(&run_command, "--%s is missing", options[flag].name);
    return EXIT_FINE;
}

static enum exit_status run(int count, char **arguments)
{
    struct flags flags = {};
    struct buffer errors = {};
    enum exit_status status = read_flags(&flags, count, arguments);
    const char *path = flags.any ? nullptr : arguments[optind];
    struct config *config = nullptr;
    if (status == EXIT_FINE)
        config = path ? config_load_file(path, &errors) : load_flags(&flags);
    print_errors(&errors);
    for (size_t flag = 0; flag < FLAG_COUNT; flag++)
        buffer_clear(&flags.values[flag]);
    if (status != EXIT_FINE)
        return status;
    return config && supervise(config, path) ? EXIT_FINE : EXIT_BAD_INPUT;
}

const struct command run_command = {
    .name = "run",
    .summary = "run the proxy in the foreground",
    .help = "Usage: curfew run FILE\n"
            "       curfew run --listen ADDRESS --upstream URL --budget DURATION [OPTION]...\n"
            "\n"
            "  --listen ADDRESS    such as 127.0.0.1:8080, [::]:8080 or unix:/run/curfew.sock; may be repeated\n"
            "  --upstream URL      a server, such as http://127.0.0.1:9000; may be repeated\n"
            "  --budget DURATION   the most that a request may take, such as 2s\n"
            "  --workers N         threads; by default one for each CPU\n"
            "  --access-log PATH   a file, or none; by default stdout\n"
            "\n"
            "SIGHUP reloads the file, and SIGUSR1 reopens the access log. SIGTERM and SIGINT let requests under way\n"
            "finish; a second one stops at once.\n",
    .run = run,
};
