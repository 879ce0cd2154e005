#include "tools/ingest/fields.h"

#include "base/text.h"
#include "model/text/chars.h"
#include "model/text/number.h"

/* Fields are only a cache, so a topic that makes up names for ever starts again at this size. */
#define MAX_FOOTPRINT (2 * MIB)

static void forget(struct fields *fields) {
    fields->schema.size = fields->last_order.count = 0;
    map_release(&fields->by_name);
    arena_release(&fields->arena);
}

void fields_release(struct fields *fields) {
    forget(fields);
    buffer_release(&fields->schema);
    VEC_RELEASE(&fields->last_order);
}

struct field *fields_get(struct fields *fields, struct slice name) {
    struct field *field = map_get(&fields->by_name, name);
    if (field) return field;
    const struct route *route = fields->route;
    const char *text = arena_text(&fields->arena, name);
    const struct declaration *declared = route_declaration(route, text);
    field = ARENA_NEW(&fields->arena, struct field, 1);
    *field = (struct field){
        .name = slice_of(text, name.size),
        .column = strlen(text) == name.size ? route_column_name(route, text) : "",
        .is_selected = route_selects(route, text),
        .type = declared ? declared->type : (struct column){0},
        .is_declared = declared && declared->type.type,
        .coding = {.unit_ns = declared ? declared->unit_ns : 0,
                   .is_debezium = route->format == FORMAT_DEBEZIUM,
                   .decimals = route->decimals},
    };
    if (field->coding.unit_ns && !field->is_declared) field->type.type = TYPE_TIMESTAMP;
    map_put(&fields->by_name, name, field);
    return field;
}

void fields_fill(struct fields *fields, const json_members *members, struct image *out) {
    out->items.count = 0;
    VEC_RESERVE(&out->items, members->count);
    for (size_t i = 0; i < members->count; i++) {
        const struct json_member *member = &members->items[i];
        if (i == fields->last_order.count)
            VEC_PUSH(&fields->last_order, fields_get(fields, member->name));
        else if (!slice_equal(fields->last_order.items[i]->name, member->name))
            fields->last_order.items[i] = fields_get(fields, member->name);
        out->items.items[i] = (struct item){fields->last_order.items[i], member->value};
    }
    out->items.count = out->own_count = members->count;
    out->exists = true;
}

const struct item *image_find(const struct image *image, struct slice name) {
    VEC_EACH (item, &image->items)
        if (slice_equal(item->field->name, name)) return item;
    return NULL;
}

/* Types */

/* One that no column can hold keeps its digits as text. */
static struct column decimal_type(int64_t precision, int64_t scale) {
    if (scale < 0 || precision < MAX(scale, 1) || precision > DECIMAL_MAX_DIGITS)
        return (struct column){.type = TYPE_STRING};
    return (struct column){.type = type_of_decimal((unsigned)precision),
                           .precision = (int)precision,
                           .scale = (int)scale};
}

bool item_type(const struct item *item, struct column *out) {
    int64_t integer;
    *out = item->field->type;
    if (out->type) return true;
    switch (item->value.kind) {
    case JSON_ABSENT:
    case JSON_NULL: return false;
    case JSON_BOOL: out->type = TYPE_BOOL; break;
    case JSON_INTEGER:
        *out = json_to_int64(item->value, &integer) ? (struct column){.type = TYPE_INT64}
                                                    : decimal_type(DECIMAL_MAX_DIGITS, 0);
        break;
    case JSON_REAL: out->type = TYPE_DOUBLE; break;
    case JSON_STRING:
    case JSON_ARRAY:
    case JSON_OBJECT: out->type = TYPE_STRING; break;
    }
    return true;
}

/* Schemas */

struct meaning {
    const char *name;
    enum type type;
    enum coding_kind coding;
    int64_t unit_ns;
};

#define CONNECT "org.apache.kafka.connect.data."
#define DEBEZIUM "io.debezium."

/* A field's logical name counts before its type. Whatever is not here is text. */
static const struct meaning meanings[] = {
    {CONNECT "Decimal", TYPE_DECIMAL128, CODING_DECIMAL, 0},
    {CONNECT "Date", TYPE_DATE, CODING_DATE, 0},
    {CONNECT "Time", TYPE_INT64, CODING_TIME, 1000000},
    {CONNECT "Timestamp", TYPE_TIMESTAMP, CODING_INSTANT, 1000000},
    {DEBEZIUM "data.VariableScaleDecimal", TYPE_STRING, CODING_DECIMAL, 0},
    {DEBEZIUM "data.Bits", TYPE_INT64, CODING_BITS, 0},
    {DEBEZIUM "time.Date", TYPE_DATE, CODING_DATE, 0},
    {DEBEZIUM "time.IsoDate", TYPE_DATE, CODING_DATE, 0},
    {DEBEZIUM "time.Time", TYPE_INT64, CODING_TIME, 1000000},
    {DEBEZIUM "time.MicroTime", TYPE_INT64, CODING_TIME, 1000},
    {DEBEZIUM "time.NanoTime", TYPE_INT64, CODING_TIME, 1},
    {DEBEZIUM "time.Timestamp", TYPE_TIMESTAMP, CODING_INSTANT, 1000000},
    {DEBEZIUM "time.MicroTimestamp", TYPE_TIMESTAMP, CODING_INSTANT, 1000},
    {DEBEZIUM "time.NanoTimestamp", TYPE_TIMESTAMP, CODING_INSTANT, 1},
    {DEBEZIUM "time.IsoTimestamp", TYPE_TIMESTAMP, CODING_INSTANT, 0},
    {DEBEZIUM "time.ZonedTimestamp", TYPE_TIMESTAMP, CODING_INSTANT, 0},
    {"boolean", TYPE_BOOL, CODING_PLAIN, 0},
    {"int8", TYPE_INT8, CODING_PLAIN, 0},
    {"int16", TYPE_INT16, CODING_PLAIN, 0},
    {"int32", TYPE_INT32, CODING_PLAIN, 0},
    {"int64", TYPE_INT64, CODING_PLAIN, 0},
    {"float", TYPE_FLOAT, CODING_FLOAT, 0},
    {"double", TYPE_DOUBLE, CODING_PLAIN, 0},
    {"bytes", TYPE_BINARY, CODING_BYTES, 0},
};

