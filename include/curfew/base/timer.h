/* A hierarchical timer wheel. Starting and stopping cost O(1); a timer is never early and at most one tick late. */
#pragma once

#include "curfew/base/list.h"
#include "curfew/base/time.h"

constexpr int TIMER_TICK_BITS = 16; /* a tick is 65.5 µs */
constexpr int TIMER_SLOT_BITS = 6;
constexpr int TIMER_SLOTS = 1 << TIMER_SLOT_BITS;
constexpr int TIMER_LEVELS = 8; /* with the tick, all 64 bits of an instant */

struct timer {
    struct list node;
    struct instant when;
};

struct timer_wheel {
    uint64_t tick;
    uint64_t occupied[TIMER_LEVELS]; /* a bit may outlive its slot's timers, so that stopping needs no wheel */
    struct list slots[TIMER_LEVELS][TIMER_SLOTS];
};

void timer_wheel_init(struct timer_wheel *wheel, struct instant now);

/* When timer_wheel_pop() next has work, or NEVER. That may only be to sort far timers more finely. */
struct instant timer_wheel_next(struct timer_wheel *wheel);

/* The same, but put off by up to this many ticks where that lets further timers share the wake-up. */
struct instant timer_wheel_next_gathered(struct timer_wheel *wheel, unsigned ticks);

/* Removes and returns a timer that is due, or nullptr. */
struct timer *timer_wheel_pop(struct timer_wheel *wheel, struct instant now);

void timer_init(struct timer *timer);

/* Replaces any earlier setting. NEVER stops the timer. */
void timer_start(struct timer_wheel *wheel, struct timer *timer, struct instant when);
void timer_stop(struct timer *timer);
