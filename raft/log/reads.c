/* reads.c: entries, read back. A read is planned at once, under the mutex, and pins the segments
 * that it needs; so later truncations, releases and trimming cannot disturb it. */
#include <inttypes.h>

#include "raft/log/state.h"

/* Records this close together are fetched in one call, into one blob. */
enum { MAX_GAP = 4 * RECORD_HEADER_SIZE };

struct wanted {
    uint64_t place, salt;
    size_t size; /* Of the whole record. */
};

struct read {
    struct wal *wal;
    struct wal_range range;
    VEC(struct wanted) wanted;
    struct wal_entries *out;
    struct env *env;
    done_fn *done;
    void *arg;
};

static struct error *plan(struct read *read) {
    const struct wal_range *range = &read->range;
    CHECK(range->first <= range->last);
    LOCK_SCOPE(&read->wal->mutex);
    const struct ledger_group *group = ledger_find(&read->wal->ledger, range->group);
    if (!group || range->first < group->first_index || range->first > ledger_last_index(group))
        return error_new(ERR_NOT_FOUND, "the log does not hold entry %" PRIu64 " of group %s",
                         range->first, id_format(range->group).text);

    struct segment *segment = NULL;
    uint64_t last = MIN(range->last, ledger_last_index(group));
    for (uint64_t index = range->first, total = 0; index <= last; index++) {
        const struct ledger_entry *entry = &group->entries.items[index - group->first_index];
        total += entry->summary.size;
        if (index > range->first && total > range->max_bytes) break;
        if (!segment || segment->number != place_segment(entry->place))
            segment = wal_segment(read->wal, place_segment(entry->place));
        if (index == range->first) segment->readers++;
        VEC_PUSH(&read->wanted, (struct wanted){entry->place, segment->salt,
                                                RECORD_HEADER_SIZE + entry->summary.size});
    }
    return NULL;
}

static struct error *take_entry(struct read *read, struct blob *blob, uint64_t blob_place) {
    const struct wanted *wanted = &read->wanted.items[read->out->count];
    struct slice bytes = {blob->data + (wanted->place - blob_place), wanted->size};
    struct record record;
    if (!record_parse(bytes, wanted->place, wanted->salt, &record) ||
        !record_payload_is_sound(&record))
        return error_new(ERR_CORRUPT, "the record at byte %u of segment %u is damaged",
                         place_offset(wanted->place), place_segment(wanted->place));
    read->out->items[read->out->count++] = (struct wal_entry){
        record.term, record.index, record.timestamp, record.kind, {blob_ref(blob), record.payload}};
    return NULL;
}

/* Reads the next wanted record, and those that lie close behind it. */
static struct error *read_run(struct read *read, struct file *file) {
    const struct wanted *wanted = read->wanted.items;
    size_t next = read->out->count;
    uint64_t start = wanted[next].place, end = start;
    for (; next < read->wanted.count && wanted[next].place - end <= MAX_GAP; next++)
        end = wanted[next].place + wanted[next].size;
    struct blob *blob = blob_new(end - start);
    struct error *err = file_read(file, place_offset(start), blob->data, blob->size);
    while (!err && read->out->count < next) err = take_entry(read, blob, start);
    blob_unref(blob);
    return err;
}

static struct error *read_segment(struct read *read) {
    const struct wanted *wanted = read->wanted.items;
    struct segment segment = {.number = place_segment(wanted[read->out->count].place),
                              .salt = wanted[read->out->count].salt};
    char *path AUTO_FREE = wal_segment_path(read->wal, &segment);
    struct file *file = NULL;
    struct error *err = env_open(read->wal->env, path, FILE_READ, &file);
    if (error_is(err, ERR_NOT_FOUND)) err->code = ERR_CORRUPT;
    while (!err && read->out->count < read->wanted.count &&
           place_segment(wanted[read->out->count].place) == segment.number)
        err = read_run(read, file);
    file_close(file);
    if (error_is(err, ERR_CORRUPT)) wal_condemn(read->wal, segment.number);
    return err;
}

static struct error *fetch(void *arg) {
    struct read *read = arg;
    CHECK(read->wanted.items); /* A plan that succeeds wants at least one. */
    *read->out = (struct wal_entries){xcalloc(read->wanted.count, sizeof(struct wal_entry)), 0};
    struct error *err = NULL;
    while (!err && read->out->count < read->wanted.count) err = read_segment(read);
    err = error_wrap(err, "could not read entry %" PRIu64 " of group %s",
                     read->range.first + read->out->count, id_format(read->range.group).text);
    if (err) wal_entries_release(read->out);

    LOCK_SCOPE(&read->wal->mutex);
    wal_segment(read->wal, place_segment(read->wanted.items[0].place))->readers--;
    VEC_RELEASE(&read->wanted);
    return err;
}

static void fetched(void *arg, struct error *err) {
    struct read read = *(struct read *)arg;
    free(arg);
    wal_trim_soon(read.wal, read.env);
    read.done(read.arg, err);
}

void wal_read(struct wal *wal, struct env *env, const struct wal_range *range,
              struct wal_entries *out, done_fn *done, void *arg) {
    struct read read = {
        .wal = wal, .range = *range, .out = out, .env = env, .done = done, .arg = arg};
    *out = (struct wal_entries){0};
    struct error *err = plan(&read);
    if (err)
        env_post_done(env, done, arg, err);
    else
        env_work(env, LANE_FOREGROUND, fetch, fetched, xmemdup(&read, sizeof read));
}

struct error *wal_read_blocking(struct wal *wal, const struct wal_range *range,
                                struct wal_entries *out) {
    struct read read = {.wal = wal, .range = *range, .out = out};
    *out = (struct wal_entries){0};
    TRY(plan(&read));
    return fetch(&read);
}

void wal_entries_release(struct wal_entries *entries) {
    for (size_t i = 0; i < entries->count; i++) blob_unref(entries->items[i].payload.blob);
    free(entries->items);
    *entries = (struct wal_entries){0};
}