static struct meaning find_meaning(struct slice logical_name, struct slice type) {
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (slice_is(logical_name, meanings[i].name) || slice_is(type, meanings[i].name))
            return meanings[i];
    return (struct meaning){.type = TYPE_STRING, .coding = CODING_PLAIN};
}

static int64_t parameter(const json_members *parameters, const char *name, int64_t otherwise) {
    int64_t value;
    if (!json_to_int64(json_find(parameters, name), &value)) return otherwise;
    return MAX(MIN(value, INT16_MAX), INT16_MIN);
}

static void describe_field(struct fields *fields, const json_members *about) {
    json_members parameters CLEANUP(json_members_release) = {0};
    json_open(json_find(about, "parameters"), &fields->arena, &parameters);
    struct field *field = fields_get(fields, json_find(about, "field").text);
    struct meaning meaning =
        find_meaning(json_find(about, "name").text, json_find(about, "type").text);
    struct column type = {.type = meaning.type};
    field->coding.scale = (int)parameter(&parameters, "scale", 0);
    if (type_is_decimal(type.type))
        type = decimal_type(parameter(&parameters, "connect.decimal.precision", DECIMAL_MAX_DIGITS),
                            field->coding.scale);
    if (meaning.coding == CODING_BITS && parameter(&parameters, "length", 0) > 64)
        type.type = TYPE_BINARY, meaning.coding = CODING_BYTES;
    /* With column.propagate.source.type, even a decimal that is sent as text names its type. */
    struct slice source_type = json_find(&parameters, "__debezium.source.column.type").text;
    if (type.type == TYPE_STRING && meaning.coding == CODING_PLAIN &&
        (slice_starts_with(source_type, "DECIMAL") || slice_starts_with(source_type, "NUMERIC")))
        type = decimal_type(parameter(&parameters, "__debezium.source.column.length", 0),
                            parameter(&parameters, "__debezium.source.column.scale", 0));
    if (!field->type.type) field->type = type;
    field->is_described = true;
    field->coding.kind = meaning.coding;
    field->coding.unit_ns = meaning.unit_ns ?: field->coding.unit_ns;
    field->fallback = json_find(about, "default");
}

/* Replaces a struct's schema with its fields'. */
static void open_fields(struct json schema, struct arena *arena, json_members *out) {
    json_open(schema, arena, out);
    json_open(json_find(out, "fields"), arena, out);
}

static struct error *describe_fields(struct fields *fields, struct json schema, bool is_envelope) {
    json_members list CLEANUP(json_members_release) = {0},
                      about CLEANUP(json_members_release) = {0};
    open_fields(schema, &fields->arena, &list);
    if (is_envelope) {
        struct json row = {0};
        VEC_EACH (each, &list) {
            json_open(each->value, &fields->arena, &about);
            if (slice_is(json_find(&about, "field").text, "after")) row = each->value;
        }
        open_fields(row, &fields->arena, &list);
    }
    TRY(column_count_check(list.count, (size_t)4 * SCHEMA_MAX_COLUMNS));
    VEC_EACH (each, &list) {
        json_open(each->value, &fields->arena, &about);
        describe_field(fields, &about);
    }
    return NULL;
}

struct error *fields_start(struct fields *fields, struct json schema, bool is_envelope) {
    if (schema.kind != JSON_OBJECT) schema.text.size = 0;
    bool is_known = schema.text.data == fields->schema.data
                        ? schema.text.size == fields->schema.size
                        : slice_equal(schema.text, buffer_slice(&fields->schema));
    if (LIKELY(is_known && fields->arena.footprint < MAX_FOOTPRINT)) return NULL;
    struct buffer kept = {0};
    if (schema.text.size) put_bytes(&kept, schema.text);
    forget(fields);
    buffer_release(&fields->schema);
    fields->schema = kept;
    if (!kept.size) return NULL;
    struct error *err =
        describe_fields(fields, (struct json){JSON_OBJECT, buffer_slice(&kept)}, is_envelope);
    if (err) forget(fields);
    return err;
}
