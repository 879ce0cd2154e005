/* tail.c: the segment being written: its bytes, the space that it holds, and when it gives way to
 * the next. Runs on LANE_LOG, and at start-up.
 *
 * The tail's file always holds reserve_size bytes beyond its end. When that cannot be renewed the
 * log is short of space: it says so, stays in this segment, and lives on what it holds. If a write
 * finds no space all the same, its bytes stay staged, and are written again later. */
#include "base/log.h"
#include "raft/log/state.h"

/* Smaller payloads are gathered into one write; for larger ones the copy costs more than a call. */
#define COPY_LIMIT (32 * KIB)
#define STAGE_LIMIT (256 * KIB)

/* A sync that grows the file must commit the file system's journal too. Writing zeros ahead makes
 * that rare, but writes those bytes twice, which pays only while batches are small. */
#define SMALL_BATCH (16 * KIB)
#define ZEROS_AHEAD (256 * KIB)

/* A tail this long is left even without a reserve for the next, since offsets have 32 bits. */
#define MAX_TAIL_SIZE (2 * GIB)

/* With more free space than this, the disk is in no danger from the entries on their way. */
#define ROOMY GIB

enum { RESERVE_STEPS = 4, RESERVE_GUESSES = 16 };

/* Takes err, if it says that the disk is full. */
static bool ran_out(struct wal *wal, struct error *err) {
    if (!error_is(err, ERR_NO_SPACE)) return false;
    error_free(err);
    LOCK_SCOPE(&wal->mutex);
    wal->counts.shortages += !wal->is_short;
    wal->is_short = true;
    wal->extra = 0;
    return true;
}

/* Bytes */

/* A full disk is no error here: it leaves *written false. */
static struct error *write_at(struct wal *wal, uint64_t offset, struct slice bytes, bool *written) {
    struct tail *tail = &wal->tail;
    struct error *err = bytes.size ? file_write(tail->file, offset, bytes) : NULL;
    *written = !err;
    if (*written) tail->file_size = MAX(tail->file_size, offset + bytes.size);
    return ran_out(wal, err) ? NULL : err;
}

struct error *tail_write_staged(struct wal *wal) {
    struct tail *tail = &wal->tail;
    if (tail->blocked) return NULL;
    bool written = false;
    TRY(write_at(wal, tail->segment.size - tail->staged.size, buffer_slice(&tail->staged),
                 &written));
    if (written) tail->staged.size = 0;
    tail->blocked = !written;
    return NULL;
}

struct error *tail_put_record(struct wal *wal, struct record *record) {
    struct tail *tail = &wal->tail;
    CHECK(tail->segment.size + record_size(record) <= UINT32_MAX);
    record->place = tail_place(tail);
    if (record->type < RECORD_MARK && record->type != RECORD_CLOCK)
        mark_add_group(&tail->mark, record->replica.group);
    record_put_header(&tail->staged, record, tail->segment.salt);
    tail->segment.size += RECORD_HEADER_SIZE;
    bool written = false;
    if (record->payload.size >= COPY_LIMIT) {
        TRY(tail_write_staged(wal));
        if (!tail->blocked) TRY(write_at(wal, tail->segment.size, record->payload, &written));
    }
    if (!written) put_bytes(&tail->staged, record->payload);
    tail->segment.size += record->payload.size;
    return tail->staged.size < STAGE_LIMIT ? NULL : tail_write_staged(wal);
}

struct error *tail_write_zeros_ahead(struct wal *wal, uint64_t batch_size) {
    struct tail *tail = &wal->tail;
    uint64_t end = tail->segment.size, limit = MIN(tail->full_size, tail->reserved);
    if (batch_size > SMALL_BATCH || end >= limit) return NULL;
    if (end + RECORD_HEADER_SIZE + batch_size <= tail->file_size) return NULL;
    tail->scratch.size = 0;
    put_zeros(&tail->scratch, MIN(ZEROS_AHEAD, limit - end));
    bool written = false;
    return write_at(wal, end, buffer_slice(&tail->scratch), &written);
}

