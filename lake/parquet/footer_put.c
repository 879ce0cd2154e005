#include "lake/parquet/footer.h"
#include "lake/parquet/thrift.h"

/* Readers distrust the statistics and delta strings of a writer whose name is not of this form. */
#define CREATED_BY "puku version " PUKU_VERSION " (build release)"

enum { CODEC_ZSTD = 6 };
enum { LOGICAL_STRING = 1, LOGICAL_DECIMAL = 5, LOGICAL_DATE, LOGICAL_TIMESTAMP = 8 };

static void put_bound(struct thrift_out *to, int id, const struct form *form, struct cell bound) {
    uint8_t stored[sizeof(__int128)];
    if (form->width) form_store(form, bound.data, 1, stored);
    thrift_put_binary(to, id, form->width ? slice_of(stored, form->width) : cell_value(bound));
}

static void put_statistics(struct thrift_out to, const struct chunk_writer *chunk) {
    struct arena arena CLEANUP(arena_release) = {0};
    const struct survey *survey = &chunk->survey;
    struct parquet_statistics statistics = survey_statistics(survey, &chunk->form, &arena);
    bool is_real = form_is_real(&chunk->form);
    thrift_put_i64(&to, STATISTICS_NULLS, statistics.nulls);
    if (statistics.upper.state == CELL_VALUE && statistics.nans == 0) {
        put_bound(&to, STATISTICS_UPPER, &chunk->form, statistics.upper);
        put_bound(&to, STATISTICS_LOWER, &chunk->form, statistics.lower);
        thrift_put_bool(&to, STATISTICS_UPPER_IS_EXACT,
                        !is_real && extreme_is_whole(&survey->greatest));
        thrift_put_bool(&to, STATISTICS_LOWER_IS_EXACT,
                        !is_real && extreme_is_whole(&survey->least));
    }
    if (is_real) thrift_put_i64(&to, STATISTICS_NANS, statistics.nans);
    thrift_end(&to);
}

static void put_encodings(struct thrift_out *to, const struct chunk_writer *chunk) {
    bool is_used[ENCODED_COUNT] = {
        [ENCODED_PLAIN] = chunk->dictionary_page.size > 0, [ENCODED_RLE] = true};
    size_t count = 0;
    for (int i = 0; i < ENCODED_COUNT; i++) count += is_used[i] |= chunk->page_counts[i] > 0;
    thrift_put_list(to, COLUMN_ENCODINGS, THRIFT_I32, count);
    for (int i = 0; i < ENCODED_COUNT; i++)
        if (is_used[i]) put_zigzag(to->out, i);
}

static void put_page_count(struct buffer *out, enum page_type type, int encoding, uint32_t count) {
    struct thrift_out to = {.out = out};
    thrift_put_i32(&to, 1, type);
    thrift_put_i32(&to, 2, encoding);
    thrift_put_i32(&to, 3, (int32_t)count);
    thrift_end(&to);
}

/* From these a reader tells that the dictionary has all of a chunk's values, and prunes by it. */
static void put_page_counts(struct thrift_out *to, const struct chunk_writer *chunk) {
    size_t count = chunk->dictionary_page.size > 0;
    for (int i = 0; i < ENCODED_COUNT; i++) count += chunk->page_counts[i] > 0;
    thrift_put_list(to, COLUMN_PAGE_COUNTS, THRIFT_STRUCT, count);
    if (chunk->dictionary_page.size) put_page_count(to->out, PAGE_DICTIONARY, ENCODED_PLAIN, 1);
    for (int i = 0; i < ENCODED_COUNT; i++)
        if (chunk->page_counts[i]) put_page_count(to->out, PAGE_DATA, i, chunk->page_counts[i]);
}

static void put_chunk(struct buffer *out, const char *name, const struct chunk_writer *chunk,
                      uint64_t rows, uint64_t offset) {
    struct thrift_out outer = {.out = out};
    thrift_put_i64(&outer, CHUNK_OFFSET, 0); /* Required, but no longer used. */
    struct thrift_out to = thrift_put_struct(&outer, CHUNK_COLUMN);
    thrift_put_i32(&to, COLUMN_TYPE, chunk->form.type);
    put_encodings(&to, chunk);
    thrift_put_list(&to, COLUMN_PATH, THRIFT_BINARY, 1);
    put_sized(out, slice_of_text(name));
    thrift_put_i32(&to, COLUMN_CODEC, CODEC_ZSTD);
    thrift_put_i64(&to, COLUMN_ROWS, rows);
    thrift_put_i64(&to, COLUMN_UNCOMPRESSED, chunk->uncompressed_bytes);
    thrift_put_i64(&to, COLUMN_COMPRESSED, chunk->survey.bytes);
    thrift_put_i64(&to, COLUMN_DATA_OFFSET, offset + chunk->dictionary_page.size);
    if (chunk->dictionary_page.size) thrift_put_i64(&to, COLUMN_DICTIONARY_OFFSET, offset);
    put_statistics(thrift_put_struct(&to, COLUMN_STATISTICS), chunk);
    put_page_counts(&to, chunk);
    thrift_end(&to);
    thrift_end(&outer);
}

