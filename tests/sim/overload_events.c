#include "overload_events.h"

#include <stdlib.h>

void events_add(struct events *events, struct event event)
{
    if (events->count == events->capacity) {
        events->capacity = 2 * events->capacity + 1024;
        events->heap = reallocarray(events->heap, events->capacity, sizeof event);
        if (!events->heap)
            abort();
    }
    size_t place = events->count++;
    for (; place > 0 && event.at < events->heap[(place - 1) / 2].at; place = (place - 1) / 2)
        events->heap[place] = events->heap[(place - 1) / 2];
    events->heap[place] = event;
}

bool events_take(struct events *events, struct event *earliest)
{
    if (events->count == 0)
        return false;
    struct event *heap = events->heap;
    *earliest = heap[0];
    struct event last = heap[--events->count];
    size_t place = 0;
    for (size_t child = 1; child < events->count; place = child, child = 2 * child + 1) {
        child += child + 1 < events->count && heap[child + 1].at < heap[child].at;
        if (last.at <= heap[child].at)
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return true;
}
