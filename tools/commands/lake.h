/* lake.h: what the lake's commands share, with each other and with `puku table drop`. */
#pragma once

#include "rpc/lake.h"
#include "tools/commands/remote.h"

Puku__LakeRequest lake_request(const struct args *args, Puku__LakeRequest__Work work);
/* Unless the user has set a limit, work is waited for as long as it takes. */
MUST_USE struct error *lake_ask(const struct remote *remote, struct args *args,
                                const Puku__LakeRequest *request, Puku__LakeReply **reply);
/* The same, but runs the table's plans here if its services are standalone. */
MUST_USE struct error *lake_ask_for_rewrites(const struct remote *remote, struct args *args,
                                             const Puku__LakeRequest *request,
                                             Puku__LakeReply **reply);

/* Drops the table that the first operand names, and waits until its lake copy is gone. */
MUST_USE struct error *lake_drop_and_purge(const struct remote *remote, struct args *args);
