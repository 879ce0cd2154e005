#include "tools/migrate/rows.h"

#include "base/checksum.h"

/* Cursors */

/* A scan, and a place in it. Zero is closed. */
struct cursor {
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    struct ArrowArray batch;
    size_t row;
    bool ended;
};

static struct error *stream_failure(const struct cursor *cursor) {
    return error_seen_in_puku(puku_stream_error(&cursor->stream));
}

/* Consumes scanner. */
static struct error *cursor_open(struct cursor *cursor, puku_scanner *scanner) {
    struct error *err = error_from_puku(puku_scanner_stream(scanner, &cursor->stream));
    puku_scanner_free(scanner);
    if (!err && cursor->stream.get_schema(&cursor->stream, &cursor->schema))
        return stream_failure(cursor);
    return err;
}

static size_t rows_left(const struct cursor *cursor) {
    return (size_t)cursor->batch.length - cursor->row;
}

/* Afterwards the cursor is at a row, or has ended. */
static struct error *cursor_fill(struct cursor *cursor) {
    while (!cursor->ended && !rows_left(cursor)) {
        if (cursor->batch.release) cursor->batch.release(&cursor->batch);
        cursor->batch = (struct ArrowArray){0};
        cursor->row = 0;
        if (cursor->stream.get_next(&cursor->stream, &cursor->batch)) return stream_failure(cursor);
        cursor->ended = !cursor->batch.release;
    }
    return NULL;
}

static void cursor_close(struct cursor *cursor) {
    if (cursor->batch.release) cursor->batch.release(&cursor->batch);
    if (cursor->schema.release) cursor->schema.release(&cursor->schema);
    if (cursor->stream.release) cursor->stream.release(&cursor->stream);
}

static puku_value cursor_value(const struct cursor *cursor, size_t column) {
    return puku_batch_value(&cursor->schema, &cursor->batch, column, cursor->row);
}

/* Replaces out's contents with the first so many values of a row of the batch. */
static struct slice spell_row(const struct cursor *cursor, size_t row, size_t columns,
                              struct buffer *out) {
    out->size = 0;
    for (size_t i = 0; i < columns; i++)
        put_value(out, puku_batch_value(&cursor->schema, &cursor->batch, i, row));
    return buffer_slice(out);
}

static struct slice cursor_row(const struct cursor *cursor, struct buffer *out) {
    return spell_row(cursor, cursor->row, (size_t)cursor->schema.n_children, out);
}

static puku_scanner *tablet_scanner(const struct side *side, size_t tablet) {
    puku_scanner *scanner = puku_scanner_new(side->table);
    puku_scanner_set_part(scanner, puku_parts_get(side->parts, tablet));
    puku_scanner_set_order(scanner, PUKU_ORDERED_IN_TABLETS);
    return scanner;
}

/* Whole scans */

struct error *rows_apply_changes(const struct side *source, size_t tablet, puku_instant from,
                                 puku_instant until, puku_session *session, uint64_t *count) {
    struct cursor changes CLEANUP(cursor_close) = {0};
    puku_scanner *scanner = tablet_scanner(source, tablet);
    puku_scanner_read_changes(scanner, from, until);
    TRY(cursor_open(&changes, scanner));
    for (;; changes.row += rows_left(&changes)) {
        TRY(cursor_fill(&changes));
        if (changes.ended) return NULL;
        *count += rows_left(&changes);
        if (session)
            TRY(error_from_puku(
                puku_session_apply_changes(session, &changes.schema, &changes.batch, 0)));
    }
}

struct error *rows_digest(const struct side *side, uint64_t *digest) {
    struct cursor cursor CLEANUP(cursor_close) = {0};
    struct buffer row CLEANUP(buffer_release) = {0};
    TRY(cursor_open(&cursor, puku_scanner_new(side->table)));
    for (;; cursor.row++) {
        TRY(cursor_fill(&cursor));
        if (cursor.ended) return NULL;
        *digest += checksum(cursor_row(&cursor, &row));
    }
}

/* Comparing */

struct comparison_walk {
    struct cursor source, target;
    struct buffer source_row, target_row;
    size_t key_count;
    puku_session *session;
    bool has_immutable; /* Then a row can only be replaced by deleting it first. */
};

static puku_scanner *scanner_from(const struct side *side, size_t tablet, struct slice key) {
    puku_scanner *scanner = tablet_scanner(side, tablet);
    size_t count = key.size ? puku_table_key_count(side->table) : 0;
    puku_value *values AUTO_FREE = xcalloc(count + 1, sizeof *values);
    struct reader in = {.rest = key};
    for (size_t i = 0; i < count; i++) values[i] = read_value(&in);
    puku_scanner_set_key_range(scanner, values, count, NULL, 0, 0);
    return scanner;
}

