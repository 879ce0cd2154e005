#include "tserver/meters.h"

#include "raft/inspect.h"
#include "rpc/convert.h"

static void warm(struct shard *shard, struct replica *replica, const struct rpc_call *call,
                 const struct deed *deed) {
    if (replica) heat_add(&replica->heat, deed);
    hot_clients_add(&shard->meters->clients, call->caller, deed);
}

static void count(struct shard *shard, const struct rpc_call *call, const struct deed *deed) {
    __typeof__(*shard->meters->of) *meter = &shard->meters->of[deed->kind];
    counter_add(&meter->rows, deed->rows);
    counter_add(&meter->bytes, deed->bytes);
    histogram_add(&meter->latencies, deed->at_us - call->arrived_us);
}

static uint64_t size_of_write(const struct rpc_call *call) {
    struct row_ops ops = row_ops_from_pb(((const Kudu__WriteRequest *)call->request)->ops);
    return ops.rows.size + ops.indirect.size;
}

void meters_propose_write(struct replica *replica, const struct rpc_call *call, uint64_t rows) {
    warm(replica->shard, replica, call,
         &(struct deed){DEED_WRITE, rows, size_of_write(call), call->arrived_us});
}

void meters_end_write(struct shard *shard, const struct rpc_call *call,
                      const struct write_result *result) {
    if (result->refusal) return;
    uint64_t rows = 0;
    for (size_t type = 0; type < OP_TYPE_LIMIT; type++) rows += result->succeeded[type];
    count(shard, call,
          &(struct deed){DEED_WRITE, rows, size_of_write(call), env_now_us(shard->env)});
    if (result->error_count) counter_add(&shard->meters->row_errors, result->error_count);
}

void meters_end_scan(struct shard *shard, struct id tablet, const struct rpc_call *call,
                     uint64_t rows, uint64_t bytes, uint64_t now_us) {
    struct deed deed = {DEED_SCAN, rows, bytes, now_us};
    warm(shard, map_get(&shard->replicas, id_slice(&tablet)), call, &deed);
    count(shard, call, &deed);
}

struct work meters_read(const struct tserver *tserver) {
    const struct server *server = tserver->server;
    struct work work = {.busy_refusals = rpc_server_stats(server->rpc).refusals[ERR_BUSY],
                        .syncs = raft_stats(server->raft).syncs};
    for (size_t i = 0; i < server->env->loop_count; i++) {
        const struct shard_meters *meters = tserver->shards[i].meters;
        work.row_errors += counter_read(&meters->row_errors);
        for (size_t kind = 0; kind < DEED_KINDS; kind++) {
            work.of[kind].rows += counter_read(&meters->of[kind].rows);
            work.of[kind].bytes += counter_read(&meters->of[kind].bytes);
            histogram_read(&meters->of[kind].latencies, &work.of[kind].latencies);
        }
    }
    return work;
}

Puku__Work *work_to_pb(const struct work *work, struct arena *arena) {
    const struct traffic *writes = &work->of[DEED_WRITE], *scans = &work->of[DEED_SCAN];
    Puku__Work *pb = pb_new(arena, &puku__work__descriptor);
    PB_SET(pb, rows_written, writes->rows);
    PB_SET(pb, bytes_written, writes->bytes);
    PB_SET(pb, writes, latencies_count(&writes->latencies));
    PB_SET(pb, rows_scanned, scans->rows);
    PB_SET(pb, bytes_scanned, scans->bytes);
    PB_SET(pb, scans, latencies_count(&scans->latencies));
    PB_SET(pb, refusals, work->busy_refusals);
    pb->write_latencies = latencies_to_pb(&writes->latencies, arena);
    pb->scan_latencies = latencies_to_pb(&scans->latencies, arena);
    pb->sync_latencies = latencies_to_pb(&work->syncs, arena);
    return pb;
}
