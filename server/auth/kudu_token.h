/* kudu_token.h: Kudu's authentication tokens, which a master gives to a user who has signed in.
 * A client passes one on to processes that have no JWT, such as Spark's executors.
 *
 * A token names a user and an expiry. The master signs it with the key of its own certificate, and
 * puts that certificate inside. To check one, a server needs only what it needs to know a fellow
 * server: no key is shared, stored or handed round, so failovers, restarts and renewed certificates
 * change nothing. A token ends at the latest with the certificate that signed it.
 *
 * Threads: any. */
#pragma once

#include "rpc/caller.h"
#include "rpc/tls.h"

/* An encoded SignedToken for that user's name, expiry, key and is_admin. */
struct slice kudu_token_sign(struct tls *tls, const struct caller *user, struct arena *arena);
/* Sets those four. */
MUST_USE struct error *kudu_token_verify(struct tls *tls, struct slice token, uint64_t now_s,
                                         struct caller *user);
