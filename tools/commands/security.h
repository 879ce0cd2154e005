/* security.h: the flags by which puku master and puku tserver are secured. */
#pragma once

#include "server/server.h"
#include "tools/commands/sign_in.h"

extern const struct flag tls_flag, tls_cert_flag, tls_key_flag, tls_ca_flag, tls_peer_flag,
    trusted_subnet_flag, insecure_flag, max_connections_flag;

#define SECURITY_FLAGS                                                                             \
    &tls_flag, &tls_cert_flag, &tls_key_flag, &tls_ca_flag, &tls_peer_flag, &trusted_subnet_flag,  \
        &insecure_flag, &max_connections_flag, SIGN_IN_FLAGS

/* Blocks. Fills options->security, with memory of args. The addresses must be there already. */
MUST_USE struct error *security_flags_read(struct args *args, struct env *env,
                                           struct server_options *options);
/* Whether a server that listens there can be reached from other machines. */
bool is_beyond_loopback(const struct address *address);