/* Space */

static uint64_t reserve_step(const struct wal *wal) {
    return wal->options.reserve_size / RESERVE_STEPS;
}

uint64_t tail_full_reserve(const struct wal *wal) {
    return wal->options.reserve_size + wal->extra + reserve_step(wal);
}

static struct error *measure_disk(struct wal *wal) {
    uint64_t free_bytes = 0;
    TRY(env_free_space(wal->env, wal->dir, &free_bytes));
    wal->is_tight = free_bytes < ROOMY;
    return NULL;
}

/* *held says whether the tail now holds that much beyond its end. */
static struct error *reserve(struct wal *wal, uint64_t beyond, bool *held) {
    struct tail *tail = &wal->tail;
    uint64_t size = tail->segment.size + beyond;
    struct error *err = size > tail->reserved ? file_reserve(tail->file, size) : NULL;
    *held = !err;
    if (!*held) return ran_out(wal, err) ? NULL : err;
    tail->reserved = MAX(tail->reserved, size);
    return measure_disk(wal);
}

struct error *tail_keep_reserve(struct wal *wal, uint64_t coming) {
    const struct tail *tail = &wal->tail;
    bool held =
        tail->segment.size + coming + wal->extra + wal->options.reserve_size <= tail->reserved;
    if (!held) TRY(reserve(wal, coming + tail_full_reserve(wal), &held));
    if (held && !tail->blocked) wal->is_short = false;
    return NULL;
}

struct error *tail_find_reserve(struct wal *wal) {
    bool held = false;
    for (uint64_t part = RESERVE_GUESSES; part > 0 && !held; part--)
        TRY(reserve(wal, wal->options.reserve_size * part / RESERVE_GUESSES, &held));
    return NULL;
}

/* The next segment */

void tail_publish(struct wal *wal, bool may_have_freed) {
    const struct segment *tail = &wal->tail.segment;
    uint32_t oldest = may_have_freed ? place_segment(ledger_oldest_place(&wal->ledger)) : 0;
    LOCK_SCOPE(&wal->mutex);
    if (may_have_freed) wal->needed_from = MIN(oldest, tail->number);
    if (!wal_segment(wal, tail->number))
        VEC_PUSH(&wal->segments, (struct segment){.number = tail->number, .salt = tail->salt});
    VEC_LAST(&wal->segments).size = tail->size;
    wal->room = MAX(wal->tail.reserved, tail->size) - tail->size;
}

static void put_opening(struct buffer *out, const struct segment *segment, struct record record) {
    record.place = place_at(segment->number, (uint32_t)out->size);
    record_put_header(out, &record, segment->salt);
    put_bytes(out, record.payload);
}

static void encode_roster(struct wal *wal, const struct segment *segment, struct buffer *out) {
    record_put_file_header(out);
    MAP_EACH (entry, &wal->ledger.groups) {
        const struct ledger_group *group = entry->value;
        put_opening(out, segment,
                    ledger_state_record(group, ledger_last_index(group), &wal->tail.scratch));
    }
    put_opening(out, segment,
                (struct record){.type = RECORD_ROSTER,
                                .term = wal->ledger.lineage ?: segment->salt,
                                .timestamp = wal->ledger.clock_ceiling});
}

static void apply_roster(struct wal *wal, const struct segment *segment, struct slice roster) {
    LOCK_SCOPE(&wal->mutex);
    struct record record;
    for (size_t at = FILE_HEADER_SIZE; at < roster.size; at += record_size(&record)) {
        CHECK(record_find(roster, place_at(segment->number, (uint32_t)at), segment->salt, &record));
        ledger_apply(&wal->ledger, &record, true);
    }
}

/* A failed sync is the end of the log, whatever it says of its cause. */
static struct error *as_final(struct error *err) {
    if (err) err->code = ERR_IO;
    return err;
}

