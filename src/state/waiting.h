/* How a permit that waits is found and woken, by whichever thread ends its wait. All under the upstream's lock. */
#pragma once

#include "curfew/state/permit.h"

struct permit_wait {
    struct doorbell bell;
    struct list node; /* in lookup_waiters */
};

/* After any change to the admission. */
static inline void wake_decided_permits(struct gate *gate, struct instant now)
{
    for (struct ticket *ticket; (ticket = admission_next(&gate->admission, now));) {
        struct permit_wait *wait = CONTAINER_OF(ticket, struct permit, ticket)->wait;
        if (wait)
            doorbell_ring(&wait->bell);
    }
}
