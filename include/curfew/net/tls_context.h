/* Certificates and trust, loaded once and shared by every worker. */
#pragma once

#include "curfew/base/text.h"

struct tls_context;

/* Paths. Any may be nullptr, but `cert` and `key` come together. */
struct tls_files {
    const char *cert;
    const char *key;
    const char *ca; /* a listener requires client certificates from it; towards upstreams it replaces system roots */
};

struct tls_error {
    size_t index;     /* which tls_files */
    const char *path; /* the very pointer that was given */
    char message[512];
};

/* Serves the certificate with the name that a client asks for, or else a wildcard, or else the first. nullptr on error.
 */
struct tls_context *tls_context_for_listener(const struct tls_files *sites, size_t count, struct tls_error *error);

/* nullptr on error. */
struct tls_context *tls_context_for_upstream(const struct tls_files *files, struct tls_error *error);

/* Equal for contexts that hold the same certificates and trust, so that a reload can keep its connections. */
uint64_t tls_context_fingerprint(const struct tls_context *context);

/* Whether some site of a listener has `client_ca`. */
bool tls_context_requires_certificates(const struct tls_context *context);

/* From any thread. Both accept nullptr. */
struct tls_context *tls_context_retain(struct tls_context *context);
void tls_context_release(struct tls_context *context);
