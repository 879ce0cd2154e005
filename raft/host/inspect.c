#include "raft/inspect.h"

#include "raft/host/internal.h"

struct end_read {
    struct raft_log_end *out;
    done_fn *done;
    void *arg;
    struct wal_entries found;
};

static void on_end_read(void *arg, struct error *err) {
    struct end_read *read AUTO_FREE = arg;
    if (!err) read->out->timestamp = read->found.items[0].timestamp;
    wal_entries_release(&read->found);
    read->done(read->arg, err);
}

void raft_read_log_end(struct raft_host *host, struct env *loop, struct id group,
                       struct raft_log_end *out, done_fn *done, void *arg) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct wal_state log;
    if (!wal_state(host->wal, group, &arena, &log) || log.damage) {
        env_post_done(loop, done, arg, error_new(ERR_CORRUPT, "its log is damaged or missing"));
        return;
    }
    *out = (struct raft_log_end){log.base.index + log.entry_count, .term = log.base.term};
    if (log.entry_count == 0) {
        env_post_done(loop, done, arg, NULL);
        return;
    }
    out->term = log.entries[log.entry_count - 1].term;
    struct end_read *read = NEW(struct end_read, out, done, .arg = arg);
    wal_read(host->wal, loop, &(struct wal_range){group, out->index, .last = out->index},
             &read->found, on_end_read, read);
}

size_t raft_check_log(struct raft_host *host, uint64_t *place, size_t max_bytes) {
    return wal_check(host->wal, place, max_bytes);
}

struct raft_stats raft_stats(struct raft_host *host) {
    struct wal_status log = wal_status(host->wal);
    struct raft_stats stats = {counter_read(&host->elections), counter_read(&host->elections_won),
                               log.size, .log_waiting_ms = log.waiting_ms};
    wal_read_syncs(host->wal, &stats.syncs);
    return stats;
}
