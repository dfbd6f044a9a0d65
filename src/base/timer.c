/*
 * A timer sits at the level of the highest group of bits in which its tick differs from the wheel's. So every
 * timer at one level is due before any at the next, and within a level the slots are in order. When the wheel
 * reaches a slot above level 0, that slot's timers move down.
 */
#include "curfew/base/timer.h"

struct place {
    unsigned level, slot;
};

void timer_wheel_init(struct timer_wheel *wheel, struct instant now)
{
    wheel->tick = (uint64_t)now.ns >> TIMER_TICK_BITS;
    for (unsigned level = 0; level < TIMER_LEVELS; level++) {
        wheel->occupied[level] = 0;
        for (unsigned slot = 0; slot < TIMER_SLOTS; slot++)
            list_init(&wheel->slots[level][slot]);
    }
}

static void insert(struct timer_wheel *wheel, struct timer *timer)
{
    uint64_t tick = ((uint64_t)timer->when.ns + (1 << TIMER_TICK_BITS) - 1) >> TIMER_TICK_BITS;
    if (tick < wheel->tick)
        tick = wheel->tick;
    unsigned level = (63 - (unsigned)__builtin_clzll((tick ^ wheel->tick) | 1)) / TIMER_SLOT_BITS;
    unsigned slot = (tick >> (level * TIMER_SLOT_BITS)) % TIMER_SLOTS;
    wheel->occupied[level] |= UINT64_C(1) << slot;
    list_push_back(&wheel->slots[level][slot], &timer->node);
}

static bool find_earliest(struct timer_wheel *wheel, struct place *place)
{
    for (unsigned level = 0; level < TIMER_LEVELS; level++) {
        for (uint64_t *bits = &wheel->occupied[level]; *bits; *bits &= *bits - 1) {
            *place = (struct place){level, (unsigned)__builtin_ctzll(*bits)};
            if (!list_is_empty(&wheel->slots[level][place->slot]))
                return true;
        }
    }
    return false;
}

static uint64_t first_tick(const struct timer_wheel *wheel, struct place place)
{
    unsigned shift = place.level * TIMER_SLOT_BITS;
    return ((wheel->tick >> shift) / TIMER_SLOTS * TIMER_SLOTS + place.slot) << shift;
}

static struct instant start_of(const struct timer_wheel *wheel, struct place place)
{
    uint64_t ns = first_tick(wheel, place) << TIMER_TICK_BITS;
    return ns > INT64_MAX ? NEVER : (struct instant){(int64_t)ns};
}

struct instant timer_wheel_next(struct timer_wheel *wheel)
{
    struct place place;
    return find_earliest(wheel, &place) ? start_of(wheel, place) : NEVER;
}

struct instant timer_wheel_next_gathered(struct timer_wheel *wheel, unsigned ticks)
{
    struct place first;
    if (!find_earliest(wheel, &first) || first.level > 0)
        return timer_wheel_next(wheel);
    struct place last = {0, size_min(first.slot + ticks, TIMER_SLOTS - 1)};
    while (list_is_empty(&wheel->slots[0][last.slot]))
        last.slot--;
    return start_of(wheel, last);
}

struct timer *timer_wheel_pop(struct timer_wheel *wheel, struct instant now)
{
    uint64_t tick = (uint64_t)now.ns >> TIMER_TICK_BITS;
    struct place place;
    while (find_earliest(wheel, &place) && first_tick(wheel, place) <= tick) {
        struct list *slot = &wheel->slots[place.level][place.slot];
        wheel->tick = first_tick(wheel, place);
        if (place.level == 0)
            return CONTAINER_OF(list_pop_front(slot), struct timer, node);
        for (struct list *node; (node = list_pop_front(slot));)
            insert(wheel, CONTAINER_OF(node, struct timer, node));
    }
    wheel->tick = tick;
    return nullptr;
}

void timer_init(struct timer *timer)
{
    list_init(&timer->node);
    timer->when = NEVER;
}

void timer_start(struct timer_wheel *wheel, struct timer *timer, struct instant when)
{
    if (list_is_linked(&timer->node) && timer->when.ns == when.ns)
        return;
    timer_stop(timer);
    timer->when = when;
    if (instant_is_set(when))
        insert(wheel, timer);
}

void timer_stop(struct timer *timer)
{
    list_remove(&timer->node);
}