void footer_add_group(struct footer_draft *draft, const struct chunk_writer *chunks, uint64_t rows,
                      uint64_t offset) {
    struct thrift_out to = {.out = &draft->groups};
    uint64_t compressed = 0, uncompressed = 0;
    thrift_put_list(&to, GROUP_CHUNKS, THRIFT_STRUCT, draft->field_count);
    for (size_t i = 0; i < draft->field_count; i++) {
        put_chunk(to.out, draft->fields[i].name, &chunks[i], rows, offset + compressed);
        compressed += chunks[i].survey.bytes;
        uncompressed += chunks[i].uncompressed_bytes;
    }
    thrift_put_i64(&to, GROUP_UNCOMPRESSED, uncompressed);
    thrift_put_i64(&to, GROUP_ROWS, rows);
    thrift_put_i64(&to, GROUP_OFFSET, offset);
    thrift_put_i64(&to, GROUP_COMPRESSED, compressed);
    thrift_end(&to);
    draft->rows += rows;
    draft->group_count++;
}

static void put_decimal_type(struct thrift_out to, const struct form *form) {
    thrift_put_i32(&to, 1, form->scale);
    thrift_put_i32(&to, 2, form->precision);
    thrift_end(&to);
}

static void put_timestamp_type(struct thrift_out to) {
    enum { IS_UTC = 1, UNIT = 2, MICROSECONDS = 2 };
    thrift_put_bool(&to, IS_UTC, true);
    struct thrift_out unit = thrift_put_struct(&to, UNIT);
    thrift_put_empty(&unit, MICROSECONDS);
    thrift_end(&unit);
    thrift_end(&to);
}

static void put_logical_type(struct thrift_out to, const struct form *form) {
    switch (form->converted) {
    case CONVERTED_UTF8: thrift_put_empty(&to, LOGICAL_STRING); break;
    case CONVERTED_DECIMAL: put_decimal_type(thrift_put_struct(&to, LOGICAL_DECIMAL), form); break;
    case CONVERTED_DATE: thrift_put_empty(&to, LOGICAL_DATE); break;
    case CONVERTED_TIMESTAMP_MICROS:
        put_timestamp_type(thrift_put_struct(&to, LOGICAL_TIMESTAMP));
        break;
    case CONVERTED_NONE: UNREACHABLE();
    }
    thrift_end(&to);
}

static void put_element(struct buffer *out, const struct parquet_field *field, struct form form) {
    struct thrift_out to = {.out = out};
    thrift_put_i32(&to, ELEMENT_TYPE, form.type);
    if (form.type == STORED_FIXED) thrift_put_i32(&to, ELEMENT_LENGTH, (int32_t)form.width);
    thrift_put_i32(&to, ELEMENT_REPETITION, form.optional);
    thrift_put_binary(&to, ELEMENT_NAME, slice_of_text(field->name));
    if (form.converted != CONVERTED_NONE) thrift_put_i32(&to, ELEMENT_CONVERTED, form.converted);
    if (form.converted == CONVERTED_DECIMAL) {
        thrift_put_i32(&to, ELEMENT_SCALE, form.scale);
        thrift_put_i32(&to, ELEMENT_PRECISION, form.precision);
    }
    thrift_put_i32(&to, ELEMENT_ID, field->id);
    if (form.converted != CONVERTED_NONE)
        put_logical_type(thrift_put_struct(&to, ELEMENT_LOGICAL), &form);
    thrift_end(&to);
}

static void put_schema(struct thrift_out *to, const struct footer_draft *draft) {
    thrift_put_list(to, META_SCHEMA, THRIFT_STRUCT, 1 + draft->field_count);
    struct thrift_out root = {.out = to->out};
    thrift_put_binary(&root, ELEMENT_NAME, slice_of_text("table"));
    thrift_put_i32(&root, ELEMENT_CHILDREN, (int32_t)draft->field_count);
    thrift_end(&root);
    for (size_t i = 0; i < draft->field_count; i++)
        put_element(to->out, &draft->fields[i],
                    form_of(&draft->fields[i].column, draft->options.fixed_decimals));
}

static void put_properties(struct thrift_out *to, const struct parquet_options *options) {
    thrift_put_list(to, META_PROPERTIES, THRIFT_STRUCT, options->property_count);
    for (size_t i = 0; i < options->property_count; i++) {
        struct thrift_out pair = {.out = to->out};
        thrift_put_binary(&pair, 1, slice_of_text(options->properties[i].key));
        thrift_put_binary(&pair, 2, options->properties[i].value);
        thrift_end(&pair);
    }
}

/* Each field sorts as its type does. Unless that is said, readers ignore the bounds. */
static void put_orders(struct thrift_out *to, size_t field_count) {
    thrift_put_list(to, META_ORDERS, THRIFT_STRUCT, field_count);
    for (size_t i = 0; i < field_count; i++) {
        struct thrift_out order = {.out = to->out};
        thrift_put_empty(&order, 1);
        thrift_end(&order);
    }
}

void footer_put(struct buffer *out, const struct footer_draft *draft) {
    size_t start = out->size;
    struct thrift_out to = {.out = out};
    thrift_put_i32(&to, META_VERSION, 1);
    put_schema(&to, draft);
    thrift_put_i64(&to, META_ROWS, draft->rows);
    thrift_put_list(&to, META_GROUPS, THRIFT_STRUCT, draft->group_count);
    put_bytes(out, buffer_slice(&draft->groups));
    if (draft->options.property_count) put_properties(&to, &draft->options);
    thrift_put_binary(&to, META_CREATED_BY, slice_of_text(CREATED_BY));
    put_orders(&to, draft->field_count);
    thrift_end_sealed(&to, start);
    put_u32le(out, (uint32_t)(out->size - start));
    put_bytes(out, slice_of_text(PARQUET_MAGIC));
}
