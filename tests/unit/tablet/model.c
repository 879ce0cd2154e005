#include "tests/unit/tablet/model.h"

#include <math.h>

#include "tests/unit/test.h"

/* Those that a key may have come first. */
static const enum type types[] = {
    TYPE_INT8,      TYPE_INT16,      TYPE_INT32, TYPE_INT64,     TYPE_STRING,
    TYPE_BINARY,    TYPE_VARCHAR,    TYPE_DATE,  TYPE_TIMESTAMP, TYPE_DECIMAL32,
    TYPE_DECIMAL64, TYPE_DECIMAL128, TYPE_BOOL,  TYPE_FLOAT,     TYPE_DOUBLE,
};
enum { KEY_TYPE_COUNT = 12 };

static struct cell cell_copy(struct model *model, const void *bytes, size_t size) {
    return cell_of(arena_copy(&model->arena, slice_of(bytes, size)));
}

struct cell model_value(struct model *model, enum type type, size_t spread) {
    static const double odd_reals[] = {NAN, -0.0, 0.0, INFINITY, -INFINITY, 1e-300};
    __int128 number = (__int128)below(model, spread) - spread / 2;
    bool is_odd = chance(model, 30);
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

struct cell model_widen(struct cell cell, const struct column *column, struct cell_space *space) {
    if (cell.state != CELL_VALUE || !column->width || cell.size == column->width) return cell;
    if (column->type == TYPE_DOUBLE)
        memcpy(space, &(double){value_to_real(cell_value(cell))}, sizeof(double));
    else
        memcpy(space, &(__int128){value_to_integer(cell_value(cell))}, sizeof(__int128));
    return cell_of(slice_of(space, column->width));
}

/* Schemas */

/* Names come from a small stock, so that a dropped one soon returns. */
static const char *unused_name(struct model *model, const struct column *columns, size_t count) {
    for (size_t number = below(model, 3);; number++) {
        const char *name = arena_format(&model->arena, "c%zu", number);
        size_t i = 0;
        while (i < count && strcmp(columns[i].name, name) != 0) i++;
        if (i == count) return name;
    }
}

static struct cell random_default(struct model *model, enum type type) {
    size_t width = physical_width(type_physical(type));
    uint8_t bytes[30] = {type == TYPE_BOOL ? 1 : (uint8_t)(1 + below(model, 3))};
    return cell_copy(model, bytes, width ?: chance(model, 2) ? 3 : sizeof bytes);
}

static void add_column(struct model *model, struct column *columns, size_t *count, bool is_key) {
    struct column column = {
        .id = model->next_column_id,
        .name = unused_name(model, columns, *count),
        .type = types[below(model, is_key ? KEY_TYPE_COUNT : COUNT_OF(types))],
        .nullable = !is_key && chance(model, 2),
        .immutable = chance(model, 12),
    };
    model->next_column_id += 1 + chance(model, 3);
    if (column.type == TYPE_DECIMAL32) column.precision = 9;
    if (column.type == TYPE_DECIMAL64) column.precision = 18;
    if (column.type == TYPE_DECIMAL128) column.precision = 38;
    if (column.type == TYPE_VARCHAR) column.length = 1000;
    bool needs_default = model->schemas.count > 0 && !column.nullable;
    if (!is_key && (needs_default || chance(model, 3)))
        column.read_default = column.write_default = random_default(model, column.type);
    columns[(*count)++] = column;
}

static void set_schema(struct model *model, const struct column *columns, size_t count,
                       size_t key_count) {
    assert_ok(schema_new(columns, count, key_count, &model->definition.schema));
    VEC_PUSH(&model->schemas, model->definition.schema);
    model->definition.version += 1 + chance(model, 4);
}

static uint64_t random_history_us(struct model *model) {
    return (uint64_t[]){0, 2, 8, 1000}[below(model, 4)] * 1000000;
}

static void make_table(struct model *model) {
    struct column columns[MODEL_MAX_COLUMNS];
    size_t count = 0;
    for (size_t left = 1 + below(model, 3); left > 0; left--)
        add_column(model, columns, &count, true);
    if (chance(model, 4))
        columns[count++] = (struct column){.id = model->next_column_id++,
                                           .name = AUTO_INCREMENTING_NAME,
                                           .type = TYPE_INT64,
                                           .auto_incrementing = true};
    size_t key_count = count, all = chance(model, 10) ? MODEL_MAX_COLUMNS : count + below(model, 7);
    while (count < all) add_column(model, columns, &count, false);
    set_schema(model, columns, count, key_count);
    model->definition.history_us = random_history_us(model);
    if (chance(model, 2)) return;

    static const uint32_t first_column[] = {0}, bucket[] = {1};
    static const struct hash_dimension hash = {{first_column, 1}, 2, 7};
    model->spec.partitioning =
        (struct partitioning){.hashes = &hash, .hash_count = 1, .range = {first_column, 1}};
    model->spec.partition = (struct partition){.buckets = bucket, .bucket_count = 1};
    if (chance(model, 2)) model->spec.partition.range.upper = slice_of_text("\x81");
}

/* Takes the first from there on that has room for it. */
static void widen_some_column(struct model *model, struct column *columns, size_t count,
                              size_t first) {
    bool makes_nullable = chance(model, 4);
    for (size_t i = 0; i < count; i++) {
        size_t index = (first + i) % count;
        struct column *column = &columns[index], wider = *column;
        bool is_key = index < model->definition.schema->key_count;
        if (makes_nullable) {
            wider.nullable = !is_key;
        } else if (column->type == TYPE_VARCHAR) {
            wider.type = chance(model, 2) ? TYPE_STRING : TYPE_VARCHAR;
            wider.length = wider.type == TYPE_VARCHAR ? column->length + 1 : 0;
        } else if (is_key) {
            continue;
        } else if (column->type == TYPE_FLOAT) {
            wider.type = TYPE_DOUBLE;
        } else if (type_is_decimal(column->type)) {
            wider.precision = column->precision == 9 && chance(model, 2) ? 18 : 38;
            wider.type = type_of_decimal((unsigned)wider.precision);
        } else if (column->type < TYPE_INT64) {
            do wider.type = types[below(model, 4)];
            while (wider.type <= column->type);
        }
        if (column_widens_to(&wider, column)) continue;
        assert_ok(column_widen(column, &wider, is_key, &model->arena));
        return;
    }
}

static void alter_once(struct model *model, struct column *columns, size_t *count) {
    size_t index = below(model, *count);
    struct column *column = &columns[index];
    bool is_key = index < model->definition.schema->key_count;
    switch (below(model, 13)) {
    case 0:
    case 1:
        if (*count < MODEL_MAX_COLUMNS) add_column(model, columns, count, false);
        break;
    case 2:
    case 3:
    case 4:
        if (!is_key) memmove(column, column + 1, (--*count - index) * sizeof *column);
        break;
    case 5:
        if (!column->auto_incrementing) column->name = unused_name(model, columns, *count);
        break;
    case 6:
        if (is_key) break;
        column->write_default =
            chance(model, 3) ? (struct cell){0} : random_default(model, column->type);
        break;
    case 7: column->immutable = !column->immutable && !column->auto_incrementing; break;
    case 8: model->definition.history_us = random_history_us(model); break;
    default: widen_some_column(model, columns, *count, index); break;
    }
}

void model_alter(struct model *model) {
    const struct schema *schema = model->definition.schema;
    struct column columns[MODEL_MAX_COLUMNS];
    size_t count = schema->column_count;
    struct tablet_definition before = model->definition;
    memcpy(columns, schema->columns, count * sizeof *columns);
    for (size_t left = 1 + below(model, 3); left > 0; left--) alter_once(model, columns, &count);
    set_schema(model, columns, count, schema->key_count);
    if (model->is_ordered) model_reorder(model, schema);
    model_alter_transactions(model, &before);
}

/* Keys */

struct model_key *model_key(struct model *model, const struct cell *cells) {
    const struct schema *schema = model->definition.schema;
    struct buffer encoded CLEANUP(buffer_release) = {0}, place CLEANUP(buffer_release) = {0};
    key_encode(schema, cells, &encoded);
    struct model_key *key = map_get(&model->keys_by_encoding, buffer_slice(&encoded));
    if (key) return key;

