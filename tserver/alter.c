#include "tserver/alter.h"

/* Each alter may leave two more until the next flush, which a compaction can put off for a while.
 * The master then tries again, with its latest version alone. */
enum { MAX_UNFLUSHED_ROWSETS = 64 };

/* A definition that does not decode would fail every replica, so it never reaches the log. */
static struct error *read_request(const Puku__AlterTabletRequest *request, struct entry *out) {
    *out = (struct entry){.kind = ENTRY_ALTER,
                          .schema = pb_slice(request->schema),
                          .version = request->version,
                          .table_name = slice_of_text(request->table_name),
                          .history_us = MIN(request->history_ms, UINT64_MAX / 1000) * 1000};
    struct tablet_definition definition CLEANUP(tablet_definition_release);
    struct error *err = entry_definition(out, &definition);
    if (err) err->code = ERR_INVALID;
    return err;
}

struct error *alter_propose(struct shard *shard, struct id tablet, struct rpc_call *call) {
    struct replica *replica;
    struct entry entry;
    TRY(replica_find(shard, tablet, true, &replica));
    TRY(read_request(call->request, &entry));
    struct tablet_stats stats = tablet_stats(replica->tablet);
    if (entry.version <= stats.version) {
        rpc_call_reply(call, NULL);
        return NULL;
    }
    if (stats.unflushed_rowsets >= MAX_UNFLUSHED_ROWSETS)
        return error_new(ERR_BUSY, "it has yet to flush the rows of many earlier schemas");
    struct blob *payload = entry_pack(&entry);
    struct error *err = raft_group_propose(replica->group, blob_whole(payload), call);
    blob_unref(payload);
    return err;
}

struct error *alter_check_defined(const struct replica *replica) {
    if (tablet_version(replica->tablet) > 0) return NULL;
    return error_new(ERR_UNAVAILABLE, "tablet %s is waiting for its table's definition",
                     id_format(replica->id).text);
}
