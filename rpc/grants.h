/* grants.h: the calls that change and list grants, and what a grant may say. */
#pragma once

#include "rpc/method.h"
#include "rpc/proto/grants.pb-c.h"

#define GRANT_EVERYONE "*"   /* As a user. */
#define GRANT_ALL_TABLES "*" /* As a pattern. */

extern const struct rpc_method RPC_SET_GRANT, RPC_LIST_GRANTS;

/* A pattern has no "*" but at its end. So it can be matched as if it were a name: a grant covers
 * that name exactly if it covers every name that the pattern does. */
MUST_USE struct error *grant_check(const Puku__Grant *grant);

const char *grant_level_name(enum right level); /* "read" and so on. */
bool grant_level_parse(const char *name, enum right *level);
