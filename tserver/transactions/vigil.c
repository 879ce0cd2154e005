/* Looks once a second at the tablets that a shard leads and that have stages, and now and then asks
 * the master what has become of those. As a rule it says so by itself. But a tablet that was
 * recovered from a lagging replica has stages whose transactions ended long ago. */
#include <inttypes.h>

#include "base/log.h"
#include "tserver/transactions/internal.h"

#define STATE(name) PUKU__TRANSACTION__STATE__##name

enum {
    LOOK_MS = 1000,
    LOOKS_PER_INQUIRY = 10, /* A stage that stays prepared is asked about at each. */
    MAX_ASKED = 10000,
};

struct inquiry {
    struct shard *shard;
    struct id cluster;
    VEC(struct id) tablets;
    VEC(int64_t) ids;
    Puku__InquireTransactionsRequest request;
};

static void inquiry_free(struct inquiry *inquiry) {
    VEC_RELEASE(&inquiry->tablets);
    VEC_RELEASE(&inquiry->ids);
    free(inquiry);
}

/* A fate is final, so it does not matter how late it comes, nor in which term. */
static struct error *heed(struct shard *shard, struct id tablet, uint64_t transaction,
                          const Puku__InquireTransactionsReply__Fate *fate) {
    bool commits = fate->state == STATE(FINISHING) || fate->state == STATE(COMMITTED);
    bool aborts = fate->state == STATE(ABORTING) || fate->state == STATE(ABORTED);
    if (commits ? !fate->commit : !aborts) return NULL;
    struct replica *replica;
    struct stage_status stage;
    TRY(replica_find(shard, tablet, true, &replica));
    if (!stage_find(replica->tablet, transaction, &stage) || orders_concern(replica, transaction))
        return NULL;
    struct entry entry = {.kind = ENTRY_FINISH,
                          .terms.transaction = transaction,
                          .attempt = stage.attempt,
                          .commit = commits ? fate->commit : 0};
    TRY(orders_give(replica, &entry, NULL));
    log_info("tablet %s ends its part in transaction %" PRIu64 ", which has been %s",
             id_format(tablet).text, transaction, commits ? "committed" : "aborted");
    shard->parties.orphans++;
    return NULL;
}

static void on_fates(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct inquiry *inquiry = arg;
    const Puku__InquireTransactionsReply *answer = err ? NULL : reply->message;
    for (size_t i = 0; answer && answer->n_fates == inquiry->ids.count && i < answer->n_fates; i++)
        error_free(heed(inquiry->shard, inquiry->tablets.items[i], (uint64_t)inquiry->ids.items[i],
                        answer->fates[i])); /* Or next time. */
    log_failure(LOG_DEBUG, err, "could not ask about transactions");
    inquiry->shard->parties.is_inquiring = false;
    inquiry_free(inquiry);
}

static void inquire(struct inquiry *inquiry) {
    struct shard *shard = inquiry->shard;
    if (inquiry->ids.count == 0 || shard->parties.is_inquiring) {
        inquiry_free(inquiry);
        return;
    }
    shard->parties.is_inquiring = true;
    inquiry->cluster = identity_cluster(shard->tserver->server->identity);
    inquiry->request = (Puku__InquireTransactionsRequest)PUKU__INQUIRE_TRANSACTIONS_REQUEST__INIT;
    PB_SET(&inquiry->request, cluster_id, pb_id(&inquiry->cluster));
    inquiry->request.n_ids = inquiry->ids.count;
    inquiry->request.ids = inquiry->ids.items;
    liaison_call(shard, &RPC_INQUIRE_TRANSACTIONS, &inquiry->request, on_fates, inquiry);
}

struct tally {
    size_t stages, bytes, prepared;
};

static void look_at(struct replica *replica, struct inquiry *inquiry, struct tally *tally) {
    struct party *party = &replica->party;
    struct stage_status *stages AUTO_FREE = NULL;
    size_t count = stage_list(replica->tablet, &stages);
    uint64_t prepared = tablet_prepared(replica->tablet);
    bool is_stuck = prepared && prepared == party->seen_prepared;
    bool is_due = replica->shard->parties.looks % LOOKS_PER_INQUIRY == 0;
    party->seen_prepared = prepared;
    tally->stages += count;
    tally->prepared += prepared != 0;
    for (const struct stage_status *stage = stages; count && stage < stages + count; stage++) {
        tally->bytes += stage->memory_bytes + stage->disk_bytes;
        if (!is_due && !(is_stuck && stage->state == STAGE_PREPARED)) continue;
        if (inquiry->ids.count == MAX_ASKED) continue;
        VEC_PUSH(&inquiry->tablets, replica->id);
        VEC_PUSH(&inquiry->ids, (int64_t)stage->terms.transaction);
    }
    guests_forget_idle(replica);
    if (count == 0 && party->guests.count == 0) vigil_end(replica);
}

static void look(void *arg) {
    struct shard *shard = arg;
    struct parties *parties = &shard->parties;
    struct inquiry *inquiry = NEW(struct inquiry, .shard = shard);
    struct tally tally = {0};
    parties->looks++;
    LIST_EACH (party, &parties->watched, struct party, in_watched)
        look_at(CONTAINER_OF(party, struct replica, party), inquiry, &tally);
    /* Those that there was no room for come first next time. */
    for (size_t i = 0; inquiry->ids.count == MAX_ASKED && i < MAX_ASKED / MAX_STAGES; i++)
        list_push(&parties->watched, list_pop(&parties->watched));
    parties->stages = tally.stages;
    parties->staged_bytes = tally.bytes;
    parties->prepared = tally.prepared;
    inquire(inquiry);
    if (parties->watched.count) env_timer_start(shard->env, &parties->timer, LOOK_MS, look, shard);
}

void vigil_begin(struct replica *replica) {
    struct shard *shard = replica->shard;
    if (replica->party.is_watched) return;
    replica->party.is_watched = true;
    list_push(&shard->parties.watched, &replica->party.in_watched);
    if (!timer_pending(&shard->parties.timer))
        env_timer_start(shard->env, &shard->parties.timer, LOOK_MS, look, shard);
}

void vigil_end(struct replica *replica) {
    if (!replica->party.is_watched) return;
    replica->party.is_watched = false;
    list_remove(&replica->shard->parties.watched, &replica->party.in_watched);
}
