/*
 * One POST to the OTLP collector. Batches are large and few, so each has a lookup and a connection of its own, and
 * follows the collector wherever it moves.
 */
#pragma once

#include "curfew/net/loop.h"
#include "curfew/state/generation.h"

struct post;

enum post_result {
    POST_PENDING,
    POST_ACCEPTED,
    POST_FAILED,   /* a later try might do better */
    POST_REJECTED, /* it would not */
};

/* Retains the generation, whose `tracing` says where to. Takes the body. The task is woken as things move. */
struct post *post_start(struct loop *loop, struct task *task, struct generation *generation, struct buffer *body);
enum post_result post_advance(struct post *post);

/* Why it has not been accepted. Valid until it ends. */
const char *post_problem(const struct post *post);

/* Finished or not. */
void post_end(struct post *post);
