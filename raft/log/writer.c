/* writer.c: turns writes into records, and records into synced bytes. Runs on LANE_LOG, and once
 * at start-up. */
#include "base/log.h"
#include "raft/log/state.h"

/* Smaller payloads are gathered into one write; for larger ones the copy costs more than a call. */
#define COPY_LIMIT (32 * KIB)
#define STAGE_LIMIT (256 * KIB)

/* A sync that grows the file must commit the file system's journal too. Writing zeros ahead makes
 * that rare, but writes those bytes twice, which pays only while batches are small. */
#define SMALL_BATCH (16 * KIB)
#define ZEROS_AHEAD (256 * KIB)

/* A group is carried forward in one go, which holds up all others. */
#define CARRY_LIMIT (128 * MIB)

static struct error *write_at(struct tail *tail, uint64_t offset, struct slice bytes) {
    tail->file_size = MAX(tail->file_size, offset + bytes.size);
    return bytes.size ? file_write(tail->file, offset, bytes) : NULL;
}

static struct error *write_staged(struct tail *tail) {
    struct slice bytes = buffer_slice(&tail->staged);
    tail->staged.size = 0;
    return write_at(tail, tail->segment.size - bytes.size, bytes);
}

static struct error *put_record(struct tail *tail, struct record *record) {
    CHECK(tail->segment.size + record_size(record) <= UINT32_MAX);
    record->place = place_at(tail->segment.number, (uint32_t)tail->segment.size);
    record_put_header(&tail->staged, record, tail->segment.salt);
    tail->segment.size += RECORD_HEADER_SIZE;
    if (record->payload.size < COPY_LIMIT) {
        put_bytes(&tail->staged, record->payload);
    } else {
        TRY(write_staged(tail));
        TRY(write_at(tail, tail->segment.size, record->payload));
    }
    tail->segment.size += record->payload.size;
    return tail->staged.size < STAGE_LIMIT ? NULL : write_staged(tail);
}

static struct error *add_record(struct wal *wal, struct record record) {
    TRY(put_record(&wal->tail, &record));
    LOCK_SCOPE(&wal->mutex);
    ledger_apply(&wal->ledger, &record, true);
    return NULL;
}

static struct error *write_marker(struct tail *tail, enum record_type type) {
    TRY(put_record(tail, &(struct record){.type = type}));
    return write_staged(tail);
}

/* Writes as records */

static struct record entry_record(enum record_type type, struct wal_replica replica,
                                  uint64_t previous, const struct wal_entry *entry) {
    return (struct record){
        .type = type,
        .kind = entry->kind,
        .replica = replica,
        .previous = previous,
        .term = entry->term,
        .index = entry->index,
        .timestamp = entry->timestamp,
        .payload = entry->payload.bytes,
    };
}

static struct error *add_entries(struct wal *wal, const struct write *write) {
    struct tail *tail = &wal->tail;
    struct ledger_group group = ledger_peek(&wal->ledger, write->replica);
    uint64_t first = write->entries[0].index, previous = group.last_place;
    CHECK(!group.damage && first > group.base.index && first <= ledger_last_index(&group) + 1);
    for (size_t i = 0; i < write->entry_count; i++) {
        struct record record =
            entry_record(RECORD_ENTRY, write->replica, previous, &write->entries[i]);
        previous = place_at(tail->segment.number, (uint32_t)tail->segment.size);
        tail->carry_credit =
            MIN(tail->carry_credit + record_size(&record) / 2, wal->options.target_size / 2);
        TRY(add_record(wal, record));
    }
    return NULL;
}

static bool spend_carry_credit(struct tail *tail, const struct ledger_group *group) {
    if (!group || group->entries.count == 0) return false;
    if (place_segment(group->entries.items[0].place) == tail->segment.number) return false;
    uint64_t size = 0;
    for (size_t i = 0; i < group->entries.count; i++)
        size += RECORD_HEADER_SIZE + group->entries.items[i].summary.size;
    if (size > MIN(tail->carry_credit, CARRY_LIMIT)) return false;
    tail->carry_credit -= size;
    return true;
}

