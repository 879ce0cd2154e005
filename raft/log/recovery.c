/* recovery.c: replays the segments into the ledger. Bad bytes in the last segment, after its last
 * mark and the anchor's place, are a torn tail: nothing there was acknowledged, so the log just
 * ends. Bad bytes anywhere else are damage. */
#include "base/files.h"
#include "base/log.h"
#include "raft/log/state.h"

/* One segment, read whole. */
struct replay {
    struct ledger *ledger;
    const struct segment *segment;
    const char *path;
    struct slice bytes;
    size_t synced; /* Bytes before this are known to have been durable; SIZE_MAX for all. */
};

static bool next_record(const struct replay *replay, size_t offset, struct record *out) {
    return record_find(replay->bytes, place_at(replay->segment->number, (uint32_t)offset),
                       replay->segment->salt, out);
}

static size_t end_of(const struct record *record) {
    return place_offset(record->place) + record_size(record);
}

/* Every segment was synced at least to its roster, so one with no mark at all is damaged. */
static size_t find_synced_size(const struct replay *replay) {
    size_t synced = SIZE_MAX;
    struct record record;
    for (size_t at = FILE_HEADER_SIZE; next_record(replay, at, &record); at = end_of(&record))
        if (record.type >= RECORD_MARK) synced = end_of(&record);
    return synced;
}

static void warn_of_damage(const struct replay *replay, size_t from, size_t to) {
    log_warn("bytes %zu to %zu of %s are damaged; check the disk. Any replica that has lost by it "
             "is named below",
             from, to, replay->path);
}

/* The next mark may tell whose records the hole could have held. */
static void note_hole(const struct replay *replay, size_t offset) {
    uint64_t place = place_at(replay->segment->number, (uint32_t)offset);
    struct record mark;
    bool found = next_record(replay, offset, &mark);
    while (found && mark.type != RECORD_MARK) found = next_record(replay, end_of(&mark), &mark);
    if (found && mark.previous && mark.previous <= place)
        ledger_note_hole_before(replay->ledger, &mark);
    else
        ledger_note_hole(replay->ledger, place);
}

/* Returns where the segment's records end. */
static size_t replay_records(const struct replay *replay) {
    size_t at = FILE_HEADER_SIZE;
    for (struct record record; next_record(replay, at, &record); at = end_of(&record)) {
        size_t start = place_offset(record.place);
        bool sound = record_payload_is_sound(&record);
        if (at >= replay->synced && (start != at || !sound)) return at;
        if (start != at) {
            warn_of_damage(replay, at, start);
            note_hole(replay, at);
        }
        if (!sound) warn_of_damage(replay, start + RECORD_HEADER_SIZE, end_of(&record));
        ledger_apply(replay->ledger, &record, sound);
        if (record.type == RECORD_SEAL) return end_of(&record);
    }
    return at;
}

/* What lies past the last mark is about to be believed, so it has to become durable, with that
 * mark. It is written again first: after a failed sync, Linux keeps such pages readable but calls
 * them clean. */
static struct error *adopt_tail(struct file *file, struct slice bytes, size_t marked, size_t end) {
    size_t start = marked - RECORD_HEADER_SIZE;
    if (start < end) TRY(file_write(file, start, slice_of(bytes.data + start, end - start)));
    return file_sync(file);
}

static struct error *read_whole(struct file *file, struct buffer *bytes) {
    uint64_t size = 0;
    TRY(file_size(file, &size));
    if (size > UINT32_MAX) return error_new(ERR_CORRUPT, "it is too large to be a segment");
    bytes->size = 0;
    return file_read(file, 0, buffer_extend(bytes, size), size);
}

static struct error *recover_segment(struct wal *wal, struct segment *segment, const char *path,
                                     struct buffer *bytes) {
    bool is_last = segment == &VEC_LAST(&wal->segments);
    file_close(wal->tail.file);
    wal->tail.file = NULL;
    TRY(env_open(wal->env, path, is_last ? FILE_WRITE : FILE_READ, &wal->tail.file));
    TRY(read_whole(wal->tail.file, bytes));

    struct replay replay = {&wal->ledger, segment, path, buffer_slice(bytes), SIZE_MAX};
    struct error *err = record_check_file_header(replay.bytes);
    if (error_is(err, ERR_UNSUPPORTED)) return err;
    log_failure(LOG_WARN, err, "the header of %s is damaged; reading its records all the same",
                path);

    size_t marked = is_last ? find_synced_size(&replay) : SIZE_MAX;
    bool is_anchored = place_segment(wal->anchor.synced) == segment->number;
    replay.synced = MAX(marked, is_anchored ? place_offset(wal->anchor.synced) : 0);
    segment->size = replay_records(&replay);
    if (!is_last) return NULL;
    wal->tail.segment = *segment;
    wal->tail.file_size = bytes->size;
    if (marked == SIZE_MAX) ledger_note_hole(&wal->ledger, tail_place(&wal->tail));
    return adopt_tail(wal->tail.file, replay.bytes, marked, segment->size);
}

