/* security.h: what a server is told about who may reach it. Zero is a server that lets anyone do
 * everything. All that this points to must last as long as the server. */
#pragma once

#include "server/auth/auth.h"

struct security_options {
    struct tls *tls;
    struct auth *auth; /* With TLS. */
    const struct subnet *trusted_subnets;
    size_t trusted_subnet_count;
    size_t max_connections; /* 0: RPC_DEFAULT_CONNECTIONS. */
};
