/* A rowset over a lake's file answers as a DiskRowSet of the same rows does. PUKU_SEEDS sets how
 * many tables are drawn. */
#include "model/widening.h"
#include "tests/unit/lake_rowset/twins.h"
#include "tests/unit/parquet/sample.h"

enum { MAX_KEY_COLUMNS = 3, QUESTIONS = 24, LAST_DEATH = 9 };

struct trial {
    struct twins twins;
    struct random random;
    struct schema *later; /* Widened, and with further columns. */
    struct arena arena;
};

static size_t below(struct trial *trial, size_t bound) {
    return random_below(&trial->random, bound);
}

/* Tables */

/* Values ascend with n. Strings may share more than a bound holds, and have NULs to escape. */
static void append_key_cell(struct vector *out, size_t n, size_t shared) {
    if (out->physical != PHYS_BYTES) {
        __int128 value = 2 * (__int128)n - 100;
        vector_append(out, cell_of(slice_of(&value, physical_width(out->physical))));
        return;
    }
    uint8_t text[100] = {0};
    memset(text, shared % 2 ? 0xff : 'k', shared);
    store_u32(text + shared, __builtin_bswap32(2 * (uint32_t)n));
    vector_append(out, cell_of(slice_of(text, n ? shared + 4 : shared)));
}

static size_t draw_key(struct trial *trial, size_t rows, struct column *columns,
                       struct vector *vectors) {
    static const struct column types[] = {
        {.type = TYPE_INT32},  {.type = TYPE_INT64}, {.type = TYPE_DECIMAL64, .precision = 12},
        {.type = TYPE_BINARY}, {.type = TYPE_DATE},  {.type = TYPE_DECIMAL128, .precision = 20},
        {.type = TYPE_BINARY}, {.type = TYPE_INT8},  {.type = TYPE_INT16},
    };
    size_t count = 1 + below(trial, MAX_KEY_COLUMNS), period = 1;
    for (size_t i = count; i-- > 0;) {
        columns[i] = types[below(trial, COUNT_OF(types) - (i ? 0 : 2))];
        columns[i].name = arena_format(&trial->arena, "k%zu", i);
        columns[i].id = 100 + (uint32_t)i;
        size_t values = i ? 1 + below(trial, columns[i].type <= TYPE_INT8 ? 100 : 3000) : rows;
        size_t shared = below(trial, 2) ? 0 : below(trial, 90);
        vector_init(&vectors[i], type_physical(columns[i].type), false);
        for (size_t row = 0; row < rows; row++)
            append_key_cell(&vectors[i], row / period % values, shared);
        period *= values;
    }
    return count;
}

static void draw_table(struct trial *trial) {
    struct twins *twins = &trial->twins;
    size_t rows = 1 + below(trial, below(trial, 4) ? 6000 : 40);
    struct column columns[MAX_KEY_COLUMNS + SAMPLE_FIELDS];
    struct vector *vectors = xcalloc(COUNT_OF(columns), sizeof *vectors);
    size_t key_count = draw_key(trial, rows, columns, vectors);
    struct sample sample;
    sample_init(&sample, &trial->random, rows);
    for (size_t i = 0; i < SAMPLE_FIELDS; i++) {
        columns[key_count + i] = sample.fields[i].column;
        vectors[key_count + i] = sample.rows.columns[i];
    }
    free(sample.rows.columns);
    twins->rows = (struct batch){vectors, key_count + SAMPLE_FIELDS, rows};
    assert_ok(schema_new(columns, twins->rows.column_count, key_count, &twins->schema));

    bool is_hudi = below(trial, 2);
    size_t group_rows =
        below(trial, 2) ? (size_t)BLOCK_ROWS << below(trial, 3) : 100 + below(trial, 3000);
    twins_write_cold(twins, &(struct parquet_options){(64 * KIB) << below(trial, 8), group_rows,
                                                      is_hudi, .delta_encodings = is_hudi});
    twins_write_local(twins);
}

