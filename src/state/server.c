#include "curfew/state/server.h"

#include <stdlib.h>

#include "curfew/base/memory.h"

static struct text name_to_verify(const struct upstream_config *upstream, const struct location *location)
{
    return upstream->tls_server_name.length ? upstream->tls_server_name : location->host;
}

struct server *server_new(const struct upstream_config *upstream, const struct location *location,
                          const struct address *address, size_t threads)
{
    struct server *server = allocate_zeroed(1, sizeof *server + threads * sizeof(void *));
    server->references = 1;
    server->url = allocate_string(location->url);
    server->authority = allocate_string(location->authority);
    server->label = address_format(address);
    server->destination = (struct destination){.address = *address, .http2 = location->scheme != SCHEME_HTTP};
    if (location->scheme == SCHEME_HTTPS) {
        server->destination.tls = tls_context_retain(upstream->tls);
        server->destination.tls_name = allocate_string(name_to_verify(upstream, location));
    }
    return server;
}

bool server_matches(const struct server *server, const struct upstream_config *upstream,
                    const struct location *location)
{
    const struct destination *destination = &server->destination;
    if (!text_equal(text_from_string(server->url), location->url))
        return false;
    return !destination->tls ||
           (tls_context_fingerprint(destination->tls) == tls_context_fingerprint(upstream->tls) &&
            text_equal(text_from_string(destination->tls_name), name_to_verify(upstream, location)));
}

struct server *server_retain(struct server *server)
{
    server->references++;
    return server;
}

void server_release(struct server *server)
{
    if (!server || --server->references > 0)
        return;
    tls_context_release(server->destination.tls);
    free((char *)server->destination.tls_name);
    free(server->url);
    free(server->authority);
    free(server);
}
