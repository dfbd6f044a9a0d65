#include "systemd.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "curfew/base/address.h"

static struct text environment(const char *name)
{
    const char *value = getenv(name); // NOLINT(concurrency-mt-unsafe): nothing here changes the environment
    return value ? text_from_string(value) : TEXT("");
}

void systemd_notify(const char *state)
{
    struct text path = environment("NOTIFY_SOCKET");
    struct address address;
    if (!address_from_path(path, &address))
        return;
    if (path.data[0] == '@')
        address.local.sun_path[0] = '\0';
    int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0)
        return;
    sendto(descriptor, state, strlen(state), 0, &address.any, offsetof(struct sockaddr_un, sun_path) + path.length);
    close(descriptor);
}

void systemd_notify_reloading(struct instant now)
{
    char state[64];
    snprintf(state, sizeof state, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, now.ns / NS_PER_US);
    systemd_notify(state);
}

size_t systemd_socket_count(void)
{
    uint64_t process, count;
    bool is_for_us = text_to_number(environment("LISTEN_PID"), &process) && process == (uint64_t)getpid();
    return is_for_us && text_to_number(environment("LISTEN_FDS"), &count) ? count : 0;
}