/* The last record turns readers to the copies, so they must all be in the file by then. */
static struct error *add_copy(struct wal *wal, const struct ledger_group *group,
                              const struct wal_entry *entry) {
    struct record record = entry_record(RECORD_CARRIED, group->replica, group->last_place, entry);
    TRY(put_record(&wal->tail, &record));
    if (entry->index == ledger_last_index(group)) TRY(write_staged(&wal->tail));
    LOCK_SCOPE(&wal->mutex);
    ledger_apply(&wal->ledger, &record, true);
    return NULL;
}

static struct error *add_carried(struct wal *wal, struct id id) {
    const struct ledger_group *group = ledger_find(&wal->ledger, id);
    if (!spend_carry_credit(&wal->tail, group)) return NULL;
    TRY(write_staged(&wal->tail)); /* Its newest entries may be there. */
    struct wal_range range = {id, group->first_index, ledger_last_index(group), MIB};
    while (range.first <= range.last) {
        struct wal_entries piece CLEANUP(wal_entries_release) = {0};
        struct error *err = wal_read_blocking(wal, &range, &piece);
        if (err) { /* That is the group's trouble, not the log's. */
            log_failure(LOG_WARN, err, "could not carry entries forward");
            return NULL;
        }
        for (size_t i = 0; i < piece.count; i++) TRY(add_copy(wal, group, &piece.items[i]));
        range.first += piece.count;
    }
    return NULL;
}

static struct error *add_forsaken(struct wal *wal, struct id id) {
    const struct ledger_group *group = ledger_find(&wal->ledger, id);
    if (!group || group->damage) return NULL;
    struct ledger_group state = *group;
    state.damage = WAL_LOST_ENTRIES;
    return add_record(wal, ledger_state_record(&state, state.base.index, &wal->tail.scratch));
}

static struct error *add_state(struct wal *wal, const struct write *write) {
    struct ledger_group state = ledger_peek(&wal->ledger, write->replica);
    uint64_t last_index = ledger_last_index(&state);
    if (write->type == WRITE_VOTE) {
        state.term = write->value;
        state.voted_for = write->voted_for;
    } else if (write->type == WRITE_RELEASE) {
        CHECK(!state.damage && write->base.index >= state.base.index);
        CHECK(write->base.index <= last_index);
        state.base = write->base;
    } else {
        state.damage = WAL_INTACT;
        state.base = write->base;
        last_index = write->base.index;
    }
    return add_record(wal, ledger_state_record(&state, last_index, &wal->tail.scratch));
}

static struct error *add_write(struct wal *wal, const struct write *write) {
    switch (write->type) {
    case WRITE_ENTRIES: return add_entries(wal, write);
    case WRITE_VOTE:
    case WRITE_RELEASE:
    case WRITE_RESET: return add_state(wal, write);
    case WRITE_CARRY: return add_carried(wal, write->replica.group);
    case WRITE_FORSAKE: return add_forsaken(wal, write->replica.group);
    case WRITE_REMOVAL:
        return add_record(wal, (struct record){.type = RECORD_REMOVAL, .replica = write->replica});
    case WRITE_CLOCK:
        return add_record(wal, (struct record){.type = RECORD_CLOCK, .timestamp = write->value});
    }
    UNREACHABLE();
}

/* Segments */

static bool take_spare(struct wal *wal, uint32_t *number) {
    LOCK_SCOPE(&wal->mutex);
    if (wal->spares.count == 0) return false;
    *number = wal->spares.items[--wal->spares.count];
    return true;
}

