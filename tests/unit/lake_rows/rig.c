#include "tests/unit/lake_rows/rig.h"

#include <math.h>
#include <stdio.h>

static const struct further_column further[] = {{100, TYPE_INT32, false}, {101, TYPE_INT32, false}};

static struct schema *schema_of(enum key_shape shape) {
    struct column columns[10] = {{"a", 0, TYPE_INT64, .nullable = false},
                                 {"b", 1, TYPE_STRING, .nullable = false}};
    if (shape != KEY_INTEGER) columns[0].type = shape == KEY_PAIR ? TYPE_INT16 : TYPE_BINARY;
    size_t key_count = shape == KEY_PAIR ? 2 : 1, count = key_count;
    static const enum type types[] = {TYPE_BOOL,  TYPE_INT16,  TYPE_INT32, TYPE_DECIMAL128,
                                      TYPE_FLOAT, TYPE_DOUBLE, TYPE_STRING};
    for (uint32_t i = 0; i < COUNT_OF(types); i++)
        columns[count++] =
            (struct column){type_name(types[i]), ID_BOOL + i, types[i], .nullable = true,
                            .precision = types[i] == TYPE_DECIMAL128 ? 30 : 0};
    struct schema *schema;
    assert_ok(schema_new(columns, count, key_count, &schema));
    return schema;
}

static void name_file(struct base_style *style, size_t index UNUSED, struct file_group *group) {
    struct rig *rig = CONTAINER_OF(style, struct rig, style);
    group->base.path = arena_format(&rig->outcome.arena, "data/%zu", rig->file_count++);
}

static void make_style(struct rig *rig) {
    const struct schema *schema = rig->task.schema;
    size_t count = schema->column_count + COUNT_OF(further);
    struct parquet_field *fields = ARENA_NEW(&rig->arena, struct parquet_field, count);
    for (size_t i = 0; i < schema->column_count; i++)
        fields[i] = parquet_field_of(&schema->columns[i]);
    fields[count - 2] = (struct parquet_field){100, "number", {.type = TYPE_INT32}};
    fields[count - 1] = (struct parquet_field){101, "version", {.type = TYPE_INT32}};
    rig->style = (struct base_style){fields, count, .name = name_file};
}

static struct error *count_read(void *arg, enum sim_file_call call, const char *path UNUSED) {
    ((struct rig *)arg)->reads += call == SIM_READ;
    return NULL;
}

struct rig *rig_new(int seed, enum key_shape shape) {
    struct rig *rig = NEW(struct rig, seed, sim_new((uint64_t)seed), .shape = shape);
    struct schema *schema = schema_of(shape);
    rig->random = sim_random(rig->sim);
    rig->machine = sim_add_machine(rig->sim, "server", 1);
    sim_set_disk_faults(rig->machine, count_read, rig);
    struct env *env = sim_boot(rig->machine);
    assert_ok(ledger_open(&rig->ledger, env, (struct id){{1}}, LAKE_ICEBERG, "/lake"));
    assert_ok(ledger_recover(&rig->ledger));
    assert_ok(ledger_begin(&rig->ledger, ROUND_EXPORT, 1000, 1000, "t", schema, 0));
    rig->layout = (struct row_layout){schema, further, COUNT_OF(further), true};
    rig->task = (struct lake_task){.round = rig->ledger.round,
                                   .schema = schema,
                                   .file_bytes = 64 * MIB,
                                   .memory_bytes = 64 * MIB};
    rig->workshop =
        (struct workshop){env, rig->ledger.objects, &rig->task, .outcome = &rig->outcome};
    make_style(rig);
    return rig;
}

void rig_free(struct rig *rig) {
    ledger_close(&rig->ledger);
    sim_free(rig->sim);
    schema_unref(rig->task.schema);
    task_outcome_release(&rig->outcome);
    VEC_RELEASE(&rig->workshop.begun);
    arena_release(&rig->arena);
    free(rig);
}