struct error *comparison_open(const struct side *source, const struct side *target, size_t tablet,
                              puku_instant instant, struct slice from_key, puku_session *session,
                              struct comparison_walk **out) {
    struct comparison_walk *walk CLEANUP(comparison_close) =
        NEW(struct comparison_walk, .key_count = puku_table_key_count(source->table),
            .session = session);
    for (size_t i = 0; i < puku_table_column_count(target->table); i++)
        walk->has_immutable |= puku_column_is_immutable(puku_table_column(target->table, i));
    puku_scanner *scanner = scanner_from(source, tablet, from_key);
    puku_scanner_read_at(scanner, instant);
    TRY(cursor_open(&walk->source, scanner));
    TRY(cursor_open(&walk->target, scanner_from(target, tablet, from_key)));
    *out = walk;
    walk = NULL;
    return NULL;
}

void comparison_close(struct comparison_walk **walk) {
    if (!*walk) return;
    cursor_close(&(*walk)->source);
    cursor_close(&(*walk)->target);
    buffer_release(&(*walk)->source_row);
    buffer_release(&(*walk)->target_row);
    free(*walk);
}

/* A key holds only integers, decimals and bytes. */
static int compare_values(puku_value a, puku_value b) {
    if (a.kind == PUKU_VALUE_BYTES)
        return slice_compare(slice_of(a.as.bytes.data, a.as.bytes.size),
                             slice_of(b.as.bytes.data, b.as.bytes.size));
    if (a.kind != PUKU_VALUE_DECIMAL) return COMPARE(a.as.integer, b.as.integer);
    if (a.as.decimal.high != b.as.decimal.high)
        return COMPARE(a.as.decimal.high, b.as.decimal.high);
    return COMPARE(a.as.decimal.low, b.as.decimal.low);
}

/* A side that has ended comes after every key. */
static int compare_keys(const struct comparison_walk *walk) {
    int order = COMPARE(walk->source.ended, walk->target.ended);
    for (size_t i = 0; order == 0 && i < walk->key_count; i++)
        order = compare_values(cursor_value(&walk->source, i), cursor_value(&walk->target, i));
    return order;
}

/* Queues so many rows from the cursor's on. */
static struct error *queue(const struct comparison_walk *walk, puku_op op,
                           const struct cursor *cursor, size_t count) {
    if (!walk->session) return NULL;
    struct ArrowArray run = cursor->batch;
    run.offset += (int64_t)cursor->row;
    run.length = (int64_t)count;
    return error_from_puku(puku_session_apply_batch(walk->session, op, &cursor->schema, &run, 0));
}

/* Settles the lowest key that either side is at, and moves past it. Once the target has ended, that
 * goes for the rest of the batch. */
static struct error *settle_key(struct comparison_walk *walk, struct tally *tally) {
    struct cursor *source = &walk->source, *target = &walk->target;
    int order = compare_keys(walk);
    if (order < 0) {
        size_t count = target->ended ? rows_left(source) : 1;
        TRY(queue(walk, PUKU_UPSERT, source, count));
        tally->missing += count;
        tally->rows += count;
        source->row += count;
        return NULL;
    }
    struct slice found = cursor_row(target, &walk->target_row);
    tally->digest += checksum(found);
    if (order > 0) {
        TRY(queue(walk, PUKU_DELETE_IGNORE, target, 1));
        tally->extra++;
    } else if (!slice_equal(found, cursor_row(source, &walk->source_row))) {
        if (walk->has_immutable) TRY(queue(walk, PUKU_DELETE_IGNORE, target, 1));
        TRY(queue(walk, PUKU_UPSERT, source, 1));
        tally->different++;
    }
    target->row++;
    source->row += order == 0;
    tally->rows += order == 0;
    return NULL;
}

struct error *comparison_step(struct comparison_walk *walk, struct tally *tally,
                              struct buffer *last_key, bool *more) {
    struct cursor *source = &walk->source, *target = &walk->target;
    TRY(error_wrap(cursor_fill(source), "could not read the source"));
    *more = !source->ended;
    while (source->ended || rows_left(source)) {
        TRY(error_wrap(cursor_fill(target), "could not read the target"));
        if (source->ended && target->ended) return NULL;
        TRY(settle_key(walk, tally));
    }
    spell_row(source, source->row - 1, walk->key_count, last_key);
    return NULL;
}
