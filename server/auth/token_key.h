/* token_key.h: the cluster's own issuer of JWTs, which is two files in the folder of puku certs.
 *
 *     token.key    the private key, in PEM, which no server needs
 *     token.jwks   the public keys that servers trust, oldest first; each server's folder, which
 *                  is one that has a tls.crt, gets a copy
 *
 * Threads: any. All of these block. */
#pragma once

#include "base/buffer.h"
#include "base/env.h"

#define TOKEN_KEY_FILE "token.key"
#define TOKEN_KEYS_FILE "token.jwks"
#define TOKEN_ISSUER "puku" /* Also the audience. */
#define TOKEN_ADMIN_CLAIM "puku_admin"

/* Makes a key unless the folder has one, and brings the copies up to date. */
MUST_USE struct error *token_key_create(struct env *env, const char *dir);
/* Makes a key to sign with from now on. The earlier ones stay trusted. */
MUST_USE struct error *token_key_roll(struct env *env, const char *dir);
/* Leaves only the key that signs now trusted, and says how many others there were. */
MUST_USE struct error *token_key_revoke_old(struct env *env, const char *dir, size_t *count);
/* Appends a JWT. */
MUST_USE struct error *token_key_issue(struct env *env, const char *dir, const char *user,
                                       bool is_admin, uint64_t lifetime_s, struct buffer *out);
