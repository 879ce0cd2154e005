/* sign_in.h: the flags that tell a server whose tokens to take. */
#pragma once

#include "server/auth/auth.h"
#include "tools/command.h"

extern const struct flag token_keys_flag, jwks_flag, jwks_ca_flag, jwt_issuer_flag,
    jwt_audience_flag, jwt_user_claim_flag, session_lifetime_flag;

#define SIGN_IN_FLAGS                                                                              \
    &token_keys_flag, &jwks_flag, &jwks_ca_flag, &jwt_issuer_flag, &jwt_audience_flag,             \
        &jwt_user_claim_flag, &session_lifetime_flag

/* Blocks, and uses memory of args. The cluster's own keys lie beside ca_file unless a flag says. */
MUST_USE struct error *sign_in_flags_read(struct args *args, struct env *env, struct tls *tls,
                                          const char *ca_file, struct auth **out);
/* For a server without TLS. */
MUST_USE struct error *sign_in_flags_refuse(struct args *args);
