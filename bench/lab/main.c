#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "command.h"
#include "curfew/base/diagnostic.h"

static const struct command *const commands[] = {&upstream_command, &load_command, &compare_command};

static enum exit_status print_overview(FILE *out, enum exit_status status)
{
    fputs("curfew-lab shows what proxies do when a service slows down.\n\nUsage: curfew-lab COMMAND [ARGUMENT]...\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\ncurfew-lab COMMAND --help describes a command.\n", out);
    return status;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static void prepare_for_many_sockets(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    signal(SIGPIPE, SIG_IGN);
}

static enum exit_status dispatch(const struct command *command, char **words)
{
    for (char **word = words; *word; word++) {
        if (asks_for_help(*word)) {
            fputs(command->help, stdout);
            return EXIT_FINE;
        }
    }
    prepare_for_many_sockets();
    enum exit_status status = command->run(words);
    if (status == EXIT_USAGE)
        diagnose("see curfew-lab %s --help", command->name);
    return status;
}

int main(int count, char **arguments)
{
    if (count < 2)
        return (int)print_overview(stderr, EXIT_USAGE);
    if (asks_for_help(arguments[1]))
        return (int)print_overview(stdout, EXIT_FINE);
    if (strcmp(arguments[1], "--version") == 0) {
        puts("curfew-lab " CURFEW_VERSION);
        return EXIT_FINE;
    }
    setvbuf(stdout, nullptr, _IOLBF, 0);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(arguments[1], commands[i]->name) == 0)
            return (int)dispatch(commands[i], arguments + 2);
    diagnose("unknown command %s; see curfew-lab --help", arguments[1]);
    return EXIT_USAGE;
}
