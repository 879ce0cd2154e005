#include "model/text/chars.h"
#include "model/text/value.h"
#include "tools/sql/ddl.h"

static void put_name(struct buffer *out, const char *name) {
    static const char *const keywords[] = {"if", "not", "null", "partition", "primary", "table"};
    struct slice text = slice_of_text(name);
    bool plain = !is_digit(name[0]) && text_index(text, keywords, COUNT_OF(keywords)) < 0;
    for (const char *c = name; *c; c++) plain &= is_letter(*c) || is_digit(*c) || *c == '_';
    if (plain)
        put_bytes(out, text);
    else
        put_quoted(out, text, '`');
}

static void put_string(struct buffer *out, const char *before, const char *text) {
    put_text(out, before);
    put_quoted(out, slice_of_text(text), '\'');
}

static void put_literal(struct buffer *out, const struct column *column, struct cell cell) {
    struct buffer text CLEANUP(buffer_release) = {0};
    value_format(column, cell_value(cell), &text);
    if (column->type == TYPE_BINARY)
        buffer_format(out, "'%.*s'", SLICE_ARGS(buffer_slice(&text)));
    else if (column->type == TYPE_BOOL ||
             (type_is_number(column->type) && is_digit(text.data[text.size - 1])))
        put_bytes(out, buffer_slice(&text));
    else
        put_quoted(out, buffer_slice(&text), '\'');
}

void ddl_print_type(const struct column *column, struct buffer *out) {
    enum type wanted = type_is_decimal(column->type) ? TYPE_DECIMAL128 : column->type;
    const struct type_word *type = ddl_types;
    while (type->type != wanted) type++;
    put_text(out, type->word);
    if (wanted == TYPE_DECIMAL128) buffer_format(out, "(%d,%d)", column->precision, column->scale);
    if (wanted == TYPE_VARCHAR) buffer_format(out, "(%d)", column->length);
}

static void put_column(struct buffer *out, const struct column *column) {
    put_name(out, column->name);
    put_u8(out, ' ');
    ddl_print_type(column, out);
    if (!column->nullable) put_text(out, " NOT NULL");
    if (column->immutable) put_text(out, " IMMUTABLE");
    if (column->encoding > 0 && column->encoding < (int)COUNT_OF(ddl_encodings))
        buffer_format(out, " ENCODING %s", ddl_encodings[column->encoding]);
    if (column->compression > 0 && column->compression < (int)COUNT_OF(ddl_compressions))
        buffer_format(out, " COMPRESSION %s", ddl_compressions[column->compression]);
    if (column->write_default.state == CELL_VALUE) {
        put_text(out, " DEFAULT ");
        put_literal(out, column, column->write_default);
    }
    if (column->block_size > 0) buffer_format(out, " BLOCK_SIZE %d", column->block_size);
    if (column->comment[0]) put_string(out, " COMMENT ", column->comment);
}

static void put_key_columns(struct buffer *out, const struct schema *schema,
                            struct key_columns columns) {
    for (size_t i = 0; i < columns.count; i++) {
        put_text(out, i ? ", " : "(");
        put_name(out, schema->columns[columns.indexes[i]].name);
    }
    put_u8(out, ')');
}

static const struct column *range_column(const struct table_def *table, size_t index) {
    return &table->schema->columns[table->range_columns.indexes[index]];
}

static void put_tuple(struct buffer *out, const struct table_def *table, const struct cell *cells) {
    size_t count = table->range_columns.count;
    for (size_t i = 0; i < count; i++) {
        if (count > 1) put_text(out, i ? ", " : "(");
        put_literal(out, range_column(table, i), cells[i]);
    }
    if (count > 1) put_u8(out, ')');
}

/* Servers keep VALUE = x as the range from x up to the value after x. */
static bool holds_one_value(const struct table_def *table, const struct table_range *range) {
    const struct cell *lower = range->lower.cells, *upper = range->upper.cells;
    if (!lower || !upper || !range->lower.inclusive) return false;
    size_t last = table->range_columns.count - 1;
    for (size_t i = 0; i < last; i++)
        if (!cell_equal(lower[i], upper[i])) return false;
    if (range->upper.inclusive) return cell_equal(lower[last], upper[last]);
    struct buffer next CLEANUP(buffer_release) = {0};
    return value_next(range_column(table, last)->physical, cell_value(lower[last]), &next) &&
           slice_equal(buffer_slice(&next), cell_value(upper[last]));
}

