#include "lake/parquet/footer.h"
#include "lake/parquet/thrift.h"
#include "model/widening.h"

#define TAIL_BYTES (64 * KIB) /* Most footers come with the first read, and small files whole. */
#define MAX_FOOTER_BYTES GIB

enum { MAX_COLUMNS = 2 * SCHEMA_MAX_COLUMNS, MAX_PRECISION = 38, NOT_CHOSEN = -1 };

struct error *footer_fetch(const struct parquet_source *source, struct window *window,
                           struct slice *bytes, uint64_t *offset) {
    if (source->size < MAGIC_SIZE + TRAILER_SIZE) return error_new(ERR_CORRUPT, "it is too short");
    size_t tail = MIN(source->size, TAIL_BYTES);
    TRY(window_move(window, source, source->size - tail, tail));
    uint64_t end = source->size - TRAILER_SIZE;
    struct reader trailer = {.rest = window_slice(window, end, TRAILER_SIZE)};
    size_t size = read_u32le(&trailer);
    if (!slice_equal(trailer.rest, slice_of_text(PARQUET_MAGIC)) || size > end - MAGIC_SIZE ||
        size > MAX_FOOTER_BYTES)
        return error_new(ERR_CORRUPT, "it does not end as a Parquet file does");
    if (!window_has(window, end - size, size)) TRY(window_move(window, source, end - size, size));
    *offset = end - size;
    *bytes = window_slice(window, *offset, size);
    return NULL;
}

struct parser {
    struct reader in;
    uint64_t data_end;
    const struct parquet_field *fields;
    size_t field_count;
    bool chooses_all;
    struct footer *footer;
    VEC(int) chosen; /* For each of the file's columns, an index into fields. */
    bool *is_found;  /* For each of fields. */
};

static struct form read_element(struct reader *in, int32_t *id) {
    struct form form = {.converted = CONVERTED_NONE};
    for (struct thrift_in field = {.in = in}; thrift_next(&field);) {
        switch (field.id) {
        case ELEMENT_TYPE: form.type = thrift_i32(&field); break;
        case ELEMENT_LENGTH: form.width = (uint32_t)thrift_i32(&field); break;
        case ELEMENT_REPETITION: form.optional = thrift_i32(&field); break;
        case ELEMENT_CONVERTED: form.converted = thrift_i32(&field); break;
        case ELEMENT_SCALE: form.scale = thrift_i32(&field); break;
        case ELEMENT_PRECISION: form.precision = thrift_i32(&field); break;
        case ELEMENT_ID: *id = thrift_i32(&field); break;
        default: break;
        }
    }
    return form;
}

/* The type that a file's column has if it was written before a widening; else the column's. */
static struct column type_as_written(struct column column, const struct form *found) {
    if (column.type == TYPE_INT64 && found->type == STORED_INT32) column.type = TYPE_INT32;
    if (column.type == TYPE_DOUBLE && found->type == STORED_FLOAT) column.type = TYPE_FLOAT;
    if (type_is_decimal(column.type) && found->precision > 0 &&
        found->precision < column.precision) {
        column.precision = found->precision;
        column.type = type_of_decimal((unsigned)found->precision);
    }
    return column;
}

static struct error *match(const struct parquet_field *field, const struct form *found,
                           struct form *out) {
    struct column written = type_as_written(field->column, found);
    *out = form_of(&written, found->type == STORED_FIXED);
    out->optional = found->optional;
    if (out->type == found->type && out->converted == found->converted &&
        out->precision == found->precision && out->scale == found->scale &&
        (out->type != STORED_FIXED || out->width == found->width))
        return NULL;
    return error_new(ERR_MISMATCH, "field %d is not of type %s", field->id,
                     column_type_format(&field->column).text);
}

static int find_field(const struct parser *parser, int32_t id) {
    for (size_t i = 0; i < parser->field_count; i++)
        if (parser->fields[i].id == id && !parser->is_found[i]) return (int)i;
    return NOT_CHOSEN;
}

static void choose(struct parser *parser, const struct parquet_field *fields, size_t count) {
    struct footer *footer = parser->footer;
    parser->fields = fields;
    parser->field_count = count;
    parser->is_found = ARENA_NEW(&footer->arena, bool, count);
    footer->forms = ARENA_NEW(&footer->arena, struct form, count);
    for (size_t i = 0; i < count; i++) footer->forms[i] = form_of(&fields[i].column, false);
}

