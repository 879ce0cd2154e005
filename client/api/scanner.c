/* scanner.c: the description of a scan, and a running one as an Arrow stream or a count. */
#include <errno.h>

#include "base/timestamp.h"
#include "base/vec.h"
#include "client/api/arrow.h"
#include "client/api/condition.h"
#include "client/api/handles.h"
#include "client/core/table_scan.h"

struct puku_scanner {
    puku_table *table;
    struct table_scan_spec spec; /* But for its columns and predicates. */
    VEC(size_t) columns;
    VEC(struct predicate) predicates;
    struct error *mistake;
    struct arena arena;
};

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

static struct error *select_column(puku_scanner *scanner, const char *name) {
    size_t index;
    TRY(table_find_column(scanner->table, name, &index));
    VEC_EACH (earlier, &scanner->columns)
        if (*earlier == index)
            return error_new(ERR_INVALID, "column \"%s\" is selected twice", name);
    VEC_PUSH(&scanner->columns, index);
    return NULL;
}

void puku_scanner_select(puku_scanner *scanner, const char *const *columns, size_t count) {
    scanner->columns.count = 0;
    for (size_t i = 0; i < count; i++)
        keep_first_error(&scanner->mistake, select_column(scanner, columns[i]));
}

void puku_scanner_set_limit(puku_scanner *scanner, uint64_t rows) {
    scanner->spec.has_limit = true;
    scanner->spec.limit = rows;
}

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

void puku_scanner_read_latest(puku_scanner *scanner) {
    scanner->spec.mode = TABLE_SCAN_LATEST;
}

void puku_scanner_read_snapshot(puku_scanner *scanner) {
    scanner->spec.mode = TABLE_SCAN_SNAPSHOT_NOW;
}

void puku_scanner_read_as_of(puku_scanner *scanner, int64_t time_us) {
    if (time_us <= 0 || (uint64_t)time_us > timestamp_to_us(TIMESTAMP_NEVER))
        keep_first_error(&scanner->mistake,
                         error_new(ERR_INVALID, "a snapshot's time must be between 1970 and 2112"));
    scanner->spec.mode = TABLE_SCAN_SNAPSHOT_AT;
    scanner->spec.snapshot = timestamp_from_us((uint64_t)time_us);
}

/* A running scan */

struct run {
    puku_table *table;
    struct table_scan_spec spec;
    size_t *columns;
    struct table_scan *core;
    struct reply_batch *batch; /* Fetched, and not yet handed on. */
    struct error *err;
};

static void start_next(void *arg, done_fn *done, void *waiter) {
    struct run *run = arg;
    if (!run->core) run->core = table_scan_open(run->table->core, &run->spec);
    table_scan_next(run->core, &run->batch, done, waiter);
}

/* Sets batch, or err, or neither at the end. */
static void run_fetch(struct run *run) {
    if (!run->batch && !run->err) run->err = run_on_loop(run->table->client, start_next, run);
}

static void run_drop_batch(struct run *run) {
    reply_batch_free(run->batch);
    run->batch = NULL;
}

/* Waits for the first batch, so that most failures reach the caller with their code. */
static struct run *run_start(const puku_scanner *scanner, size_t column_count) {
    struct run *run =
        NEW(struct run, .table = table_ref(scanner->table), .spec = scanner->spec,
            .columns = xmemdup(scanner->columns.items, column_count * sizeof(size_t)));
    run->spec.columns = run->columns;
    run->spec.column_count = column_count;
    run->spec.predicates = scanner->predicates.items;
    run->spec.predicate_count = scanner->predicates.count;
    run->err = error_wrap(error_copy(scanner->mistake), "could not scan table \"%s\"",
                          puku_table_name(scanner->table));
    run_fetch(run);
    return run;
}

static void start_close(void *core, done_fn *done, void *waiter) {
    table_scan_close(core, done, waiter);
}

static struct error *run_finish(struct run *run) {
    struct error *err = run->err;
    if (run->core) finish_on_loop(run->table->client, start_close, run->core);
    run_drop_batch(run);
    puku_table_close(run->table);
    free(run->columns);
    free(run);
    return err;
}

puku_error *puku_scanner_count(const puku_scanner *scanner, uint64_t *out) {
    uint64_t rows = 0;
    struct run *run = run_start(scanner, 0);
    for (; run->batch; run_fetch(run)) {
        rows += run->batch->row_count;
        run_drop_batch(run);
    }
    *out = run->err ? 0 : rows;
    return error_publish(run_finish(run));
}

static int stream_get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    struct run *run = stream->private_data;
    arrow_export_schema(run->table->schema, run->columns, run->spec.column_count, out);
    return 0;
}

static int stream_get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    struct run *run = stream->private_data;
    *out = (struct ArrowArray){0};
    run_fetch(run);
    if (run->err) return EIO;
    if (run->batch) arrow_export_batch(run->table->schema, run->columns, run->batch, out);
    run_drop_batch(run);
    return 0;
}

static const char *stream_get_last_error(struct ArrowArrayStream *stream) {
    struct run *run = stream->private_data;
    return run->err ? run->err->text : NULL;
}

static void stream_release(struct ArrowArrayStream *stream) {
    error_free(run_finish(stream->private_data));
    stream->release = NULL;
}

puku_error *puku_scanner_stream(const puku_scanner *scanner, struct ArrowArrayStream *out) {
    *out = (struct ArrowArrayStream){0};
    struct run *run = run_start(scanner, scanner->columns.count);
    if (run->err) return error_publish(run_finish(run));
    *out = (struct ArrowArrayStream){stream_get_schema, stream_get_next, stream_get_last_error,
                                     stream_release, run};
    return NULL;
}