size_t rig_count_files(struct rig *rig, const char *prefix) {
    struct names paths;
    assert_ok(objects_list(rig->workshop.objects, "", LIST_DEEP, &rig->arena, &paths));
    size_t count = 0;
    for (size_t i = 0; i < paths.count; i++)
        count += strncmp(paths.items[i], prefix, strlen(prefix)) == 0;
    return count;
}

row_list rig_pick(struct rig *rig, int first, int end, unsigned one_in, int version) {
    row_list rows = {0};
    for (int number = first; number < end; number++)
        if (random_one_in(rig->random, one_in))
            VEC_PUSH(&rows, (struct row){number, version, false});
    return rows;
}

void rig_shuffle(struct rig *rig, row_list *rows) {
    for (size_t i = rows->count; i > 1; i--) {
        struct row *other = &rows->items[random_below(rig->random, i)], held = *other;
        *other = rows->items[i - 1];
        rows->items[i - 1] = held;
    }
}

/* Rows */

static void append_integer(struct vector *vector, __int128 value) {
    vector_append(vector, cell_of(slice_of(&value, physical_width(vector->physical))));
}

static void append_key(const struct rig *rig, int number, struct vector *columns) {
    char text[80] = {0};
    if (rig->shape == KEY_INTEGER) {
        append_integer(columns, 7 * number - 1000);
    } else if (rig->shape == KEY_PAIR) {
        append_integer(columns, number / 97 - 3);
        snprintf(text, sizeof text, "%02d", number % 97);
        vector_append(columns + 1, cell_of(slice_of_text(text)));
    } else {
        text[0] = (char)(number / 256);
        text[70] = (char)number;
        vector_append(columns, cell_of(slice_of(text, number ? 71 : 0)));
    }
}

/* Each column has another scale, and most are skewed. */
static void append_value(const struct column *column, struct random *random,
                         struct vector *vector) {
    static const double odd[] = {NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0};
    int64_t even = (int64_t)random_below(random, 20001) - 10000, cubed = even * even * even;
    double real =
        random_one_in(random, 50) ? odd[random_below(random, COUNT_OF(odd))] : (double)cubed / 1e9;
    char text[400] = "https://example/";
    size_t size = random_one_in(random, 50) ? random_below(random, sizeof text) : 20;
    for (size_t i = 16; i < 20; i++) text[i] = (char)random_below(random, 128);

    if (random_one_in(random, 30))
        vector_append(vector, cell_null());
    else if (column->id == ID_STRING)
        vector_append(vector, cell_of(slice_of(text, size)));
    else if (column->id == ID_DOUBLE)
        vector_append(vector, cell_of(slice_of(&real, sizeof real)));
    else if (column->id == ID_FLOAT)
        vector_append(vector, cell_of(slice_of(&(float){(float)real}, sizeof(float))));
    else if (column->id == ID_DECIMAL)
        append_integer(vector, (__int128)cubed * 1000000000000);
    else
        append_integer(vector, column->id == ID_BOOL ? even > 0 : even);
}

void rig_append(struct rig *rig, struct row row, struct batch *batch) {
    const struct schema *schema = rig->task.schema;
    struct random random = {(uint64_t)row.number << 32 | (uint32_t)row.version};
    append_key(rig, row.number, batch->columns);
    for (size_t i = schema->key_count; i < schema->column_count; i++)
        append_value(&schema->columns[i], &random, &batch->columns[i]);
    size_t rest = batch->column_count - schema->column_count;
    if (rest >= 2) append_integer(&batch->columns[schema->column_count], row.number);
    if (rest >= 2) append_integer(&batch->columns[schema->column_count + 1], row.version);
    if (rest % 2) append_integer(&batch->columns[batch->column_count - 1], row.is_deleted);
    batch->row_count++;
}

struct slice rig_key(struct rig *rig, int number) {
    struct batch batch CLEANUP(batch_release);
    struct buffer key CLEANUP(buffer_release) = {0};
    row_layout_init_batch(&rig->layout, &batch);
    append_key(rig, number, batch.columns);
    row_key(rig->task.schema, &batch, 0, &key);
    return arena_copy(&rig->arena, buffer_slice(&key));
}

