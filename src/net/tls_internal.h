#pragma once

#include <openssl/ssl.h>
#include <stdatomic.h>

#include "curfew/net/tls_context.h"

struct tls_context {
    atomic_size_t references;
    uint64_t fingerprint;
    size_t count;
    SSL_CTX *sites[]; /* a connection starts on the first */
};

/* ALPN lists in wire format. */
#define ALPN_HTTP1 "\x08http/1.1"
#define ALPN_HTTP2_OR_HTTP1 "\x02h2" ALPN_HTTP1
