/* Open scans: their batches, their sequence numbers and their expiry. */
#include "storage/cold.h"
#include "tserver/damage.h"
#include "tserver/grants.h"
#include "tserver/meters.h"
#include "tserver/scan.h"
#include "tserver/scan/internal.h"
#include "tserver/scan_records.h"

enum {
    MAX_BATCH_BYTES = 8 << 20,
    MIN_BATCH_ROWS = 100, /* However small the hint, as far as they fit in SMALL_BATCH_BYTES. */
    SMALL_BATCH_BYTES = 64 << 10,
    MAX_BATCH_ROWS = 1 << 30, /* A row count has no bytes, and travels as an int32. */
    MAX_BATCH_MS = 500,       /* A selective scan answers by then, with what it has. */
    SPARED_IDLE_TIMES = 10,
};

struct scan {
    struct id id, table;
    struct shard *shard;
    struct scan_source source;
    struct fold *fold; /* If it is an aggregate. */
    struct batch batch;
    bool is_cold;
    bool is_resumed; /* Its request had a last key, which replies repeat until there is a row. */
    struct buffer resumed_key;
    char *user;
    uint32_t next_sequence;
    struct timer expiry;
    uint64_t spared_until_ms; /* 0 unless its replica is to be deleted. */
    uint64_t renewed_ms;
    bool closing;             /* No more calls may find it; it ends when the one under way does. */
    struct scan_call *repeat; /* Of the call under way. It gets the same answer. */

    /* The call under way, if any. Jobs own all of this, the source and the batch while they run. */
    struct scan_call *call;
    struct scan_reply *reply;
    struct turn turn;
    size_t target_bytes;
    uint64_t reply_by_ms, waiting_since_us, queued_us;
    bool more, complete;
};

static void scan_end(struct scan *scan, enum scan_state how) {
    scan_record_end(scan->source.record, how);
    env_timer_stop(scan->shard->env, &scan->expiry);
    map_remove(&scan->shard->scans, id_slice(&scan->id));
    fold_free(scan->fold);
    scanner_close(scan->source.scanner);
    free(scan->source.presentation.padding);
    batch_release(&scan->batch);
    buffer_release(&scan->resumed_key);
    scan_reply_free(scan->reply);
    scanner_quota_return(&scan->shard->tserver->scanners, scan->user);
    free(scan->user);
    free(scan);
}

bool scans_delay_deletion(struct shard *shard, struct id tablet) {
    uint64_t now_ms = env_now_ms(shard->env);
    bool delay = false;
    MAP_EACH (entry, &shard->scans) {
        struct scan *scan = entry->value;
        if (!id_equal(scan->source.tablet, tablet)) continue;
        if (!scan->spared_until_ms)
            scan->spared_until_ms = now_ms + SPARED_IDLE_TIMES * shard->tserver->scanner_idle_ms;
        delay |= now_ms < scan->spared_until_ms;
    }
    return delay;
}

bool scan_is_being_read(const struct shard *shard, uint64_t within_ms) {
    uint64_t now_ms = env_now_ms(shard->env);
    MAP_EACH (entry, &shard->scans) {
        const struct scan *scan = entry->value;
        if (scan->call || now_ms - scan->renewed_ms < within_ms) return true;
    }
    return false;
}

static void expire(void *arg) {
    scan_end(arg, SCAN_EXPIRED);
}

static void renew(struct scan *scan) {
    scan->renewed_ms = env_now_ms(scan->shard->env);
    env_timer_start(scan->shard->env, &scan->expiry, scan->shard->tserver->scanner_idle_ms, expire,
                    scan);
}

/* Batches */

/* The size at which the batch is full, going by the rows that it has so far. */
static size_t full_size(const struct scan *scan) {
    size_t rows = scan->batch.row_count;
    if (rows == 0 || rows >= MIN_BATCH_ROWS) return scan->target_bytes;
    size_t least = batch_size(&scan->batch) * MIN_BATCH_ROWS / rows;
    return MAX(scan->target_bytes, MIN(least, SMALL_BATCH_BYTES));
}

