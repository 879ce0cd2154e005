/* auth.h: which credentials a server takes from users.
 *
 *     puku token  --JWT-->  +--------+
 *     a provider  --JWT-->  | master | --Kudu's token--> any server, until it expires
 *     a trusted subnet -->  +--------+
 *
 * 1. Any server takes a JWT too. Only a JWT that is still good, or a trusted subnet, earns a token,
 *    so no token leads to another.
 * 2. A token for a JWT of `puku token` ends with that JWT, whose life an operator chose. A
 * provider's JWTs last minutes, so a token for one of those outlives it, as a job must.
 * 3. Each token names one of the cluster's own keys, and is revoked with it: the key of its JWT, or
 *    else the oldest, which all servers have while a new one is on its way to them.
 * 4. Once any key is withdrawn, every user's connection has to be negotiated again.
 *
 * Threads: any, and nothing blocks but auth_open. It lasts as long as env runs. */
#pragma once

#include "base/env.h"
#include "rpc/caller.h"

#define AUTH_DEFAULT_SESSION_MS (UINT64_C(24) * 3600 * 1000)

struct auth;

/* What this points to must last as long as the server. */
struct auth_options {
    const char *token_keys; /* The file of the cluster's own keys. */
    bool token_keys_may_be_missing;

    const char *jwks; /* A provider's keys, in a file or at a URL. NULL: there is no provider. */
    const char *jwks_authorities; /* May be NULL. */
    const char *issuer, *audience, *user_claim;

    uint64_t session_ms; /* The longest that a token of Kudu's lasts. 0: the default. */
};

MUST_USE struct error *auth_open(struct env *env, struct tls *tls,
                                 const struct auth_options *options, struct auth **out);
/* Has the gate ask auth, and keeps the keys up to date from now on. */
void auth_guard(struct auth *auth, struct gate *gate);
/* A token of Kudu's for the caller. Empty if it may not have one. */
struct slice auth_issue_token(struct auth *auth, const struct caller *caller, struct arena *arena);
