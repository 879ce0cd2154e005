#include "raft/log/ledger.h"

#include "base/reader.h"

struct ledger_group *ledger_find(const struct ledger *ledger, struct id group) {
    return map_get(&ledger->groups, id_slice(&group));
}

static struct ledger_group blank(struct wal_replica replica) {
    return (struct ledger_group){.replica = replica, .first_index = 1};
}

struct ledger_group ledger_peek(const struct ledger *ledger, struct wal_replica replica) {
    const struct ledger_group *group = ledger_find(ledger, replica.group);
    return group && group->replica.incarnation == replica.incarnation ? *group : blank(replica);
}

struct record ledger_state_record(const struct ledger_group *state, uint64_t last_index,
                                  struct buffer *payload) {
    payload->size = 0;
    put_id(payload, state->voted_for);
    put_u64le(payload, state->base.index);
    put_u64le(payload, state->base.term);
    return (struct record){
        .type = RECORD_STATE,
        .kind = state->damage,
        .replica = state->replica,
        .previous = state->last_place,
        .term = state->term,
        .index = last_index,
        .timestamp = state->member,
        .payload = buffer_slice(payload),
    };
}

static void forget(struct ledger *ledger, struct id id) {
    struct ledger_group *group = map_remove(&ledger->groups, id_slice(&id));
    if (!group) return;
    VEC_RELEASE(&group->entries);
    VEC_RELEASE(&group->carried);
    free(group);
}

static void drop_entries(struct ledger_group *group, uint64_t last_index) {
    VEC_RELEASE(&group->entries);
    group->first_index = last_index + 1;
}

/* If the entry at last_index is not here, those that are do not lead up to it and are useless. */
static void end_entries_at(struct ledger_group *group, uint64_t last_index) {
    size_t kept = last_index < group->first_index ? 0 : last_index + 1 - group->first_index;
    if (kept == 0 || kept > group->entries.count)
        drop_entries(group, last_index);
    else
        group->entries.count = kept;
}

static void drop_released_entries(struct ledger_group *group) {
    if (group->base.index < group->first_index) return;
    size_t gone = group->base.index + 1 - group->first_index;
    if (gone >= group->entries.count)
        drop_entries(group, group->base.index);
    else
        VEC_ERASE(&group->entries, 0, gone);
    group->first_index = group->base.index + 1;
}

static struct ledger_group *follow_chain(struct ledger *ledger, const struct record *record) {
    struct ledger_group *group = ledger_find(ledger, record->replica.group);
    if (!group || !record->previous || group->replica.incarnation != record->replica.incarnation) {
        forget(ledger, record->replica.group);
        group = xmalloc(sizeof *group);
        *group = blank(record->replica);
        map_put(&ledger->groups, id_slice(&record->replica.group), group);
    }
    if (record->type != RECORD_CARRIED || record->previous != group->last_place)
        VEC_RELEASE(&group->carried);
    if (record->previous != group->last_place) {
        drop_entries(group, ledger_last_index(group));
        group->damage = WAL_LOST_STATE;
    }
    group->last_place = record->place;
    group->in_doubt = false;
    return group;
}

static struct ledger_entry entry_of(const struct record *record) {
    return (struct ledger_entry){record->place,
                                 {record->term, (uint32_t)record->payload.size, record->kind}};
}

static void apply_entry(struct ledger_group *group, const struct record *record, bool sound) {
    if (!sound) {
        drop_entries(group, record->index);
        return;
    }
    end_entries_at(group, record->index - 1);
    VEC_PUSH(&group->entries, entry_of(record));
}

static void apply_carried(struct ledger_group *group, const struct record *record, bool sound) {
    uint64_t first = group->base.index + 1;
    if (record->index == first) group->carried.count = 0;
    if (!sound || record->index != first + group->carried.count) {
        VEC_RELEASE(&group->carried);
        return;
    }
    VEC_PUSH(&group->carried, entry_of(record));
    if (record->index != ledger_last_index(group)) return;
    drop_entries(group, group->base.index);
    group->entries = group->carried;
    memset(&group->carried, 0, sizeof group->carried);
}

