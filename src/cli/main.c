#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

#include "command.h"
#include "curfew/config/load.h"

static const struct command *const commands[] = {&run_command,     &check_command,  &explain_command,
                                                 &suggest_command, &schema_command, &receipts_command};

static void print_overview(FILE *out)
{
    fputs("curfew is a reverse proxy that enforces deadline propagation.\n\nUsage: curfew COMMAND [ARGUMENT]...\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\ncurfew COMMAND --help describes a command, and curfew --version names this release.\n", out);
}

enum exit_status usage_error(const struct command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("curfew: ", stderr);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "; see curfew %s%s--help\n", command ? command->name : "", command ? " " : "");
    va_end(arguments);
    return EXIT_USAGE;
}

enum exit_status option_error(const struct command *command, int option, char **arguments)
{
    if (option == ':')
        return usage_error(command, "%s needs a value", arguments[optind - 1]);
    if (optopt && strncmp(arguments[optind - 1], "--", 2) != 0)
        return usage_error(command, "unknown option -%c", optopt);
    return usage_error(command, "unknown option %s", arguments[optind - 1]);
}

void print_errors(struct buffer *errors)
{
    fprintf(stderr, "%.*s", TEXT_ARGUMENTS(buffer_text(errors)));
    buffer_clear(errors);
}

void print_report(struct buffer *report)
{
    fwrite(buffer_text(report).data, 1, buffer_length(report), stdout);
    fflush(stdout);
    buffer_clear(report);
}

struct config *load_or_complain(const char *path)
{
    struct buffer errors = {};
    struct config *config = config_load_file(path, &errors);
    print_errors(&errors);
    return config;
}

static bool asks_for_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static enum exit_status dispatch(const struct command *command, int count, char **arguments)
{
    for (int i = 1; i < count && strcmp(arguments[i], "--") != 0; i++) {
        if (asks_for_help(arguments[i])) {
            fputs(command->help, stdout);
            return EXIT_FINE;
        }
    }
    enum exit_status status = command->run(count, arguments);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fputs("curfew: cannot write the output\n", stderr);
    return EXIT_BAD_INPUT;
}

int main(int count, char **arguments)
{
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (asks_for_help(arguments[1]) || strcmp(arguments[1], "help") == 0) {
        print_overview(stdout);
        return EXIT_FINE;
    }
    if (strcmp(arguments[1], "--version") == 0) {
        puts("curfew " CURFEW_VERSION);
        return EXIT_FINE;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(arguments[1], commands[i]->name) == 0)
            return (int)dispatch(commands[i], count - 1, arguments + 1);
    return (int)usage_error(nullptr, "unknown command %s", arguments[1]);
}
