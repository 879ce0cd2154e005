#include "tests/fuzz/tablet.h"

#include "storage/scanner.h"

enum { MAX_SCAN_STEPS = 64 }; /* A few bytes can rightly stand for billions of equal rows. */

void subject_start(struct subject *subject) {
    *subject = (struct subject){.sandbox = sandbox_new(), .memory = {.limit = GIB}};
    struct store_options options = {.memory = &subject->memory, .block_cache_bytes = MIB};
    subject->store = store_new(subject->sandbox.env, &options);
}

void subject_stop(struct subject *subject) {
    tablet_unref(subject->tablet);
    store_free(subject->store);
    CHECK(budget_used(&subject->memory) == 0);
    sandbox_free(&subject->sandbox);
}

void subject_create(struct subject *subject, struct schema *schema) {
    struct tablet_definition definition = {
        .version = 1, .table_name = "t", .schema = schema, .history_us = 1000000};
    require(tablet_create(subject->store, TABLET_FOLDER, &(struct tablet_spec){0}, &definition,
                          slice_of_text("note"), &subject->tablet));
}

struct schema *sample_schema(void) {
    struct cell seven = cell_of(slice_of("\7\0\0\0", 4));
    const struct column columns[] = {
        {"k", 0, .type = TYPE_INT16},
        {"name", 1, .type = TYPE_STRING},
        {"flag", 2, TYPE_BOOL, .nullable = true},
        {"count", 3, TYPE_INT32, .read_default = seven, .write_default = seven},
        {"time", 4, TYPE_TIMESTAMP, .nullable = true, .immutable = true},
        {"price", 5, TYPE_DECIMAL128, .nullable = true, .precision = 38},
        {"ratio", 6, TYPE_DOUBLE, .nullable = true},
        {"text", 7, TYPE_VARCHAR, .nullable = true, .length = 5},
    };
    struct schema *schema = NULL;
    require(schema_new(columns, COUNT_OF(columns), 2, &schema));
    return schema;
}

void sample_rows(const struct schema *schema, enum op_type type, int first, int count,
                 struct row_writer *out) {
    struct cell *row AUTO_FREE = xcalloc(schema->column_count, sizeof *row);
    size_t set = op_plain(type) == OP_DELETE ? schema->key_count : schema->column_count;
    for (int number = first; number < first + count; number++) {
        uint8_t key[16] = {(uint8_t)number}, value[16] = {(uint8_t)(number * type)};
        for (size_t i = 0; i < set; i++) {
            const struct column *column = &schema->columns[i];
            row[i] = cell_of(slice_of(i < schema->key_count ? key : value, column->width ?: 3));
            if (column->nullable && number % 3 == 0) row[i] = cell_null();
            if (column->immutable && type != OP_INSERT) row[i] = (struct cell){0};
        }
        row_writer_add(out, schema, type, row);
    }
}

bool subject_apply(struct subject *subject, const struct write_request *request) {
    struct position last = tablet_stats(subject->tablet).applied;
    struct position next = {last.index + 1, last.term, last.timestamp + 1};
    struct write_result result CLEANUP(write_result_release) = {0};
    if (!succeeds(tablet_apply(subject->tablet, next, request, &result))) return false;
    struct schema *schema CLEANUP(schema_unref_indirect) = tablet_schema(subject->tablet);
    for (size_t i = 0; i < result.error_count; i++)
        error_free(row_error_explain(schema, result.errors[i]));
    return !result.refusal;
}

struct error *subject_maintain(struct subject *subject, enum maintenance_kind kind) {
    struct maintenance *task = maintenance_begin(subject->tablet, kind);
    struct error *err = NULL;
    for (bool done = false; !done && !err;) err = maintenance_step(task, &done);
    maintenance_free(task);
    return err;
}

static struct error *scan(struct tablet *tablet, const struct scan_spec *spec, uint64_t *sum) {
    struct scanner *scanner = NULL;
    TRY(scanner_open(tablet, spec, &scanner));
    struct batch batch CLEANUP(batch_release) = {0};
    scanner_init_batch(scanner, &batch);
    struct error *err = NULL;
    bool more = true;
    *sum = 0;
    for (int step = 0; more && !err && step < MAX_SCAN_STEPS; step++) {
        batch_clear(&batch);
        err = scanner_next(scanner, &batch, 64 * KIB, &more);
        if (!err) *sum += batch_checksum(&batch) + batch.row_count;
    }
    scanner_close(scanner);
    return err;
}

struct error *subject_scan(struct subject *subject, uint64_t *sum) {
    struct schema *schema CLEANUP(schema_unref_indirect) = tablet_schema(subject->tablet);
    size_t *columns AUTO_FREE = xcalloc(schema->column_count, sizeof *columns);
    for (size_t i = 0; i < schema->column_count; i++) columns[i] = i;
    struct scan_spec spec = {.columns = columns,
                             .column_count = schema->column_count,
                             .snapshot = tablet_stats(subject->tablet).applied.timestamp + 1,
                             .limit = SCAN_NO_LIMIT};
    spec.since = spec.snapshot - MIN(spec.snapshot, 3);
    static const enum scan_kind kinds[] = {SCAN_DIFF, SCAN_ORDERED, SCAN_UNORDERED};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        spec.kind = kinds[i];
        TRY(scan(subject->tablet, &spec, sum));
    }
    return NULL;
}
