#pragma once

#include <uv.h>

#include "curfew/net/loop.h"

struct loop {
    uv_loop_t uv;
    uv_prepare_t before_poll;
    uv_async_t mail;
    uv_poll_t alarm;
    int alarm_descriptor;
    struct instant alarm_set_for;
    int64_t alarm_grain_ns;
    bool alarm_has_rung;
    struct list signal_watches;
    struct network network;
    struct scheduler scheduler;
};

struct transport *socket_connect(struct network *network, const struct address *address, struct task *owner,
                                 int *error);
