#pragma once

#include <openssl/ssl.h>
#include <stdatomic.h>

#include "curfew/net/tls.h"

struct tls_context {
    atomic_size_t references;
    uint64_t fingerprint;
    bool has_guarded_site; /* one that asks for client certificates */
    size_t count;
    SSL_CTX *sites[]; /* a connection starts on the first */
};

/* ALPN lists in wire format. */
#define ALPN_HTTP1 "\x08http/1.1"
#define ALPN_HTTP2_OR_HTTP1 "\x02h2" ALPN_HTTP1

/* One connection. A transport's own buffers hold plain text, and these hold what is on the wire. */
struct tls {
    SSL *ssl;
    struct tls_context *context;
    struct buffer cipher_in, cipher_out;
    const char *failure;
};

/* Returns what follows the plain text: INPUT_OPEN, INPUT_ENDED or INPUT_TLS_FAILED. */
enum input_state tls_decrypt(struct tls *tls, struct buffer *plain);

/* Empties *plain. */
bool tls_encrypt(struct tls *tls, struct buffer *plain);

/* Queues close_notify, once. */
void tls_say_goodbye(struct tls *tls);
void tls_free(struct tls *tls);

SSL_CTX *tls_find_site(const struct tls_context *context, struct text name);
int tls_remember_session(SSL *ssl, SSL_SESSION *session);

/* The transport's raw halves, which a handshake drives directly. */
bool transport_receive(struct transport *transport, struct buffer *into);
bool transport_send(struct transport *transport, struct buffer *from);
