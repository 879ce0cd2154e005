/* Numbers are varints unless a size is given.
 *
 *     docket:       last id | clock (u64) | count, then each record, by id |
 *                   the id of each that has ended, those of one kind in the order of their ends
 *     record:       id | charter | state (u8) | start | begun - start | since | commit |
 *                   cause (u8) | why (sized), if there is a cause | tablets |
 *                   revision | participant* | overwrites, unless it has ended
 *     charter:      mode (u8) | outlives drops (u8) | timeout in ms | owner (sized) | label (sized)
 *     participant:  tablet id | flags (u8)
 *     overwrites:   count, then each: table id | if written (u8) | lower (sized) | upper (sized) */
#include "master/transactions/records.h"

enum { IS_WRITTEN = 1, OVERWRITES = 2, IS_LEFT_OUT = 4 };

void charter_encode(const struct charter *charter, struct buffer *out) {
    put_u8(out, (uint8_t)charter->mode);
    put_u8(out, charter->outlives_drops);
    put_varint(out, charter->timeout_ms);
    put_sized(out, slice_of_text(charter->owner));
    put_sized(out, slice_of_text(charter->label));
}

struct charter charter_decode(struct reader *in, struct arena *arena) {
    struct charter charter = {.mode = read_u8(in)};
    charter.outlives_drops = read_u8(in);
    charter.timeout_ms = (uint32_t)read_varint(in);
    charter.owner = arena_text(arena, read_sized(in));
    charter.label = arena_text(arena, read_sized(in));
    in->overrun |= charter.mode != PUKU__TRANSACTION__MODE__SNAPSHOT &&
                   charter.mode != PUKU__TRANSACTION__MODE__BLIND;
    return charter;
}

void overwrites_encode(const struct overwrite *overwrites, size_t count, struct buffer *out) {
    put_varint(out, count);
    for (size_t i = 0; i < count; i++) {
        put_id(out, overwrites[i].table);
        put_u8(out, overwrites[i].if_written);
        put_sized(out, overwrites[i].span.lower);
        put_sized(out, overwrites[i].span.upper);
    }
}

size_t overwrites_decode(struct reader *in, struct arena *arena, struct overwrite **out) {
    size_t count = read_count(in, sizeof(struct id));
    struct overwrite *overwrites = *out = ARENA_NEW(arena, struct overwrite, count);
    for (size_t i = 0; i < count; i++) {
        overwrites[i].table = read_id(in);
        overwrites[i].if_written = read_u8(in);
        overwrites[i].span.lower = read_sized(in);
        overwrites[i].span.upper = read_sized(in);
    }
    return count;
}

static void put_record(struct buffer *out, const struct transaction_record *record) {
    put_varint(out, (uint64_t)record->id);
    charter_encode(&record->charter, out);
    put_u8(out, record->state);
    put_varint(out, record->start);
    put_varint(out, record->begun - record->start);
    put_varint(out, record->since);
    put_varint(out, record->commit);
    put_u8(out, (uint8_t)record->cause);
    if (record->cause) put_sized(out, slice_of_text(record->why));
    put_varint(out, record->tablet_count);
    if (docket_has_ended(record->state)) return;
    put_varint(out, record->revision);
    MAP_EACH (entry, &record->participants) {
        const struct participant *each = entry->value;
        put_id(out, each->tablet);
        put_u8(out, (each->is_written ? IS_WRITTEN : 0) | (each->overwrites ? OVERWRITES : 0) |
                        (each->is_left_out ? IS_LEFT_OUT : 0));
    }
    overwrites_encode(record->overwrites.items, record->overwrites.count, out);
}

void docket_encode(const struct docket *docket, struct buffer *out) {
    put_varint(out, (uint64_t)docket->last_id);
    put_u64le(out, docket->clock);
    put_varint(out, map_count(&docket->all));
    MAP_EACH (entry, &docket->all) put_record(out, entry->value);
    for (size_t i = 0; i < COUNT_OF(docket->outcomes); i++)
        LIST_EACH (record, &docket->outcomes[i].records, struct transaction_record, link)
            put_varint(out, (uint64_t)record->id);
}

static void read_unfinished(struct reader *in, struct docket *docket,
                            struct transaction_record *record, struct arena *scratch) {
    record->revision = (uint32_t)read_varint(in);
    for (uint32_t left = record->tablet_count; left > 0 && !in->overrun; left--) {
        struct participant *each = record_add_participant(record, read_id(in));
        uint8_t flags = read_u8(in);
        each->is_written = flags & IS_WRITTEN;
        each->overwrites = flags & OVERWRITES;
        each->is_left_out = flags & IS_LEFT_OUT;
    }
    struct overwrite *overwrites;
    size_t count = overwrites_decode(in, scratch, &overwrites);
    for (size_t i = 0; i < count; i++) record_add_overwrite(docket, record, &overwrites[i]);
    record_shelve(docket, record);
}

/* Those that have ended are put in unshelved. */
static void read_record(struct reader *in, struct docket *docket, struct map *unshelved) {
    struct arena scratch CLEANUP(arena_release) = {0};
    int64_t id = (int64_t)read_varint(in);
    struct charter charter = charter_decode(in, &scratch);
    in->overrun |= id <= 0 || id > docket->last_id || docket_find(docket, id);
    if (in->overrun) return;
    struct transaction_record *record = record_new(id, &charter);
    record_file(docket, record);
    record->state = read_u8(in);
    record->start = read_varint(in);
    record->begun = record->start + read_varint(in);
    record->since = read_varint(in);
    record->commit = read_varint(in);
    record->cause = read_u8(in);
    if (record->cause) record->why = xformat("%s", arena_text(&scratch, read_sized(in)));
    record->tablet_count = (uint32_t)read_varint(in);
    in->overrun |= record->state < DOCKET_OPEN || record->state >= DOCKET_STATES ||
                   (unsigned)record->cause >= DOCKET_CAUSES;
    if (docket_has_ended(record->state))
        map_put(unshelved, record_key(&id), record);
    else
        read_unfinished(in, docket, record, &scratch);
}

void docket_decode(struct reader *in, struct docket *docket) {
    struct map unshelved CLEANUP(map_release) = {0};
    docket->last_id = (int64_t)read_varint(in);
    docket->clock = read_u64le(in);
    for (size_t left = read_count(in, 1); left > 0 && !in->overrun; left--)
        read_record(in, docket, &unshelved);
    while (map_count(&unshelved) && !in->overrun) {
        int64_t id = (int64_t)read_varint(in);
        struct transaction_record *record = map_remove(&unshelved, record_key(&id));
        in->overrun |= !record;
        if (record) record_shelve(docket, record);
    }
}