static void widen(struct trial *trial, struct column *column) {
    struct column to = *column;
    to.nullable |= below(trial, 2);
    if (type_is_integer(to.type))
        to.type = to.type <= TYPE_INT16 && below(trial, 2) ? TYPE_INT32 : TYPE_INT64;
    if (to.type == TYPE_FLOAT) to.type = TYPE_DOUBLE;
    if (type_is_decimal(to.type)) {
        to.precision += (int32_t)below(trial, (size_t)(39 - to.precision));
        to.type = type_of_decimal((unsigned)to.precision);
    }
    assert_ok(column_widen(column, &to, false, &trial->arena));
}

static void alter(struct trial *trial) {
    const struct schema *schema = trial->twins.schema;
    size_t count = schema->column_count;
    struct column *columns = ARENA_NEW(&trial->arena, struct column, count + 2);
    memcpy(columns, schema->columns, count * sizeof *columns);
    for (size_t i = schema->key_count; i < count; i++)
        if (below(trial, 3) == 0) widen(trial, &columns[i]);
    columns[count] = (struct column){"empty", 200, TYPE_INT32, .nullable = true};
    columns[count + 1] = (struct column){"filled", 201, TYPE_STRING,
                                         .read_default = cell_of(slice_of_text("default"))};
    assert_ok(schema_new(columns, count + 2, schema->key_count, &trial->later));
}

static void kill_some(struct trial *trial) {
    size_t rows = trial->twins.rows.row_count;
    for (size_t row = below(trial, 2000); row < rows; row += 1 + below(trial, 900)) {
        struct death death = {.row = (uint32_t)row, .timestamp = 1 + below(trial, LAST_DEATH)};
        deaths_add(&trial->twins.local->deaths, death);
        deaths_add(&trial->twins.cold->deaths, death);
    }
}

/* Questions */

/* That of a row, or bytes near it. */
static struct slice draw_near_key(struct trial *trial, size_t row) {
    struct slice key = twins_key(&trial->twins, row);
    uint8_t *bytes = arena_zeroed(&trial->arena, key.size + 1, 1);
    copy_bytes(bytes, key.data, key.size);
    switch (below(trial, 6)) {
    case 0: return slice_of(bytes, key.size + 1);
    case 1: return slice_of(bytes, below(trial, key.size + 1));
    case 2: bytes[key.size - (key.size > 0)] ^= 1; break;
    default: break;
    }
    return slice_of(bytes, key.size);
}

static struct key_range draw_range(struct trial *trial) {
    size_t rows = trial->twins.rows.row_count, first = below(trial, rows);
    size_t last = first + below(trial, below(trial, 4) ? rows - first : 1);
    struct key_range range = {0};
    if (below(trial, 2)) range.lower = draw_near_key(trial, first);
    if (below(trial, 2)) range.upper = draw_near_key(trial, last);
    return range;
}

static struct filter draw_filter(struct trial *trial) {
    size_t index = below(trial, trial->later->column_count);
    const struct column *column = &trial->later->columns[index];
    struct rowset *local = trial->twins.local;
    struct vector cells CLEANUP(vector_release);
    vector_init(&cells, column->physical, column->nullable);
    assert_ok(local->ops->gather_range(local, column, 0, local->rows, &cells));
    struct predicate predicate = sample_predicate(&trial->random, &cells, &trial->arena);
    predicate.column = index;
    struct filter filter;
    filter_init(&filter, &predicate, column->physical);
    return filter;
}

