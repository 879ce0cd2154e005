/* wal.c: the queue between the loops and the writer.
 *
 * The write that finds the queue empty starts a job on LANE_LOG, and that job takes whatever has
 * gathered by the time it runs. So while one batch is being synced the next one forms, with its job
 * already in line, and the writer never waits for a loop. */
#include "base/files.h"
#include "base/log.h"
#include "raft/log/state.h"

#define DEFAULT_SEGMENT_SIZE (32 * MIB)
#define MAX_SEGMENT_SIZE GIB
#define DEFAULT_TARGET_SIZE GIB

/* Large entries leave a quarter of the reserve, and small ones an eighth. */
enum { SMALL_ENTRIES = 4096, LEFT_BY_LARGE = 4, LEFT_BY_SMALL = 8 };
enum { ENTRIES_IN_EXTRA = 3 }; /* A group's servers may each be sending one. */

/* Start-up */

static struct error *start(struct wal *wal) {
    TRY(files_make_dirs(wal->env, wal->dir));
    return wal_recover(wal);
}

static void abandon(struct wal *wal) {
    file_close(wal->tail.file);
    file_close(wal->anchor.file);
    buffer_release(&wal->tail.staged);
    buffer_release(&wal->tail.scratch);
    ledger_release(&wal->ledger);
    VEC_RELEASE(&wal->segments);
    free(wal->dir);
    free(wal);
}

struct error *wal_open(struct env *env, const char *dir, const struct wal_options *options,
                       struct wal **out) {
    struct wal *wal = NEW(struct wal, .env = env, .dir = xstrdup(dir));
    if (options) wal->options = *options;
    if (!wal->options.segment_size) wal->options.segment_size = DEFAULT_SEGMENT_SIZE;
    if (!wal->options.target_size) wal->options.target_size = DEFAULT_TARGET_SIZE;
    wal->counts.syncs = 1; /* That of the start. */
    wal->options.segment_size = MIN(wal->options.segment_size, MAX_SEGMENT_SIZE);
    if (!wal->options.reserve_size) wal->options.reserve_size = 2 * wal->options.segment_size;
    struct error *err = start(wal);
    if (err) {
        abandon(wal);
        return error_wrap(err, "could not open the log in %s", dir);
    }
    wal->outboxes = xcalloc(env->loop_count, sizeof *wal->outboxes);
    for (size_t i = 0; i < env->loop_count; i++)
        wal->outboxes[i] = (struct outbox){.wal = wal, .env = env_loop(env, i)};
    *out = wal;
    return NULL;
}

/* Completion */

static void deliver(void *arg) {
    struct outbox *outbox = arg;
    mutex_lock(&outbox->wal->mutex);
    struct list writes = outbox->writes;
    outbox->writes = (struct list){0};
    outbox->announced = false;
    mutex_unlock(&outbox->wal->mutex);

    LIST_EACH (write, &writes, struct write, link) {
        if (write->done)
            write->done(write->arg, write->err);
        else
            error_free(write->err);
        free(write);
    }
}

static bool claim_announcement(struct outbox *outbox) {
    LOCK_SCOPE(&outbox->wal->mutex);
    if (outbox->announced || outbox->writes.count == 0) return false;
    return outbox->announced = true;
}

/* Wakes the loops that the writes came from, but for one that is about to be woken anyway. */
static void complete(struct wal *wal, struct list *writes, const struct outbox *except) {
    mutex_lock(&wal->mutex);
    for (struct write *write; (write = LIST_POP(writes, struct write, link));) {
        write->err = error_copy(wal->failure);
        wal->queued_size -= write->size;
        list_push(&wal->outboxes[write->env->loop_index].writes, &write->link);
    }
    mutex_unlock(&wal->mutex);
    for (size_t i = 0; i < wal->env->loop_count; i++) {
        struct outbox *outbox = &wal->outboxes[i];
        if (outbox != except && claim_announcement(outbox)) env_post(outbox->env, deliver, outbox);
    }
}

/* The writer's job */

static void fail(struct wal *wal, struct error *err) {
    err = error_wrap(err, "the log in %s has failed", wal->dir);
    err->code = ERR_IO;
    log_error("%s; this server takes no further part until it is restarted. Check the disk first: "
              "if it has to be replaced, empty all of the server's folders",
              err->text);
    LOCK_SCOPE(&wal->mutex);
    wal->failure = err;
}

static struct list take_queue(struct wal *wal) {
    LOCK_SCOPE(&wal->mutex);
    struct list writes = wal->queue;
    wal->queue = (struct list){0};
    if (!wal->writing) wal->taken_queued_at_ms = wal->queued_at_ms;
    wal->writing |= writes.count > 0;
    return writes;
}

