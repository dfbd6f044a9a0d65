#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#include "curfew/base/memory.h"
#include "tls_internal.h"

/* For TLS 1.2: forward secrecy and authenticated encryption only, which is also what HTTP/2 demands. */
#define TLS12_CIPHERS "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20"
#define TLS13_CIPHERS "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

static bool fail(struct tls_error *error, const char *path, const char *what)
{
    unsigned long code = ERR_peek_error();
    const char *cause =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : "it holds none in unencrypted PEM form";
    if (ERR_GET_LIB(code) == ERR_LIB_SSL)
        cause = ERR_reason_error_string(code);
    error->path = path;
    snprintf(error->message, sizeof error->message, "cannot use the %s %s: %s", what, path, cause);
    ERR_clear_error();
    return false;
}

/* Without this OpenSSL would ask the terminal for an encrypted key's password, even during a reload. */
static int no_password(char *, int, int, void *)
{
    return -1;
}

static bool load_identity(SSL_CTX *site, const struct tls_files *files, struct tls_error *error)
{
    /* The key goes first: a certificate that does not match then displaces it, which the last check sees. */
    bool has_key = SSL_CTX_use_PrivateKey_file(site, files->key, SSL_FILETYPE_PEM) == 1;
    if (!has_key)
        fail(error, files->key, "private key");
    if (SSL_CTX_use_certificate_chain_file(site, files->cert) != 1)
        return fail(error, files->cert, "certificate");
    if (!has_key)
        return false;
    if (SSL_CTX_check_private_key(site) == 1)
        return true;
    ERR_clear_error();
    error->path = files->key;
    snprintf(error->message, sizeof error->message, "the private key %s does not match the certificate %s", files->key,
             files->cert);
    return false;
}

static uint64_t fingerprint_certificate(const X509 *certificate)
{
    unsigned char digest[EVP_MAX_MD_SIZE] = {};
    uint64_t start;
    if (certificate)
        X509_digest(certificate, EVP_sha256(), digest, nullptr);
    memcpy(&start, digest, sizeof start);
    return start;
}

static uint64_t fingerprint_site(SSL_CTX *site)
{
    uint64_t fingerprint = fingerprint_certificate(SSL_CTX_get0_certificate(site)) * 3;
    STACK_OF(X509) *chain = nullptr;
    SSL_CTX_get0_chain_certs(site, &chain);
    for (int i = 0; i < sk_X509_num(chain); i++)
        fingerprint = fingerprint * 31 + fingerprint_certificate(sk_X509_value(chain, i));
    STACK_OF(X509_OBJECT) *trusted = X509_STORE_get0_objects(SSL_CTX_get_cert_store(site));
    for (int i = 0; i < sk_X509_OBJECT_num(trusted); i++)
        fingerprint += fingerprint_certificate(X509_OBJECT_get0_X509(sk_X509_OBJECT_value(trusted, i)));
    return fingerprint;
}

