/* A table's definition as JSON. Values are text, as `puku scan` prints them, since JSON's numbers
 * are too short for some. */
#include "master/pages/internal.h"
#include "model/text/value.h"

enum { MAX_SHOWN_BYTES = 256 }; /* Of a default or a bound, which may be far longer. */

static json_t *json_of_value(const struct column *column, struct cell cell) {
    if (cell.state != CELL_VALUE) return json_null();
    struct buffer text CLEANUP(buffer_release) = {0};
    value_format(column, slice_of(cell.data, MIN(cell.size, MAX_SHOWN_BYTES)), &text);
    if (cell.size > MAX_SHOWN_BYTES) buffer_format(&text, "...");
    return json_of_slice(buffer_slice(&text));
}

static json_t *json_of_bound(const struct table *table, struct slice key) {
    const struct schema *schema = table->traits.schema;
    struct key_columns columns = table->partitioning.range;
    if (key.size == 0) return json_null();
    struct arena arena CLEANUP(arena_release) = {0};
    struct cell *row = ARENA_NEW(&arena, struct cell, schema->key_count);
    struct error *err AUTO_FREE = key_decode_columns(schema, columns, key, &arena, row);
    json_t *values = json_array();
    for (size_t i = 0; !err && i < columns.count; i++) {
        uint32_t index = columns.indexes[i];
        json_push(values, json_of_value(&schema->columns[index], row[index]));
    }
    return values;
}

json_t *json_of_range(const struct table *table, struct key_range range) {
    return JSON_OF({"lower", json_of_bound(table, range.lower)},
                   {"upper", json_of_bound(table, range.upper)});
}

static json_t *json_of_names(const struct schema *schema, struct key_columns columns) {
    json_t *names = json_array();
    for (size_t i = 0; i < columns.count; i++)
        json_push(names, json_of_text(schema->columns[columns.indexes[i]].name));
    return names;
}

static json_t *json_of_column(const struct column *column, bool is_key) {
    return JSON_OF({"name", json_of_text(column->name)},
                   {"type", json_of_text(column_type_format(column).text)},
                   {"is_key", json_boolean(is_key)},
                   {"is_nullable", json_boolean(column->nullable)},
                   {"is_immutable", json_boolean(column->immutable)},
                   {"is_auto_incrementing", json_boolean(column->auto_incrementing)},
                   {"default", json_of_value(column, column->write_default)},
                   {"comment", json_of_text(column->comment)});
}

void put_definition(json_t *out, const struct table *table) {
    const struct traits *traits = &table->traits;
    const struct schema *schema = traits->schema;
    const struct partitioning *partitioning = &table->partitioning;
    json_t *columns = json_array(), *hashes = json_array(), *settings = json_array();
    for (size_t i = 0; i < schema->column_count; i++)
        json_push(columns, json_of_column(&schema->columns[i], i < schema->key_count));
    for (size_t i = 0; i < partitioning->hash_count; i++)
        json_push(hashes,
                  JSON_OF({"columns", json_of_names(schema, partitioning->hashes[i].columns)},
                          {"buckets", json_of_count(partitioning->hashes[i].buckets)}));
    for (size_t i = 0; i < traits->settings.count; i++)
        json_push(settings, JSON_OF({"key", json_of_text(traits->settings.items[i].key)},
                                    {"value", json_of_text(traits->settings.items[i].value)}));
    JSON_ADD(out, {"owner", json_of_text(traits->owner)}, {"columns", columns}, {"hashes", hashes},
             {"range_columns", json_of_names(schema, partitioning->range)},
             {"ranges", json_of_count(table->ranges.count)}, {"settings", settings},
             {"history_ms", json_of_count(settings_history_ms(traits->settings))});
}
