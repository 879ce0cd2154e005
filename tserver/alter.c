#include "tserver/alter.h"

#include "tserver/recovery.h"
#include "tserver/transactions.h"

/* Each alter may leave two more until the next flush, which a compaction can put off for a while.
 * The master then tries again, with its latest version alone. */
enum { MAX_UNFLUSHED_ROWSETS = 64 };

/* A definition that does not decode would fail every replica, so it never reaches the log. */
static struct error *read_request(const Puku__AlterTabletRequest *request, struct entry *out) {
    *out = (struct entry){.kind = ENTRY_ALTER,
                          .schema = pb_slice(request->schema),
                          .version = request->version,
                          .table_name = slice_of_text(request->table_name),
                          .history_us = MIN(request->history_ms, UINT64_MAX / 1000) * 1000,
                          .held_from = request->held_from,
                          .truncation = request->truncation};
    if (request->truncation > request->version)
        return error_new(ERR_INVALID, "a definition cannot name a truncation that follows it");
    out->ordering =
        (struct ordering){request->order_column, request->delete_flag, request->tombstones_us};
    struct tablet_definition definition CLEANUP(tablet_definition_release);
    struct error *err = entry_definition(out, &definition);
    if (err) err->code = ERR_INVALID;
    return err;
}

/* A call that waits for a commit. It lives in its arena. */
struct retry {
    struct shard *shard;
    struct id tablet;
    enum entry_kind kind;
    struct rpc_call *call;
};

static void try_again(void *arg, struct error *err) {
    struct retry retry = *(struct retry *)arg;
    if (!err)
        err = (retry.kind == ENTRY_SEAL ? alter_seal : alter_propose)(retry.shard, retry.tablet,
                                                                      retry.call);
    if (err) rpc_call_fail(retry.call, err);
}

static struct error *propose(struct replica *replica, const struct entry *entry,
                             struct rpc_call *call) {
    if (transactions_hold(replica)) {
        struct retry *retry = ARENA_NEW(&call->arena, struct retry, 1);
        *retry = (struct retry){replica->shard, replica->id, entry->kind, call};
        return transactions_park(replica, (struct waiter){call, 0, try_again, retry});
    }
    struct blob *payload = entry_pack(entry);
    struct error *err = raft_group_propose(replica->group, blob_whole(payload), call);
    blob_unref(payload);
    return err;
}

struct error *alter_propose(struct shard *shard, struct id tablet, struct rpc_call *call) {
    const Puku__AlterTabletRequest *request = call->request;
    struct replica *replica;
    struct entry entry;
    TRY(replica_find(shard, tablet, true, &replica));
    TRY(read_request(request, &entry));
    recovery_note_version(replica, entry.version);
    struct tablet_stats stats = tablet_stats(replica->tablet);
    if (entry.version <= stats.version) {
        rpc_call_reply(call, NULL);
        return NULL;
    }
    if (stats.unflushed_rowsets >= MAX_UNFLUSHED_ROWSETS)
        return error_new(ERR_BUSY, "it has yet to flush the rows of many earlier schemas");
    /* A new tablet's writes must lie above all that the masters have told readers of the feed. */
    hybrid_clock_pass(shard->tserver->server->clock, request->timestamp);
    return propose(replica, &entry, call);
}

struct error *alter_seal(struct shard *shard, struct id tablet, struct rpc_call *call) {
    struct replica *replica;
    TRY(replica_find_even_sealed(shard, tablet, true, &replica));
    if (!tablet_sealed(replica->tablet))
        return propose(replica, &(struct entry){.kind = ENTRY_SEAL}, call);
    rpc_call_reply(call, NULL);
    return NULL;
}

struct error *alter_check_defined(const struct replica *replica) {
    if (tablet_sealed(replica->tablet)) return NULL;
    if (tablet_version(replica->tablet) > 0 && !recovery_awaits_definition(replica)) return NULL;
    return error_new(ERR_UNAVAILABLE, "tablet %s is waiting for its table's definition",
                     id_format(replica->id).text);
}
