/* The `tls` of listeners and upstreams. The configuration holds a reference to every context that is made here. */
#pragma once

#include "reader.h"

extern const struct value_type listener_tls_type; /* stores a struct tls_context pointer */
extern const struct value_type upstream_tls_type; /* stores into a struct upstream_config */

/* `section` is where the files were named, or nullptr if none was. nullptr after reporting a problem. */
struct tls_context *load_upstream_tls(struct reader *reader, const struct tls_files *files, struct node *section);
