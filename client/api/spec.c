/* spec.c: a spec only records what it is told. Names and values are resolved when the table is
 * created, so the setters may come in any order. */
#include "client/api/spec.h"

#include "base/vec.h"
#include "client/api/value.h"
#include "client/core/catalog.h"

struct spec_hash {
    struct names columns;
    uint32_t buckets, seed;
};

struct spec_bound {
    enum op_type type;
    puku_value *values;
    size_t count;
};

struct puku_spec {
    const char *name, *comment;
    VEC(puku_column *) columns;
    size_t key_count;
    VEC(struct spec_hash) hashes;
    struct names range_columns;
    VEC(struct spec_bound) bounds;
    VEC(struct client_setting) settings;
    int replicas;
    struct error *mistake;
    struct arena arena;
};

static const char *keep_text(puku_spec *spec, const char *text) {
    return arena_text(&spec->arena, slice_of_text(text ? text : ""));
}

static struct names keep_names(puku_spec *spec, const char *const *names, size_t count) {
    struct names kept = {ARENA_NEW(&spec->arena, const char *, count), count};
    for (size_t i = 0; i < count; i++) kept.items[i] = keep_text(spec, names[i]);
    return kept;
}

static puku_value keep_value(puku_spec *spec, puku_value value) {
    if (value.kind != PUKU_VALUE_BYTES) return value;
    struct slice kept =
        arena_copy(&spec->arena, slice_of(value.as.bytes.data, value.as.bytes.size));
    return puku_bytes(kept.data, kept.size);
}

puku_spec *puku_spec_new(const char *table_name) {
    puku_spec *spec = xcalloc(1, sizeof *spec);
    spec->name = keep_text(spec, table_name);
    return spec;
}

void puku_spec_free(puku_spec *spec) {
    if (!spec) return;
    VEC_RELEASE(&spec->columns);
    VEC_RELEASE(&spec->hashes);
    VEC_RELEASE(&spec->bounds);
    VEC_RELEASE(&spec->settings);
    error_free(spec->mistake);
    arena_release(&spec->arena);
    free(spec);
}

/* Columns */

static void blame_column(const puku_column *column, const char *what) {
    keep_first_error(&column->spec->mistake,
                     error_new(ERR_INVALID, "column \"%s\" %s", column->column.name, what));
}

puku_column *puku_spec_add_column(puku_spec *spec, const char *name, puku_type type) {
    puku_column *column = ARENA_NEW(&spec->arena, puku_column, 1);
    column->spec = spec;
    column->column = (struct column){.id = (uint32_t)spec->columns.count,
                                     .name = keep_text(spec, name),
                                     .nullable = true,
                                     .comment = ""};
    if (!type_import(type, 0, &column->column.type)) blame_column(column, "has an unknown type");
    VEC_PUSH(&spec->columns, column);
    return column;
}

puku_column *puku_spec_add_key(puku_spec *spec, const char *name, puku_type type) {
    puku_column *column = puku_spec_add_column(spec, name, type);
    column->column.nullable = false;
    if (++spec->key_count != spec->columns.count)
        blame_column(column, "is part of the key, and must come before the other columns");
    return column;
}

void puku_column_set_nullable(puku_column *column, bool nullable) {
    column->column.nullable = nullable;
}

void puku_column_set_decimal(puku_column *column, int precision, int scale) {
    if (!type_is_decimal(column->column.type)) {
        blame_column(column, "is not a DECIMAL, and takes no precision");
        return;
    }
    CHECK(type_import(PUKU_DECIMAL, precision, &column->column.type));
    column->column.precision = precision;
    column->column.scale = scale;
}

void puku_column_set_length(puku_column *column, int length) {
    if (column->column.type != TYPE_VARCHAR)
        blame_column(column, "is not a VARCHAR, and takes no length");
    column->column.length = length;
}

void puku_column_set_default(puku_column *column, puku_value value) {
    column->default_value = keep_value(column->spec, value);
}

void puku_column_set_comment(puku_column *column, const char *comment) {
    column->column.comment = keep_text(column->spec, comment);
}

