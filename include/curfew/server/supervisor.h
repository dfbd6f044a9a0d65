/* The running proxy. */
#pragma once

#include "curfew/config/config.h"

/*
 * Takes the configuration and serves until SIGTERM or SIGINT has been drained. SIGHUP loads `path` again, unless
 * that is nullptr. False, after a line on stderr, if it could not start.
 */
bool supervise(struct config *config, const char *path);
