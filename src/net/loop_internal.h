#pragma once

#include <uv.h>

#include "curfew/net/loop.h"

struct loop {
    uv_loop_t uv;
    uv_prepare_t before_poll;
    uv_timer_t alarm;
    uv_async_t mail;
    struct instant alarm_set_for;
    struct list signal_watches;
    struct network network;
    struct scheduler scheduler;
};

struct transport *socket_connect(struct network *network, const struct address *address, struct task *owner,
                                 int *error);
