/* What a request says about its receipt: its key, whose it is, and which request it is. */
#pragma once

#include "curfew/config/config.h"
#include "curfew/receipt/receipt.h"

#define RECEIPTS_PATH "/.curfew/receipts/"

/* SHA-256, in hexadecimal. */
struct digest {
    char hex[64];
};

static inline struct text digest_text(const struct digest *digest)
{
    return (struct text){digest->hex, sizeof digest->hex};
}

/* Appends the Idempotency-Key, without any quoting. Returns what is wrong with it, or nullptr. */
const char *identity_read_key(const struct head *request, struct buffer *key);

/* How long the caller will wait before it wants a 202, or FOREVER if it wants none (RFC 7240). */
struct duration identity_read_patience(const struct head *request);

struct digest identity_slot(const struct route_config *route, const struct head *request, struct text key);

/* These two are salted with the receipt's id, so that stored hashes cannot be compared or looked up. */
struct digest identity_owner(struct text id, struct text owner_names, const struct head *request);
struct digest identity_fingerprint(struct text id, const struct digest *content);

/* Of the method, the host, the target and the body. */
struct digest identity_content(const struct head *request, struct text body);

/* In constant time. */
bool secrets_equal(struct text a, struct text b);
