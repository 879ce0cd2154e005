#include "base/checksum.h"
#include "tests/unit/tablet/model.h"
#include "tests/unit/test.h"

static const struct model_key *any_key(struct model *model) {
    return model->keys.items[below(model, model->keys.count)];
}

static struct predicate random_predicate(struct model *model) {
    const struct schema *schema = model->definition.schema;
    struct predicate out = {.column = below(model, schema->column_count)};
    struct slice values[3];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = cell_value(out.column < schema->key_count
                                   ? any_key(model)->cells[out.column]
                                   : model_value(model, schema->columns[out.column].type, 20));
    if (chance(model, 5))
        out.kind = chance(model, 2) ? PREDICATE_IS_NULL : PREDICATE_IS_NOT_NULL;
    else if (chance(model, 4))
        assert_ok(predicate_in(schema, out.column, values, below(model, 4), &model->arena, &out));
    else
        assert_ok(predicate_compare(schema, out.column, (enum comparison)below(model, 5), values[0],
                                    &model->arena, &out));
    return out;
}

struct scan_spec model_scan(struct model *model, uint64_t snapshot) {
    const struct schema *schema = model->definition.schema;
    size_t *columns = ARENA_NEW(&model->arena, size_t, schema->column_count);
    struct predicate *predicates =
        ARENA_NEW(&model->arena, struct predicate, schema->key_count + 2);
    struct scan_spec scan = {.columns = columns, .predicates = predicates, .snapshot = snapshot};
    scan.limit = chance(model, 10) ? below(model, model->key_count) : SCAN_NO_LIMIT;
    size_t one_kept_in = (size_t[]){1, 1, 2, 1000}[below(model, 4)];
    for (size_t i = schema->column_count; i > 0; i--)
        if (chance(model, one_kept_in)) columns[scan.column_count++] = i - 1;

    const struct model_key *key = any_key(model);
    if (chance(model, 4))
        for (size_t i = 0; i < schema->key_count; i++)
            assert_ok(predicate_compare(schema, i, COMPARE_EQ, cell_value(key->cells[i]),
                                        &model->arena, &predicates[scan.predicate_count++]));
    for (size_t i = 0; i < 2; i++)
        if (chance(model, 3)) predicates[scan.predicate_count++] = random_predicate(model);
    if (chance(model, 5)) scan.keys.lower = key->encoded;
    if (chance(model, 5)) scan.keys.upper = any_key(model)->encoded;
    return scan;
}

static uint64_t hash_cell(uint64_t hash, struct cell cell) {
    return checksum_seeded(cell_value(cell), hash + cell.state);
}

static int by_number(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool row_matches(const struct schema *schema, const struct scan_spec *scan,
                        const struct cell *row) {
    for (size_t i = 0; i < scan->predicate_count; i++) {
        size_t column = scan->predicates[i].column;
        if (!predicate_matches(&scan->predicates[i], schema->columns[column].physical, row[column]))
            return false;
    }
    return true;
}

void model_check(const struct model *model, const struct schema *schema,
                 const struct scan_spec *scan, const struct batch *batch) {
    uint64_t *wanted AUTO_FREE = xcalloc(model->keys.count, sizeof *wanted);
    size_t count = 0;
    VEC_EACH (key, &model->keys) {
        struct cell row[MODEL_MAX_COLUMNS];
        if (!key_range_contains(scan->keys, (*key)->encoded) ||
            !model_row(*key, scan->snapshot, schema, row) || !row_matches(schema, scan, row))
            continue;
        for (size_t i = 0; i < scan->column_count; i++)
            wanted[count] = hash_cell(wanted[count], row[scan->columns[i]]);
        count++;
    }
    assert_int_equal(batch->row_count, MIN(count, scan->limit));

    uint64_t *got AUTO_FREE = xcalloc(batch->row_count + 1, sizeof *got);
    for (size_t i = 0; i < batch->column_count; i++) {
        assert_int_equal(batch->columns[i].count, batch->row_count);
        for (size_t row = 0; row < batch->row_count; row++)
            got[row] = hash_cell(got[row], vector_cell(&batch->columns[i], row));
    }
    qsort(wanted, count, sizeof *wanted, by_number);
    qsort(got, batch->row_count, sizeof *got, by_number);
    for (size_t row = 0, next = 0; row < batch->row_count; row++, next++) {
        while (next < count && wanted[next] < got[row]) next++;
        if (next == count || wanted[next] != got[row])
            FAIL("the scan gave a row that is not there");
    }
}
