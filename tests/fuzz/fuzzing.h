/* What the fuzz targets share. */
#pragma once

#include "sim/hop.h"
#include "sim/origin.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The first byte of an input chooses the setting, and the rest is what is parsed. */
static inline unsigned cut_choice(struct text *input)
{
    unsigned choice = input->length ? (uint8_t)input->data[0] : 0;
    *input = text_skip(*input, 1);
    return choice;
}

/* A peer that says what it is given and ignores what it hears. */
struct speaker *raw_peer_new(struct world *world, struct transport *transport);
void raw_peer_say(struct speaker *peer, struct text bytes);

#define HTTP2_EMPTY_SETTINGS "\0\0\0\4\0\0\0\0\0"

/*
 * Gives a client's bytes to a hop, and requires that what reaches the upstream parses back as requests that the hop
 * accepted: each at most once, with the same method, target, fields and length of body.
 */
void fuzz_requests(struct text greeting, struct text input);