/* One that takes every value of the form. If the writer makes no such form, it will not match. */
static struct column column_for(const struct form *form) {
    struct column column = {.type = TYPE_BINARY, .nullable = true};
    switch (form->type) {
    case STORED_BOOLEAN: column.type = TYPE_BOOL; break;
    case STORED_INT32: column.type = TYPE_INT32; break;
    case STORED_INT64: column.type = TYPE_INT64; break;
    case STORED_FLOAT: column.type = TYPE_FLOAT; break;
    case STORED_DOUBLE: column.type = TYPE_DOUBLE; break;
    default: break;
    }
    if (form->converted == CONVERTED_UTF8) column.type = TYPE_STRING;
    if (form->converted == CONVERTED_DATE) column.type = TYPE_DATE;
    if (form->converted == CONVERTED_TIMESTAMP_MICROS) column.type = TYPE_TIMESTAMP;
    if (form->converted == CONVERTED_DECIMAL && form->precision > 0 &&
        form->precision <= MAX_PRECISION) {
        column.type = type_of_decimal((unsigned)form->precision);
        column.precision = form->precision;
        column.scale = form->scale;
    }
    return column;
}

/* Looks ahead through the schema's elements, of which the first is the root. */
static void choose_all(struct parser *parser, size_t count) {
    struct footer *footer = parser->footer;
    struct reader ahead = parser->in;
    footer->field_count = count - 1;
    footer->fields = ARENA_NEW(&footer->arena, struct parquet_field, count - 1);
    read_element(&ahead, &(int32_t){0});
    for (size_t i = 0; i < footer->field_count; i++) {
        struct form found = read_element(&ahead, &footer->fields[i].id);
        footer->fields[i].column = column_for(&found);
    }
    choose(parser, footer->fields, footer->field_count);
}

static struct error *read_schema(struct parser *parser, size_t count) {
    parser->in.overrun |= count == 0 || count > MAX_COLUMNS || parser->footer->groups.count;
    parser->in.overrun |= parser->chosen.count > 0;
    if (parser->chooses_all && !parser->in.overrun) choose_all(parser, count);
    for (size_t i = 0; i < count && !parser->in.overrun; i++) {
        int32_t id = 0;
        struct form found = read_element(&parser->in, &id);
        if (i == 0 || parser->in.overrun) continue; /* The first is the root. */
        int chosen = find_field(parser, id);
        VEC_PUSH(&parser->chosen, chosen);
        if (chosen == NOT_CHOSEN) continue;
        parser->is_found[chosen] = true;
        TRY(match(&parser->fields[chosen], &found, &parser->footer->forms[chosen]));
    }
    return NULL;
}

static struct cell read_bound(struct parser *parser, struct slice stored, int chosen) {
    const struct form *form = &parser->footer->forms[chosen];
    parser->in.overrun |=
        form->width ? stored.size != form->width : stored.size > PARQUET_BOUND_BYTES;
    if (parser->in.overrun) return (struct cell){0};
    uint8_t value[sizeof(__int128)];
    if (form->width) {
        form_load(form, stored.data, 1, value);
        stored = slice_of(value, physical_width(form->physical));
    }
    struct arena *arena = &parser->footer->arena;
    return cell_convert_in(cell_of(arena_copy(arena, stored)),
                           type_physical(parser->fields[chosen].column.type), arena);
}

static void read_statistics(struct parser *parser, struct thrift_in field, int chosen,
                            struct parquet_statistics *out) {
    while (thrift_next(&field)) {
        switch (field.id) {
        case STATISTICS_NULLS: out->nulls = thrift_count(&field); break;
        case STATISTICS_UPPER:
            out->upper = read_bound(parser, thrift_binary(&field), chosen);
            break;
        case STATISTICS_LOWER:
            out->lower = read_bound(parser, thrift_binary(&field), chosen);
            break;
        case STATISTICS_NANS: out->nans = thrift_count(&field); break;
        default: break;
        }
    }
}