    struct cell *copy = ARENA_NEW(&model->arena, struct cell, schema->key_count);
    memcpy(copy, cells, schema->key_count * sizeof *copy);
    partition_key_encode(&model->spec.partitioning, schema, cells, &place);
    key = ARENA_NEW(&model->arena, struct model_key, 1);
    *key = (struct model_key){
        .cells = copy,
        .arena = &model->arena,
        .encoded = arena_copy(&model->arena, buffer_slice(&encoded)),
        .in_partition = partition_contains(&model->spec.partition, buffer_slice(&place)),
    };
    map_put(&model->keys_by_encoding, key->encoded, key);
    VEC_PUSH(&model->keys, key);
    return key;
}

static void add_random_key(struct model *model, size_t spread) {
    const struct schema *schema = model->definition.schema;
    struct cell cells[MODEL_MAX_COLUMNS];
    for (size_t i = 0; i < schema->key_count; i++) {
        const struct column *column = &schema->columns[i];
        cells[i] = column->auto_incrementing
                       ? cell_copy(model, &(uint64_t){below(model, spread)}, 8)
                       : model_value(model, column->type, i + 1 < schema->key_count ? 12 : spread);
    }
    model_key(model, cells);
}

static int by_key(const void *a, const void *b) {
    return slice_compare((*(struct model_key *const *)a)->encoded,
                         (*(struct model_key *const *)b)->encoded);
}

void model_init(struct model *model, struct random *random) {
    *model = (struct model){.random = random, .definition = {.table_name = "random"}};
    make_table(model);
    size_t count = chance(model, 5) ? 5000 : 5 + below(model, 300);
    for (size_t i = 0; i < count; i++) add_random_key(model, 2 * count);
    model->key_count = model->keys.count;
    qsort(model->keys.items, model->key_count, sizeof(struct model_key *), by_key);
}

void model_release(struct model *model) {
    model_drop_transactions(model);
    VEC_EACH (key, &model->keys) VEC_RELEASE(&(*key)->versions);
    VEC_RELEASE(&model->keys);
    map_release(&model->keys_by_encoding);
    VEC_EACH (schema, &model->schemas) schema_unref(*schema);
    VEC_RELEASE(&model->schemas);
    arena_release(&model->arena);
}

bool model_row(const struct model_key *key, uint64_t snapshot, const struct schema *schema,
               struct cell *row) {
    size_t count = key->versions.count;
    while (count > 0 && key->versions.items[count - 1].timestamp >= snapshot) count--;
    if (count == 0 || !key->versions.items[count - 1].row) return false;
    struct model_version *version = &key->versions.items[count - 1];
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        int index =
            version->schema == schema ? (int)i : schema_find_id(version->schema, column->id);
        row[i] = index >= 0 ? version->row[index] : column->read_default;
        if (!row[i].state) row[i] = cell_null();
        if (index < 0 || version->schema->columns[index].width == column->width) continue;
        if (!version->widened)
            version->widened =
                ARENA_NEW(key->arena, struct cell_space, version->schema->column_count);
        row[i] = model_widen(row[i], column, &version->widened[index]);
    }
    return true;
}
