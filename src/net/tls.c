/* OpenSSL never sees a socket: it reads and writes two buffers, so a batch of records is one system call. */
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "curfew/base/memory.h"
#include "tls_internal.h"

constexpr int LARGEST_RECORD = 16 << 10;
constexpr int RECORD_OVERHEAD = 32;

static BIO_METHOD *buffer_method;

static int read_cipher(BIO *bio, char *bytes, size_t size, size_t *count)
{
    struct tls *tls = BIO_get_data(bio);
    struct text available = text_first(buffer_text(&tls->cipher_in), size);
    BIO_clear_retry_flags(bio);
    if (available.length == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(bytes, available.data, available.length);
    buffer_consume(&tls->cipher_in, available.length);
    *count = available.length;
    return 1;
}

static int write_cipher(BIO *bio, const char *bytes, size_t size, size_t *count)
{
    struct tls *tls = BIO_get_data(bio);
    buffer_append(&tls->cipher_out, (struct text){bytes, size});
    *count = size;
    return 1;
}

static long control_cipher(BIO *, int command, long, void *)
{
    return command == BIO_CTRL_FLUSH;
}

static void create_buffer_method(void)
{
    buffer_method = require_memory(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "curfew"));
    BIO_meth_set_read_ex(buffer_method, read_cipher);
    BIO_meth_set_write_ex(buffer_method, write_cipher);
    BIO_meth_set_ctrl(buffer_method, control_cipher);
}

/* OpenSSL would decline again and again, queueing an alert each time for a peer that need not be reading. */
static void end_on_renegotiation(const SSL *ssl, int event, int alert)
{
    struct tls *tls = BIO_get_data(SSL_get_rbio(ssl));
    if (event == SSL_CB_WRITE_ALERT && (alert & UINT8_MAX) == SSL_AD_NO_RENEGOTIATION)
        tls->failure = "the peer asked to renegotiate";
}

static SSL *attach(struct transport *transport, struct tls_context *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_buffer_method);

    struct tls *tls = transport->tls = MEMORY_NEW(struct tls);
    tls->context = tls_context_retain(context);
    tls->ssl = require_memory(SSL_new(context->sites[0]));
    buffer_move(&tls->cipher_in, &transport->input, buffer_length(&transport->input));

    BIO *bio = require_memory(BIO_new(buffer_method));
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    SSL_set_info_callback(tls->ssl, end_on_renegotiation);
    return tls->ssl;
}

void tls_accept(struct transport *transport, struct tls_context *context)
{
    SSL_set_accept_state(attach(transport, context));
}

/* OpenSSL marks a session as spent when its connection ends abruptly, as cancelled ones do. So each gets a copy. */
int tls_remember_session(SSL *ssl, SSL_SESSION *session)
{
    struct tls_resumption *resumption = SSL_get_app_data(ssl);
    tls_resumption_clear(resumption);
    resumption->session = SSL_SESSION_dup(session);
    return 0;
}

static void offer_session(SSL *ssl, struct tls_resumption *resumption)
{
    SSL_set_app_data(ssl, resumption);
    if (!resumption->session)
        return;
    SSL_SESSION *copy = SSL_SESSION_dup(resumption->session);
    SSL_set_session(ssl, copy);
    SSL_SESSION_free(copy);
}

static bool expect_name(SSL *ssl, const char *name)
{
    struct address ip;
    if (address_from_ip(text_from_string(name), 0, &ip))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name) == 1;
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(ssl, name) == 1 && SSL_set1_host(ssl, name) == 1;
}

void tls_connect(struct transport *transport, const struct tls_target *target)
{
    SSL *ssl = attach(transport, target->context);
    const char *protocols = target->offer_http2 ? ALPN_HTTP2_OR_HTTP1 : ALPN_HTTP1;
    SSL_set_connect_state(ssl);
    SSL_set_alpn_protos(ssl, (const unsigned char *)protocols, (unsigned)strlen(protocols));
    offer_session(ssl, target->resumption);
    if (!expect_name(ssl, target->name))
        transport->tls->failure = "the server's name cannot be verified";
    ERR_clear_error();
}

/* Leaves the thread's error queue empty, which SSL_get_error() relies on for the next connection. */
static void note_failure(struct tls *tls)
{
    long verdict = SSL_get_verify_result(tls->ssl);
    const char *reason =
        verdict != X509_V_OK ? X509_verify_cert_error_string(verdict) : ERR_reason_error_string(ERR_peek_error());
    if (!tls->failure)
        tls->failure = reason ? reason : "protocol error";
    ERR_clear_error();
}

