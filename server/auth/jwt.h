/* jwt.h: JSON Web Tokens (RFC 7519), signed with a private key (RFC 7515).
 *
 *     base64url(header) . base64url(claims) . base64url(signature of the text before this dot)
 *
 * 1. The keys come from the caller alone. A header's jwk, jku, x5u and x5c are never read.
 * 2. The header's algorithm only chooses among those of a key's own family. There is no `none`, and
 *    none with a shared secret, for which a public key could be passed off.
 * 3. No error quotes a token, so that a log holds neither a secret nor a stranger's text.
 *
 * Threads: any. */
#pragma once

#include "base/buffer.h"
#include "rpc/caller.h"
#include "server/auth/key_set.h"

enum {
    JWT_MAX_BYTES = 16 << 10,
    JWT_LEEWAY_S = 30, /* By which the issuer's clock may differ from ours. */
};

/* Zero is released. */
struct jwt {
    struct arena arena;
    json_t *header, *claims;
    const struct jwt_algorithm *algorithm;
    struct slice signed_text, signature;
};

struct jwt_rules {
    const char *issuer, *audience;
    const char *user_claim;
};

/* Checks only the form. Borrows text. Release out either way. */
MUST_USE struct error *jwt_parse(struct slice text, struct jwt *out);
void jwt_release(struct jwt *jwt);
/* Who it says that it is from, which tells whose keys and rules to try. */
bool jwt_claims_issuer(const struct jwt *jwt, const char *issuer);
/* Sets caller's name, expiry and key. ERR_NOT_FOUND means that a newer set might have its key. */
MUST_USE struct error *jwt_verify(const struct jwt *jwt, const struct key_set *keys,
                                  const struct jwt_rules *rules, uint64_t now_s,
                                  struct caller *caller);

/* Appends a token signed by ES256. The key must be on P-256. */
void jwt_sign(EVP_PKEY *key, const json_t *claims, struct buffer *out);

/* Whether a token may name that user. */
MUST_USE struct error *user_name_check(struct slice name);
