#pragma once

#include "settings.h"

enum exit_status {
    EXIT_FINE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

struct command {
    const char *name;
    const char *summary;
    const char *help;
    /* The words that follow the command's name, up to a nullptr. --help has been dealt with. */
    enum exit_status (*run)(char **words);
};

extern const struct command upstream_command, load_command, compare_command;