void ddl_print_range(const struct table_def *table, const struct table_range *range,
                     struct buffer *out) {
    if (holds_one_value(table, range)) {
        put_text(out, "VALUE = ");
        put_tuple(out, table, range->lower.cells);
        return;
    }
    if (range->lower.cells) {
        put_tuple(out, table, range->lower.cells);
        put_text(out, range->lower.inclusive ? " <= " : " < ");
    }
    put_text(out, range->lower.cells || range->upper.cells ? "VALUES" : "UNBOUNDED");
    if (range->upper.cells) {
        put_text(out, range->upper.inclusive ? " <= " : " < ");
        put_tuple(out, table, range->upper.cells);
    }
}

static void put_hash(struct buffer *out, const char *before, const struct schema *schema,
                     const struct hash_dimension *hash) {
    buffer_format(out, "%sHASH ", before);
    put_key_columns(out, schema, hash->columns);
    buffer_format(out, " PARTITIONS %u", hash->buckets);
    if (hash->seed) buffer_format(out, " SEED %u", hash->seed);
}

static void put_partitioning(struct buffer *out, const struct table_def *table) {
    const char *before = "\nPARTITION BY ";
    VEC_EACH (hash, &table->hashes) {
        put_hash(out, before, table->schema, hash);
        before = ", ";
    }
    if (!table->range_columns.count) return;
    buffer_format(out, "%sRANGE ", before);
    put_key_columns(out, table->schema, table->range_columns);
    put_text(out, " (");
    VEC_EACH (range, &table->ranges) {
        put_text(out, range == table->ranges.items ? "\n  PARTITION " : ",\n  PARTITION ");
        ddl_print_range(table, range, out);
        for (size_t i = 0; i < range->hash_count; i++)
            put_hash(out, " ", table->schema, &range->hashes[i]);
    }
    put_text(out, table->ranges.count ? "\n)" : ")");
}

static void put_properties(struct buffer *out, const struct table_def *table) {
    const char *before = "\nTBLPROPERTIES (";
    if (table->replicas) {
        buffer_format(out, "%s'" DDL_REPLICAS_PROPERTY "' = '%d'", before, table->replicas);
        before = ", ";
    }
    bool says_owner = table->owner && table->owner[0];
    if (says_owner) {
        put_text(out, before);
        put_string(out, "'owner' = ", table->owner);
        before = ", ";
    }
    VEC_EACH (setting, &table->settings) {
        put_string(out, before, setting->key);
        put_string(out, " = ", setting->value);
        before = ", ";
    }
    if (table->replicas || says_owner || table->settings.count) put_u8(out, ')');
}

void ddl_print_clauses(const struct table_def *table, struct buffer *out) {
    put_partitioning(out, table);
    if (table->comment && table->comment[0]) put_string(out, "\nCOMMENT ", table->comment);
    put_text(out, "\nSTORED AS KUDU");
    put_properties(out, table);
    put_u8(out, '\n');
}

void ddl_print(const struct table_def *table, struct buffer *out) {
    const struct schema *schema = table->schema;
    put_text(out, table->if_not_exists ? "CREATE TABLE IF NOT EXISTS " : "CREATE TABLE ");
    put_name(out, table->name);
    put_text(out, " (\n  ");
    for (size_t i = 0; i < schema->column_count; i++) {
        if (schema->columns[i].auto_incrementing) continue;
        put_column(out, &schema->columns[i]);
        put_text(out, ",\n  ");
    }
    if (schema_is_auto_incrementing(schema)) put_text(out, "NON UNIQUE ");
    for (size_t i = 0; i < ddl_declared_key_count(schema); i++) {
        put_text(out, i ? ", " : "PRIMARY KEY (");
        put_name(out, schema->columns[i].name);
    }
    put_text(out, ")\n)");
    ddl_print_clauses(table, out);
}