void puku_column_set_hint(puku_column *column, puku_hint hint, int value) {
    switch (hint) {
    case PUKU_ENCODING: column->column.encoding = value; return;
    case PUKU_COMPRESSION: column->column.compression = value; return;
    case PUKU_BLOCK_SIZE: column->column.block_size = value; return;
    }
    blame_column(column, "has an unknown hint");
}

/* Partitions and settings */

void puku_spec_add_hash(puku_spec *spec, const char *const *columns, size_t count, uint32_t buckets,
                        uint32_t seed) {
    VEC_PUSH(&spec->hashes, (struct spec_hash){keep_names(spec, columns, count), buckets, seed});
}

void puku_spec_set_range_columns(puku_spec *spec, const char *const *columns, size_t count) {
    spec->range_columns = keep_names(spec, columns, count);
}

static void add_bound(puku_spec *spec, enum op_type type, const puku_value *values, size_t count) {
    struct spec_bound bound = {type, ARENA_NEW(&spec->arena, puku_value, count), count};
    for (size_t i = 0; i < count; i++) bound.values[i] = keep_value(spec, values[i]);
    VEC_PUSH(&spec->bounds, bound);
}

void puku_spec_add_range(puku_spec *spec, const puku_value *lower, size_t lower_count,
                         const puku_value *upper, size_t upper_count, unsigned flags) {
    if (flags & ~(unsigned)(PUKU_LOWER_EXCLUSIVE | PUKU_UPPER_INCLUSIVE))
        keep_first_error(&spec->mistake, error_new(ERR_INVALID, "a range has unknown flags"));
    bool exclusive = lower_count && (flags & PUKU_LOWER_EXCLUSIVE);
    bool inclusive = upper_count && (flags & PUKU_UPPER_INCLUSIVE);
    add_bound(spec, exclusive ? OP_EXCLUSIVE_LOWER_BOUND : OP_LOWER_BOUND, lower, lower_count);
    add_bound(spec, inclusive ? OP_INCLUSIVE_UPPER_BOUND : OP_UPPER_BOUND, upper, upper_count);
}

void puku_spec_add_split(puku_spec *spec, const puku_value *values, size_t count) {
    add_bound(spec, OP_SPLIT_ROW, values, count);
}

void puku_spec_set_replicas(puku_spec *spec, int replicas) {
    if (replicas < 1)
        keep_first_error(&spec->mistake,
                         error_new(ERR_INVALID, "a table needs a replica; %d requested", replicas));
    spec->replicas = replicas;
}

void puku_spec_set_comment(puku_spec *spec, const char *comment) {
    spec->comment = keep_text(spec, comment);
}

void puku_spec_set_setting(puku_spec *spec, const char *key, const char *value) {
    struct client_setting setting = {keep_text(spec, key), keep_text(spec, value)};
    VEC_EACH (earlier, &spec->settings) {
        if (strcmp(earlier->key, setting.key) != 0) continue;
        *earlier = setting;
        return;
    }
    VEC_PUSH(&spec->settings, setting);
}

/* Planning */

static struct error *plan_schema(const puku_spec *spec, struct table_plan *plan) {
    size_t count = spec->columns.count;
    struct column *columns = ARENA_NEW(&plan->arena, struct column, count);
    for (size_t i = 0; i < count; i++) columns[i] = spec->columns.items[i]->column;
    /* A default can only be judged by a column whose type has been. */
    struct schema *bare CLEANUP(schema_unref_indirect) = NULL;
    TRY(schema_new(columns, count, spec->key_count, &bare));
    TRY(schema_check_table(bare));
    for (size_t i = 0; i < count; i++) {
        struct cell cell;
        TRY(error_wrap(value_import(&bare->columns[i], spec->columns.items[i]->default_value,
                                    ARENA_NEW(&plan->arena, struct value_room, 1), &cell),
                       "bad default"));
        if (cell.state == CELL_VALUE) columns[i].read_default = columns[i].write_default = cell;
    }
    return schema_new(columns, count, spec->key_count, &plan->definition.schema);
}

