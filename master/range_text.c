#include "master/range_text.h"

#include "model/text/value.h"

enum { MAX_SHOWN_BYTES = 256 }; /* Of a value. */

static void put_bound(struct buffer *out, const struct table *table, struct slice key) {
    const struct schema *schema = table->traits.schema;
    struct key_columns columns = table->partitioning.range;
    struct arena arena CLEANUP(arena_release) = {0};
    struct cell *row = ARENA_NEW(&arena, struct cell, schema->key_count);
    struct error *err AUTO_FREE =
        key.size ? key_decode_columns(schema, columns, key, &arena, row) : NULL;
    if (!key.size) buffer_format(out, "unbounded");
    for (size_t i = 0; key.size && !err && i < columns.count; i++) {
        struct cell cell = row[columns.indexes[i]];
        buffer_format(out, "%s", i ? "," : "");
        if (cell.state == CELL_VALUE)
            value_format(&schema->columns[columns.indexes[i]],
                         slice_of(cell.data, MIN(cell.size, MAX_SHOWN_BYTES)), out);
    }
}

char *range_text_of(const struct table *table, const struct range_record *range,
                    struct arena *arena) {
    struct buffer out CLEANUP(buffer_release) = {0};
    buffer_format(&out, "[");
    put_bound(&out, table, range->bounds.lower);
    buffer_format(&out, ", ");
    put_bound(&out, table, range->bounds.upper);
    buffer_format(&out, ")");
    return arena_text(arena, buffer_slice(&out));
}

char *range_text_of_key(const struct table *table, struct slice key, struct arena *arena) {
    struct buffer out CLEANUP(buffer_release) = {0};
    put_bound(&out, table, key);
    return arena_text(arena, buffer_slice(&out));
}
