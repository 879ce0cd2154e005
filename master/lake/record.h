/* record.h: what the catalog holds of one lake table. The rest is in the lake itself.
 *
 * A record is made when a table is first found with a lake.format, and outlives that setting, and
 * the table, until the lake table has been left in order or purged. Threads: one at a time. */
#pragma once

#include "lake/state.h"

/* A map's key, so it has no padding. */
struct lake_key {
    struct id table;
    uint8_t format; /* An enum lake_format_kind. */
};

/* From malloc, in one piece. */
struct lake_record {
    struct lake_key key;
    struct id id;
    bool is_retired; /* Its table has asked for another format, or none, at some time. */
    bool purges;
    uint64_t hold_ms; /* Of history, for its sake. */
    /* The table was the same at these two timestamps, so a lake that holds the first can go on from
     * the second. Otherwise an idle table's export would fall out of its history. */
    uint64_t exported, current;
    char location[];
};

static inline struct slice lake_key_slice(const struct lake_key *key) {
    return slice_of(key, sizeof *key);
}

struct lake_record *lake_record_new(struct lake_key key, struct id id, const char *location);
struct lake_record *lake_record_copy(const struct lake_record *record);
void lake_record_encode(const struct lake_record *record, struct buffer *out);
struct lake_record *lake_record_decode(struct reader *in); /* NULL after an overrun. */

/* Changes to a map of them; catalog.h says what each does. The first two consume record, and let
 * NULL through. */
void lake_records_keep(struct map *records, struct lake_record *record, bool may_add);
void lake_records_forget(struct map *records, struct lake_record *record);
void lake_records_retire(struct map *records, struct lake_key kept); /* Its table's others. */
void lake_records_purge(struct map *records, struct id table);

uint64_t lake_records_hold_ms(const struct map *records, struct id table); /* The longest. */