static void apply_state(struct ledger_group *group, const struct record *record, bool sound) {
    group->term = record->term;
    group->member = record->timestamp;
    end_entries_at(group, record->index);
    struct reader in = {.rest = record->payload};
    struct id voted_for = read_id(&in);
    struct wal_base base = {.index = read_u64le(&in)};
    base.term = read_u64le(&in);
    if (!sound || in.overrun || base.index > RAFT_MAX_INDEX) {
        group->damage = WAL_LOST_STATE;
        return;
    }
    group->damage = MIN(record->kind, WAL_LOST_STATE);
    group->voted_for = voted_for;
    group->base = base;
    drop_released_entries(group);
}

/* A whole roster settles what earlier damage left open: who was removed, and who else exists. */
static void apply_roster(struct ledger *ledger, const struct record *roster) {
    uint32_t segment = place_segment(roster->place);
    ledger->lineage = roster->term;
    if (place_segment(ledger->last_hole) == segment) return;
    ledger->last_hole = 0;
    ledger->has_narrow_hole = false;
    MAP_EACH (entry, &ledger->groups) {
        const struct ledger_group *group = entry->value;
        if (place_segment(group->last_place) != segment) forget(ledger, group->replica.group);
    }
}

void ledger_apply(struct ledger *ledger, const struct record *record, bool payload_is_sound) {
    switch (record->type) {
    case RECORD_ENTRY: apply_entry(follow_chain(ledger, record), record, payload_is_sound); break;
    case RECORD_CARRIED:
        apply_carried(follow_chain(ledger, record), record, payload_is_sound);
        break;
    case RECORD_STATE: apply_state(follow_chain(ledger, record), record, payload_is_sound); break;
    case RECORD_REMOVAL: forget(ledger, record->replica.group); break;
    case RECORD_ROSTER: apply_roster(ledger, record); /* fall through */
    case RECORD_CLOCK: ledger->clock_ceiling = MAX(ledger->clock_ceiling, record->timestamp); break;
    case RECORD_SEAL: ledger_note_hole(ledger, record->place); break; /* Until the next roster. */
    case RECORD_MARK: break;
    }
}

void ledger_note_hole(struct ledger *ledger, uint64_t place) {
    ledger->last_hole = place;
}

void ledger_note_hole_before(struct ledger *ledger, const struct record *mark) {
    ledger->has_narrow_hole = true;
    MAP_EACH (entry, &ledger->groups) {
        struct ledger_group *group = entry->value;
        group->in_doubt |= mark_may_hold(mark, group->replica.group);
    }
}

void ledger_assess_damage(struct ledger *ledger) {
    MAP_EACH (entry, &ledger->groups) {
        struct ledger_group *group = entry->value;
        if (group->in_doubt || group->last_place < ledger->last_hole)
            group->damage = WAL_LOST_STATE;
        if (group->first_index != group->base.index + 1)
            group->damage = MAX(group->damage, WAL_LOST_ENTRIES);
        if (group->damage) drop_entries(group, group->base.index);
    }
}

uint64_t ledger_oldest_place(const struct ledger *ledger) {
    uint64_t oldest = UINT64_MAX;
    MAP_EACH (entry, &ledger->groups) {
        const struct ledger_group *group = entry->value;
        if (group->entries.count) oldest = MIN(oldest, group->entries.items[0].place);
    }
    return oldest;
}

size_t ledger_count_before(const struct ledger_group *group, uint64_t place) {
    size_t low = 0, high = group->entries.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (group->entries.items[middle].place < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void ledger_release(struct ledger *ledger) {
    MAP_EACH (entry, &ledger->groups)
        forget(ledger, ((struct ledger_group *)entry->value)->replica.group);
    map_release(&ledger->groups);
}