static int compare_indexes(const void *a, const void *b) {
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static struct error *plan_columns(struct table_plan *plan, struct names names, bool sorted,
                                  struct key_columns *out) {
    uint32_t *indexes = ARENA_NEW(&plan->arena, uint32_t, names.count);
    for (size_t i = 0; i < names.count; i++) {
        int index = schema_find(plan->definition.schema, slice_of_text(names.items[i]));
        if (index < 0)
            return error_new(ERR_INVALID, "there is no column \"%s\" to partition by",
                             names.items[i]);
        indexes[i] = (uint32_t)index;
    }
    if (sorted) qsort(indexes, names.count, sizeof *indexes, compare_indexes);
    *out = (struct key_columns){indexes, names.count};
    return NULL;
}

static struct error *plan_partitioning(const puku_spec *spec, struct table_plan *plan) {
    struct partitioning *partitioning = &plan->definition.partitioning;
    struct hash_dimension *hashes =
        ARENA_NEW(&plan->arena, struct hash_dimension, spec->hashes.count);
    for (size_t i = 0; i < spec->hashes.count; i++) {
        const struct spec_hash *hash = &spec->hashes.items[i];
        hashes[i] = (struct hash_dimension){.buckets = hash->buckets, .seed = hash->seed};
        TRY(plan_columns(plan, hash->columns, true, &hashes[i].columns));
    }
    *partitioning = (struct partitioning){.hashes = hashes, .hash_count = spec->hashes.count};
    TRY(plan_columns(plan, spec->range_columns, false, &partitioning->range));
    return partitioning_check(partitioning, plan->definition.schema);
}

static struct error *plan_bound(const struct spec_bound *bound, struct table_plan *plan) {
    const struct schema *schema = plan->definition.schema;
    struct key_columns range = plan->definition.partitioning.range;
    if (bound->count > range.count)
        return error_new(ERR_INVALID, "it has %zu values, and the table %zu range columns",
                         bound->count, range.count);
    struct arena scratch CLEANUP(arena_release) = {0};
    struct cell *row = ARENA_NEW(&scratch, struct cell, schema->column_count);
    for (size_t i = 0; i < bound->count; i++) {
        struct column column = schema->columns[range.indexes[i]];
        /* A bound is not stored, so it need not be text: the one just above "a" is "a\0". */
        if (column.physical == PHYS_BYTES && bound->values[i].kind == PUKU_VALUE_BYTES)
            column.type = TYPE_BINARY;
        TRY(value_import(&column, bound->values[i], ARENA_NEW(&scratch, struct value_room, 1),
                         &row[range.indexes[i]]));
    }
    row_writer_add(&plan->bounds, schema, bound->type, row);
    return NULL;
}

struct error *spec_plan(const puku_spec *spec, struct table_plan *plan) {
    TRY(error_copy(spec->mistake));
    TRY(name_check("table name", slice_of_text(spec->name)));
    plan->definition = (struct client_table_definition){.name = spec->name,
                                                        .comment = spec->comment,
                                                        .replicas = spec->replicas,
                                                        .settings = spec->settings.items,
                                                        .setting_count = spec->settings.count};
    TRY(plan_schema(spec, plan));
    TRY(plan_partitioning(spec, plan));
    for (size_t i = 0; i < spec->bounds.count; i++)
        TRY(error_wrap(plan_bound(&spec->bounds.items[i], plan), "bad range bound"));
    return NULL;
}

void table_plan_release(struct table_plan *plan) {
    schema_unref(plan->definition.schema);
    row_writer_release(&plan->bounds);
    arena_release(&plan->arena);
}

struct creating {
    struct client *core;
    const struct table_plan *plan;
};

static void start_create(void *arg, done_fn *done, void *waiter) {
    struct creating *creating = arg;
    client_create_table(creating->core, &creating->plan->definition,
                        row_writer_ops(&creating->plan->bounds), done, waiter);
}

puku_error *puku_client_create_table(puku_client *client, const puku_spec *spec) {
    struct table_plan plan CLEANUP(table_plan_release) = {0};
    struct error *err =
        error_wrap(spec_plan(spec, &plan), "could not create table \"%s\"", spec->name);
    if (!err) err = run_on_loop(client, start_create, &(struct creating){client->core, &plan});
    return error_publish(err);
}
