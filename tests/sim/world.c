#include "world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "curfew/base/diagnostic.h"
#include "curfew/base/memory.h"
#include "wire.h"

/* On a tick of the timer wheel, and far enough from zero that nothing mistakes it for "unset". */
#define BEGINNING ((struct instant){INT64_C(1) << 40})
#define WALL_AT_ZERO (INT64_C(1'800'000'000) * NS_PER_SECOND)

constexpr int MOST_TURNS_AT_ONE_INSTANT = 10 * 1000 * 1000;

void violation(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("violation: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

static struct instant read_now(const struct clock *clock)
{
    return CONTAINER_OF(clock, struct world, clock)->now;
}

static struct wall_time read_wall(const struct clock *clock)
{
    return (struct wall_time){WALL_AT_ZERO + read_now(clock).ns};
}

static void keep_diagnostic(void *world, struct text line)
{
    buffer_append(&((struct world *)world)->diagnostics, line);
}

struct world *world_new(uint64_t seed)
{
    struct world *world = allocate_zeroed(1, sizeof *world);
    world->clock = (struct clock){read_now, read_wall};
    world->now = BEGINNING;
    world->network.connect = wire_connect;
    world->random.state = seed;
    world->blocks_before = memory_blocks_in_use();
    scheduler_init(&world->scheduler, &world->clock);
    list_init(&world->residents);
    list_init(&world->listeners);
    list_init(&world->ends);
    list_init(&world->ends_to_poll);
    list_init(&world->idle_clients);
    diagnostic_set_sink(keep_diagnostic, world);
    return world;
}

void world_add_resident(struct world *world, struct resident *resident)
{
    list_push_back(&world->residents, &resident->node);
}

void world_settle(struct world *world)
{
    struct scheduler *scheduler = &world->scheduler;
    unsigned turns = 0;
    do {
        REQUIRE(++turns < MOST_TURNS_AT_ONE_INSTANT, "the loop spins");
        if (world->before_turn)
            world->before_turn(world);
        wire_poll(world);
        scheduler_collect_mail(scheduler);
        scheduler_run(scheduler);
    } while (!list_is_empty(&world->ends_to_poll) || !list_is_empty(&scheduler->mail) ||
             instant_reached(timer_wheel_next(&scheduler->alarms), world->now));
}

static struct instant next_wake_up(struct world *world)
{
    struct instant next = timer_wheel_next(&world->scheduler.alarms);
    int64_t grain = world->weather.grain.ns;
    return grain && next.ns != NEVER.ns ? (struct instant){(next.ns + grain - 1) & -grain} : next;
}

void world_run_until(struct world *world, struct instant end)
{
    struct instant patience = end.ns == NEVER.ns ? instant_add(world->now, seconds(3600)) : end;
    for (world_settle(world); !instant_reached(end, world->now); world_settle(world)) {
        if (world->at_rest)
            world->at_rest(world);
        struct instant next = instant_min(next_wake_up(world), end);
        if (next.ns == NEVER.ns)
            return;
        REQUIRE(instant_reached(next, patience), "the world never comes to rest");
        world->now = next;
        scheduler_read_clock(&world->scheduler);
    }
}

void world_run_for(struct world *world, struct duration duration)
{
    world_run_until(world, instant_add(world->now, duration));
}

void world_run_out(struct world *world)
{
    world_run_until(world, NEVER);
}

static void tell_residents(struct world *world, size_t step)
{
    LIST_FOR_EACH (node, &world->residents) {
        struct resident *resident = CONTAINER_OF(node, struct resident, node);
        void (*const steps[])(struct resident *) = {resident->withdraw, resident->stop, resident->free};
        if (steps[step])
            steps[step](resident);
    }
}

void world_free(struct world *world)
{
    world->before_turn = world->at_rest = nullptr;
    tell_residents(world, 0);
    world_run_out(world);
    tell_residents(world, 1);
    world_settle(world);
    REQUIRE(list_is_empty(&world->ends), "a connection was never closed");
    REQUIRE(timer_wheel_next(&world->scheduler.alarms).ns == NEVER.ns, "a timer was left running");
    tell_residents(world, 2);

    diagnostic_set_sink(nullptr, nullptr);
    buffer_clear(&world->calls);
    buffer_clear(&world->diagnostics);
    ptrdiff_t leaked = memory_blocks_in_use() - world->blocks_before;
    REQUIRE(leaked == 0, "%td blocks of memory were never given back", leaked);
    free(world);
}