/* Sources */

struct listed {
    struct row_input input;
    struct rig *rig;
    row_list rows;
    size_t next;
    bool has_begun, has_ended;
};

static struct error *listed_next(struct row_source *source, struct batch *batch, bool *more) {
    struct listed *self = CONTAINER_OF(source, struct listed, input.source);
    struct rig *rig = self->rig;
    assert_false(self->has_ended);
    assert_int_equal(batch->row_count, 0);
    rig->open_inputs += !self->has_begun;
    rig->most_open = MAX(rig->most_open, rig->open_inputs);
    self->has_begun = true;
    *more = self->next < self->rows.count;
    for (size_t left = random_below(rig->random, 40); left && self->next < self->rows.count; left--)
        rig_append(rig, self->rows.items[self->next++], batch);
    if (self->next == self->rows.count && random_one_in(rig->random, 2)) *more = false;
    self->has_ended = !*more;
    rig->open_inputs -= self->has_ended;
    return NULL;
}

static void listed_free(struct row_input *input) {
    struct listed *self = CONTAINER_OF(input, struct listed, input);
    VEC_RELEASE(&self->rows);
    free(self);
}

struct row_input *rig_input(struct rig *rig, const row_list *rows) {
    struct listed *self = NEW(struct listed, {{listed_next}, .free = listed_free}, .rig = rig);
    VEC_EACH (row, rows) VEC_PUSH(&self->rows, *row);
    return &self->input;
}

row_list rig_drain(struct rig *rig, struct row_source *source) {
    struct batch got CLEANUP(batch_release), wanted CLEANUP(batch_release);
    row_layout_init_batch(&rig->layout, &got);
    row_layout_init_batch(&rig->layout, &wanted);
    const struct vector *numbers = &got.columns[rig->task.schema->column_count];
    row_list rows = {0};
    for (bool more = true; more; batch_clear(&got), batch_clear(&wanted)) {
        assert_ok(source->next(source, &got, &more));
        for (size_t i = 0; i < got.row_count; i++) {
            VEC_PUSH(&rows, (struct row){(int32_t)load_u32(numbers[0].values.data + 4 * i),
                                         (int32_t)load_u32(numbers[1].values.data + 4 * i), false});
            rig_append(rig, VEC_LAST(&rows), &wanted);
        }
        for (size_t i = 0; i < got.column_count; i++) {
            const struct vector *a = &got.columns[i], *b = &wanted.columns[i];
            if (a->count != b->count ||
                !slice_equal(buffer_slice(&a->values), buffer_slice(&b->values)) ||
                !slice_equal(buffer_slice(&a->bytes), buffer_slice(&b->bytes)) ||
                !slice_equal(buffer_slice(&a->valid), buffer_slice(&b->valid)))
                FAIL("seed %d: column %zu is not as it was written", rig->seed, i);
        }
    }
    return rows;
}

struct file_group rig_write(struct rig *rig, const row_list *rows, uint64_t order) {
    rig->style.order = order;
    rig->style.is_one_file = true;
    struct row_input *input = rig_input(rig, rows);
    struct base_writer *writer = base_writer_new(&rig->workshop, &rig->layout, &rig->style);
    size_t before = rig->outcome.written.count;
    assert_ok(base_writer_drain(writer, &input->source));
    assert_ok(base_writer_finish(writer));
    assert_int_equal(rig->outcome.written.count, before + 1);
    base_writer_free(writer);
    input->free(input);
    return rig->outcome.written.items[before];
}

void rig_assert_equal(const struct rig *rig, const row_list *got, const row_list *wanted) {
    for (size_t i = 0; i < MIN(got->count, wanted->count); i++) {
        struct row a = got->items[i], b = wanted->items[i];
        if (a.number != b.number || a.version != b.version)
            FAIL("seed %d: row %zu is %d.%d, not %d.%d", rig->seed, i, a.number, a.version,
                 b.number, b.version);
    }
    if (got->count != wanted->count)
        FAIL("seed %d: %zu rows, not %zu", rig->seed, got->count, wanted->count);
}
