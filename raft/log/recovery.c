/* recovery.c: replays the segments into the ledger. Bad bytes after the last mark of the last
 * segment are a torn tail: nothing there was acknowledged, so the log just ends. Bad bytes anywhere
 * else are damage. */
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
    log_warn("bytes %zu to %zu of %s are damaged", from, to, replay->path);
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
            ledger_note_hole(replay->ledger, place_at(replay->segment->number, (uint32_t)at));
        }
        if (!sound) warn_of_damage(replay, start + RECORD_HEADER_SIZE, end_of(&record));
        ledger_apply(replay->ledger, &record, sound);
        if (record.type == RECORD_SEAL) return end_of(&record);
    }
    return at;
}

/* What lies past the last mark is about to be believed, so it has to become durable. It is written
 * again first: after a failed sync, Linux keeps such pages readable but calls them clean. */
static struct error *adopt_tail(struct wal *wal, const struct replay *replay, size_t end) {
    struct file *file = wal->tail.file;
    if (end > replay->synced)
        TRY(file_write(file, replay->synced,
                       slice_of(replay->bytes.data + replay->synced, end - replay->synced)));
    TRY(file_truncate(file, end));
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
    log_failure(LOG_WARN, err, "reading the records of %s all the same", path);

    if (is_last) replay.synced = find_synced_size(&replay);
    segment->size = replay_records(&replay);
    if (!is_last) return NULL;
    if (replay.synced == SIZE_MAX)
        ledger_note_hole(&wal->ledger, place_at(segment->number, (uint32_t)segment->size));
    wal->tail.segment = *segment;
    return adopt_tail(wal, &replay, segment->size);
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

struct error *wal_recover(struct wal *wal) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    TRY(wal_find_segments(wal));
    /* The last process may have died between naming a segment and syncing the name. */
    TRY(env_sync_dir(wal->env, wal->dir));
    VEC_EACH (segment, &wal->segments) {
        char *path AUTO_FREE = wal_segment_path(wal, segment);
        TRY(error_wrap(recover_segment(wal, segment, path, &bytes), "could not recover %s", path));
    }
    ledger_assess_damage(&wal->ledger);
    wal->lost_unknown = wal->ledger.last_hole != 0;
    report_damage(wal);
    return NULL;
}
