/* Puts a transport under TLS. */
#pragma once

#include "curfew/net/tls_context.h"
#include "curfew/net/transport.h"

/* The latest session with one server. It must outlive the connections that use it. All zeroes is empty. */
struct tls_resumption {
    struct ssl_session_st *session;
};

struct tls_target {
    struct tls_context *context;
    const char *name; /* a host name or an IP address, which the certificate must cover */
    bool offer_http2;
    struct tls_resumption *resumption;
};

/* Input that the transport already holds is taken as the start of the handshake. */
void tls_accept(struct transport *transport, struct tls_context *context);
void tls_connect(struct transport *transport, const struct tls_target *target);

enum progress tls_handshake(struct transport *transport);
bool tls_chose_http2(const struct transport *transport);

/*
 * False if the authority's site asks for a client certificate, and this accepted connection was made to another site.
 * Otherwise naming an open site in the handshake would get a client past the check. True in the clear.
 */
bool tls_admits(const struct transport *transport, struct text authority);

#define TLS_NOT_ADMITTED "its host needs a client certificate, and the connection was made for another name"

/* A static phrase, once the handshake or a read has failed. */
const char *tls_failure(const struct transport *transport);

void tls_resumption_clear(struct tls_resumption *resumption);
