/* One request to the imitated service. */
#pragma once

#include "curfew/codec/service.h"
#include "curfew/net/loop.h"
#include "origin.h"
#include "station.h"

struct origin {
    struct task task;
    const struct origin_settings *settings;
    struct tally *tally;
    struct loop *loop;
    struct transport *listener;
    struct tls_context *tls;
    struct service service;
    struct station station;
    struct list calls;
    struct random random;
    struct instant first_request;
    unsigned stop_signals;
};

void call_accept(struct service *service, struct stream *stream, const struct arrival *arrival);
struct duration call_work_needed(struct job *job);
void calls_wake_all(struct origin *origin);
