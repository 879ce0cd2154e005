/* signers.h: CAs, and servers with their certificates, on a simulated disk and clock. */
#pragma once

#include "rpc/tls.h"
#include "rpc/tls/issue.h"

struct issued authority_new(struct env *env);
/* A server that trusts only its own CA. */
struct tls *signer_new(struct env *env, const struct issued *authority, int64_t lifetime_s);
