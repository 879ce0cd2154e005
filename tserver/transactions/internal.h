/* internal.h: between the files of this folder. Threads: a shard's loop. */
#pragma once

#include "rpc/transactions.h"
#include "tserver/transactions.h"

static inline struct server *server_of(const struct replica *replica) {
    return replica->shard->tserver->server;
}

/* party.c */

/* Whether it leads, and in the term that its party is of. A call may come between an election and
 * the news of it, so ask this before the party is trusted. */
bool party_is_current(const struct replica *replica);
/* Gives the entry's index. */
MUST_USE struct error *party_propose(struct replica *replica, const struct entry *entry,
                                     uint64_t *index);
MUST_USE struct error *terms_from_pb(int64_t transaction, const Puku__StageTerms *pb,
                                     struct stage_terms *out);

/* parking.c */

MUST_USE struct error *parking_join(struct shard *shard, struct list *queue, struct waiter waiter);
/* Resumes those that wait now, each with a copy of err, which may be NULL. */
void parking_empty(struct list *queue, const struct error *err);

/* liaison.c */

/* Calls the leading master, trying each once. Borrows the request until done. */
void liaison_call(struct shard *shard, const struct rpc_method *method, const void *request,
                  rpc_reply_fn *done, void *arg);

/* enlist.c */

void guests_review(struct replica *replica, uint64_t applied_index);
/* Those of one transaction, or with 0 all. No answer that is on its way then opens a stage. */
void guests_dismiss(struct replica *replica, uint64_t transaction, const struct error *err);
void guests_forget_idle(struct replica *replica);

/* orders.c */

/* Proposes a prepare, release or finish, unless the same is in the log already. The call, which may
 * be NULL, is answered once that is applied, unless this fails. */
MUST_USE struct error *orders_give(struct replica *replica, const struct entry *entry,
                                   struct rpc_call *call);
bool orders_concern(const struct replica *replica, uint64_t transaction);
void orders_review(struct replica *replica, uint64_t applied_index);
void orders_abandon(struct replica *replica, const struct error *err);

/* vigil.c */

void vigil_begin(struct replica *replica); /* It ends by itself once there is nothing to watch. */
void vigil_end(struct replica *replica);
