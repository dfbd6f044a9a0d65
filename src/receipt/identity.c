#include "identity.h"

#include <endian.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <pthread.h>

#include "curfew/base/memory.h"

constexpr int LONGEST_KEY = 255;

/* A structured field's string: only a quote and a backslash are escaped (RFC 8941, section 3.3.3). */
static bool unquote(struct text quoted, struct buffer *key)
{
    for (size_t i = 1; i < quoted.length; i++) {
        if (quoted.data[i] == '"')
            return i + 1 == quoted.length;
        if (quoted.data[i] == '\\' && (++i == quoted.length || (quoted.data[i] != '"' && quoted.data[i] != '\\')))
            return false;
        buffer_append_byte(key, quoted.data[i]);
    }
    return false;
}

const char *identity_read_key(const struct head *request, struct buffer *key)
{
    size_t count = 0;
    HEAD_FOR_EACH_OF (each, request, field_name(FIELD_IDEMPOTENCY_KEY)) {
        if (count++)
            return "it has more than one Idempotency-Key";
        if (!text_starts_with(each.field.value, TEXT("\"")))
            buffer_append(key, each.field.value);
        else if (!unquote(each.field.value, key))
            return "its Idempotency-Key is badly quoted";
    }
    struct text text = buffer_text(key);
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] < ' ' || text.data[i] > '~')
            return "its Idempotency-Key is not printable ASCII";
    return count && (text.length == 0 || text.length > LONGEST_KEY)
               ? "its Idempotency-Key must have 1 to 255 characters"
               : nullptr;
}

struct duration identity_read_patience(const struct head *request)
{
    bool is_async = false;
    struct duration wait = {};
    HEAD_FOR_EACH_OF (each, request, field_name(FIELD_PREFER)) {
        for (struct text rest = each.field.value; rest.length;) {
            /* Some clients put wait after a semicolon, where it is strictly a parameter. */
            struct text value = text_first(rest, size_min(text_find(rest, ','), text_find(rest, ';')));
            rest = text_skip(rest, value.length + 1);
            struct text name = text_trim(text_cut(&value, '='));
            is_async |= text_equal_nocase(name, TEXT("respond-async"));
            if (text_equal_nocase(name, TEXT("wait")))
                duration_parse_decimal(text_trim(value), seconds(1), &wait);
        }
    }
    return is_async ? wait : FOREVER;
}

static EVP_MD *sha256;

static void fetch_sha256(void)
{
    sha256 = require_memory(EVP_MD_fetch(nullptr, "SHA256", nullptr));
}

static EVP_MD_CTX *hash_begin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fetch_sha256);
    EVP_MD_CTX *hash = require_memory(EVP_MD_CTX_new());
    EVP_DigestInit_ex(hash, sha256, nullptr);
    return hash;
}

static void hash_number(EVP_MD_CTX *hash, uint64_t number)
{
    EVP_DigestUpdate(hash, &(uint64_t){htobe64(number)}, sizeof number);
}

/* With its length, so that no two runs of texts hash alike. */
static void hash_text(EVP_MD_CTX *hash, struct text text)
{
    hash_number(hash, text.length);
    EVP_DigestUpdate(hash, text.data, text.length);
}

static void hash_field_values(EVP_MD_CTX *hash, const struct head *request, struct field_name name)
{
    HEAD_FOR_EACH_OF (each, request, name)
        hash_text(hash, each.field.value);
    hash_number(hash, UINT64_MAX);
}

static struct digest hash_end(EVP_MD_CTX *hash)
{
    unsigned char bytes[EVP_MAX_MD_SIZE];
    struct digest digest;
    EVP_DigestFinal_ex(hash, bytes, nullptr);
    EVP_MD_CTX_free(hash);
    for (size_t i = 0; i < sizeof digest.hex; i++)
        digest.hex[i] = "0123456789abcdef"[i % 2 ? bytes[i / 2] % 16 : bytes[i / 2] / 16];
    return digest;
}

struct digest identity_slot(const struct route_config *route, const struct head *request, struct text key)
{
    EVP_MD_CTX *hash = hash_begin();
    hash_text(hash, route->name);
    hash_text(hash, key);
    for (size_t i = 0; i < route->receipts.key_scope.count; i++)
        hash_field_values(hash, request, route->receipts.key_scope.items[i]);
    return hash_end(hash);
}

struct digest identity_owner(struct text id, struct text owner_names, const struct head *request)
{
    EVP_MD_CTX *hash = hash_begin();
    hash_text(hash, id);
    while (owner_names.length)
        hash_field_values(hash, request, field_name_of(text_cut(&owner_names, ',')));
    return hash_end(hash);
}

struct digest identity_fingerprint(struct text id, const struct digest *content)
{
    EVP_MD_CTX *hash = hash_begin();
    hash_text(hash, id);
    hash_text(hash, digest_text(content));
    return hash_end(hash);
}

struct digest identity_content(const struct head *request, struct text body)
{
    /* Without the port, since replicas on one machine differ in it and a retry may go to any of them. */
    struct text host, port;
    struct buffer lower = {};
    authority_split(head_part(request, HEAD_AUTHORITY), &host, &port);
    for (size_t i = 0; i < host.length; i++)
        buffer_append_byte(&lower, ascii_lower(host.data[i]));

    EVP_MD_CTX *hash = hash_begin();
    hash_text(hash, head_part(request, HEAD_METHOD));
    hash_text(hash, buffer_text(&lower));
    hash_text(hash, head_part(request, HEAD_TARGET));
    hash_text(hash, body);
    buffer_clear(&lower);
    return hash_end(hash);
}

bool secrets_equal(struct text a, struct text b)
{
    return a.length == b.length && CRYPTO_memcmp(a.data, b.data, a.length) == 0;
}
