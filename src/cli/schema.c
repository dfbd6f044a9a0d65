#include "curfew/config/schema.h"

#include "command.h"

static enum exit_status schema(int count, char **arguments)
{
    if (count > 1)
        return usage_error(&schema_command, "unexpected argument %s", arguments[1]);
    struct buffer out = {};
    config_schema_print(&out);
    print_report(&out);
    return EXIT_FINE;
}

const struct command schema_command = {
    .name = "schema",
    .summary = "print a JSON Schema of the configuration, for editors",
    .help = "Usage: curfew schema > curfew.schema.json\n"
            "\n"
            "An editor that reads the schema completes keys and marks typos. It cannot see the rules between keys:\n"
            "those are for curfew check.\n",
    .run = schema,
};