static struct error *fill_spare(struct tail *next, struct slice roster) {
    TRY(file_reserve(next->file, next->reserved));
    TRY(file_write(next->file, 0, roster));
    TRY(file_size(next->file, &next->file_size));
    return as_final(file_sync(next->file));
}

/* A spare's blocks are allocated and its pages may be cached, so it is cheaper than a new file. */
static struct error *create_segment(struct wal *wal, struct tail *next, struct slice roster) {
    uint32_t spare = next->segment.number;
    enum file_mode mode = wal_take_spare(wal, &spare) ? FILE_WRITE : FILE_CREATE;
    char *spare_path AUTO_FREE = wal_spare_path(wal, spare);
    char *path AUTO_FREE = wal_segment_path(wal, &next->segment);
    struct error *err = env_open(wal->env, spare_path, mode, &next->file);
    if (!err) err = fill_spare(next, roster);
    if (!err) err = env_rename(wal->env, spare_path, path);
    if (!err) return as_final(env_sync_dir(wal->env, wal->dir));
    error_free(env_remove(wal->env, spare_path));
    return err;
}

/* Truncating it to its own size gives back its reserve. */
static struct error *seal(struct wal *wal) {
    struct tail *tail = &wal->tail;
    TRY(tail_put_record(wal, &(struct record){.type = RECORD_SEAL}));
    TRY(tail_write_staged(wal));
    tail->staged.size = 0;
    tail->blocked = false;
    struct error *err = file_truncate(tail->file, tail->file_size);
    return ran_out(wal, err) ? NULL : err;
}

struct error *tail_begin_segment(struct wal *wal, uint64_t reserve_size) {
    struct tail *tail = &wal->tail;
    uint32_t last = MAX(tail->segment.number, place_segment(wal->anchor.synced));
    struct tail next = {.segment = {.number = last + 1, .salt = env_random(wal->env)}};
    struct buffer roster CLEANUP(buffer_release) = {0};
    encode_roster(wal, &next.segment, &roster);
    next.segment.size = roster.size;
    next.reserved = roster.size + reserve_size;
    struct error *err = create_segment(wal, &next, buffer_slice(&roster));
    if (!err && tail->file) err = seal(wal);
    file_close(err ? next.file : tail->file);
    TRY(err);

    tail->file = next.file;
    tail->segment = next.segment;
    tail->file_size = next.file_size;
    tail->reserved = next.reserved;
    tail->roster_size = roster.size;
    tail->full_size = roster.size + wal->options.segment_size;
    tail->synced = tail_place(tail);
    tail_begin_mark(tail);
    apply_roster(wal, &tail->segment, buffer_slice(&roster));
    tail_publish(wal, true);
    return as_final(measure_disk(wal));
}

/* The tail cannot be trimmed, and may have grown long, or hold more than it needs. */
struct error *tail_roll_to_save(struct wal *wal) {
    struct tail *tail = &wal->tail;
    if (!wal->thrifty) return NULL;
    wal->extra = 0;
    uint64_t fresh = tail->roster_size + tail_full_reserve(wal);
    if (tail->reserved < fresh + reserve_step(wal)) return NULL;
    uint64_t free_bytes = 0;
    TRY(env_free_space(wal->env, wal->dir, &free_bytes));
    if (free_bytes >= fresh) tail->full_size = 0;
    return tail->full_size ? NULL : tail_roll_if_due(wal);
}

struct error *tail_roll_if_due(struct wal *wal) {
    struct tail *tail = &wal->tail;
    if (tail->segment.size < tail->full_size || tail->staged.size) return NULL;
    bool must = tail->segment.size >= MAX_TAIL_SIZE;
    struct error *err = tail_begin_segment(wal, must ? 0 : tail_full_reserve(wal));
    /* ERR_BUSY: no file can be opened just now. */
    if (must || !(error_is(err, ERR_NO_SPACE) || error_is(err, ERR_BUSY))) return err;
    log_failure(LOG_DEBUG, err, "the log stays in its segment");
    tail->full_size = tail->segment.size + MIN(reserve_step(wal), wal->options.segment_size);
    return NULL;
}
