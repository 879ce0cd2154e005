#include "tests/unit/tablet/model.h"

#include <math.h>

#include "base/checksum.h"
#include "tests/unit/test.h"

/* Those that a key may have come first. */
static const enum type types[] = {
    TYPE_INT8,      TYPE_INT16,      TYPE_INT32, TYPE_INT64,     TYPE_STRING,
    TYPE_BINARY,    TYPE_VARCHAR,    TYPE_DATE,  TYPE_TIMESTAMP, TYPE_DECIMAL32,
    TYPE_DECIMAL64, TYPE_DECIMAL128, TYPE_BOOL,  TYPE_FLOAT,     TYPE_DOUBLE,
};
enum { KEY_TYPE_COUNT = 12 };

static size_t below(struct model *model, size_t bound) {
    return random_below(model->random, bound);
}

static bool one_in(struct model *model, size_t n) {
    return random_one_in(model->random, n);
}

static struct cell cell_copy(struct model *model, const void *bytes, size_t size) {
    return cell_of(arena_copy(&model->arena, slice_of(bytes, size)));
}

/* One of about spread values, or now and then one at the edge of its type. */
static struct cell random_value(struct model *model, enum type type, size_t spread) {
    static const double odd_reals[] = {NAN, -0.0, 0.0, INFINITY, -INFINITY, 1e-300};
    __int128 number = (__int128)below(model, spread) - spread / 2;
    bool is_odd = one_in(model, 30);
    size_t width = physical_width(type_physical(type));
    if (type == TYPE_BOOL) return cell_copy(model, &(uint8_t){number & 1}, 1);
    if (type == TYPE_FLOAT || type == TYPE_DOUBLE) {
        double real = is_odd ? odd_reals[below(model, COUNT_OF(odd_reals))] : (double)number / 4;
        return width == 8 ? cell_copy(model, &real, 8) : cell_copy(model, &(float){(float)real}, 4);
    }
    if (width) {
        unsigned __int128 lowest = (unsigned __int128)1 << (8 * width - 1);
        if (is_odd) number = (__int128)(lowest - below(model, 2));
        return cell_copy(model, &number, width);
    }
    uint8_t text[300] = "a prefix!";
    size_t size = is_odd ? below(model, sizeof text) : 9 * (number & 1);
    if (!is_odd)
        for (size_t rest = below(model, spread); rest > 0; rest /= 4) text[size++] = rest % 4;
    return cell_copy(model, text, size);
}

static struct column random_column(struct model *model, size_t index, bool is_key) {
    struct column column = {
        .id = (uint32_t)(index + index / 3),
        .name = arena_format(&model->arena, "c%zu", index),
        .type = types[below(model, is_key ? KEY_TYPE_COUNT : COUNT_OF(types))],
        .nullable = !is_key && one_in(model, 2),
    };
    if (column.type == TYPE_DECIMAL32) column.precision = 9;
    if (column.type == TYPE_DECIMAL64) column.precision = 18;
    if (column.type == TYPE_DECIMAL128) column.precision = 38;
    if (column.type == TYPE_VARCHAR) column.length = 1000;
    if (!is_key && one_in(model, 3)) {
        size_t width = physical_width(type_physical(column.type));
        column.write_default = cell_copy(model, (uint8_t[16]){1}, width ? width : 3);
    }
    return column;
}

static void make_spec(struct model *model) {
    struct column columns[MODEL_MAX_COLUMNS];
    size_t key_count = 1 + below(model, 3);
    size_t count = one_in(model, 10) ? MODEL_MAX_COLUMNS : key_count + below(model, 7);
    for (size_t i = 0; i < count; i++) columns[i] = random_column(model, i, i < key_count);
    assert_ok(schema_new(columns, count, key_count, &model->definition.schema));
    if (one_in(model, 2)) return;

    static const uint32_t first_column[] = {0}, bucket[] = {1};
    static const struct hash_dimension hash = {{first_column, 1}, 2, 7};
    model->spec.partitioning = (struct partitioning){&hash, 1, .range = {first_column, 1}};
    model->spec.partition = (struct partition){.buckets = bucket, .bucket_count = 1};
    if (one_in(model, 2)) model->spec.partition.range.upper = slice_of_text("\x81");
}

