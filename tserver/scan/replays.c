/* A kept reply shares its rows with the frame that carries them. It outlives its scanner, since the
 * final reply can be lost like any other. The shard's map is in order of age. */
#include "tserver/scan/internal.h"

enum { MAX_KEPT_BYTES = 128 << 20 }; /* On a server, and at most a quarter of its calls' budget. */

struct replay {
    struct shard *shard;
    struct id scanner, table;
    uint32_t sequence;
    char *user;
    struct scan_reply *reply;
    size_t bytes;
    struct timer expiry;
};

static void replay_free(void *arg) {
    struct replay *replay = arg;
    struct shard *shard = replay->shard;
    env_timer_stop(shard->env, &replay->expiry);
    map_remove(&shard->replays, id_slice(&replay->scanner));
    shard->replay_bytes -= replay->bytes;
    budget_refund(&shard->tserver->server->calls, replay->bytes);
    scan_reply_free(replay->reply);
    free(replay->user);
    free(replay);
}

static void make_room(struct shard *shard, size_t bytes) {
    size_t share = shard->tserver->server->calls.limit / 4;
    size_t limit = MIN(share, (size_t)MAX_KEPT_BYTES) / shard->env->loop_count;
    MAP_EACH (entry, &shard->replays) {
        if (shard->replay_bytes + bytes <= limit) break;
        replay_free(entry->value);
    }
}

void replays_keep(struct shard *shard, const struct scan_call *call, struct scan_reply *reply) {
    size_t bytes = sizeof(struct replay) + reply->arena.footprint + reply->sidecars.footprint;
    make_room(shard, bytes);
    struct replay *replay = NEW(struct replay, shard, call->scanner, call->table, call->sequence,
                                xstrdup(call->rpc->user), reply, .bytes = bytes);
    CHECK(!map_put(&shard->replays, id_slice(&replay->scanner), replay));
    shard->replay_bytes += bytes;
    budget_charge(&shard->tserver->server->calls, bytes);
    env_timer_start(shard->env, &replay->expiry, shard->tserver->scanner_idle_ms, replay_free,
                    replay);
}

static struct replay *replay_of(struct shard *shard, const struct scan_call *call) {
    struct replay *replay = map_get(&shard->replays, id_slice(&call->scanner));
    bool is_own = replay && strcmp(replay->user, call->rpc->user) == 0 &&
                  call->is_checksum == (replay->reply->checksum != NULL);
    return is_own ? replay : NULL;
}

const struct scan_reply *replays_find(struct shard *shard, struct scan_call *call) {
    struct replay *replay = replay_of(shard, call);
    if (!replay || replay->sequence != call->sequence) return NULL;
    call->table = replay->table;
    return replay->reply;
}

void replays_drop(struct shard *shard, const struct scan_call *call) {
    struct replay *replay = replay_of(shard, call);
    if (replay) replay_free(replay);
}

void replays_recycle(struct shard *shard, const struct scan_call *call, struct batch *batch) {
    struct replay *replay = replay_of(shard, call);
    if (!replay) return;
    struct scan_reply *reply = replay->reply;
    if (reply->scan && reply->scan->columns)
        column_block_reclaim(reply->scan->columns, &reply->sidecars, batch);
    replay_free(replay);
}
