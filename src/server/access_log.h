/* One worker's access log: a JSON object a line, gathered briefly and handed to the writer. */
#pragma once

#include "curfew/proxy/record.h"
#include "log_writer.h"

struct access_log {
    struct task task;
    struct log_writer *writer;
    struct buffer lines;
    struct instant next_flush;
};

/* A descriptor for what the configuration names, or a negative errno. */
int access_log_open(const struct config *config);

void access_log_init(struct access_log *log, struct scheduler *scheduler, struct log_writer *writer);
void access_log_add(struct access_log *log, const struct exchange_record *record);

/* Hands over what is left. */
void access_log_clear(struct access_log *log);