static bool load_site(SSL_CTX *site, const struct tls_files *files, struct tls_error *error)
{
    SSL_CTX_set_min_proto_version(site, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(site, TLS12_CIPHERS);
    SSL_CTX_set_ciphersuites(site, TLS13_CIPHERS);
    SSL_CTX_set_options(site, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_mode(site, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_read_ahead(site, 1);
    SSL_CTX_set_default_passwd_cb(site, no_password);
    /* An authority that the operator names is trusted even if it is not a root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(site), X509_V_FLAG_PARTIAL_CHAIN);
    if (files->cert && !load_identity(site, files, error))
        return false;
    return !files->ca || SSL_CTX_load_verify_file(site, files->ca) == 1 || fail(error, files->ca, "CA certificate");
}

static struct tls_context *load_context(const SSL_METHOD *method, const struct tls_files *files, size_t count,
                                        struct tls_error *error)
{
    struct tls_context *context = allocate_zeroed(1, sizeof *context + count * sizeof(SSL_CTX *));
    context->references = 1;
    while (context->count < count) {
        error->index = context->count;
        SSL_CTX *site = context->sites[context->count++] = require_memory(SSL_CTX_new(method));
        if (!load_site(site, &files[error->index], error)) {
            tls_context_release(context);
            return nullptr;
        }
        context->fingerprint = context->fingerprint * 31 + fingerprint_site(site);
    }
    return context;
}

static struct text requested_name(SSL *ssl)
{
    /* A 2-byte list length, a 1-byte type and a 2-byte length precede the one name (RFC 6066, section 3). */
    const size_t name_offset = 5;
    const unsigned char *extension;
    size_t size;
    if (!SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &extension, &size))
        return TEXT("");
    return text_skip((struct text){(const char *)extension, size}, name_offset);
}

static SSL_CTX *find_covering(const struct tls_context *context, struct text name, unsigned flags)
{
    for (size_t i = 0; i < context->count && name.length; i++)
        if (X509_check_host(SSL_CTX_get0_certificate(context->sites[i]), name.data, name.length, flags, nullptr) == 1)
            return context->sites[i];
    return nullptr;
}

/* A route's wildcard takes any number of labels of any spelling, so here a certificate's does too. */
static SSL_CTX *find_wildcard(const struct tls_context *context, struct text name)
{
    char stand_in[320] = "any-label-that-no-certificate-names.";
    const size_t prefix = strlen(stand_in);
    SSL_CTX *site = nullptr;
    for (text_cut(&name, '.'); name.length && !site; text_cut(&name, '.')) {
        if (prefix + name.length > sizeof stand_in)
            continue;
        struct text candidate = {stand_in, (size_t)(text_copy(stand_in + prefix, name) - stand_in)};
        site = find_covering(context, candidate, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    }
    return site;
}

SSL_CTX *tls_find_site(const struct tls_context *context, struct text name)
{
    if (name.length && name.data[name.length - 1] == '.')
        name.length--;
    SSL_CTX *site = find_covering(context, name, X509_CHECK_FLAG_NO_WILDCARDS);
    if (!site)
        site = find_wildcard(context, name);
    return site ? site : context->sites[0];
}

/*
 * Runs before OpenSSL looks for a session to resume. Each site has its own session id context, so a ticket from
 * a site that asks for no client certificate cannot open one that does.
 */
static int choose_site(SSL *ssl, int *, void *argument)
{
    SSL_CTX *chosen = tls_find_site(argument, requested_name(ssl));
    SSL_set_SSL_CTX(ssl, chosen);
    SSL_set_verify(ssl, SSL_CTX_get_verify_mode(chosen), nullptr);
    return SSL_CLIENT_HELLO_SUCCESS;
}

static int choose_protocol(SSL *, const unsigned char **chosen, unsigned char *chosen_length,
                           const unsigned char *offered, unsigned offered_length, void *)
{
    static const unsigned char ours[] = ALPN_HTTP2_OR_HTTP1;
    int result =
        SSL_select_next_proto((unsigned char **)chosen, chosen_length, ours, sizeof ours - 1, offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

struct tls_context *tls_context_for_listener(const struct tls_files *sites, size_t count, struct tls_error *error)
{
    struct tls_context *context = load_context(TLS_server_method(), sites, count, error);
    if (!context)
        return nullptr;
    for (size_t i = 0; i < count; i++) {
        SSL_CTX *site = context->sites[i];
        uint64_t session_context[] = {context->fingerprint, i};
        SSL_CTX_set_session_id_context(site, (const unsigned char *)session_context, sizeof session_context);
        SSL_CTX_set_alpn_select_cb(site, choose_protocol, nullptr);
        SSL_CTX_set_num_tickets(site, 1);
        if (sites[i].ca) {
            context->has_guarded_site = true;
            SSL_CTX_set_verify(site, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
            SSL_CTX_set_client_CA_list(site, SSL_load_client_CA_file(sites[i].ca));
        }
    }
    if (count > 1)
        SSL_CTX_set_client_hello_cb(context->sites[0], choose_site, context);
    return context;
}

struct tls_context *tls_context_for_upstream(const struct tls_files *files, struct tls_error *error)
{
    struct tls_context *context = load_context(TLS_client_method(), files, 1, error);
    if (!context)
        return nullptr;
    SSL_CTX_set_verify(context->sites[0], SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_session_cache_mode(context->sites[0], SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context->sites[0], tls_remember_session);
    if (!files->ca)
        SSL_CTX_set_default_verify_paths(context->sites[0]);
    return context;
}

uint64_t tls_context_fingerprint(const struct tls_context *context)
{
    return context->fingerprint;
}

bool tls_context_requires_certificates(const struct tls_context *context)
{
    return context->has_guarded_site;
}

struct tls_context *tls_context_retain(struct tls_context *context)
{
    if (context)
        context->references++;
    return context;
}

void tls_context_release(struct tls_context *context)
{
    if (!context || --context->references > 0)
        return;
    for (size_t i = 0; i < context->count; i++)
        SSL_CTX_free(context->sites[i]);
    free(context);
}
