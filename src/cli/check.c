#include <getopt.h>
#include <stdio.h>

#include "command.h"
#include "curfew/advice/review.h"

static void print_for_people(const struct review *review)
{
    struct buffer out = {};
    review_print(review, &out);
    print_report(&out);
    findings_print(&review->findings, SEVERITY_WARNING, &out);
    findings_print(&review->findings, SEVERITY_ERROR, &out);
    print_errors(&out);

    size_t errors = review->findings.errors, warnings = review->findings.count - errors;
    for (size_t i = 0; i < review->files.count && review->findings.count == 0; i++)
        printf("%s: valid\n", review->files.items[i]->path.data);
    if (errors)
        printf("%zu error%s%s", errors, errors == 1 ? "" : "s", warnings ? ", " : "\n");
    if (warnings)
        printf("%zu warning%s\n", warnings, warnings == 1 ? "" : "s");
}

static void print_for_programs(const struct review *review)
{
    struct buffer out = {};
    review_print_json(review, &out);
    print_report(&out);
}

static enum exit_status check(int count, char **arguments)
{
    int strict = false, json = false;
    const struct option options[] = {{"strict", no_argument, &strict, true}, {"json", no_argument, &json, true}, {}};
    for (int option; (option = getopt_long(count, arguments, ":", options, nullptr)) != -1;)
        if (option)
            return option_error(&check_command, option, arguments);
    if (optind == count)
        return usage_error(&check_command, "no file to check");

    struct review review = {};
    review_files(&review, arguments + optind, (size_t)(count - optind));
    if (json)
        print_for_programs(&review);
    else
        print_for_people(&review);
    size_t failures = strict ? review.findings.count : review.findings.errors;
    review_clear(&review);
    return failures ? EXIT_BAD_INPUT : EXIT_FINE;
}

const struct command check_command = {
    .name = "check",
    .summary = "validate configuration files, and show what each route's limits add up to",
    .help = "Usage: curfew check [--strict] [--json] FILE...\n"
            "\n"
            "  --strict   exit with 1 on warnings too\n"
            "  --json     print the routes and the findings as one JSON object\n"
            "\n"
            "Prints each route's ladder of limits. Errors are what cannot work, and warnings what wastes time; both\n"
            "go to stderr as FILE:LINE:COLUMN with a fix. Files are checked as a chain where an upstream in one has\n"
            "the `name` of another.\n",
    .run = check,
};
