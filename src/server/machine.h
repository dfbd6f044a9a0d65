/* What this process may use. */
#pragma once

#include <stddef.h>

/* By affinity and by cgroup quota, rounded up. */
unsigned machine_cpus(void);

/* Raises the soft limit on descriptors to the hard one, and returns it. */
size_t machine_raise_descriptor_limit(void);
