/* The admin listener. It runs on the supervisor's loop, so that no scrape delays a request. */
#pragma once

#include "curfew/base/buffer.h"
#include "curfew/net/loop.h"

struct admin;
struct supervisor;

struct admin *admin_new(const struct supervisor *supervisor);

/* Takes a listening descriptor in place of the one it had; -1 for none. Open connections stay. */
void admin_listen(struct admin *admin, int descriptor);

/* Cuts every connection, and wakes the task as they end. Call until true, and then free it. */
bool admin_stop(struct admin *admin, struct task *task);
void admin_free(struct admin *admin);

/* The bodies of /metrics and /status. */
void metrics_write(const struct supervisor *supervisor, struct buffer *out);
void status_write(const struct supervisor *supervisor, struct buffer *out);

/* The files of src/server/page. */
extern const struct text page_html, page_css, page_js;
