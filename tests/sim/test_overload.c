/*
 * Runs each case many times: one run in four with its typical numbers, and the rest with varied ones.
 * OVERLOAD_RUNS sets how many, and prints the figures as a Markdown table.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "overload_cases.h"
#include "testing.h"

static unsigned run_count = 32;
static bool wants_table;

struct tally {
    unsigned runs;
    unsigned short_runs; /* that fell under the figure required */
    double sum;
    double worst;
};

struct result {
    struct tally typical, varied;
};

static void tally_add(struct tally *tally, double figure, double least)
{
    tally->worst = tally->runs++ == 0 ? figure : fmin(tally->worst, figure);
    tally->short_runs += figure < least;
    tally->sum += figure;
}

static void run_once(const struct overload_case *kind, uint64_t seed, struct result *results)
{
    struct dice dice = {.typical = seed % 4 == 0, .random = {seed << 32}};
    struct scenario scenario = kind->build(&dice);
    struct run run = {&scenario, seed, simulate(&scenario, seed)};
    for (size_t index = 0; index < MOST_REQUIREMENTS && kind->requirements[index].figure; index++) {
        const struct requirement *requirement = &kind->requirements[index];
        tally_add(dice.typical ? &results[index].typical : &results[index].varied, figure_of(requirement->figure, &run),
                  requirement->least);
    }
    free(run.history.fates);
}

/* Every typical run must reach the figure. Varied ones include hard corners: their mean must, and nine in ten. */
static void judge(const char *name, const struct requirement *requirement, const struct result *result)
{
    const struct tally *typical = &result->typical, *varied = &result->varied;
    double varied_mean = varied->sum / varied->runs;
    if (wants_table)
        printf("| %s | %s | %.0f | %.1f | %.1f | %.1f | %.1f | %u |\n", name, requirement->figure->name,
               requirement->least, typical->sum / typical->runs, typical->worst, varied_mean, varied->worst,
               varied->short_runs);
    if (typical->short_runs > 0)
        fail_msg("%s: %.1f%% in a typical run, under %.0f%%", requirement->figure->name, typical->worst,
                 requirement->least);
    if (varied_mean < requirement->least || varied->short_runs > (varied->runs + 9) / 10)
        fail_msg("%s: %u of %u varied runs are under %.0f%%, and their mean is %.1f%%", requirement->figure->name,
                 varied->short_runs, varied->runs, requirement->least, varied_mean);
}

static void reaches_its_figures(void **state)
{
    const struct overload_case *kind = *state;
    struct result results[MOST_REQUIREMENTS] = {};
    for (uint64_t seed = 0; seed < run_count; seed++)
        run_once(kind, seed, results);
    for (size_t index = 0; index < MOST_REQUIREMENTS && kind->requirements[index].figure; index++)
        judge(kind->name, &kind->requirements[index], &results[index]);
}

/* Shows that the cases are hard: the modelled upstream does collapse. */
static void with_no_limit_nothing_is_answered_in_time(void **)
{
    struct scenario scenario = twice_capacity(&(struct dice){.typical = true});
    scenario.rules.mode = CONCURRENCY_NONE;
    struct run run = {&scenario, 1, simulate(&scenario, 1)};
    assert_true(figure_of(&goodput, &run) < 1);
    free(run.history.fates);
}

int main(void)
{
    const char *runs = getenv("OVERLOAD_RUNS");
    wants_table = runs != nullptr;
    if (runs)
        run_count = (unsigned)size_max(2, strtoul(runs, nullptr, 10));

    struct CMUnitTest tests[OVERLOAD_CASE_COUNT + 1] = {cmocka_unit_test(with_no_limit_nothing_is_answered_in_time)};
    for (size_t index = 0; index < OVERLOAD_CASE_COUNT; index++)
        tests[index + 1] = (struct CMUnitTest){
            .name = overload_cases[index].name,
            .test_func = reaches_its_figures,
            .initial_state = (void *)&overload_cases[index],
        };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
