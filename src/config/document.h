/* From YAML text to a tree of nodes. */
#pragma once

#include "arena.h"
#include "node.h"
#include "problems.h"

constexpr int LARGEST_DOCUMENT = 16 << 20;

/* nullptr after a problem that leaves nothing to read. Lesser problems leave a rejected node. */
struct node *document_parse(struct text yaml, struct arena *arena, struct problems *problems);
