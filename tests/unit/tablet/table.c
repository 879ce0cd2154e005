#include "tests/unit/tablet/table.h"

static const size_t summed[] = {0, 1, 2};

struct tablet_definition table_definition(void) {
    static const struct column columns[] = {
        {.id = 0, .name = "k", .type = TYPE_INT64},
        {.id = 1, .name = "a", .type = TYPE_INT64},
        {.id = 2, .name = "b", .type = TYPE_INT64},
        {.id = 3, .name = "s", .type = TYPE_STRING, .nullable = true},
    };
    struct tablet_definition definition = {.table_name = "t",
                                           .history_us = TABLE_HISTORY_SECONDS * 1000000};
    assert_ok(schema_new(columns, COUNT_OF(columns), 1, &definition.schema));
    return definition;
}

int table_start(void **state, size_t rowset_bytes) {
    struct tablet_definition definition CLEANUP(tablet_definition_release) = table_definition();
    struct store_options options = {.block_cache_bytes = MIB, .rowset_bytes = rowset_bytes};
    *state = xmalloc(sizeof(struct rig));
    rig_start(*state, 1, options, NULL, &definition);
    return 0;
}

int table_stop(void **state) {
    rig_stop(*state);
    free(*state);
    return 0;
}

void rows_encode(const struct schema *schema, struct rows rows, struct row_writer *out) {
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t key = rows.first + i * (rows.stride ? rows.stride : 1);
        uint64_t noise = random_next(&(struct random){(uint64_t)key});
        struct cell row[4] = {cell_of(slice_of(&key, 8))};
        if (rows.type != OP_DELETE) row[1] = cell_of(slice_of(&rows.value, 8));
        if (rows.type == OP_INSERT || rows.type == OP_UPSERT) {
            row[2] = row[0];
            row[3] = cell_of(slice_of(&noise, 8));
        }
        row_writer_add(out, schema, rows.type, row);
    }
}

struct position next_position(struct tablet *tablet, uint64_t wait) {
    struct position last = tablet_stats(tablet).applied;
    return (struct position){last.index + 1, 1, last.timestamp + wait};
}

void write_rows(struct tablet *tablet, struct rows rows) {
    const struct schema *schema = schema_of(tablet);
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    rows_encode(schema, rows, &writer);
    struct write_request request = {NULL, schema, .ops = row_writer_ops(&writer),
                                    .transaction = rows.transaction};
    struct buffer sheet CLEANUP(buffer_release) = {0};
    assert_true(!rows.as_sheet || make_sheet(&request, &sheet));
    struct write_result result CLEANUP(write_result_release);
    assert_ok(tablet_apply(tablet, next_position(tablet, 1), &request, &result));
    assert_int_equal(result.succeeded[rows.type], rows.count);
}

int refusal_of(struct tablet *tablet, const struct write_request *request) {
    struct write_result result CLEANUP(write_result_release);
    struct position position = next_position(tablet, 1);
    assert_ok(tablet_apply(tablet, position, request, &result));
    assert_int_equal(tablet_stats(tablet).applied.index, position.index);
    return result.refusal ? (int)result.refusal->code : 0;
}

void join_stage(struct tablet *tablet, struct stage_terms terms) {
    assert_int_equal(stage_join(tablet, next_position(tablet, 1), &terms), STAGE_OK);
}

enum stage_answer prepare_stage(struct tablet *tablet, uint64_t transaction) {
    struct stage_status status;
    struct stage_vote vote;
    struct position position = next_position(tablet, 1);
    assert_true(stage_find(tablet, transaction, &status));
    assert_ok(stage_prepare(tablet, position, &status.terms, position.index, &vote));
    return vote.answer;
}

uint64_t commit_stage(struct tablet *tablet, uint64_t transaction) {
    assert_int_equal(prepare_stage(tablet, transaction), STAGE_OK);
    struct position position = next_position(tablet, 2);
    for (bool done = false; !done;)
        assert_ok(stage_commit(tablet, position, transaction, 0, position.timestamp - 1, &done));
    return position.timestamp - 1;
}

struct scanner *open_sums(struct tablet *tablet, uint64_t snapshot) {
    struct scan_spec spec = {.columns = summed,
                             .column_count = COUNT_OF(summed),
                             .snapshot = snapshot,
                             .limit = SCAN_NO_LIMIT};
    struct scanner *scanner;
    assert_ok(scanner_open(tablet, &spec, &scanner));
    return scanner;
}

static int64_t sum_of(const struct vector *vector) {
    uint64_t sum = 0; /* It may wrap. */
    for (size_t row = 0; row < vector->count; row++) sum += load_u64(vector->values.data + 8 * row);
    return (int64_t)sum;
}

struct error *finish_sums(struct tablet *tablet, struct scanner *scanner, struct sums *out) {
    struct batch batch CLEANUP(batch_release);
    struct schema *schema CLEANUP(schema_unref_indirect) = tablet_schema(tablet);
    batch_init(&batch, schema, summed, COUNT_OF(summed));
    struct error *err = NULL;
    for (bool more = true; more && !err;)
        err = scanner_next(scanner, &batch, batch_size(&batch) + 8 * KIB, &more);
    scanner_close(scanner);
    TRY(err);
    *out = (struct sums){(int64_t)batch.row_count, sum_of(&batch.columns[0]),
                         sum_of(&batch.columns[1]), sum_of(&batch.columns[2])};
    return NULL;
}

struct sums sums_at(struct tablet *tablet, uint64_t snapshot) {
    struct sums sums;
    assert_ok(finish_sums(tablet, open_sums(tablet, snapshot), &sums));
    return sums;
}
