/* scrub.c: finds rot in the segments while their groups still have in memory, or in checkpoints,
 * what a restart would need from them. A rotten segment is not repaired but left behind: the tail
 * moves on from it, and wal_pins names every group that has entries there. */
#include "base/log.h"
#include "raft/log/state.h"

struct check {
    struct segment segment;
    uint32_t offset;
    uint64_t end;
};

void wal_condemn(struct wal *wal, uint32_t segment) {
    LOCK_SCOPE(&wal->mutex);
    wal->rotten = MAX(wal->rotten, segment);
}

/* Finds the first segment with bytes at or after place, and keeps it from being trimmed. */
static bool begin_check(struct wal *wal, uint64_t place, struct check *out) {
    LOCK_SCOPE(&wal->mutex);
    VEC_EACH (segment, &wal->segments) {
        if (segment->number < place_segment(place) || segment->number <= wal->rotten) continue;
        uint32_t offset = segment->number == place_segment(place) ? place_offset(place) : 0;
        *out = (struct check){*segment, MAX(offset, FILE_HEADER_SIZE), segment->size};
        /* Its last record is a mark, which a full disk may not have taken. */
        if (out->offset + RECORD_HEADER_SIZE >= out->end) continue;
        segment->readers++;
        return true;
    }
    return false;
}

/* Moves over the sound records that bytes hold whole. */
static struct error *pass_records(struct check *check, struct slice bytes) {
    bool reaches_end = check->offset + bytes.size == check->end;
    while (check->offset + RECORD_HEADER_SIZE < check->end && bytes.size >= RECORD_HEADER_SIZE) {
        struct record record;
        bool parsed = record_parse(bytes, place_at(check->segment.number, check->offset),
                                   check->segment.salt, &record);
        if (parsed && record.cut_short && !reaches_end) break;
        if (!parsed || !record_payload_is_sound(&record))
            return error_new(ERR_CORRUPT, "the record at byte %u is damaged", check->offset);
        check->offset += (uint32_t)record_size(&record);
        bytes = slice_of(bytes.data + record_size(&record), bytes.size - record_size(&record));
    }
    return NULL;
}

/* Gets past at least one record, however large. */
static struct error *check_some(struct check *check, struct file *file, size_t max_bytes) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    for (uint32_t start = check->offset; check->offset == start; max_bytes = bytes.size) {
        size_t more = MIN(max_bytes, check->end - start - bytes.size), at = start + bytes.size;
        TRY(file_read(file, at, buffer_extend(&bytes, more), more));
        TRY(pass_records(check, buffer_slice(&bytes)));
    }
    return NULL;
}

size_t wal_check(struct wal *wal, uint64_t *place, size_t max_bytes) {
    struct check check;
    if (!begin_check(wal, *place, &check)) {
        *place = 0;
        return 0;
    }
    uint32_t number = check.segment.number, start = check.offset;
    char *path AUTO_FREE = wal_segment_path(wal, &check.segment);
    struct file *file = NULL;
    struct error *err = env_open(wal->env, path, FILE_READ, &file);
    if (!err) err = check_some(&check, file, max_bytes);
    file_close(file);
    if (err && err->code != ERR_BUSY) wal_condemn(wal, number);
    /* Reaching the end of the tail ends the check, or it would follow the writer for ever. */
    bool is_through = err || check.offset + RECORD_HEADER_SIZE >= check.end;
    *place = is_through ? place_at(number + 1, 0) : place_at(number, check.offset);
    log_failure(LOG_WARN, err, "the scrub could not read %s; check its disk", path);

    LOCK_SCOPE(&wal->mutex);
    wal_segment(wal, number)->readers--;
    return check.offset - start;
}
