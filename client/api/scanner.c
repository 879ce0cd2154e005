/* scanner.c: the description of a scan. */
#include "client/api/scanner.h"

#include "base/timestamp.h"
#include "client/api/condition.h"
#include "client/api/value.h"
#include "client/core/primary_key.h"

puku_scanner *puku_scanner_new(puku_table *table) {
    puku_scanner *scanner = NEW(puku_scanner, .table = table_ref(table));
    for (size_t i = 0; i < table->schema->column_count; i++) VEC_PUSH(&scanner->columns, i);
    return scanner;
}

void puku_scanner_free(puku_scanner *scanner) {
    if (!scanner) return;
    VEC_RELEASE(&scanner->columns);
    VEC_RELEASE(&scanner->predicates);
    error_free(scanner->mistake);
    arena_release(&scanner->arena);
    puku_table_close(scanner->table);
    free(scanner);
}

static void blame(puku_scanner *scanner, const char *what) {
    keep_first_error(&scanner->mistake, error_new(ERR_INVALID, "%s", what));
}

/* Which columns, and how many rows */

void puku_scanner_select(puku_scanner *scanner, const char *const *columns, size_t count) {
    keep_first_error(&scanner->mistake,
                     table_select_columns(scanner->table, columns, count, &scanner->columns));
}

void puku_scanner_set_limit(puku_scanner *scanner, uint64_t rows) {
    scanner->spec.has_limit = true;
    scanner->spec.limit = rows;
}

void puku_scanner_set_batch_bytes(puku_scanner *scanner, uint32_t bytes) {
    scanner->spec.batch_bytes = bytes;
}

/* Which rows */

/* A predicate on that column for the caller to complete, or NULL after a mistake. */
static struct predicate *add_predicate(puku_scanner *scanner, const char *column,
                                       enum predicate_kind kind) {
    size_t index;
    if (!keep_first_error(&scanner->mistake, table_find_column(scanner->table, column, &index)))
        return NULL;
    VEC_PUSH(&scanner->predicates, (struct predicate){.column = index, .kind = kind});
    return &VEC_LAST(&scanner->predicates);
}

void puku_scanner_where(puku_scanner *scanner, const char *column, puku_comparison comparison,
                        puku_value value) {
    struct predicate *predicate = add_predicate(scanner, column, PREDICATE_RANGE);
    if (!predicate) return;
    keep_first_error(&scanner->mistake,
                     condition_compare(scanner->table->schema, predicate->column, comparison, value,
                                       &scanner->arena, predicate));
}

void puku_scanner_where_in(puku_scanner *scanner, const char *column, const puku_value *values,
                           size_t count) {
    struct predicate *predicate = add_predicate(scanner, column, PREDICATE_IN);
    if (!predicate) return;
    keep_first_error(&scanner->mistake, condition_in(scanner->table->schema, predicate->column,
                                                     values, count, &scanner->arena, predicate));
}

void puku_scanner_where_null(puku_scanner *scanner, const char *column) {
    add_predicate(scanner, column, PREDICATE_IS_NULL);
}

void puku_scanner_where_not_null(puku_scanner *scanner, const char *column) {
    add_predicate(scanner, column, PREDICATE_IS_NOT_NULL);
}

static struct error *import_prefix(puku_scanner *scanner, const puku_value *values, size_t count,
                                   struct cell **out) {
    const struct schema *schema = scanner->table->schema;
    *out = ARENA_NEW(&scanner->arena, struct cell, schema->key_count);
    if (count > schema->key_count)
        return error_new(ERR_INVALID, "it has %zu values, and the table %zu key columns", count,
                         schema->key_count);
    for (size_t i = 0; i < count; i++) {
        if (values[i].kind == PUKU_VALUE_NONE)
            return error_new(ERR_INVALID, "it has no value for \"%s\"", schema->columns[i].name);
        TRY(value_import_bound(&schema->columns[i], values[i],
                               ARENA_NEW(&scanner->arena, struct value_room, 1), &(*out)[i]));
    }
    return NULL;
}

static struct error *bound_below(puku_scanner *scanner, const puku_value *values, size_t count,
                                 bool exclusive) {
    const struct schema *schema = scanner->table->schema;
    struct key_range *keys = &scanner->spec.keys;
    struct cell *cells;
    TRY(import_prefix(scanner, values, count, &cells));
    if (!exclusive)
        keys->lower = primary_key_first(schema, cells, count, &scanner->arena);
    else if (!primary_key_beyond(schema, cells, count, &scanner->arena, &keys->lower))
        *keys = key_range_none();
    return NULL;
}

