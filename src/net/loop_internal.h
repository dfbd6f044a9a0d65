#pragma once

#include <uv.h>

#include "curfew/net/loop.h"

constexpr int SPARE_SOCKETS = 512;

struct loop {
    uv_loop_t uv;
    uv_prepare_t before_poll;
    uv_async_t mail;
    uv_poll_t alarm;
    int alarm_descriptor;
    struct instant alarm_set_for;
    unsigned gathered_ticks;
    bool alarm_has_rung;
    struct list signal_watches;
    struct network network;
    struct socket *closing_sockets;
    struct socket *spare_sockets[SPARE_SOCKETS];
    struct scheduler scheduler;
};

struct transport *socket_connect(struct network *network, const struct address *address, struct task *owner,
                                 int *error);

/* Before each poll. */
void sockets_finish_closing(struct loop *loop);
void sockets_discard_spares(struct loop *loop);