static int by_key(const void *a, const void *b) {
    return slice_compare(((const struct model_key *)a)->encoded,
                         ((const struct model_key *)b)->encoded);
}

static struct model_key random_key(struct model *model, size_t spread) {
    const struct tablet_spec *spec = &model->spec;
    struct cell *cells =
        ARENA_NEW(&model->arena, struct cell, model->definition.schema->column_count);
    for (size_t i = 0; i < model->definition.schema->key_count; i++)
        cells[i] = random_value(model, model->definition.schema->columns[i].type,
                                i + 1 < model->definition.schema->key_count ? 12 : spread);
    struct buffer key CLEANUP(buffer_release) = {0}, place CLEANUP(buffer_release) = {0};
    key_encode(model->definition.schema, cells, &key);
    partition_key_encode(&spec->partitioning, model->definition.schema, cells, &place);
    return (struct model_key){
        .cells = cells,
        .encoded = arena_copy(&model->arena, buffer_slice(&key)),
        .in_partition = partition_contains(&spec->partition, buffer_slice(&place)),
    };
}

void model_init(struct model *model, struct random *random) {
    *model = (struct model){.random = random, .definition = {.table_name = "random"}};
    make_spec(model);
    size_t count = one_in(model, 5) ? 5000 : 5 + below(model, 300);
    model->keys = ARENA_NEW(&model->arena, struct model_key, count);
    for (size_t i = 0; i < count; i++) model->keys[i] = random_key(model, 2 * count);
    qsort(model->keys, count, sizeof *model->keys, by_key);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || by_key(&model->keys[i], &model->keys[model->key_count - 1]) != 0)
            model->keys[model->key_count++] = model->keys[i];
}

void model_release(struct model *model) {
    for (size_t i = 0; i < model->key_count; i++) VEC_RELEASE(&model->keys[i].versions);
    schema_unref(model->definition.schema);
    arena_release(&model->arena);
}

const struct cell *model_row(const struct model_key *key, uint64_t snapshot) {
    for (size_t i = key->versions.count; i > 0; i--)
        if (key->versions.items[i - 1].timestamp < snapshot) return key->versions.items[i - 1].row;
    return NULL;
}

/* Writes */

static void random_row(struct model *model, const struct model_key *key, enum op_type type,
                       struct cell *row) {
    const struct schema *schema = model->definition.schema;
    const struct cell *current = model_row(key, UINT64_MAX);
    bool sets_all = one_in(model, 3), repeats = current && one_in(model, 4);
    memcpy(row, key->cells, schema->column_count * sizeof *row);
    for (size_t i = schema->key_count; i < schema->column_count && type != OP_DELETE; i++) {
        const struct column *column = &schema->columns[i];
        bool is_needed = type != OP_UPDATE && !column->nullable && !column->write_default.state;
        if (!sets_all && !is_needed && !one_in(model, 3)) continue;
        if (repeats && !one_in(model, 8))
            row[i] = current[i];
        else if (column->nullable && one_in(model, 4))
            row[i] = cell_null();
        else
            row[i] = random_value(model, column->type, 20);
    }
    if (one_in(model, 200)) row[schema->key_count - 1] = (struct cell){0};
}

static enum row_fault apply_row(struct model *model, struct model_key *key, enum op_type type,
                                const struct cell *row, uint64_t timestamp) {
    const struct schema *schema = model->definition.schema;
    const struct cell *old = model_row(key, UINT64_MAX);
    if (!key->in_partition) return ROW_WRONG_PARTITION;
    if (old && type == OP_INSERT) return ROW_DUPLICATE;
    if (!old && (type == OP_UPDATE || type == OP_DELETE)) return ROW_NOT_FOUND;
    struct cell *next = ARENA_NEW(&model->arena, struct cell, schema->column_count);
    for (size_t i = 0; i < schema->column_count; i++) {
        next[i] = row[i].state ? row[i] : old ? old[i] : schema->columns[i].write_default;
        if (!next[i].state) next[i] = cell_null();
    }
    VEC_PUSH(&key->versions, (struct model_version){timestamp, type == OP_DELETE ? NULL : next});
    return ROW_OK;
}