/* One bounded step. The last of a batch also lays it out, which for rows is real work. */
static struct error *read_rows(void *arg) {
    struct scan *scan = arg;
    struct batch *batch = &scan->batch;
    bool sums = scan->source.presentation.form == AS_CHECKSUM;
    scan->queued_us += env_now_us(scan->shard->env) - scan->waiting_since_us;
    TRY(scanner_next(scan->source.scanner, batch, full_size(scan), &scan->more));
    bool is_full = batch_size(batch) >= full_size(scan) || batch->row_count >= MAX_BATCH_ROWS;
    scan->complete =
        !scan->more || (is_full && !sums) || env_now_ms(scan->shard->env) >= scan->reply_by_ms;
    if (scan->complete || sums) scan_reply_add(scan->reply, &scan->source.presentation, batch);
    if (!scan->complete) return NULL;
    /* A scan may lie idle for a minute, and should hold no batch's worth of memory meanwhile. */
    for (size_t i = 0; i < batch->column_count; i++) vector_release(&batch->columns[i]);
    batch_clear(batch);
    return NULL;
}

/* The same for an aggregate. */
static struct error *fold_rows(void *arg) {
    struct scan *scan = arg;
    scan->queued_us += env_now_us(scan->shard->env) - scan->waiting_since_us;
    TRY(fold_step(scan->fold, scan->target_bytes, &scan->more));
    scan->complete = !scan->more || fold_is_full(scan->fold, scan->target_bytes) ||
                     env_now_ms(scan->shard->env) >= scan->reply_by_ms;
    if (!scan->complete) return NULL;
    struct batch partials CLEANUP(batch_release);
    uint64_t folded = fold_take(scan->fold, &partials);
    scan_reply_add(scan->reply, &scan->source.presentation, &partials);
    scan->reply->rows = folded;
    return NULL;
}

static void finish_reply(struct scan *scan, bool goes_on, uint64_t now_us) {
    struct slice key;
    bool has_key = scanner_last_key(scan->source.scanner, &key);
    if (!has_key) key = buffer_slice(&scan->resumed_key);
    struct scan_progress progress = {
        .scanner = goes_on ? &scan->id : NULL,
        .last_key = has_key || scan->is_resumed ? &key : NULL,
        .snapshot = scan->call->new_scan ? scan->source.snapshot : TIMESTAMP_NEVER,
        .now = hybrid_clock_now(scan->shard->tserver->server->clock),
        .queued_us = scan->queued_us,
        .total_us = now_us - scan->call->rpc->arrived_us,
    };
    scan_reply_finish(scan->reply, &progress);
}

static void send_batch(struct scan *scan) {
    struct scan_call *call = scan->call;
    struct scan_reply *reply = scan->reply;
    bool goes_on = scan->more && !call->close;
    uint64_t now_us = env_now_us(scan->shard->env);
    finish_reply(scan, goes_on, now_us);
    meters_end_scan(scan->shard, scan->source.tablet, call->rpc, reply->rows, reply->bytes, now_us);
    scan_record_answer(scan->source.record, reply->rows, reply->bytes, now_us);
    /* Whoever lost the opening reply does not know the scanner's id, and opens another. */
    bool is_kept = !call->new_scan && !scan->closing;
    if (is_kept) replays_keep(scan->shard, call, reply);
    scan_reply_send(reply, call);
    if (scan->repeat) scan_reply_send(reply, scan->repeat);
    if (!is_kept) scan_reply_free(reply);
    scan->call = scan->repeat = NULL;
    scan->reply = NULL;
    if (goes_on && !scan->closing)
        renew(scan);
    else
        scan_end(scan, scan->more ? SCAN_CLOSED : SCAN_FINISHED);
}

/* If this replica is what failed, the client is sent on to another. But once rows have gone out it
 * must not quietly start again, so it is told to resume only if it knows its last key, or has
 * partial aggregates that it can drop. */
