/* writer.c: turns writes into records, and records into synced bytes. Runs on LANE_LOG. */
#include "base/log.h"
#include "raft/log/state.h"

/* A group is carried forward in one go, which holds up all others. */
#define CARRY_LIMIT (128 * MIB)

static void apply_record(struct wal *wal, const struct record *record) {
    LOCK_SCOPE(&wal->mutex);
    ledger_apply(&wal->ledger, record, true);
}

static struct error *add_record(struct wal *wal, struct record record) {
    TRY(tail_put_record(wal, &record));
    apply_record(wal, &record);
    return NULL;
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
        previous = tail_place(tail);
        tail->carry_credit =
            MIN(tail->carry_credit + record_size(&record) / 2, wal->options.target_size / 2);
        TRY(add_record(wal, record));
    }
    return NULL;
}

/* What carrying the group would write, if that is due and affordable; else 0. */
static uint64_t carry_size(const struct tail *tail, const struct ledger_group *group) {
    if (!group || group->entries.count == 0) return 0;
    if (place_segment(group->entries.items[0].place) == tail->segment.number) return 0;
    uint64_t size = 0;
    for (size_t i = 0; i < group->entries.count; i++)
        size += RECORD_HEADER_SIZE + group->entries.items[i].summary.size;
    return size > MIN(tail->carry_credit, CARRY_LIMIT) ? 0 : size;
}

/* The last record turns readers to the copies, so they must all be in the file by then. If the disk
 * does not take it, it is withdrawn, and the run counts for nothing. */
static struct error *add_copy(struct wal *wal, const struct ledger_group *group,
                              const struct wal_entry *entry) {
    struct tail *tail = &wal->tail;
    struct record record = entry_record(RECORD_CARRIED, group->replica, group->last_place, entry);
    if (entry->index != ledger_last_index(group)) return add_record(wal, record);
    TRY(tail_write_staged(wal));
    if (tail->blocked) return NULL;
    TRY(tail_put_record(wal, &record));
    TRY(tail_write_staged(wal));
    if (tail->blocked) {
        tail->staged.size = 0;
        tail->segment.size = place_offset(record.place);
    } else {
        apply_record(wal, &record);
    }
    return NULL;
}