void model_write(struct model *model, uint64_t timestamp, struct row_writer *out,
                 struct write_result *result) {
    static const enum op_type ops[] = {
        OP_INSERT, OP_INSERT_IGNORE, OP_UPSERT, OP_UPSERT,        OP_UPSERT_IGNORE,
        OP_UPDATE, OP_UPDATE_IGNORE, OP_UPDATE, OP_DELETE_IGNORE, OP_DELETE,
    };
    size_t count = below(model, one_in(model, 6) ? model->key_count : 30);
    size_t first = below(model, model->key_count), window = 1 + below(model, 2 * count + 1);
    if (one_in(model, 2)) window = model->key_count;
    bool in_order = one_in(model, 4);
    *result = (struct write_result){.timestamp = timestamp};
    result->errors = ARENA_NEW(&model->arena, struct row_error, count);

    for (uint32_t i = 0; i < count; i++) {
        struct model_key *key =
            &model->keys[(first + (in_order ? i : below(model, window))) % model->key_count];
        enum op_type type = ops[below(model, COUNT_OF(ops))], plain = op_plain(type);
        struct cell row[MODEL_MAX_COLUMNS];
        random_row(model, key, plain, row);
        row_writer_add(out, model->definition.schema, type, row);

        struct row_error error = row_check(model->definition.schema, type, row);
        if (!error.fault) error.fault = (uint16_t)apply_row(model, key, plain, row, timestamp);
        error.row = i;
        if (!error.fault)
            result->succeeded[type]++;
        else if (type != plain && (error.fault == ROW_DUPLICATE || error.fault == ROW_NOT_FOUND))
            result->ignored[type]++;
        else
            result->errors[result->error_count++] = error;
    }
}

/* Scans */

static struct predicate random_predicate(struct model *model) {
    const struct schema *schema = model->definition.schema;
    struct predicate out = {.column = below(model, schema->column_count)};
    struct slice values[3];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = cell_value(out.column < schema->key_count
                                   ? model->keys[below(model, model->key_count)].cells[out.column]
                                   : random_value(model, schema->columns[out.column].type, 20));
    if (one_in(model, 5))
        out.kind = one_in(model, 2) ? PREDICATE_IS_NULL : PREDICATE_IS_NOT_NULL;
    else if (one_in(model, 4))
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
    scan.limit = one_in(model, 10) ? below(model, model->key_count) : SCAN_NO_LIMIT;
    size_t one_kept_in = (size_t[]){1, 1, 2, 1000}[below(model, 4)];
    for (size_t i = schema->column_count; i > 0; i--)
        if (one_in(model, one_kept_in)) columns[scan.column_count++] = i - 1;

    const struct model_key *key = &model->keys[below(model, model->key_count)];
    if (one_in(model, 4))
        for (size_t i = 0; i < schema->key_count; i++)
            assert_ok(predicate_compare(schema, i, COMPARE_EQ, cell_value(key->cells[i]),
                                        &model->arena, &predicates[scan.predicate_count++]));
    for (size_t i = 0; i < 2; i++)
        if (one_in(model, 3)) predicates[scan.predicate_count++] = random_predicate(model);
    if (one_in(model, 5)) scan.keys.lower = key->encoded;
    if (one_in(model, 5)) scan.keys.upper = model->keys[below(model, model->key_count)].encoded;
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

void model_check(const struct model *model, const struct scan_spec *scan,
                 const struct batch *batch) {
    uint64_t *wanted AUTO_FREE = xcalloc(model->key_count, sizeof *wanted);
    size_t count = 0;
    for (const struct model_key *key = model->keys; key < model->keys + model->key_count; key++) {
        const struct cell *row = model_row(key, scan->snapshot);
        if (!row || !key_range_contains(scan->keys, key->encoded) ||
            !row_matches(model->definition.schema, scan, row))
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
