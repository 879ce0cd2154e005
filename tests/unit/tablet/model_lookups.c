#include "tests/unit/tablet/model.h"
#include "tests/unit/test.h"

struct lookup_spec model_lookup(struct model *model) {
    const struct schema *schema = model->definition.schema;
    size_t *columns = ARENA_NEW(&model->arena, size_t, schema->column_count);
    struct slice *keys = ARENA_NEW(&model->arena, struct slice, model->key_count + 1);
    struct lookup_spec lookup = {schema, columns, .keys = keys};
    lookup.max_bytes = chance(model, 4) ? below(model, 2000) : 8 * MIB;
    size_t one_kept_in = (size_t[]){1, 2, 1000}[below(model, 3)];
    for (size_t i = schema->column_count; i > 0; i--)
        if (chance(model, one_kept_in)) columns[lookup.column_count++] = i - 1;

    size_t stride = (size_t[]){1, 10, 1000}[below(model, 3)];
    for (size_t i = below(model, model->key_count); i < model->key_count;
         i += 1 + below(model, stride)) {
        struct slice key = model->keys.items[i]->encoded;
        if (lookup.key_count == 0 && key.size && chance(model, 4)) /* Most likely no key at all. */
            keys[lookup.key_count++] = slice_of(key.data, below(model, key.size));
        keys[lookup.key_count++] = key;
    }
    return lookup;
}

void model_check_lookup(const struct model *model, const struct lookup_spec *lookup,
                        uint64_t snapshot, const struct batch *rows, const uint8_t *found) {
    size_t count = 0, string_bytes = 0;
    for (size_t i = 0; i < lookup->key_count; i++) {
        const struct model_key *key = map_get(&model->keys_by_encoding, lookup->keys[i]);
        struct cell row[MODEL_MAX_COLUMNS];
        bool exists = key && model_row(key, snapshot, lookup->schema, row);
        assert_int_equal(bitmap_get(found, i), exists);
        if (!exists) continue;
        assert_true(count < rows->row_count);
        for (size_t j = 0; j < lookup->column_count; j++)
            assert_true(cell_equal(vector_cell(&rows->columns[j], count), row[lookup->columns[j]]));
        count++;
    }
    assert_int_equal(rows->row_count, count);
    for (size_t j = 0; j < lookup->column_count; j++) {
        assert_int_equal(rows->columns[j].count, count);
        string_bytes += rows->columns[j].bytes.size;
    }
    assert_true(count <= 1 || string_bytes <= lookup->max_bytes);
}