static struct error *add_carried(struct wal *wal, struct id id) {
    const struct ledger_group *group = ledger_find(&wal->ledger, id);
    uint64_t size = wal->is_short ? 0 : carry_size(&wal->tail, group), free_bytes = 0;
    if (size == 0) return NULL;
    TRY(env_free_space(wal->env, wal->dir, &free_bytes));
    if (free_bytes < size + tail_full_reserve(wal)) return NULL;
    TRY(tail_write_staged(wal)); /* Its newest entries may be there. */
    TRY(tail_keep_reserve(wal, size));
    if (wal->is_short) return NULL;
    wal->tail.carry_credit -= size;
    struct wal_range range = {id, group->first_index, ledger_last_index(group), MIB};
    while (range.first <= range.last) {
        struct wal_entries piece CLEANUP(wal_entries_release) = {0};
        struct error *err = wal_read_blocking(wal, &range, &piece);
        if (err) { /* That is the group's trouble, not the log's. */
            log_failure(LOG_WARN, err,
                        "could not carry the entries of group %s forward, so they pin old log",
                        id_format(id).text);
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
    } else if (write->type == WRITE_BIND) {
        state.member = write->value;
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

/* Reads raise the ceiling for as long as the disk stays full, so that must use up no space. */
static struct error *add_ceiling(struct wal *wal, uint64_t ceiling) {
    struct record record = {.type = RECORD_CLOCK, .timestamp = ceiling};
    bool anchored = false;
    if (wal_is_scarce(wal)) TRY(anchor_write(&wal->anchor, wal->tail.synced, ceiling, &anchored));
    if (!anchored) return add_record(wal, record);
    apply_record(wal, &record);
    return NULL;
}

static struct error *add_write(struct wal *wal, const struct write *write) {
    switch (write->type) {
    case WRITE_ENTRIES: return add_entries(wal, write);
    case WRITE_VOTE:
    case WRITE_BIND:
    case WRITE_RELEASE:
    case WRITE_RESET: return add_state(wal, write);
    case WRITE_CARRY: return add_carried(wal, write->replica.group);
    case WRITE_FORSAKE: return add_forsaken(wal, write->replica.group);
    case WRITE_REMOVAL:
        return add_record(wal, (struct record){.type = RECORD_REMOVAL, .replica = write->replica});
    case WRITE_CLOCK: return add_ceiling(wal, write->value);
    }
    UNREACHABLE();
}

/* Batches */

static struct error *fill_batch(struct wal *wal, struct list *writes) {
    struct tail *tail = &wal->tail;
    TRY(tail_roll_if_due(wal));
    tail->batch_start = tail->segment.size;
    do {
        struct write *write = LIST_POP(writes, struct write, link);
        list_push(&tail->batch, &write->link);
        TRY(add_write(wal, write));
    } while (writes->count && tail->segment.size < tail->full_size && !tail->blocked);
    return NULL;
}

/* Finding out what was freed visits every group, which a wave of elections must not do each time.
 */
static bool may_free(enum write_type type) {
    return type != WRITE_ENTRIES && type != WRITE_CLOCK && type != WRITE_VOTE && type != WRITE_BIND;
}

static struct error *sync_batch(struct wal *wal) {
    struct tail *tail = &wal->tail;
    TRY(tail_write_zeros_ahead(wal, tail->segment.size - tail->batch_start));
    uint64_t began_us = env_now_us(wal->env);
    TRY(file_sync(tail->file));
    histogram_add(&wal->sync_times, env_now_us(wal->env) - began_us);
    tail->synced = tail_place(tail);
    struct record mark = tail->mark;
    tail_begin_mark(tail); /* The next speaks for this one's bytes too. */
    TRY(tail_put_record(wal, &mark));
    TRY(tail_write_staged(wal));
    if (!wal->is_short) TRY(tail_keep_reserve(wal, 0));

    bool may_have_freed = false;
    LIST_EACH (write, &tail->batch, struct write, link) may_have_freed |= may_free(write->type);
    tail_publish(wal, may_have_freed);
    LOCK_SCOPE(&wal->mutex);
    wal->counts.syncs++;
    return NULL;
}

struct error *wal_write_batch(struct wal *wal, struct list *writes, bool *durable) {
    struct tail *tail = &wal->tail;
    tail->blocked = false;
    if (tail->batch.count == 0) TRY(fill_batch(wal, writes));
    *durable = tail->segment.size == tail->batch_start;
    if (*durable) return NULL; /* It made no record. */
    TRY(tail_write_staged(wal));
    *durable = !tail->blocked;
    return *durable ? sync_batch(wal) : NULL;
}

static struct error *leave_rotten_tail(struct wal *wal) {
    mutex_lock(&wal->mutex);
    bool is_rotten = wal_tail_is_rotten(wal);
    mutex_unlock(&wal->mutex);
    if (!is_rotten) return NULL;
    wal->tail.full_size = 0;
    return tail_roll_if_due(wal);
}

struct error *wal_tend_tail(struct wal *wal) {
    struct tail *tail = &wal->tail;
    if (tail->batch.count) return NULL;
    tail->blocked = false;
    TRY(tail_write_staged(wal));
    TRY(leave_rotten_tail(wal));
    TRY(tail_roll_to_save(wal));
    TRY(tail_keep_reserve(wal, 0));
    tail_publish(wal, false);
    if (tail->synced == wal->anchor.synced) return NULL;
    wal->anchor.synced = tail->synced;
    bool anchored = false;
    return anchor_write(&wal->anchor, tail->synced, 0, &anchored);
}
