#include "tserver/apply.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/nowait.h"
#include "storage/cold.h"
#include "tserver/changes.h"
#include "tserver/meters.h"
#include "tserver/pressure.h"
#include "tserver/transactions.h"
#include "tserver/upkeep.h"
#include "tserver/write.h"

enum {
    JOB_BYTES = 1 << 20, /* A job ends once it is past this, so that it holds no worker for long. */
    LOOP_BYTES = 16 << 10, /* The loop applies so much itself, unless storage turns it back... */
    LOOP_RETRY_BYTES = 1 << 20,    /* ...or has so many retry records to age and evict. */
    LOOP_APPEND_BYTES = 512 << 10, /* In place of LOOP_BYTES, while rows arrive in key order. */
};

struct apply {
    struct replica *replica;
    struct raft_group *group; /* The replica forgets it when it begins to close. */
    const struct raft_entry *entries;
    size_t count, done, heeded;
    bool stalled;
    struct link in_stalled;
    bool altered; /* The masters wait to hear of it. */
    bool awaits_task;
    bool has_answered; /* The calls of all its entries. */
    bool staged;       /* An entry has changed the state of a stage. */
    bool is_midway;    /* Through the next entry, which takes more steps. */
};

static struct error *apply_write(struct replica *replica, const struct entry *entry,
                                 struct position position, struct rpc_call *call) {
    /* The leader decoded this schema before it proposed, so a failure here is damage. */
    TRY(layout_update(&replica->applied, entry->schema));
    struct write_request request = {entry->has_id ? &entry->id : NULL,
                                    replica->applied.schema,
                                    entry->ops,
                                    entry->max_row_weight,
                                    entry->sheet,
                                    entry->ops_size,
                                    entry->terms.transaction};
    struct write_result result CLEANUP(write_result_release) = {0};
    TRY(tablet_apply(replica->tablet, position, &request, &result));
    if (!call) return NULL;
    struct schema *table CLEANUP(schema_unref_indirect) =
        result.error_count ? tablet_schema(replica->tablet) : NULL;
    meters_end_write(replica->shard, call, &result);
    write_answer(call, table, &result);
    return NULL;
}

static struct error *apply_alter(struct replica *replica, const struct entry *entry,
                                 struct position position, struct rpc_call *call) {
    /* To delete all rows is work for each of their blocks, which is too much for a loop. */
    if (entry->truncation > tablet_version(replica->tablet)) TRY(nowait_check());
    struct tablet_definition definition CLEANUP(tablet_definition_release);
    TRY(entry_definition(entry, &definition)); /* As above. */
    struct error *refusal = tablet_alter(replica->tablet, position, &definition);
    if (!call)
        error_free(refusal);
    else if (refusal)
        rpc_call_fail(call, refusal);
    else
        rpc_call_reply(call, NULL);
    return NULL;
}

static struct error *apply_seal(struct replica *replica, struct position position,
                                struct rpc_call *call) {
    TRY(nowait_check()); /* As for a truncation. */
    tablet_seal(replica->tablet, position);
    if (call && replica_is_sealed(replica))
        rpc_call_reply(call, NULL);
    else if (call)
        rpc_call_fail(call, error_new(ERR_BUSY, "the tablet is in the midst of a commit"));
    return NULL;
}

static struct error *apply_to_stage(struct apply *apply, const struct entry *entry,
                                    struct position position) {
    bool done = false;
    TRY(transactions_apply(apply->replica->tablet, entry, position, &done));
    apply->is_midway = !done;
    apply->staged |= done;
    return NULL;
}

static struct error *apply_move(struct apply *apply, const struct entry *entry,
                                struct position position) {
    TRY(nowait_check()); /* It may free all the rows in memory. */
    struct error *err = tablet_move(apply->replica->tablet, position, entry->order);
    apply->awaits_task = error_is(err, ERR_BUSY);
    apply->altered = true;
    return err;
}

static struct error *apply_data(struct apply *apply, const struct entry *entry,
                                struct position position, struct rpc_call *call) {
    switch (entry->kind) {
    case ENTRY_WRITE: return apply_write(apply->replica, entry, position, call);
    case ENTRY_ALTER:
        apply->altered = true;
        return apply_alter(apply->replica, entry, position, call);
    case ENTRY_SEAL: apply->altered = true; return apply_seal(apply->replica, position, call);
    case ENTRY_MOVE: return apply_move(apply, entry, position);
    case ENTRY_JOIN:
    case ENTRY_PREPARE:
    case ENTRY_RELEASE:
    case ENTRY_FINISH: return apply_to_stage(apply, entry, position);
    case ENTRY_TICK: tablet_advance(apply->replica->tablet, position); break;
    }
    return NULL;
}

static struct rpc_call *call_of(const struct apply *apply, size_t index) {
    return apply->has_answered ? NULL : apply->entries[index].tag;
}

