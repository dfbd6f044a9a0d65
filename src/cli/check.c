#include <getopt.h>
#include <stdio.h>

#include "command.h"
#include "curfew/config/load.h"

static bool check_file(const char *path)
{
    struct buffer errors = {0};
    struct config *config = config_load_file(path, &errors);
    print_errors(&errors);
    if (!config)
        return false;
    printf("%s: valid\n", path);
    config_free(config);
    return true;
}

static enum exit_status check(int count, char **arguments)
{
    int option = getopt_long(count, arguments, ":", (const struct option[]){{0}}, NULL);
    if (option != -1)
        return option_error(&check_command, option, arguments);
    if (optind == count)
        return usage_error(&check_command, "no file to check");
    bool all_valid = true;
    for (int i = optind; i < count; i++)
        all_valid &= check_file(arguments[i]);
    return all_valid ? EXIT_FINE : EXIT_BAD_INPUT;
}

const struct command check_command = {
    .name = "check",
    .summary = "validate configuration files",
    .help = "Usage: curfew check FILE...\n"
            "\n"
            "Reports every error in each file as FILE:LINE:COLUMN, and exits with 1 if there is any.\n",
    .run = check,
};