enum progress tls_handshake(struct transport *transport)
{
    struct tls *tls = transport->tls;
    if (tls->failure)
        return PROGRESS_FAILED;
    transport_receive(transport, &tls->cipher_in);
    int result = SSL_do_handshake(tls->ssl);
    if (result != 1 && SSL_get_error(tls->ssl, result) != SSL_ERROR_WANT_READ)
        note_failure(tls);
    else if (result != 1 && transport->input_state != INPUT_OPEN)
        tls->failure = "the connection closed during the handshake";
    transport_send(transport, &tls->cipher_out);
    return result == 1 ? PROGRESS_DONE : tls->failure ? PROGRESS_FAILED : PROGRESS_PENDING;
}

bool tls_chose_http2(const struct transport *transport)
{
    const unsigned char *protocol;
    unsigned length;
    SSL_get0_alpn_selected(transport->tls->ssl, &protocol, &length);
    return text_equal((struct text){(const char *)protocol, length}, TEXT("h2"));
}

bool tls_admits(const struct transport *transport, struct text authority)
{
    const struct tls *tls = transport->tls;
    if (!tls || !tls->context->has_guarded_site || tls->context->count == 1)
        return true;
    struct text host, port;
    SSL_CTX *site = tls_find_site(tls->context, authority_split(authority, &host, &port) ? host : authority);
    return site == SSL_get_SSL_CTX(tls->ssl) || SSL_CTX_get_verify_mode(site) == SSL_VERIFY_NONE;
}

const char *tls_failure(const struct transport *transport)
{
    return transport->tls->failure;
}

static enum input_state read_records(struct tls *tls, struct buffer *plain)
{
    buffer_reserve(plain, buffer_length(&tls->cipher_in) + 2 * (size_t)LARGEST_RECORD);
    do {
        size_t count;
        int result = SSL_read_ex(tls->ssl, buffer_reserve(plain, LARGEST_RECORD), LARGEST_RECORD, &count);
        if (result != 1) {
            int error = SSL_get_error(tls->ssl, result);
            if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_ZERO_RETURN)
                return error == SSL_ERROR_WANT_READ ? INPUT_OPEN : INPUT_ENDED;
            note_failure(tls);
            return INPUT_TLS_FAILED;
        }
        buffer_commit(plain, count);
    } while (!buffer_is_empty(&tls->cipher_in) || SSL_has_pending(tls->ssl));
    return INPUT_OPEN;
}

enum input_state tls_decrypt(struct tls *tls, struct buffer *plain)
{
    if (tls->failure)
        return INPUT_TLS_FAILED;
    if (buffer_is_empty(&tls->cipher_in) && !SSL_has_pending(tls->ssl))
        return INPUT_OPEN;
    enum input_state state = read_records(tls, plain);
    if (buffer_is_empty(plain))
        buffer_clear(plain);
    return tls->failure ? INPUT_TLS_FAILED : state;
}

bool tls_encrypt(struct tls *tls, struct buffer *plain)
{
    struct text text = buffer_text(plain);
    size_t count;
    if (tls->failure)
        return false;
    buffer_reserve(&tls->cipher_out, text.length + (text.length / LARGEST_RECORD + 1) * RECORD_OVERHEAD);
    bool written = SSL_write_ex(tls->ssl, text.data, text.length, &count) == 1;
    if (!written)
        ERR_clear_error();
    buffer_clear(plain);
    return written;
}

void tls_say_goodbye(struct tls *tls)
{
    bool may_speak = !tls->failure && SSL_is_init_finished(tls->ssl);
    if (may_speak && !(SSL_get_shutdown(tls->ssl) & SSL_SENT_SHUTDOWN) && SSL_shutdown(tls->ssl) < 0)
        ERR_clear_error();
}

void tls_free(struct tls *tls)
{
    /* Otherwise a client that just closes would have its session dropped from the cache. */
    if (!tls->failure)
        SSL_set_shutdown(tls->ssl, SSL_SENT_SHUTDOWN);
    SSL_free(tls->ssl);
    tls_context_release(tls->context);
    buffer_clear(&tls->cipher_in);
    buffer_clear(&tls->cipher_out);
    MEMORY_DELETE(tls);
}

void tls_resumption_clear(struct tls_resumption *resumption)
{
    SSL_SESSION_free(resumption->session);
    resumption->session = nullptr;
}
