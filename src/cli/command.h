#pragma once

#include "curfew/base/buffer.h"

struct config;

enum exit_status {
    EXIT_FINE = 0,
    EXIT_BAD_INPUT = 1,
    EXIT_USAGE = 2,
};

struct command {
    const char *name;
    const char *summary;
    const char *help;
    /* arguments[0] is the command's name. --help has been dealt with. */
    enum exit_status (*run)(int count, char **arguments);
};

extern const struct command run_command, check_command, explain_command, suggest_command, schema_command,
    receipts_command;

/* Says what is wrong and where help is. */
PRINTF_LIKE(2) enum exit_status usage_error(const struct command *command, const char *format, ...);

/* For getopt_long()'s '?' and ':', with ":" as its short options. */
enum exit_status option_error(const struct command *command, int option, char **arguments);

/* Writes them to stderr and clears them. */
void print_errors(struct buffer *errors);

/* The same to stdout, ahead of whatever goes to stderr next. */
void print_report(struct buffer *report);

/* nullptr after printing the file's errors. */
struct config *load_or_complain(const char *path);
