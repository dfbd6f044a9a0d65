/* A queue of simulated events, earliest first. */
#pragma once

#include <stddef.h>

struct event {
    double at;
    unsigned kind;
    unsigned subject;
};

struct events {
    struct event *heap; /* to be freed */
    size_t count, capacity;
};

void events_add(struct events *events, struct event event);
bool events_take(struct events *events, struct event *earliest);
