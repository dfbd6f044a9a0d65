/* What this process may use, and what it has used. */
#pragma once

#include "curfew/base/time.h"

struct machine_usage {
    struct duration cpu;
    uint64_t resident_bytes; /* 0 if /proc does not tell */
};

struct machine_usage machine_usage(void);

/* By affinity and by cgroup quota, rounded up. */
unsigned machine_cpus(void);

/* Raises the soft limit on descriptors to the hard one, and returns it. */
size_t machine_raise_descriptor_limit(void);
