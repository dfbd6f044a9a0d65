/* The two protocols of a service manager, from sd_notify(3) and sd_listen_fds(3). Without one they do nothing. */
#pragma once

#include "curfew/base/time.h"

constexpr int SYSTEMD_FIRST_SOCKET = 3;

void systemd_notify(const char *state);
void systemd_notify_reloading(struct instant now);
size_t systemd_socket_count(void);