static Kudu__TabletError__Code blame(const struct scan *scan, bool is_local) {
    if (is_local && scan->call->new_scan) return KUDU__TABLET_ERROR__CODE__TABLET_NOT_FOUND;
    if (is_local && (scan->source.is_ordered || scan->fold))
        return KUDU__TABLET_ERROR__CODE__SCANNER_EXPIRED;
    return KUDU__TABLET_ERROR__CODE__UNKNOWN;
}

static void fail_batch(struct scan *scan, struct error *err) {
    struct replica *replica =
        replica_holding(scan->shard, scan->source.tablet, scanner_tablet(scan->source.scanner));
    damage_in_rows(replica, err);
    /* The files of a replica that was set aside are not found. */
    bool is_gone = err->code == ERR_CANCELLED || (err->code == ERR_NOT_FOUND && !replica);
    Kudu__TabletError__Code code =
        blame(scan, is_gone || (error_is_damage(err) && damage_can_be_passed_by(replica)));
    if (is_gone) err->code = ERR_NOT_FOUND;
    lake_failure_make_final(err);
    if (scan->repeat) scan_refuse(scan->repeat, code, error_copy(err));
    scan_refuse(scan->call, code, err);
    scan_end(scan, SCAN_FAILED);
}

static void scan_resume(void *arg, struct error *err) {
    struct scan *scan = arg;
    if (err || scan->complete) {
        budget_refund(&scan->shard->tserver->server->calls, scan->target_bytes);
        turn_end(&scan->turn, err);
    }
    if (err) {
        fail_batch(scan, err);
    } else if (scan->complete) {
        send_batch(scan);
    } else {
        scan->waiting_since_us = env_now_us(scan->shard->env);
        env_work(scan->shard->env, LANE_FOREGROUND, scan->fold ? fold_rows : read_rows, scan_resume,
                 scan);
    }
}

static void begin_batch(void *arg, struct error *err) {
    struct scan *scan = arg;
    /* The batch is charged while it is made, so that the calls after it feel it. */
    struct budget *calls = &scan->shard->tserver->server->calls;
    size_t most = scan->is_cold ? turn_bytes(scan->shard) : calls->limit / 8;
    scan->target_bytes = MIN(scan->call->batch_bytes, MIN(MAX_BATCH_BYTES, most));
    budget_charge(calls, scan->target_bytes);
    scan->reply_by_ms = env_now_ms(scan->shard->env) + MAX_BATCH_MS;
    scan_resume(scan, err);
}

static void serve_batch(struct scan *scan, struct scan_call *call) {
    env_timer_stop(scan->shard->env, &scan->expiry);
    scan->call = call;
    scan->next_sequence++;
    scan_record_call(scan->source.record, call->rpc);
    scan->queued_us = 0;
    scan->complete = call->batch_bytes == 0;
    scan->reply = scan_reply_new(call);
    if (scan->is_cold && !scan->complete)
        turn_await(scan->shard, &scan->turn, begin_batch, scan);
    else
        begin_batch(scan, NULL);
}

void scan_start(struct shard *shard, struct scan_source source, struct scan_call *call) {
    struct scan *scan =
        NEW(struct scan, .id = id_random(shard->env), .table = call->table, .shard = shard,
            .source = source, .user = xstrdup(call->rpc->user), .more = true);
    scan->is_cold = tablet_has_cold_files(scanner_tablet(source.scanner));
    scanner_init_batch(source.scanner, &scan->batch);
    if (call->aggregate)
        scan->fold =
            fold_new(&call->aggregation, source.scanner, shard->env, &shard->tserver->memory);
    scan->is_resumed = source.is_ordered && call->new_scan->has_last_key;
    if (scan->is_resumed) put_bytes(&scan->resumed_key, pb_slice(call->new_scan->last_key));
    /* The first four bytes of an id choose its loop, so later calls come back to this one. */
    memcpy(scan->id.bytes, source.tablet.bytes, sizeof(uint32_t));
    map_put(&shard->scans, id_slice(&scan->id), scan);
    serve_batch(scan, call);
}

