/* login.h: whom a client trusts, and what it shows to prove who it is.
 *
 * It shows its JWT until a master has given it one of Kudu's tokens, and that until a server
 * refuses it. Then it goes back to the JWT, which a file may have renewed by now.
 *
 * Threads: login_open blocks, and may run anywhere. The rest is for the client's loop, which reads
 * that small file as it dials. */
#pragma once

#include "base/env.h"
#include "rpc/caller.h"

struct login;

/* Each may be NULL. Without a file of CAs, the system's are trusted. */
struct login_options {
    const char *ca_file;
    const char *jwt, *jwt_file; /* At most one. */
};

/* Copies options. If they are all NULL so is *out, which is a client without TLS. */
MUST_USE struct error *login_open(struct env *env, const struct login_options *options,
                                  struct login **out);
void login_free(struct login *login); /* Lets NULL through. */
const struct credentials *login_credentials(const struct login *login);
void login_take_token(struct login *login, struct slice token);
/* Whom the last token names, to be freed; NULL if there is none. */
char *login_user(const struct login *login);
