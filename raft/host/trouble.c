/* trouble.c: what groups do about a disk that is full or hangs. README.md argues it.
 *
 * A replica's trouble is that of its own disk, or else its server's, or else a log that is short of
 * space. Any of them makes its core clogged, and all but a full disk make it stalled too. */
#include "base/log.h"
#include "raft/host/internal.h"

enum { MAX_TROUBLE_TEXT = 512, RESERVE_PER_VENTURES = 4, SMALL_PROPOSAL = 4096 };

static void replace(struct error **held, const struct error *trouble) {
    error_free(*held);
    *held = error_copy(trouble);
}

static bool hangs(const struct error *trouble) {
    return trouble && trouble->code != ERR_NO_SPACE;
}

void trouble_heed(struct raft_group *group) {
    if (!group_is_running(group)) return;
    const struct shard *shard = group->shard;
    bool clogged = group->trouble || shard->trouble || wal_is_short(shard->host->wal);
    bool stalled = shard->stalled || hangs(group->trouble) || hangs(shard->trouble);
    if (clogged != group->core.clogged)
        group_step(group, (struct raft_event){.kind = clogged ? RAFT_CLOGGED : RAFT_UNCLOGGED});
    if (stalled != group->core.stalled)
        group_step(group,
                   (struct raft_event){.kind = stalled ? RAFT_LOG_STALLED : RAFT_LOG_MOVING});
}

void trouble_heed_all(struct shard *shard) {
    mutex_lock(&shard->host->mutex);
    replace(&shard->trouble, shard->host->trouble);
    shard->stalled = shard->host->stalled;
    mutex_unlock(&shard->host->mutex);
    MAP_EACH (entry, &shard->groups) trouble_heed(entry->value);
}

void raft_group_set_trouble(struct raft_group *group, const struct error *trouble) {
    replace(&group->trouble, trouble);
    trouble_heed(group);
}

void raft_host_set_trouble(struct raft_host *host, const struct error *trouble) {
    wal_be_thrifty(host->wal, error_is(trouble, ERR_NO_SPACE));
    LOCK_SCOPE(&host->mutex);
    replace(&host->trouble, trouble);
    host_broadcast(host, (struct notice){.kind = NOTICE_TROUBLE});
}

/* The log */

struct error *raft_host_log_trouble(struct raft_host *host) {
    TRY(wal_trouble(host->wal));
    if (wal_status(host->wal).waiting_ms < host->timing.stall_ms) return NULL;
    return error_new(ERR_TIMEOUT, "a write to the log has waited for over %u ms",
                     host->timing.stall_ms);
}

void trouble_watch_log(struct raft_host *host) {
    wal_tend(host->wal, host->shards[0].env);
    struct wal_status status = wal_status(host->wal);
    bool stalled = status.failed || status.waiting_ms >= host->timing.stall_ms;
    bool is_short = wal_is_short(host->wal);
    if (stalled && !host->stalled && !status.failed)
        log_warn("a write to the log has waited %llu ms; this server gives up leading until it "
                 "ends. Check the log's disk",
                 (unsigned long long)status.waiting_ms);
    LOCK_SCOPE(&host->mutex);
    /* Groups also look at the log themselves, and may have seen a shortage that no tick saw. */
    if (stalled != host->stalled || status.shortages != host->shortages ||
        is_short != host->is_short)
        host_broadcast(host, (struct notice){.kind = NOTICE_TROUBLE});
    if (status.failed && !host->failed)
        host_broadcast(host, (struct notice){.kind = NOTICE_LOG_FAILED});
    host->stalled = stalled;
    host->is_short = is_short;
    host->shortages = status.shortages;
    host->failed = status.failed;
}

/* Telling others */

static struct error *trouble_of(const struct raft_group *group) {
    const struct raft_host *host = group->shard->host;
    struct error *err =
        error_copy(group->trouble ?: group->shard->trouble) ?: wal_trouble(host->wal);
    if (!err) err = error_new(ERR_BUSY, "its log is waiting for space");
    if (hangs(err)) err->code = ERR_BUSY;
    return error_wrap(err, "server %s", address_format(&host->self.address).text);
}

void trouble_tell(struct raft_group *group, struct raft_message message) {
    struct error *trouble = trouble_of(group);
    message.is_full = trouble->code == ERR_NO_SPACE;
    message.trouble = slice_of_text(trouble->text);
    shard_send(group->shard, group->replica.group, &message);
    error_free(trouble);
}

void trouble_hear(struct raft_group *group, const struct raft_message *message) {
    struct slice text =
        slice_of(message->trouble.data, MIN(message->trouble.size, MAX_TROUBLE_TEXT));
    error_free(group->peer_trouble);
    group->peer_trouble =
        error_new(message->is_full ? ERR_NO_SPACE : ERR_BUSY, "%.*s", SLICE_ARGS(text));
}

/* Admission */

/* An append without room is dropped, as the network might have done. */
bool trouble_admit_append(struct raft_group *group, const struct raft_message *append) {
    if (!group_is_running(group)) return false;
    size_t weight = 0;
    for (size_t i = 0; i < append->count; i++) weight += raft_entry_weight(&append->entries[i]);
    return wal_promise(group->shard->host->wal, weight, &group->promised);
}

/* The followers' disks are likely to be as tight as this one, and what is proposed must fit their
 * reserves too: until it commits, it holds up reads. */
struct error *trouble_admit_proposal(struct raft_group *group, size_t weight) {
    struct raft_host *host = group->shard->host;
    if (!wal_is_tight(host->wal)) return NULL;
    uint64_t limit = wal_status(host->wal).reserve_size / RESERVE_PER_VENTURES;
    size_t ventured = host->ventured;
    if (weight > SMALL_PROPOSAL && ventured > 0 && ventured + weight > limit)
        return error_new(ERR_BUSY,
                         "the server's disk is nearly full, so it takes few writes at a time");
    shard_mark_dirty(group);
    if (!wal_promise(host->wal, weight, &group->promised)) return trouble_of(group);
    VEC_PUSH(&group->ventures, (struct raft_flight){group->core.tail.last + 1, weight});
    host->ventured += weight;
    return NULL;
}

/* A proposal that was refused after all has an index beyond the log. */
void trouble_settle(struct raft_group *group) {
    const struct raft *core = &group->core;
    wal_settle(group->shard->host->wal, &group->promised);
    bool leads = !group->halted && core->role == RAFT_LEADER;
    size_t kept = 0;
    VEC_EACH (venture, &group->ventures) {
        if (leads && venture->last > core->commit && venture->last <= core->tail.last)
            group->ventures.items[kept++] = *venture;
        else
            group->shard->host->ventured -= venture->bytes;
    }
    group->ventures.count = kept;
}

struct error *raft_group_check_room(struct raft_group *group) {
    TRY(group_check_running(group));
    trouble_heed(group);
    TRY(raft_check_leading(&group->core));
    bool lacks_room = raft_lacks_room(&group->core);
    if (!group->core.clogged) return lacks_room ? error_copy(group->peer_trouble) : NULL;
    struct error *err = trouble_of(group);
    if (!lacks_room) err->code = ERR_BUSY; /* Another replica is about to take over. */
    return err;
}
