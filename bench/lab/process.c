#include "process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "curfew/base/diagnostic.h"
#include "files.h"

static volatile sig_atomic_t interrupted;
static cpu_set_t allowed_cores;

static void note_interruption(int signal)
{
    interrupted = signal;
}

void processes_prepare(void)
{
    sched_getaffinity(0, sizeof allowed_cores, &allowed_cores);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interruption}, nullptr);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = note_interruption}, nullptr);

    /* Debian keeps nginx and HAProxy where only root's PATH looks. */
    struct buffer path = {};
    const char *usual = getenv("PATH");
    buffer_printf(&path, "%s:/usr/sbin", usual ? usual : "/usr/bin");
    setenv("PATH", buffer_string(&path), 1);
    buffer_clear(&path);
}

bool was_interrupted(void)
{
    return interrupted;
}

/* The first and the last are the least likely to be two threads of one core. */
void move_to(enum placement placement)
{
    cpu_set_t cores = allowed_cores;
    for (int i = 0; placement != ANY_CORE && CPU_COUNT(&cores) > 1; i++)
        CPU_CLR(placement == PROXY_CORE ? i : CPU_SETSIZE - 1 - i, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

pid_t process_fork(enum placement placement, const char *output)
{
    fflush(nullptr);
    int descriptor = open(output, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    pid_t process = descriptor < 0 ? -1 : fork();
    if (process < 0) {
        diagnose("cannot start a process: %s", strerror(errno));
        exit(EXIT_FAILURE);
    }
    setpgid(process, process);
    if (process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        move_to(placement);
        dup2(descriptor, STDOUT_FILENO);
        dup2(descriptor, STDERR_FILENO);
    }
    close(descriptor);
    return process;
}

pid_t process_start(char **words, enum placement placement, const char *output)
{
    pid_t process = process_fork(placement, output);
    if (process == 0) {
        execvp(words[0], words);
        diagnose("cannot run %s: %s", words[0], strerror(errno));
        _exit(STATUS_NOT_FOUND);
    }
    return process;
}

void process_hold(pid_t process, bool held)
{
    kill(-process, held ? SIGSTOP : SIGCONT);
}

/* It is not reaped, so its id cannot pass to a stranger before process_end(). */
bool process_has_ended(pid_t process)
{
    siginfo_t news = {};
    return waitid(P_PID, (id_t)process, &news, WEXITED | WNOHANG | WNOWAIT) < 0 || news.si_pid != 0;
}

int process_end(pid_t process)
{
    int status = 0;
    if (process <= 0)
        return -1;
    kill(-process, SIGKILL);
    while (waitpid(process, &status, 0) < 0 && errno == EINTR)
        continue;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int process_wait(pid_t process, struct duration patience)
{
    struct instant limit = instant_add(clock_now(), patience);
    while (!process_has_ended(process) && !instant_reached(limit, clock_now()) && pause_for(milliseconds(5)))
        continue;
    return process_end(process);
}

int process_ask_to_end(pid_t process, struct duration patience)
{
    kill(process, SIGTERM);
    return process_wait(process, patience);
}

struct family family_of(pid_t leader)
{
    struct family family = {};
    DIR *processes = opendir("/proc");
    if (!processes)
        return family;
    for (struct dirent *entry; family.count < COUNT_OF(family.members) && (entry = readdir(processes));) {
        uint64_t id;
        if (text_to_number(text_from_string(entry->d_name), &id) && getpgid((pid_t)id) == leader)
            family.members[family.count++] = (pid_t)id;
    }
    closedir(processes);
    return family;
}

struct duration family_cpu_time(const struct family *family)
{
    struct duration total = {};
    for (size_t i = 0; i < family->count; i++) {
        clockid_t clock;
        struct timespec used;
        if (clock_getcpuclockid(family->members[i], &clock) == 0 && clock_gettime(clock, &used) == 0)
            total.ns += used.tv_sec * NS_PER_SECOND + used.tv_nsec;
    }
    return total;
}

uint64_t family_resident_bytes(const struct family *family)
{
    uint64_t total = 0;
    for (size_t i = 0; i < family->count; i++) {
        char path[64];
        struct buffer content = {};
        snprintf(path, sizeof path, "/proc/%d/smaps_rollup", family->members[i]);
        file_read(path, &content);
        total += number_after(buffer_text(&content), "Rss:") * 1024;
        buffer_clear(&content);
    }
    return total;
}

struct instant clock_now(void)
{
    return system_clock.now(&system_clock);
}

bool pause_for(struct duration duration)
{
    if (!interrupted)
        nanosleep(&(struct timespec){duration.ns / NS_PER_SECOND, duration.ns % NS_PER_SECOND}, nullptr);
    return !interrupted;
}
