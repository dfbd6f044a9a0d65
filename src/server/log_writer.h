/* Writes lines on a thread of its own, so that a full pipe or a slow disk costs lines and never a request. */
#pragma once

#include "curfew/base/text.h"

struct log_writer;

/* Takes the descriptor. */
struct log_writer *log_writer_start(int descriptor);

/* Lines not yet written go to this descriptor instead, which is taken too. */
void log_writer_switch(struct log_writer *writer, int descriptor);

/* Whole lines, from any thread. */
void log_writer_submit(struct log_writer *writer, struct text lines);
uint64_t log_writer_dropped_lines(const struct log_writer *writer);

/* Waits a short while for what is left. Returns how many lines were dropped in all. */
uint64_t log_writer_stop(struct log_writer *writer);
