/* Which tablets take part in a transaction, while ranges come and go. */
#include "master/catalog.h"
#include "master/range_text.h"
#include "master/transactions/records.h"

/* Spans */

static bool holds(struct key_range span, const struct range_record *range) {
    struct key_range common = key_range_intersect(span, range->bounds);
    return slice_equal(common.lower, range->bounds.lower) &&
           slice_equal(common.upper, range->bounds.upper);
}

/* The table's ranges that overlap a span: the index of the first, and of that after the last. */
static size_t first_range(const struct table *table, struct key_range span) {
    size_t low = 0, high = table->ranges.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        struct slice upper = table->ranges.items[middle]->bounds.upper;
        if (upper.size && slice_compare(upper, span.lower) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t end_range(const struct table *table, struct key_range span) {
    size_t end = first_range(table, span);
    while (end < table->ranges.count &&
           !key_range_is_empty(key_range_intersect(span, table->ranges.items[end]->bounds)))
        end++;
    return end;
}

/* A range that the span has only a part of, or NULL. */
static const struct range_record *range_cut_by(const struct table *table, struct key_range span) {
    size_t first = first_range(table, span), end = end_range(table, span);
    if (first == end) return NULL;
    if (!holds(span, table->ranges.items[first])) return table->ranges.items[first];
    return holds(span, table->ranges.items[end - 1]) ? NULL : table->ranges.items[end - 1];
}

/* Of a tablet that is written to. */
static bool any_covers(const struct overwrite *overwrites, size_t count,
                       const struct tablet_record *tablet) {
    for (size_t i = 0; i < count; i++)
        if (id_equal(overwrites[i].table, tablet->table->id) &&
            holds(overwrites[i].span, tablet->range))
            return true;
    return false;
}

static const struct table *table_of(const struct catalog *catalog,
                                    const struct overwrite *overwrite) {
    return map_get(&catalog->tables, id_slice(&overwrite->table));
}

/* Declaring an overwrite */

static struct error *check_span(const struct catalog *catalog, const struct overwrite *overwrite) {
    const struct table *table = table_of(catalog, overwrite);
    struct key_range span = overwrite->span;
    if (!table) return error_new(ERR_NOT_FOUND, "the table does not exist any more");
    struct arena arena CLEANUP(arena_release) = {0};
    const struct range_record *cut = range_cut_by(table, span);
    if (cut)
        return error_new(ERR_INVALID,
                         "the bounds cut through a range partition of \"%s\", %s, and only whole "
                         "ones can be overwritten",
                         table->traits.name, range_text_of(table, cut, &arena));
    if ((span.lower.size || span.upper.size) && first_range(table, span) == end_range(table, span))
        return error_new(ERR_INVALID, "table \"%s\" has no range partition within the bounds",
                         table->traits.name);
    return NULL;
}

struct error *docket_check_overwrites(const struct catalog *catalog,
                                      const struct transaction_record *record,
                                      const struct overwrite *overwrites, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += overwrite_bytes(&overwrites[i]);
    if (record->span_bytes + bytes > DOCKET_MAX_SPAN_BYTES / 16)
        return error_new(ERR_INVALID, "the transaction overwrites too many separate ranges; give "
                                      "the bounds of each run of adjacent ones");
    if (catalog->docket.span_bytes + bytes > DOCKET_MAX_SPAN_BYTES)
        return error_new(ERR_BUSY, "too many ranges are being overwritten");
    for (size_t i = 0; i < count; i++) TRY(check_span(catalog, &overwrites[i]));
    MAP_EACH (entry, &record->participants) {
        const struct participant *participant = entry->value;
        const struct tablet_record *tablet = catalog_live_tablet(catalog, participant->tablet);
        if (tablet && !participant->overwrites && any_covers(overwrites, count, tablet))
            return error_new(ERR_INVALID,
                             "the transaction has written to \"%s\" already, and an overwrite must "
                             "be declared first",
                             tablet->table->traits.name);
    }
    return NULL;
}

/* Joining */

void participants_enlist(const struct catalog *catalog, struct transaction_record *record,
                         struct id id) {
    const struct tablet_record *tablet = catalog_live_tablet(catalog, id);
    if (!tablet || map_get(&record->participants, id_slice(&id))) return;
    struct participant *participant = record_add_participant(record, id);
    participant->is_written = true;
    participant->overwrites =
        any_covers(record->overwrites.items, record->overwrites.count, tablet);
}

static bool is_written(const struct transaction_record *record, const struct range_record *range) {
    for (size_t i = 0; i < range->tablet_count; i++) {
        const struct participant *participant =
            map_get(&record->participants, id_slice(&range->tablets[i].id));
        if (participant && participant->is_written) return true;
    }
    return false;
}

static void add_range(struct transaction_record *record, const struct range_record *range) {
    for (size_t i = 0; i < range->tablet_count; i++) {
        if (map_get(&record->participants, id_slice(&range->tablets[i].id))) continue;
        record_add_participant(record, range->tablets[i].id)->overwrites = true;
        record->revision++;
    }
}

void participants_complete(const struct catalog *catalog, struct transaction_record *record) {
    VEC_EACH (overwrite, &record->overwrites) {
        const struct table *table = table_of(catalog, overwrite);
        if (!table) continue;
        size_t end = end_range(table, overwrite->span);
        for (size_t i = first_range(table, overwrite->span); i < end; i++)
            if (!overwrite->if_written || is_written(record, table->ranges.items[i]))
                add_range(record, table->ranges.items[i]);
    }
}

/* Following the catalog */

/* Why the transaction cannot commit any more, or NULL. Marks those that are left out. */
static const char *find_loss(const struct catalog *catalog, struct transaction_record *record) {
    bool minds = !record->charter.outlives_drops;
    VEC_EACH (overwrite, &record->overwrites) {
        const struct table *table = table_of(catalog, overwrite);
        if (!table && minds) return "a table that it overwrites has been dropped";
        if (table && range_cut_by(table, overwrite->span))
            return "a new range partition lies across the bounds of what it overwrites";
    }
    MAP_EACH (entry, &record->participants) {
        struct participant *participant = entry->value;
        if (participant->is_left_out || catalog_live_tablet(catalog, participant->tablet)) continue;
        if (participant->is_written && minds)
            return "a table or range partition that it wrote to has been dropped";
        participant->is_left_out = true;
        record->revision++;
    }
    return NULL;
}

void docket_review(struct catalog *catalog) {
    LIST_EACH (record, &catalog->docket.unfinished, struct transaction_record, link) {
        if (!docket_is_undecided(record->state)) continue;
        uint32_t revision = record->revision;
        const char *loss = find_loss(catalog, record);
        if (loss) {
            record_abort(catalog, record, PUKU__TRANSACTION__CAUSE__DROPPED, slice_of_text(loss));
            continue;
        }
        if (record->state == DOCKET_COMMITTING) participants_complete(catalog, record);
        if (record->revision != revision) VEC_PUSH(&catalog->docket.news, record->id);
    }
}

void docket_distrust_tablet(struct catalog *catalog, struct id tablet) {
    char *why AUTO_FREE =
        xformat("tablet %s was recovered from a minority of its replicas", id_format(tablet).text);
    LIST_EACH (record, &catalog->docket.unfinished, struct transaction_record, link)
        if (docket_is_undecided(record->state) && map_get(&record->participants, id_slice(&tablet)))
            record_abort(catalog, record, PUKU__TRANSACTION__CAUSE__REFUSED, slice_of_text(why));
}
