/* Bodies whose content does not matter. */
#pragma once

#include "curfew/http/stream.h"

/* Sends some of the bytes that are wanted, and returns how many. */
size_t send_filler(struct stream *stream, uint64_t wanted);

/* Returns how many bytes had arrived. */
size_t discard_received(struct stream *stream);