static void compare_walks(struct trial *trial) {
    size_t columns[5];
    struct filter filters[2];
    struct walk_spec spec = {draw_range(trial), TIMESTAMP_NEVER,    .ordered = below(trial, 2),
                             trial->later,      .columns = columns, .filters = filters};
    if (below(trial, 8) == 0) {
        spec.since = 1 + below(trial, LAST_DEATH);
        spec.snapshot = spec.since + 1 + below(trial, LAST_DEATH);
    }
    for (size_t n = below(trial, COUNT_OF(columns) + 1); n > 0; n--)
        columns[spec.column_count++] = below(trial, trial->later->column_count);
    for (size_t n = below(trial, COUNT_OF(filters) + 1); n > 0; n--)
        filters[spec.filter_count++] = draw_filter(trial);

    struct harvest wanted CLEANUP(harvest_release), got CLEANUP(harvest_release);
    assert_ok(harvest_walk(trial->twins.local, &spec, NULL, &wanted));
    assert_ok(harvest_walk(trial->twins.cold, &spec, &trial->random, &got));
    assert_int_equal(got.rows.count, wanted.rows.count);
    for (size_t i = 0; i < got.rows.count; i++)
        assert_int_equal(got.rows.items[i], wanted.rows.items[i]);
    assert_vectors_equal(&got.keys, &wanted.keys);
    for (size_t i = 0; i < spec.column_count; i++)
        assert_vectors_equal(&got.cells.columns[i], &wanted.cells.columns[i]);
}

static size_t draw_rows(struct trial *trial, uint32_t *rows) {
    size_t count = 0, all = trial->twins.rows.row_count, gap = (size_t)2 << below(trial, 11);
    for (size_t row = below(trial, all); row < all && count < BLOCK_ROWS;
         row += 1 + below(trial, gap))
        rows[count++] = (uint32_t)row;
    return count;
}

static int by_bytes(const void *a, const void *b) {
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

static void compare_finds(struct trial *trial) {
    uint32_t rows[BLOCK_ROWS], wanted[BLOCK_ROWS], got[BLOCK_ROWS];
    struct slice keys[BLOCK_ROWS];
    size_t count = draw_rows(trial, rows);
    for (size_t i = 0; i < count; i++) keys[i] = draw_near_key(trial, rows[i]);
    qsort(keys, count, sizeof *keys, by_bytes);
    struct rowset *local = trial->twins.local, *cold = trial->twins.cold;
    assert_ok(local->ops->find(local, keys, count, wanted));
    assert_ok(cold->ops->find(cold, keys, count, got));
    assert_memory_equal(got, wanted, count * sizeof *got);
}

static void gather_every_way(struct rowset *rowset, const struct column *column,
                             const uint32_t *rows, size_t count, struct vector *out) {
    const struct rowset_ops *ops = rowset->ops;
    vector_init(out, column->physical, column->nullable);
    assert_ok(ops->gather(rowset, column, rows, count, out));
    assert_ok(ops->gather_range(rowset, column, rows[0], rows[count - 1] - rows[0] + 1, out));
    struct gathering *gathering = ops->prepare(rowset, rows, count, true);
    assert_ok(gathering->gather(gathering, column, out));
    gathering->free(gathering);
}

static void compare_gathers(struct trial *trial) {
    uint32_t rows[BLOCK_ROWS];
    size_t count = draw_rows(trial, rows);
    const struct schema *schema = below(trial, 2) ? trial->later : trial->twins.schema;
    const struct column *column = &schema->columns[below(trial, schema->column_count)];
    struct vector wanted CLEANUP(vector_release), got CLEANUP(vector_release);
    gather_every_way(trial->twins.local, column, rows, count, &wanted);
    gather_every_way(trial->twins.cold, column, rows, count, &got);
    assert_vectors_equal(&got, &wanted);
}

static void test_it_answers_as_a_local_file_does(void **state UNUSED) {
    const char *seeds = getenv("PUKU_SEEDS");
    for (uint64_t seed = 1; seed <= (seeds ? strtoull(seeds, NULL, 10) : 24); seed++) {
        if (seeds) print_message("seed %llu\n", (unsigned long long)seed);
        struct trial trial = {.random = {seed}};
        size_t cache_bytes = below(&trial, 4) ? 16 * MIB : 128 * KIB;
        twins_start(&trial.twins, cache_bytes);
        draw_table(&trial);
        alter(&trial);
        kill_some(&trial);
        for (size_t i = 0; i < QUESTIONS; i++) {
            compare_walks(&trial);
            compare_gathers(&trial);
            if (i % 4 == 0) compare_finds(&trial);
        }
        schema_unref(trial.later);
        arena_release(&trial.arena);
        twins_stop(&trial.twins);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_it_answers_as_a_local_file_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