static void report_damage(const struct wal *wal) {
    MAP_EACH (entry, &wal->ledger.groups) {
        const struct ledger_group *group = entry->value;
        if (!group->damage) continue;
        log_error("the log has lost %s of group %s, which must be rebuilt from its other replicas",
                  group->damage == WAL_LOST_ENTRIES ? "entries" : "the state",
                  id_format(group->replica.group).text);
    }
}

/* Truncating would give up the reserve, which is all the space there is. So the torn end is blanked
 * instead: else a record in it could come to follow a new one, and pass for its successor. */
static struct error *resume_tail(struct wal *wal) {
    struct tail *tail = &wal->tail;
    struct buffer zeros CLEANUP(buffer_release) = {0};
    put_zeros(&zeros, MIN(MIB, tail->file_size));
    for (uint64_t at = tail->segment.size; at < tail->file_size; at += zeros.size)
        TRY(file_write(tail->file, at,
                       slice_of(zeros.data, MIN(zeros.size, tail->file_size - at))));
    TRY(file_sync(tail->file));
    tail->full_size = MAX(tail->segment.size, wal->options.segment_size);
    tail->synced = tail_place(tail);
    tail_begin_mark(tail);
    return tail_find_reserve(wal);
}

static struct error *replace_tail(struct wal *wal) {
    struct tail *tail = &wal->tail;
    if (tail->file) {
        tail->file_size = tail->segment.size;
        TRY(file_truncate(tail->file, tail->file_size));
        TRY(file_sync(tail->file));
    }
    struct error *err = tail_begin_segment(wal, tail_full_reserve(wal));
    if (!error_is(err, ERR_NO_SPACE)) return err;
    error_free(err);
    TRY(tail_begin_segment(wal, 0));
    return tail_find_reserve(wal);
}

/* After a hole, only a new segment's roster can record who was damaged. */
static struct error *choose_tail(struct wal *wal) {
    uint64_t free_bytes = 0;
    TRY(env_free_space(wal->env, wal->dir, &free_bytes));
    bool resumes = wal->tail.file && !wal->lost_unknown && free_bytes < tail_full_reserve(wal);
    TRY(resumes ? resume_tail(wal) : replace_tail(wal));
    TRY(tail_keep_reserve(wal, 0));
    tail_publish(wal, true);
    return NULL;
}

struct error *wal_recover(struct wal *wal) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    TRY(wal_find_segments(wal));
    TRY(anchor_open(wal));
    /* The last process may have died between naming a segment and syncing the name. */
    TRY(env_sync_dir(wal->env, wal->dir));
    VEC_EACH (segment, &wal->segments) {
        char *path AUTO_FREE = wal_segment_path(wal, segment);
        TRY(error_wrap(recover_segment(wal, segment, path, &bytes), "could not recover %s", path));
    }
    if (tail_place(&wal->tail) < wal->anchor.synced) {
        log_warn("the end of the log in %s is damaged or missing; check the disk. Any replica that "
                 "has lost by it is named below",
                 wal->dir);
        ledger_note_hole(&wal->ledger, wal->anchor.synced);
    }
    wal->ledger.clock_ceiling = MAX(wal->ledger.clock_ceiling, wal->anchor.ceiling);
    ledger_assess_damage(&wal->ledger);
    wal->lost_unknown = wal->ledger.last_hole || wal->ledger.has_narrow_hole;
    /* The roster that makes later starts forget the hole then begins another. */
    if (wal->lost_unknown) wal->ledger.lineage = 0;
    report_damage(wal);
    return choose_tail(wal);
}

struct error *wal_check_format(struct env *env, const char *path, const struct file_format *found) {
    bool is_anchor = strcmp(found->magic, ANCHOR_MAGIC) == 0;
    if (!is_anchor && strcmp(found->magic, SEGMENT_MAGIC) != 0) return NULL;
    uint8_t bytes[ANCHOR_SLOT_SIZE + FILE_HEADER_SIZE];
    struct slice head = slice_of(bytes, is_anchor ? ANCHOR_SLOT_SIZE : FILE_HEADER_SIZE);
    struct file *file;
    TRY(env_open(env, path, FILE_READ, &file));
    struct error *err = file_read(file, 0, bytes, head.size);
    file_close(file);
    if (!err) err = is_anchor ? anchor_check_format(head) : record_check_file_header(head);
    return error_wrap(err, "%s", path);
}
