/* What the two kinds of link share. */
#pragma once

#include "curfew/codec/link.h"

void link_join(struct link *link, struct link_set *set, struct transport *transport, void (*run)(struct task *));
void link_set_available(struct link *link, bool available);
void link_leave(struct link *link, bool reset);

/* Tells a stream why its connection's input ended. */
void link_fail_stream(const struct transport *transport, struct stream *stream);
