/*
 *   sim_storm              the seeds that CI runs
 *   sim_storm SEED         one, with its story
 *   sim_storm FIRST COUNT  many
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "storm.h"

constexpr int USUAL_SEEDS = 4000;
constexpr int ENOUGH_TO_REACH_EVERYTHING = 2000;

static char replay_hint[80];

static void print_replay_hint(int signal)
{
    _exit(write(STDERR_FILENO, replay_hint, strlen(replay_hint)) < 0 ? signal : EXIT_FAILURE);
}

/* So that a sanitizer's report is followed by the seed too. */
const char *__asan_default_options(void);  // NOLINT(misc-use-internal-linkage): the sanitizer calls it
const char *__ubsan_default_options(void); // NOLINT(misc-use-internal-linkage): the sanitizer calls it

const char *__asan_default_options(void)
{
    return "abort_on_error=1";
}

const char *__ubsan_default_options(void)
{
    return "abort_on_error=1:print_stacktrace=1";
}

static void report(const struct storm_tally *tally, uint64_t seeds)
{
    printf("%ju seeds, %ju calls, %ju faults, %ju retries, %ju hedges\n", (uintmax_t)seeds, (uintmax_t)tally->calls,
           (uintmax_t)tally->faults, (uintmax_t)tally->retries, (uintmax_t)tally->hedges);
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        if (tally->reasons[reason])
            printf("%10ju %s\n", (uintmax_t)tally->reasons[reason], reason_info(reason)->label.data);
}

static void require_variety(const struct storm_tally *tally)
{
    static const enum reason expected[] = {
        REASON_OK,          REASON_UPSTREAM_DEADLINE,  REASON_DEADLINE_EXCEEDED, REASON_CONNECT_TIMEOUT,
        REASON_TRY_TIMEOUT, REASON_FIRST_BYTE_TIMEOUT, REASON_IDLE_TIMEOUT,      REASON_CLIENT_TOO_SLOW,
        REASON_OVERLOADED,  REASON_CONNECT_REFUSED,    REASON_UPSTREAM_CLOSED,   REASON_BODY_TOO_LARGE,
        REASON_CLIENT_LEFT,
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        REQUIRE(tally->reasons[expected[i]], "no call ended as %s", reason_info(expected[i])->label.data);
    REQUIRE(tally->retries && tally->hedges, "no call was retried, or none hedged");
}

int main(int argument_count, char **arguments)
{
    uint64_t first = 0, count = argument_count == 2 ? 1 : USUAL_SEEDS;
    if (argument_count > 3 || (argument_count > 1 && !text_to_number(text_from_string(arguments[1]), &first)) ||
        (argument_count > 2 && !text_to_number(text_from_string(arguments[2]), &count))) {
        fputs("usage: sim_storm [SEED | FIRST COUNT]\n", stderr);
        return 2;
    }
    struct storm_tally tally = {};
    setvbuf(stdout, nullptr, _IOLBF, 0);
    signal(SIGABRT, print_replay_hint);
    for (uint64_t seed = first; seed < first + count; seed++) {
        snprintf(replay_hint, sizeof replay_hint, "to replay: sim_storm %ju\n", (uintmax_t)seed);
        storm_run(seed, &tally, argument_count == 2);
    }
    replay_hint[0] = '\0';
    report(&tally, count);
    if (count >= ENOUGH_TO_REACH_EVERYTHING)
        require_variety(&tally);
    return 0;
}
