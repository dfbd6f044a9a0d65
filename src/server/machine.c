#include "machine.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "curfew/net/loop.h"

constexpr int MOST_DESCRIPTORS_PREPARED = 1 << 17; /* a megabyte of the kernel's memory */

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Empty if there is no such file. */
static struct text read_small_file(const char *path, char *storage, size_t size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return TEXT("");
    struct text text = {storage, fread(storage, 1, size, file)};
    fclose(file);
    return text;
}

/* A quota of "max" or -1 is no number, and means no limit. */
static unsigned cpus_of_quota(struct text quota, struct text period)
{
    uint64_t allowed, each;
    if (!text_to_number(text_cut_digits(&quota), &allowed) || !text_to_number(text_cut_digits(&period), &each) || !each)
        return UINT_MAX;
    return (unsigned)size_min(size_max((allowed + each - 1) / each, 1), UINT_MAX);
}

static unsigned cgroup_v1_cpus(void)
{
    char quota[32], period[32];
    return cpus_of_quota(read_small_file(CGROUP_ROOT "/cpu/cpu.cfs_quota_us", quota, sizeof quota),
                         read_small_file(CGROUP_ROOT "/cpu/cpu.cfs_period_us", period, sizeof period));
}

/* The tightest quota from this process's group up to the root. */
static unsigned cgroup_v2_cpus(struct text group)
{
    unsigned cpus = UINT_MAX;
    for (size_t length = 0; length <= group.length; length++) {
        if (length < group.length && group.data[length] != '/')
            continue;
        char path[PATH_MAX], storage[64];
        snprintf(path, sizeof path, CGROUP_ROOT "%.*s/cpu.max", (int)length, group.data);
        struct text period = read_small_file(path, storage, sizeof storage);
        struct text quota = text_cut(&period, ' ');
        cpus = size_min(cpus, cpus_of_quota(quota, period));
    }
    return cpus;
}

unsigned machine_cpus(void)
{
    char storage[PATH_MAX];
    unsigned cpus = size_min(loop_available_cpus(), cgroup_v1_cpus());
    for (struct text rest = read_small_file("/proc/self/cgroup", storage, sizeof storage); rest.length;) {
        struct text line = text_cut(&rest, '\n');
        if (text_starts_with(line, TEXT("0::")))
            cpus = size_min(cpus, cgroup_v2_cpus(text_skip(line, strlen("0::"))));
    }
    return cpus;
}

struct machine_usage machine_usage(void)
{
    struct timespec cpu;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    char storage[128];
    uint64_t pages = 0;
    struct text sizes = read_small_file("/proc/self/statm", storage, sizeof storage);
    text_cut(&sizes, ' ');
    text_to_number(text_cut_digits(&sizes), &pages);
    return (struct machine_usage){{cpu.tv_sec * NS_PER_SECOND + cpu.tv_nsec}, pages * (uint64_t)getpagesize()};
}

size_t machine_raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    getrlimit(RLIMIT_NOFILE, &limit);
    /* The kernel doubles its table on demand, and once there are threads each doubling stalls one for milliseconds. */
    close(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)size_min(limit.rlim_cur, MOST_DESCRIPTORS_PREPARED) - 1));
    return size_min(limit.rlim_cur, INT_MAX);
}