static struct error *bound_above(puku_scanner *scanner, const puku_value *values, size_t count,
                                 bool inclusive) {
    const struct schema *schema = scanner->table->schema;
    struct key_range *keys = &scanner->spec.keys, below = {0};
    struct cell *cells;
    TRY(import_prefix(scanner, values, count, &cells));
    if (!inclusive)
        below.upper = primary_key_first(schema, cells, count, &scanner->arena);
    else if (!primary_key_beyond(schema, cells, count, &scanner->arena, &below.upper))
        return NULL;
    /* No key is below the empty one, though as a bound it would mean none. */
    *keys = below.upper.size ? key_range_intersect(*keys, below) : key_range_none();
    return NULL;
}

void puku_scanner_set_key_range(puku_scanner *scanner, const puku_value *lower, size_t lower_count,
                                const puku_value *upper, size_t upper_count, unsigned flags) {
    if (flags & ~(unsigned)(PUKU_LOWER_EXCLUSIVE | PUKU_UPPER_INCLUSIVE))
        blame(scanner, "a key range has unknown flags");
    scanner->spec.keys = (struct key_range){0};
    struct error *err = NULL;
    if (lower_count) err = bound_below(scanner, lower, lower_count, flags & PUKU_LOWER_EXCLUSIVE);
    if (upper_count && !err)
        err = bound_above(scanner, upper, upper_count, flags & PUKU_UPPER_INCLUSIVE);
    keep_first_error(&scanner->mistake, error_wrap(err, "bad key bound"));
}

void puku_scanner_set_part(puku_scanner *scanner, const char *part) {
    struct scan_part parsed = {0};
    if (part) keep_first_error(&scanner->mistake, part_parse(part, &scanner->arena, &parsed));
    scanner->spec.has_tablet = part != NULL;
    scanner->spec.tablet = parsed.tablet;
    scanner->part_keys = parsed.keys;
}

/* When, and in what order */

static void read_in_mode(puku_scanner *scanner, enum table_scan_mode mode, uint64_t snapshot) {
    scanner->spec.mode = mode;
    scanner->spec.snapshot = snapshot;
    scanner->spec.diff_from = 0;
    scanner->spec.settles_for_latest = false;
}

void puku_scanner_read_latest(puku_scanner *scanner) {
    read_in_mode(scanner, TABLE_SCAN_LATEST, 0);
}

void puku_scanner_read_your_writes(puku_scanner *scanner) {
    read_in_mode(scanner, TABLE_SCAN_YOUR_WRITES, 0);
}

void puku_scanner_read_snapshot(puku_scanner *scanner) {
    read_in_mode(scanner, TABLE_SCAN_SNAPSHOT_NOW, 0);
}

void puku_scanner_read_snapshot_or_latest(puku_scanner *scanner) {
    puku_scanner_read_snapshot(scanner);
    scanner->spec.settles_for_latest = true;
}

void puku_scanner_read_at(puku_scanner *scanner, puku_instant instant) {
    if (instant == 0) blame(scanner, "a snapshot's time must be between 1970 and 2112");
    read_in_mode(scanner, TABLE_SCAN_SNAPSHOT_AT, instant);
}

void puku_scanner_read_as_of(puku_scanner *scanner, int64_t time_us) {
    bool fits = time_us > 0 && (uint64_t)time_us <= timestamp_to_us(TIMESTAMP_NEVER);
    puku_scanner_read_at(scanner, fits ? timestamp_from_us((uint64_t)time_us) : 0);
}

void puku_scanner_read_changes(puku_scanner *scanner, puku_instant from, puku_instant until) {
    if (from == 0) blame(scanner, "changes must start at an instant above 0");
    if (until && until < from) blame(scanner, "changes cannot end before they start");
    read_in_mode(scanner, until ? TABLE_SCAN_SNAPSHOT_AT : TABLE_SCAN_SNAPSHOT_NOW, until);
    scanner->spec.diff_from = from;
}

void puku_scanner_set_order(puku_scanner *scanner, puku_order order) {
    if (order != PUKU_UNORDERED && order != PUKU_ORDERED_IN_TABLETS && order != PUKU_ORDERED)
        blame(scanner, "the order is unknown");
    scanner->order = order;
}

struct error *scanner_spec(const puku_scanner *scanner, struct table_scan_spec *out) {
    *out = scanner->spec;
    out->columns = scanner->columns.items;
    out->column_count = scanner->columns.count;
    out->predicates = scanner->predicates.items;
    out->predicate_count = scanner->predicates.count;
    out->keys = key_range_intersect(out->keys, scanner->part_keys);
    out->ordered = scanner->order != PUKU_UNORDERED || out->diff_from;
    out->settles_for_latest &= !out->ordered;
    if (out->ordered && out->mode != TABLE_SCAN_SNAPSHOT_AT) out->mode = TABLE_SCAN_SNAPSHOT_NOW;
    return error_wrap(error_copy(scanner->mistake), "could not scan table \"%s\"",
                      puku_table_name(scanner->table));
}
