/* A client for WebSocket, which neither wrk nor h2load speaks. */
#pragma once

#include "rig.h"

constexpr int MESSAGE_SIZE = 128;

/* Keeps one message going to and fro in each tunnel. Returns only if something goes wrong, and says what. */
const char *bounce_messages(const struct rig *rig);
