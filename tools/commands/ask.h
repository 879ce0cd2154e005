/* ask.h: how an operator's command makes the calls that puku.h does not offer. They block, and are
 * retried as client/core/question.h says.
 *
 *     Puku__ClusterStatusReply *reply;
 *     TRY(remote_connect(&remote, args));
 *     TRY(ask_master(&remote, &RPC_CLUSTER_STATUS, NULL, &args->arena, &reply));
 */
#pragma once

#include "master/check/asker.h"
#include "rpc/admin.h"
#include "tools/commands/remote.h"

/* reply is NULL, or the address of a pointer to the method's reply, which is put in arena. */
MUST_USE struct error *ask_master(const struct remote *remote, const struct rpc_method *method,
                                  const void *request, struct arena *arena, void *reply);
/* The same, with a time limit in the place of the command's, unless it is 0. */
MUST_USE struct error *ask_master_within(const struct remote *remote, uint64_t timeout_ms,
                                         const struct rpc_method *method, const void *request,
                                         struct arena *arena, void *reply);
MUST_USE struct error *ask_server(const struct remote *remote, const struct address *server,
                                  const struct rpc_method *method, const void *request,
                                  struct arena *arena, void *reply);
/* Many at once. Each gets its reply or its error. */
void ask_all(const struct remote *remote, struct question *questions, size_t count,
             struct arena *arena);
struct asker remote_asker(const struct remote *remote); /* Borrows remote. */

/* A usage error unless name could be the start of a tablet's id. */
MUST_USE struct error *check_tablet_name(struct args *args, const char *name);

/* For commands that wait. The clock is monotonic. */
uint64_t remote_now_ms(const struct remote *remote);
void sleep_ms(uint64_t duration_ms);
