/* What a comparison needs before its first trial. The files go in the working folder. */
#pragma once

#include <jansson.h>

/* Says what is wrong. */
bool setup_certificate(void);

/* Asks a proxy's or a client's program for its version, and notes it under the name. False if it cannot be run. */
bool setup_note_version(json_t *versions, const char *name, const char *program, const char *option);

json_t *setup_describe_machine(void);
