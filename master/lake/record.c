/*     lake:  table id | format (u8) | id | location | flags (u8) | hold | exported | current */
#include "master/lake/record.h"

enum { PURGES = 1, IS_RETIRED = 2 };

static struct lake_record *record_at(struct lake_key key, struct id id, struct slice location) {
    struct lake_record *record = xcalloc(1, sizeof *record + location.size + 1);
    record->key = key;
    record->id = id;
    copy_bytes(record->location, location.data, location.size);
    return record;
}

struct lake_record *lake_record_new(struct lake_key key, struct id id, const char *location) {
    return record_at(key, id, slice_of_text(location));
}

struct lake_record *lake_record_copy(const struct lake_record *record) {
    return xmemdup(record, sizeof *record + strlen(record->location) + 1);
}

void lake_record_encode(const struct lake_record *record, struct buffer *out) {
    put_id(out, record->key.table);
    put_u8(out, record->key.format);
    put_id(out, record->id);
    put_sized(out, slice_of_text(record->location));
    put_u8(out, (record->purges ? PURGES : 0) | (record->is_retired ? IS_RETIRED : 0));
    put_varint(out, record->hold_ms);
    put_varint(out, record->exported);
    put_varint(out, record->current);
}

struct lake_record *lake_record_decode(struct reader *in) {
    struct lake_key key = {.table = read_id(in)};
    key.format = read_u8(in);
    struct id id = read_id(in);
    struct lake_record *record = record_at(key, id, read_sized(in));
    uint8_t flags = read_u8(in);
    record->purges = flags & PURGES;
    record->is_retired = flags & IS_RETIRED;
    record->hold_ms = read_varint(in);
    record->exported = read_varint(in);
    record->current = read_varint(in);
    in->overrun |= key.format == 0 || key.format > LAKE_LAST_FORMAT;
    if (!in->overrun) return record;
    free(record);
    return NULL;
}

void lake_records_keep(struct map *records, struct lake_record *record, bool may_add) {
    if (!record) return;
    const struct lake_record *old = map_get(records, lake_key_slice(&record->key));
    record->purges |= old && old->purges;
    record->is_retired |= old && old->is_retired;
    bool applies = old ? id_equal(old->id, record->id) : may_add;
    free(applies ? map_put(records, lake_key_slice(&record->key), record) : record);
}

void lake_records_forget(struct map *records, struct lake_record *record) {
    if (!record) return;
    const struct lake_record *old = map_get(records, lake_key_slice(&record->key));
    if (old && id_equal(old->id, record->id))
        free(map_remove(records, lake_key_slice(&record->key)));
    free(record);
}

void lake_records_retire(struct map *records, struct lake_key kept) {
    for (struct lake_key key = {kept.table, 1}; key.format <= LAKE_LAST_FORMAT; key.format++) {
        struct lake_record *record = map_get(records, lake_key_slice(&key));
        if (record && key.format != kept.format) record->is_retired = true;
    }
}

void lake_records_purge(struct map *records, struct id table) {
    for (struct lake_key key = {table, 1}; key.format <= LAKE_LAST_FORMAT; key.format++) {
        struct lake_record *record = map_get(records, lake_key_slice(&key));
        if (record) record->purges = true;
    }
}

uint64_t lake_records_hold_ms(const struct map *records, struct id table) {
    uint64_t hold_ms = 0;
    for (struct lake_key key = {table, 1}; key.format <= LAKE_LAST_FORMAT; key.format++) {
        const struct lake_record *record = map_get(records, lake_key_slice(&key));
        if (record) hold_ms = MAX(hold_ms, record->hold_ms);
    }
    return hold_ms;
}