static struct chunk_extent read_column(struct parser *parser, struct thrift_in field, int chosen,
                                       struct parquet_statistics *statistics) {
    struct chunk_extent extent = {0};
    while (thrift_next(&field)) {
        switch (field.id) {
        case COLUMN_COMPRESSED: statistics->bytes = extent.size = thrift_count(&field); break;
        case COLUMN_DATA_OFFSET:
        case COLUMN_DICTIONARY_OFFSET: extent.offset = thrift_count(&field); break;
        case COLUMN_STATISTICS:
            read_statistics(parser, thrift_struct(&field), chosen, statistics);
            break;
        default: break;
        }
    }
    parser->in.overrun |= extent.offset + extent.size > parser->data_end;
    return extent;
}

static void read_chunks(struct parser *parser, size_t count, struct chunk_extent *extents,
                        struct parquet_statistics *statistics) {
    parser->in.overrun |= count != parser->chosen.count;
    for (size_t i = 0; i < count && !parser->in.overrun; i++) {
        int chosen = parser->chosen.items[i];
        for (struct thrift_in field = {.in = &parser->in}; thrift_next(&field);)
            if (field.id == CHUNK_COLUMN && chosen != NOT_CHOSEN)
                extents[chosen] =
                    read_column(parser, thrift_struct(&field), chosen, &statistics[chosen]);
    }
}

static void read_group(struct parser *parser) {
    struct footer *footer = parser->footer;
    struct chunk_extent *extents =
        ARENA_NEW(&footer->arena, struct chunk_extent, parser->field_count);
    struct parquet_statistics *statistics =
        ARENA_NEW(&footer->arena, struct parquet_statistics, parser->field_count);
    uint64_t rows = 0;
    for (struct thrift_in field = {.in = &parser->in}; thrift_next(&field);) {
        if (field.id == GROUP_CHUNKS)
            read_chunks(parser, thrift_structs(&field), extents, statistics);
        if (field.id == GROUP_ROWS) rows = thrift_count(&field);
    }
    parser->in.overrun |= rows == 0 || rows > UINT32_MAX;
    for (size_t i = 0; i < parser->field_count; i++) {
        parser->in.overrun |= parser->is_found[i] && extents[i].size == 0;
        if (!parser->is_found[i]) statistics[i].nulls = rows;
    }
    VEC_PUSH(&footer->groups, (struct parquet_group){footer->rows, rows, statistics});
    VEC_PUSH(&footer->chunks, extents);
    footer->rows += rows;
}

static struct error *parse(struct parser *parser) {
    uint64_t rows = 0;
    for (struct thrift_in field = {.in = &parser->in}; thrift_next(&field);) {
        if (field.id == META_SCHEMA) TRY(read_schema(parser, thrift_structs(&field)));
        if (field.id == META_ROWS) rows = thrift_count(&field);
        if (field.id == META_GROUPS)
            for (size_t left = thrift_structs(&field); left && !parser->in.overrun; left--)
                read_group(parser);
    }
    if (parser->in.overrun || rows != parser->footer->rows)
        return error_new(ERR_CORRUPT, "its footer is malformed");
    for (size_t i = 0; i < parser->field_count; i++)
        if (!parser->is_found[i] && !parser->fields[i].column.nullable)
            return error_new(ERR_MISMATCH, "it lacks field %d, which is not nullable",
                             parser->fields[i].id);
    return NULL;
}

static struct error *check_and_parse(struct parser *parser) {
    if (!thrift_is_sealed(parser->in.rest))
        return error_new(ERR_CORRUPT, "its footer is damaged, or was not written by Puku");
    struct error *err = parse(parser);
    VEC_RELEASE(&parser->chosen);
    return err;
}

struct error *footer_read(struct slice bytes, uint64_t offset, const struct parquet_field *fields,
                          size_t field_count, struct footer *out) {
    *out = (struct footer){0};
    struct parser parser = {.in = {.rest = bytes}, .data_end = offset, .footer = out};
    choose(&parser, fields, field_count);
    return check_and_parse(&parser);
}

struct error *footer_read_all(struct slice bytes, uint64_t offset, struct footer *out) {
    *out = (struct footer){0};
    return check_and_parse(&(struct parser){
        .in = {.rest = bytes}, .data_end = offset, .chooses_all = true, .footer = out});
}

size_t footer_group_of(const struct footer *footer, uint64_t row) {
    size_t low = 0;
    for (size_t high = footer->groups.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(footer->groups.items[middle].first_row <= row ? &low : &high) = middle;
    }
    return low;
}

void footer_release(struct footer *footer) {
    VEC_RELEASE(&footer->groups);
    VEC_RELEASE(&footer->chunks);
    arena_release(&footer->arena);
}