static struct error *write_roster(struct wal *wal) {
    struct tail *tail = &wal->tail;
    record_put_file_header(&tail->staged);
    tail->segment.size = FILE_HEADER_SIZE;
    MAP_EACH (entry, &wal->ledger.groups) {
        const struct ledger_group *group = entry->value;
        TRY(add_record(wal, ledger_state_record(group, ledger_last_index(group), &tail->scratch)));
    }
    TRY(add_record(wal,
                   (struct record){.type = RECORD_ROSTER, .timestamp = wal->ledger.clock_ceiling}));
    tail->full_size = tail->segment.size + wal->options.segment_size;
    return write_staged(tail);
}

/* A spare's blocks are allocated and its pages may be cached, so it is cheaper than a new file. */
static struct error *create_tail(struct wal *wal) {
    struct tail *tail = &wal->tail;
    uint32_t spare = tail->segment.number;
    enum file_mode mode = take_spare(wal, &spare) ? FILE_WRITE : FILE_CREATE;
    char *spare_path AUTO_FREE = wal_spare_path(wal, spare);
    char *path AUTO_FREE = wal_segment_path(wal, &tail->segment);
    TRY(env_open(wal->env, spare_path, mode, &tail->file));
    TRY(file_size(tail->file, &tail->file_size));
    TRY(write_roster(wal));
    TRY(file_sync(tail->file));
    TRY(env_rename(wal->env, spare_path, path));
    return env_sync_dir(wal->env, wal->dir);
}

/* Tells the other threads what is durable now. */
static void publish(struct wal *wal, bool may_have_freed) {
    const struct segment *tail = &wal->tail.segment;
    uint32_t oldest = may_have_freed ? place_segment(ledger_oldest_place(&wal->ledger)) : 0;
    LOCK_SCOPE(&wal->mutex);
    if (may_have_freed) wal->needed_from = MIN(oldest, tail->number);
    if (!wal_segment(wal, tail->number))
        VEC_PUSH(&wal->segments, (struct segment){.number = tail->number, .salt = tail->salt});
    wal->counts.syncs++;
    VEC_LAST(&wal->segments).size = tail->size;
}

struct error *wal_begin_segment(struct wal *wal) {
    struct tail old = {.file = wal->tail.file, .segment = wal->tail.segment};
    wal->tail.file = NULL;
    wal->tail.segment =
        (struct segment){.number = old.segment.number + 1, .salt = env_random(wal->env)};
    struct error *err = create_tail(wal);
    if (!err && old.file) err = write_marker(&old, RECORD_SEAL);
    if (!err) publish(wal, true);
    file_close(old.file);
    buffer_release(&old.staged);
    return err;
}

/* Batches */

static struct error *write_zeros_ahead(struct tail *tail, uint64_t batch_size) {
    uint64_t end = tail->segment.size;
    if (batch_size > SMALL_BATCH || end >= tail->full_size) return NULL;
    if (end + RECORD_HEADER_SIZE + batch_size <= tail->file_size) return NULL;
    tail->scratch.size = 0;
    put_zeros(&tail->scratch, MIN(ZEROS_AHEAD, tail->full_size - end));
    return write_at(tail, end, buffer_slice(&tail->scratch));
}

struct error *wal_write_batch(struct wal *wal, struct list *writes, struct list *batch) {
    struct tail *tail = &wal->tail;
    if (tail->segment.size >= tail->full_size) TRY(wal_begin_segment(wal));
    uint64_t start = tail->segment.size;
    bool may_have_freed = false;
    do {
        struct write *write = LIST_POP(writes, struct write, link);
        list_push(batch, &write->link);
        may_have_freed |= write->type != WRITE_ENTRIES && write->type != WRITE_CLOCK;
        TRY(add_write(wal, write));
    } while (writes->count && tail->segment.size < tail->full_size);
    TRY(write_staged(tail));
    TRY(write_zeros_ahead(tail, tail->segment.size - start));
    TRY(file_sync(tail->file));
    TRY(write_marker(tail, RECORD_MARK));
    publish(wal, may_have_freed);
    return NULL;
}