/* Later calls */

static struct scan *find_scan(struct shard *shard, struct id id, const char *user) {
    struct scan *scan = map_get(&shard->scans, id_slice(&id));
    return scan && !scan->closing && strcmp(scan->user, user) == 0 ? scan : NULL;
}

static struct error *expired(struct id id) {
    return error_new(ERR_EXPIRED, "Scanner %s not found (it may have expired)", id_format(id).text);
}

static void close_scan(struct shard *shard, struct scan *scan, struct scan_call *call) {
    replays_drop(shard, call);
    if (scan) scan->closing = true;
    if (scan && !scan->call) scan_end(scan, SCAN_CLOSED);
}

/* A user whose grant has gone loses the scanner. One who cannot be judged just now keeps it. */
static void deny(struct shard *shard, struct scan *scan, struct scan_call *call,
                 struct error *err) {
    if (err->code == ERR_DENIED) close_scan(shard, scan, call);
    scan_refuse(call, scan_blame(err, KUDU__TABLET_ERROR__CODE__UNKNOWN), err);
}

/* A client waits for its latest attempt, so one repeat is enough. */
static void await_first(struct scan *scan, struct scan_call *repeat) {
    if (scan->repeat)
        rpc_call_fail(scan->repeat->rpc, error_new(ERR_BUSY, "the call has been repeated again"));
    scan->repeat = repeat;
}

/* The rows of a reply that is lost and not kept cannot be had from this scanner again. Ending it
 * makes a fault-tolerant client resume from its last key, and any other fail. */
static void refuse_repeat(struct scan *scan, struct scan_call *call) {
    scan_end(scan, SCAN_FAILED);
    scan_refuse(call, KUDU__TABLET_ERROR__CODE__SCANNER_EXPIRED, expired(call->scanner));
}

void scan_continue(struct shard *shard, struct scan_call *call) {
    struct scan *scan = find_scan(shard, call->scanner, call->rpc->user);
    if (scan && call->is_checksum != (scan->source.presentation.form == AS_CHECKSUM)) scan = NULL;
    const struct scan_reply *kept = replays_find(shard, call);
    bool is_repeat = scan && call->sequence > 0 && call->sequence + 1 == scan->next_sequence;
    if (scan) call->table = scan->table;
    bool only_closes = call->close && call->batch_bytes == 0;
    struct error *denial = (scan || kept) && !only_closes
                               ? shard_vet(shard, call->rpc, RIGHT_READ, call->table)
                               : NULL;
    if (denial) {
        deny(shard, scan, call, denial);
    } else if (only_closes) {
        close_scan(shard, scan, call);
        call->rpc->is_vetted = true; /* Anyone may close their own. */
        rpc_call_reply(call->rpc, NULL);
    } else if (kept) {
        if (scan) renew(scan);
        scan_reply_send(kept, call);
    } else if (!scan) {
        scan_refuse(call, KUDU__TABLET_ERROR__CODE__SCANNER_EXPIRED, expired(call->scanner));
    } else if (is_repeat) {
        (scan->call ? await_first : refuse_repeat)(scan, call);
    } else if (scan->call || call->sequence != scan->next_sequence) {
        scan_refuse(call, KUDU__TABLET_ERROR__CODE__INVALID_SCAN_SEQUENCE,
                    error_new(ERR_INVALID, "Invalid call sequence ID %u: scanner %s expects %u",
                              call->sequence, id_format(scan->id).text, scan->next_sequence));
    } else {
        if (call->batch_bytes > 0 && !scan->fold)
            replays_recycle(shard, call, &scan->batch);
        else
            replays_drop(shard, call);
        serve_batch(scan, call);
    }
}

struct error *scan_keep_alive(struct shard *shard, struct id id, struct rpc_call *call) {
    struct scan *scan = find_scan(shard, id, call->user);
    if (!scan) return expired(id);
    TRY(shard_vet(shard, call, RIGHT_READ, scan->table));
    if (!scan->call) renew(scan);
    return NULL;
}
