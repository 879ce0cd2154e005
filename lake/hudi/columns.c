#include "lake/hudi/columns.h"

#include "base/text.h"
#include "base/utf8.h"

/* Not the table's name, which may change: Avro matches records and decimals by their names. */
#define NAMESPACE "hoodie.puku"

enum { FIRST_META_FIELD_ID = 2000000001 }; /* Far above any column's. */

struct parquet_field hudi_meta_field(enum hudi_meta meta) {
    static const char *const names[HUDI_META_COUNT] = {
        "_hoodie_commit_time",    "_hoodie_commit_seqno", "_hoodie_record_key",
        "_hoodie_partition_path", "_hoodie_file_name",    "_puku_commit_ms",
    };
    bool is_text = meta != HUDI_COMMIT_MS;
    enum type type = is_text ? TYPE_STRING : TYPE_INT64;
    return (struct parquet_field){
        FIRST_META_FIELD_ID + (int32_t)meta,
        names[meta],
        {.type = type, .physical = type_physical(type), .nullable = is_text},
    };
}

/* Names */

static bool is_digit(uint8_t byte) {
    return byte >= '0' && byte <= '9';
}

static uint8_t fold(uint8_t byte) {
    return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

struct slice hudi_fold_name(const char *name, struct arena *arena) {
    size_t size = strlen(name);
    uint8_t *folded = arena_alloc(arena, size);
    for (size_t i = 0; i < size; i++) folded[i] = fold((uint8_t)name[i]);
    return slice_of(folded, size);
}

static unsigned take_code_point(struct reader *in) {
    size_t size = utf8_first_size(in->rest);
    unsigned code = read_u8(in) & (size > 1 ? 0x7fU >> size : 0xff);
    for (size_t i = 1; i < size; i++) code = code << 6 | (read_u8(in) & 0x3f);
    return code;
}

const char *hudi_mend_name(const char *name, struct arena *arena) {
    struct buffer out CLEANUP(buffer_release) = {0};
    for (struct reader in = {.rest = slice_of_text(name)}; in.rest.size;) {
        uint8_t byte = in.rest.data[0];
        bool is_legal = (fold(byte) >= 'a' && fold(byte) <= 'z') || is_digit(byte) || byte == '_';
        buffer_format(&out, is_legal ? "%c" : "_x%X", take_code_point(&in));
    }
    const char *mended = arena_text(arena, buffer_slice(&out));
    struct slice folded = hudi_fold_name(mended, arena);
    bool is_barred = is_digit((uint8_t)mended[0]) || slice_starts_with(folded, "_hoodie_") ||
                     slice_starts_with(folded, "_puku_");
    return is_barred ? arena_format(arena, "_%s", mended) : mended;
}

const char **hudi_column_names(const struct schema *schema, struct arena *arena) {
    const char **names = ARENA_NEW(arena, const char *, schema->column_count);
    struct map taken CLEANUP(map_release) = {0};
    for (size_t i = 0; i < schema->column_count; i++) {
        const char *mended = names[i] = hudi_mend_name(schema->columns[i].name, arena);
        for (unsigned n = 2; map_put(&taken, hudi_fold_name(names[i], arena), names); n++)
            names[i] = hudi_mend_name(arena_format(arena, "%s_%u", mended, n), arena);
    }
    return names;
}

/* Schemas */

static int decimal_bytes(int precision) {
    int bytes = 1;
    while (bytes < 16 && decimal_highest(precision) >> (8 * bytes - 1)) bytes++;
    return bytes;
}

static const char *avro_type(const struct parquet_field *field, struct arena *arena) {
    const struct column *column = &field->column;
    switch (column->type) {
    case TYPE_BOOL: return "\"boolean\"";
    case TYPE_INT8:
    case TYPE_INT16:
    case TYPE_INT32: return "\"int\"";
    case TYPE_INT64: return "\"long\"";
    case TYPE_FLOAT: return "\"float\"";
    case TYPE_DOUBLE: return "\"double\"";
    case TYPE_STRING:
    case TYPE_VARCHAR: return "\"string\"";
    case TYPE_BINARY: return "\"bytes\"";
    case TYPE_DATE: return "{\"type\":\"int\",\"logicalType\":\"date\"}";
    case TYPE_TIMESTAMP: return "{\"type\":\"long\",\"logicalType\":\"timestamp-micros\"}";
    case TYPE_DECIMAL32:
    case TYPE_DECIMAL64:
    case TYPE_DECIMAL128:
        return arena_format(arena,
                            "{\"type\":\"fixed\",\"name\":\"fixed\","
                            "\"namespace\":\"" NAMESPACE ".row.%s\",\"size\":%d,"
                            "\"logicalType\":\"decimal\",\"precision\":%d,\"scale\":%d}",
                            field->name, decimal_bytes(column->precision), column->precision,
                            column->scale);
    }
    UNREACHABLE();
}

/* Mended names need no escaping. */
static const char *avro_schema(const struct parquet_field *fields, size_t count,
                               struct arena *arena) {
    struct buffer out CLEANUP(buffer_release) = {0};
    buffer_format(&out, "{\"type\":\"record\",\"name\":\"row\",\"namespace\":\"" NAMESPACE
                        "\",\"fields\":[");
    for (size_t i = 0; i < count; i++) {
        buffer_format(&out, "%s{\"name\":\"%s\",\"type\":", i ? "," : "", fields[i].name);
        buffer_format(&out, fields[i].column.nullable ? "[\"null\",%s],\"default\":null}" : "%s}",
                      avro_type(&fields[i], arena));
    }
    buffer_format(&out, "]}");
    return arena_text(arena, buffer_slice(&out));
}

struct hudi_columns hudi_columns_of(const struct schema *schema, struct arena *arena) {
    size_t count = HUDI_META_COUNT + schema->column_count;
    struct parquet_field *fields = ARENA_NEW(arena, struct parquet_field, count);
    for (enum hudi_meta meta = 0; meta < HUDI_META_COUNT; meta++)
        fields[meta] = hudi_meta_field(meta);
    const char **names = hudi_column_names(schema, arena);
    for (size_t i = 0; i < schema->column_count; i++) {
        fields[HUDI_META_COUNT + i] = parquet_field_of(&schema->columns[i]);
        fields[HUDI_META_COUNT + i].name = names[i];
    }
    return (struct hudi_columns){
        fields, count, avro_schema(fields, count, arena),
        avro_schema(fields + HUDI_COMMIT_MS, count - HUDI_COMMIT_MS, arena)};
}

struct parquet_options hudi_parquet_options(const struct hudi_columns *columns,
                                            struct arena *arena) {
    struct parquet_property *schema = ARENA_NEW(arena, struct parquet_property, 1);
    *schema = (struct parquet_property){"parquet.avro.schema", slice_of_text(columns->file_schema)};
    return (struct parquet_options){
        .fixed_decimals = true, .delta_encodings = true, .properties = schema, .property_count = 1};
}
