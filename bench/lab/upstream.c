#include <stdio.h>
#include <stdlib.h>

#include "command.h"
#include "curfew/base/diagnostic.h"
#include "curfew/net/socket.h"
#include "origin.h"

static void print_tally(const struct tally *tally, bool as_json)
{
    if (as_json) {
        char *json = tally_format(tally);
        puts(json);
        free(json);
        return;
    }
    printf("%zu requests: %zu answered (%zu with an error), %zu cancelled, %zu given up at their deadline\n",
           (size_t)tally->requests, (size_t)tally->answered, (size_t)tally->errors, (size_t)tally->cancelled,
           (size_t)tally->expired);
    printf("%.3f s of work, %.3f s of it on answers that nobody received\n", (double)tally->worked_ns / NS_PER_SECOND,
           (double)tally->wasted_ns / NS_PER_SECOND);
}

static enum exit_status run(char **words)
{
    static struct tally tally;
    struct origin_settings settings;
    if (!origin_settings_read(&settings, words))
        return EXIT_USAGE;
    int listener = socket_listen(&settings.listen);
    if (listener < 0) {
        diagnose("cannot listen on %s: %s", address_format(&settings.listen).string, strerror(-listener));
        return EXIT_FAILED;
    }
    char greeting[sizeof "ready on " + sizeof(struct address_string)];
    socket_local_address(listener, &settings.listen);
    snprintf(greeting, sizeof greeting, "ready on %s", address_format(&settings.listen).string);
    if (!origin_serve(&settings, listener, &tally, greeting))
        return EXIT_FAILED;
    print_tally(&tally, settings.json);
    return EXIT_FINE;
}

const struct command upstream_command = {
    .name = "upstream",
    .summary = "imitate a slow service",
    .help = "Usage: curfew-lab upstream [OPTION]...\n"
            "\n"
            "Serves HTTP/1.1 and HTTP/2. An answer says how much time its request was told.\n"
            "\n"
            "  --listen ADDRESS       by default 127.0.0.1:9000; port 0 picks a free one\n"
            "  --cert FILE --key FILE serve TLS\n"
            "  --slots N              work on N requests at once; the rest wait in a FIFO queue\n"
            "  --queue N              answer 503 while N are waiting\n"
            "  --cores N              requests that are being worked on share N cores\n"
            "  --obey-deadlines       give up with a 504 once the time that a request was told has passed\n"
            "  --obey-cancellation    stop working on a request whose client has left\n"
            "  --seed N               repeat the same random choices\n"
            "  --verbose              print a line for each request\n"
            "  --json                 print the closing report as JSON\n"
            "\n"
            "These also work for one request, in its query: /?delay=2s&size=1MiB\n"
            "\n"
            "  --delay DURATION       the mean work, such as 20ms, uniform:20ms, exponential:20ms or lognormal:20ms\n"
            "  --tail SHARE:DURATION  another delay for some, such as 2%:500ms\n"
            "  --hangs SHARE          never answer these\n"
            "  --drops SHARE          close or reset in place of the answer\n"
            "  --errors SHARE         answer these with --error-status, by default 503\n"
            "  --status STATUS        by default 200\n"
            "  --size SIZE            answer with this much filler, such as 1KiB\n"
            "  --pieces N             trickle the body, with --pause DURATION between the pieces\n"
            "\n"
            "And they can change over time: --delay 20ms --after 10s --delay 120ms\n"
            "\n"
            "  --after DURATION       what follows applies from this long after the first request\n"
            "  --ramp DURATION        take this long to reach the new delay\n"
            "\n"
            "GET /.lab/stats gives the report so far. SIGINT and SIGTERM print it and stop.\n",
    .run = run,
};