/* Writes that found no space go back to the head of the queue, until wal_tend. */
static void leave_queue(struct wal *wal, struct list *unwritten) {
    LOCK_SCOPE(&wal->mutex);
    wal->writing = wal->tail.batch.count > 0;
    if (unwritten->count == 0) return;
    for (struct link *link; (link = list_pop(&wal->queue));) list_push(unwritten, link);
    wal->queue = *unwritten;
}

static struct error *write_queue(void *arg) {
    const struct outbox *origin = arg;
    struct wal *wal = origin->wal;
    struct list writes = take_queue(wal), *batch = &wal->tail.batch;
    for (bool durable = true; durable && !wal->failure && (writes.count || batch->count);) {
        struct error *err = wal_write_batch(wal, &writes, &durable);
        if (err) fail(wal, err);
        if (err || durable) complete(wal, batch, writes.count ? NULL : origin);
    }
    if (wal->failure) complete(wal, &writes, origin);
    leave_queue(wal, &writes);
    return NULL;
}

static void queue_written(void *arg, struct error *err UNUSED) {
    struct outbox *origin = arg;
    deliver(origin);
    wal_trim_soon(origin->wal, origin->env);
}

static struct error *tend(void *arg) {
    struct wal *wal = ((const struct outbox *)arg)->wal;
    TRY(write_queue(arg));
    struct error *err = wal->failure ? NULL : wal_tend_tail(wal);
    if (err) fail(wal, err);
    LOCK_SCOPE(&wal->mutex);
    wal->tending = false;
    return NULL;
}

static bool claim_tending(struct wal *wal) {
    LOCK_SCOPE(&wal->mutex);
    uint64_t syncs = wal->counts.syncs;
    bool fell_quiet = syncs == wal->syncs_seen && syncs != wal->syncs_tended;
    bool is_due = fell_quiet || wal_is_scarce(wal) || wal->wants_more || wal_tail_is_rotten(wal);
    wal->syncs_seen = syncs;
    if (wal->tending || wal->failure || !is_due) return false;
    wal->syncs_tended = syncs;
    wal->wants_more = false;
    return wal->tending = true;
}

void wal_tend(struct wal *wal, struct env *env) {
    if (claim_tending(wal))
        env_work(env, LANE_LOG, tend, queue_written, &wal->outboxes[env->loop_index]);
    wal_trim_soon(wal, env);
}

/* Writes */

static void enqueue(struct wal *wal, struct env *env, struct write *write, done_fn *done,
                    void *arg) {
    write->env = env;
    write->done = done;
    write->arg = arg;
    mutex_lock(&wal->mutex);
    bool is_first = wal->queue.count == 0;
    if (is_first) wal->queued_at_ms = env_now_ms(env);
    list_push(&wal->queue, &write->link);
    wal->queued_size += write->size;
    mutex_unlock(&wal->mutex);
    if (is_first)
        env_work(env, LANE_LOG, write_queue, queue_written, &wal->outboxes[env->loop_index]);
}

void wal_append(struct wal *wal, struct env *env, struct wal_replica replica,
                const struct wal_entry *entries, size_t count, done_fn *done, void *arg) {
    CHECK(count > 0 && done);
    struct write *write = xmalloc(sizeof *write + count * sizeof *entries);
    *write = (struct write){.type = WRITE_ENTRIES, .replica = replica, .entry_count = count};
    for (size_t i = 0; i < count; i++) {
        CHECK(entries[i].index == entries[0].index + i);
        CHECK(entries[i].payload.bytes.size <= WAL_MAX_PAYLOAD);
        write->entries[i] = entries[i];
        write->size += RECORD_HEADER_SIZE + entries[i].payload.bytes.size;
    }
    enqueue(wal, env, write, done, arg);
}

void wal_vote(struct wal *wal, struct env *env, struct wal_replica replica, uint64_t term,
              struct id voted_for, done_fn *done, void *arg) {
    enqueue(wal, env,
            NEW(struct write, .type = WRITE_VOTE, .replica = replica, .value = term,
                .voted_for = voted_for),
            done, arg);
}

void wal_bind(struct wal *wal, struct env *env, struct wal_replica replica, uint64_t member,
              done_fn *done, void *arg) {
    enqueue(wal, env, NEW(struct write, .type = WRITE_BIND, .replica = replica, .value = member),
            done, arg);
}

void wal_release(struct wal *wal, struct env *env, struct wal_replica replica,
                 const struct wal_base *base, done_fn *done, void *arg) {
    enqueue(wal, env, NEW(struct write, .type = WRITE_RELEASE, .replica = replica, .base = *base),
            done, arg);
}

void wal_reset(struct wal *wal, struct env *env, struct wal_replica replica,
               const struct wal_base *base, done_fn *done, void *arg) {
    enqueue(wal, env, NEW(struct write, .type = WRITE_RESET, .replica = replica, .base = *base),
            done, arg);
}