/* Adds the next entry's size to *bytes, and applies it unless that takes them past most. */
static struct error *apply_next(struct apply *apply, struct buffer *scratch, size_t *bytes,
                                size_t most) {
    const struct raft_entry *next = &apply->entries[apply->done];
    struct tablet *tablet = apply->replica->tablet;
    struct position position = {next->index, next->term, next->timestamp};
    struct entry entry = {0};
    if (next->kind == RAFT_ENTRY_DATA) TRY(entry_unpack(next->payload.bytes, scratch, &entry));
    *bytes += entry.ops_size + entry.schema.size;
    if (*bytes > most) return NULL;
    switch (next->kind) {
    case RAFT_ENTRY_DATA:
        TRY(apply_data(apply, &entry, position, call_of(apply, apply->done)));
        break;
    case RAFT_ENTRY_EMPTY: tablet_advance(tablet, position); break;
    case RAFT_ENTRY_MEMBERS: tablet_set_note(tablet, position, next->payload.bytes); break;
    }
    apply->done += !apply->is_midway;
    return NULL;
}

/* Begins no entry after enough bytes, and applies none that would make them more than most. */
static struct error *apply_until(struct apply *apply, size_t enough, size_t most) {
    struct buffer scratch CLEANUP(buffer_release) = {0};
    for (size_t bytes = 0; apply->done < apply->count && bytes < enough;) {
        const struct raft_entry *next = &apply->entries[apply->done];
        if (next->kind == RAFT_ENTRY_DATA && entry_body_size(next->payload.bytes) > most - bytes)
            break;
        TRY(error_wrap(apply_next(apply, &scratch, &bytes, most), "could not apply entry %" PRIu64,
                       next->index));
        if (apply->is_midway) break;
    }
    return NULL;
}

static struct error *apply_on_worker(void *arg) {
    return apply_until(arg, JOB_BYTES, SIZE_MAX);
}

static struct error *apply_on_loop(void *arg) {
    struct apply *apply = arg;
    size_t most = tablet_expects_append(apply->replica->tablet) ? LOOP_APPEND_BYTES : LOOP_BYTES;
    return apply_until(apply, most, most);
}

/* Entries are left over only when the group is closing, which waits for this. */
static void apply_finish(struct apply *apply) {
    for (size_t i = apply->done; i < apply->count; i++)
        if (call_of(apply, i)) write_abandon(apply->replica, call_of(apply, i));
    apply->replica->apply = NULL;
    raft_group_applied(apply->group);
    free(apply);
}

/* Their clients would otherwise time out and never learn why. A retry gets the real answer. */
static void explain_stall(struct apply *apply) {
    for (size_t i = apply->done; i < apply->count; i++) {
        if (!call_of(apply, i)) continue;
        struct error *err = cold_check_stall(apply->replica);
        err->code = ERR_UNAVAILABLE; /* It will be applied. */
        rpc_call_fail(call_of(apply, i), err);
    }
    apply->has_answered = true;
}

static void apply_stall(struct apply *apply) {
    apply->stalled = true;
    list_push(&apply->replica->shard->stalled_applies, &apply->in_stalled);
}

static void apply_resume(void *arg, struct error *err) {
    struct apply *apply = arg;
    struct replica *replica = apply->replica;
    struct shard *shard = replica->shard;
    bool must_wait = error_is(err, ERR_BUSY); /* No file can be opened or written just now. */
    if ((apply->done > apply->heeded || err) && cold_stalls_apply(replica, err)) {
        must_wait = true;
        explain_stall(apply);
    }
    apply->heeded = apply->done;
    if (error_is(err, ERR_BUSY))
        log_failure(apply->awaits_task ? LOG_DEBUG : LOG_WARN, err,
                    "tablet %s waits to apply its writes; if that lasts, make room on its disk or "
                    "raise the limit on open files",
                    id_format(replica->id).text);
    else if (err && !must_wait)
        replica_fail(replica, err);
    if (apply->altered && replica_is_running(replica)) replica_report(replica, true);
    if (apply->staged) transactions_review(replica);
    apply->altered = apply->staged = apply->awaits_task = false;
    changes_wake(replica);
    upkeep_consider(replica);
    if (apply->done == apply->count || !replica_is_running(replica))
        apply_finish(apply);
    else if (must_wait || pressure_stalls_apply(replica))
        apply_stall(apply);
    else
        env_work(shard->env, LANE_FOREGROUND, apply_on_worker, apply_resume, apply);
}

void apply_entries(void *arg, const struct raft_entry *entries, size_t count) {
    struct replica *replica = arg;
    replica->apply = NEW(struct apply, replica, replica->group, entries, .count = count);
    /* A flush or compaction may hold the tablet's lock for longer than a loop can wait. */
    bool may_begin = replica_is_running(replica) && !replica_in_upkeep(replica) &&
                     !pressure_stalls_apply(replica) &&
                     tablet_retry_bytes(replica->tablet) < LOOP_RETRY_BYTES;
    struct error *err = NULL;
    if (may_begin) nowait_run(apply_on_loop, replica->apply, &err);
    apply_resume(replica->apply, err);
}

bool apply_is_stalled(const struct replica *replica) {
    return replica->apply && replica->apply->stalled;
}

void apply_wake(struct replica *replica) {
    if (!apply_is_stalled(replica)) return;
    replica->apply->stalled = false;
    list_remove(&replica->shard->stalled_applies, &replica->apply->in_stalled);
    env_post_done(replica->shard->env, apply_resume, replica->apply, NULL);
}

void apply_wake_all(struct shard *shard) {
    LIST_EACH (apply, &shard->stalled_applies, struct apply, in_stalled) apply_wake(apply->replica);
}
