/* A party's life, and the entries that it proposes and applies. */
#include "server/level.h"
#include "tserver/transactions/internal.h"

/* 0 unless it leads. */
static uint64_t leading_term(const struct replica *replica) {
    if (!replica_is_running(replica)) return 0;
    struct raft_status status = raft_group_status(replica->group);
    return status.role == RAFT_LEADER ? status.term : 0;
}

bool party_is_current(const struct replica *replica) {
    return replica->party.term && replica->party.term == leading_term(replica);
}

static void let_go(struct replica *replica) {
    struct error *err =
        error_new(ERR_BUSY, "the leader of tablet %s has changed", id_format(replica->id).text);
    replica->party.term = 0;
    vigil_end(replica);
    guests_dismiss(replica, 0, err);
    orders_abandon(replica, err);
    parking_empty(&replica->party.parked, err);
    error_free(err);
}

/* The parked calls go before the master hears that the tablet is free, so a stream of commits
 * cannot starve them. */
void transactions_review(struct replica *replica) {
    struct party *party = &replica->party;
    if (party->term && !party_is_current(replica)) let_go(replica);
    party->term = leading_term(replica);
    if (!party->term) return;
    uint64_t applied_index = tablet_stats(replica->tablet).applied.index;
    orders_review(replica, applied_index);
    if (!transactions_hold(replica)) parking_empty(&party->parked, NULL);
    guests_review(replica, applied_index);
    if (tablet_has_stages(replica->tablet)) vigil_begin(replica);
}

/* A commit lies above the prepare, and a snapshot holds only what lies below it. */
uint64_t transactions_safe_time(void *arg) {
    uint64_t prepared = tablet_prepared(((const struct replica *)arg)->tablet);
    return prepared ? prepared + 1 : TIMESTAMP_NEVER;
}

struct error *terms_from_pb(int64_t transaction, const Puku__StageTerms *pb,
                            struct stage_terms *out) {
    bool is_blind = pb->mode == PUKU__TRANSACTION__MODE__BLIND;
    if (!is_blind && pb->mode != PUKU__TRANSACTION__MODE__SNAPSHOT)
        return error_new(ERR_INVALID, "transaction mode %d is unknown", (int)pb->mode);
    *out = (struct stage_terms){(uint64_t)transaction, pb->start,
                                is_blind ? STAGE_BLIND : STAGE_SNAPSHOT, pb->overwrites};
    return NULL;
}

/* Every entry from a join on is stamped above the start, or a change that the transaction's reads
 * have missed could lie below it. A finish is stamped above its commit. */
struct error *party_propose(struct replica *replica, const struct entry *entry, uint64_t *index) {
    struct server *server = server_of(replica);
    uint64_t floor = MAX(entry->terms.start, entry->commit);
    TRY(level_require(server, LEVEL_TRANSACTIONS, "transactions"));
    if (!party_is_current(replica))
        return error_new(ERR_BUSY, "the leader of tablet %s has changed",
                         id_format(replica->id).text);
    hybrid_clock_pass(server->clock, floor);
    if (hybrid_clock_latest(server->clock) < floor)
        return error_new(ERR_INVALID, "no clock can have given the transaction's timestamp");
    struct blob *payload = entry_pack(entry);
    struct error *err = raft_group_propose(replica->group, blob_whole(payload), NULL);
    blob_unref(payload);
    if (!err) *index = raft_group_status(replica->group).last_index;
    return err;
}

/* Nobody is answered from here: the leader reads each outcome off the stage. */
struct error *transactions_apply(struct tablet *tablet, const struct entry *entry,
                                 struct position position, bool *done) {
    uint64_t transaction = entry->terms.transaction;
    *done = true;
    if (entry->kind == ENTRY_PREPARE)
        return stage_prepare(tablet, position, &entry->terms, entry->attempt,
                             &(struct stage_vote){0});
    if (entry->kind == ENTRY_FINISH && entry->commit)
        return stage_commit(tablet, position, transaction, entry->attempt, entry->commit, done);
    if (entry->kind == ENTRY_FINISH)
        stage_abort(tablet, position, transaction, entry->attempt);
    else if (entry->kind == ENTRY_RELEASE)
        stage_release(tablet, position, transaction, entry->attempt);
    else
        stage_join(tablet, position, &entry->terms);
    return NULL;
}
