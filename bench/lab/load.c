#include <unistd.h>

#include "command.h"
#include "curfew/base/diagnostic.h"
#include "figures.h"

/* Timers tick in milliseconds, so a little lag is normal. */
constexpr int WORRYING_LAG_MS = 10;

struct progress {
    int64_t second;
    size_t good;
    bool rewrites_line;
};

static bool show_progress(const struct traffic *traffic, void *context)
{
    struct progress *progress = context;
    int64_t second = traffic->elapsed.ns / NS_PER_SECOND;
    if (second > progress->second) {
        fprintf(stderr, "%4d s: %zu of %zu started, %zu waiting, %zu more good answers%s", (int)second,
                traffic->started, traffic->count, traffic->started - traffic->finished, traffic->good - progress->good,
                progress->rewrites_line ? "\033[K\r" : "\n");
        progress->second = second;
        progress->good = traffic->good;
    }
    return true;
}

static void print_figures(json_t *figures)
{
    double requests = figure_get(figures, "requests");
    printf("requests  %.0f, %.1f a second\n", requests, figure_get(figures, "offered"));
    if (requests == 0)
        return;
    printf("goodput   %.1f a second, %.1f%% of the requests\n", figure_get(figures, "goodput"),
           figure_get(figures, "good_percent"));
    if (figure_get(figures, "goodput") > 0)
        printf("latency   p50 %.1f ms, p90 %.1f ms, p99 %.1f ms, max %.1f ms, of the good answers\n",
               figure_get(figures, "p50_ms"), figure_get(figures, "p90_ms"), figure_get(figures, "p99_ms"),
               figure_get(figures, "max_ms"));
    const char *name, *label = "outcomes";
    json_t *count;
    json_object_foreach (json_object_get(figures, "outcomes"), name, count) {
        printf("%-10s%s: %.0f (%.1f%%)\n", label, name, json_number_value(count),
               100 * json_number_value(count) / requests);
        label = "";
    }
    printf("own lag   p50 %.1f ms, p99 %.1f ms, max %.1f ms\n", figure_get(figures, "lag_p50_ms"),
           figure_get(figures, "lag_p99_ms"), figure_get(figures, "lag_max_ms"));
}

static void report(const struct traffic *traffic)
{
    bool was_cut_short = traffic->started < traffic->count;
    struct window whole = {.to = was_cut_short ? traffic->elapsed : traffic->settings.duration};
    json_t *figures = traffic_figures(traffic, whole);
    json_object_set_new(figures, "timeline", traffic_timeline(traffic, whole.to));
    if (traffic->settings.json)
        print_json(stdout, figures);
    else
        print_figures(figures);
    if (figure_get(figures, "lag_p99_ms") > WORRYING_LAG_MS)
        diagnose("requests started late, so some of the latency is this machine's");
    json_decref(figures);
}

static bool reached_server(const struct traffic *traffic)
{
    for (size_t i = 0; i < traffic->started; i++)
        if (traffic->samples[i].sent.ns)
            return true;
    if (traffic->started)
        diagnose("no request could be sent to %s", traffic->settings.url);
    return traffic->started == 0;
}

static enum exit_status run(char **words)
{
    struct traffic traffic;
    if (!traffic_plan(&traffic, words))
        return EXIT_USAGE;
    struct progress progress = {.rewrites_line = isatty(STDERR_FILENO)};
    traffic.watch = show_progress;
    traffic.context = &progress;
    traffic.stops_at_interrupt = true;
    bool has_run = traffic_run(&traffic);
    if (progress.rewrites_line)
        fputs("\033[K", stderr);
    if (has_run)
        report(&traffic);
    enum exit_status status = has_run && reached_server(&traffic) ? EXIT_FINE : EXIT_FAILED;
    traffic_clear(&traffic);
    return status;
}

const struct command load_command = {
    .name = "load",
    .summary = "send requests at a rate, each with a deadline",
    .help = "Usage: curfew-lab load URL [OPTION]...\n"
            "\n"
            "Sends requests at random times, however slowly they are answered. Latency counts from the moment at\n"
            "which a request was due. An answer is good if its status is below 400 and all of it comes in time.\n"
            "\n"
            "  --rate N                requests a second; by default 100\n"
            "  --duration DURATION     by default 10s\n"
            "  --burst N               that many more, all at once\n"
            "  --after DURATION        the --rate and --burst that follow apply from this time\n"
            "  --steady                space the requests evenly\n"
            "  --deadline DURATION     when a client gives up; by default 5s. Or a mix: 70%:200ms,30%:2s\n"
            "  --hide-deadline         do not send it as Request-Timeout-Ms\n"
            "  --leave SHARE:DURATION  clients that leave early, such as 10%:50ms\n"
            "  --http2                 assumed for http://, offered for https://\n"
            "  --ca FILE               trust this certificate in place of the system's\n"
            "  --method METHOD         by default GET, or POST with a body\n"
            "  --header 'NAME: VALUE'  may be repeated\n"
            "  --body-size SIZE        send this much filler, such as 16KiB\n"
            "  --seed N                repeat the same arrivals\n"
            "  --json                  print the report as JSON\n"
            "\n"
            "Progress goes to stderr. SIGINT ends the run and reports on it so far.\n",
    .run = run,
};