void wal_remove(struct wal *wal, struct env *env, struct wal_replica replica, done_fn *done,
                void *arg) {
    enqueue(wal, env, NEW(struct write, .type = WRITE_REMOVAL, .replica = replica), done, arg);
}

void wal_carry_forward(struct wal *wal, struct env *env, struct id group) {
    enqueue(wal, env, NEW(struct write, .type = WRITE_CARRY, .replica.group = group), NULL, NULL);
}

void wal_forsake(struct wal *wal, struct env *env, struct id group, done_fn *done, void *arg) {
    enqueue(wal, env, NEW(struct write, .type = WRITE_FORSAKE, .replica.group = group), done, arg);
}

void wal_raise_clock_ceiling(struct wal *wal, struct env *env, uint64_t timestamp, done_fn *done,
                             void *arg) {
    enqueue(wal, env, NEW(struct write, .type = WRITE_CLOCK, .value = timestamp), done, arg);
}

/* Space */

bool wal_is_short(struct wal *wal) {
    return wal->is_short;
}

bool wal_is_tight(struct wal *wal) {
    return wal->is_tight || wal_is_scarce(wal);
}

bool wal_promise(struct wal *wal, size_t size, size_t *promised) {
    if (!wal_is_tight(wal)) return true;
    uint64_t reserve = wal->options.reserve_size;
    uint64_t left = reserve / (size > SMALL_ENTRIES ? LEFT_BY_LARGE : LEFT_BY_SMALL);
    LOCK_SCOPE(&wal->mutex);
    if (!wal_is_scarce(wal) && size > reserve / LEFT_BY_LARGE &&
        ENTRIES_IN_EXTRA * size > wal->extra) {
        wal->extra = ENTRIES_IN_EXTRA * size;
        wal->wants_more = true;
    }
    if (wal->queued_size + size + left > wal->room) return false;
    wal->queued_size += size;
    *promised += size;
    return true;
}

void wal_settle(struct wal *wal, size_t *promised) {
    if (*promised == 0) return;
    LOCK_SCOPE(&wal->mutex);
    wal->queued_size -= *promised;
    *promised = 0;
}

void wal_be_thrifty(struct wal *wal, bool thrifty) {
    wal->thrifty = thrifty;
}

struct error *wal_trouble(struct wal *wal) {
    LOCK_SCOPE(&wal->mutex);
    if (wal->failure || !wal->is_short) return error_copy(wal->failure);
    return error_new(ERR_NO_SPACE, "the disk of %s is full: no space left for the log", wal->dir);
}

/* Questions */

size_t wal_list(struct wal *wal, struct arena *arena, struct id **groups) {
    LOCK_SCOPE(&wal->mutex);
    size_t count = 0;
    *groups = ARENA_NEW(arena, struct id, map_count(&wal->ledger.groups));
    MAP_EACH (entry, &wal->ledger.groups)
        (*groups)[count++] = ((const struct ledger_group *)entry->value)->replica.group;
    return count;
}

bool wal_state(struct wal *wal, struct id group, struct arena *arena, struct wal_state *out) {
    LOCK_SCOPE(&wal->mutex);
    struct ledger_group *known = ledger_find(&wal->ledger, group);
    if (!known) return false;
    *out = (struct wal_state){
        .replica = known->replica,
        .member = known->member,
        .damage = known->damage,
        .term = known->term,
        .voted_for = known->voted_for,
        .base = known->base,
        .entries = ARENA_NEW(arena, struct wal_summary, known->entries.count),
    };
    VEC_EACH (entry, &known->entries) out->entries[out->entry_count++] = entry->summary;
    return true;
}

uint64_t wal_clock_ceiling(struct wal *wal) {
    LOCK_SCOPE(&wal->mutex);
    return wal->ledger.clock_ceiling;
}

bool wal_lost_unknown(struct wal *wal) {
    return wal->lost_unknown;
}

uint64_t wal_lineage(struct wal *wal) {
    LOCK_SCOPE(&wal->mutex);
    return wal->ledger.lineage;
}

struct wal_status wal_status(struct wal *wal) {
    LOCK_SCOPE(&wal->mutex);
    struct wal_status status = wal->counts;
    status.target_size = wal->options.target_size;
    status.scarce = wal_is_scarce(wal);
    status.reserve_size = wal->options.reserve_size;
    status.failed = wal->failure != NULL;
    if (wal->writing || wal->queue.count)
        status.waiting_ms =
            env_now_ms(wal->env) - (wal->writing ? wal->taken_queued_at_ms : wal->queued_at_ms);
    status.segments = wal->segments.count;
    VEC_EACH (segment, &wal->segments) status.size += segment->size;
    return status;
}

void wal_read_syncs(const struct wal *wal, struct latencies *sum) {
    histogram_read(&wal->sync_times, sum);
}
