#include "lake/parquet/writer.h"

#include "lake/parquet/footer.h"

#define DEFAULT_MEMORY (32 * MIB)
#define MAX_PAGE_BYTES (128 * KIB)
#define MIN_PAGE_BYTES ((size_t)256)
#define SINK_BYTES (128 * KIB) /* Small pages are passed on together. */

struct parquet_writer {
    struct parquet_sink sink;
    struct buffer unsent;
    uint64_t sent;

    struct chunk_rules rules;
    struct page_tools tools;
    struct chunk_writer *chunks; /* Of the open row group. */
    size_t group_rows;

    struct footer_draft draft;
    struct survey *surveys; /* Of the finished row groups. */
    VEC(uint64_t) group_offsets;
    struct arena arena;
};

static struct parquet_field *copy_fields(const struct parquet_field *fields, size_t count,
                                         struct arena *arena) {
    struct parquet_field *copies = ARENA_NEW(arena, struct parquet_field, count);
    for (size_t i = 0; i < count; i++) {
        copies[i] = fields[i];
        copies[i].name = arena_text(arena, slice_of_text(fields[i].name));
    }
    return copies;
}

static struct parquet_options settle_options(const struct parquet_options *given,
                                             struct arena *arena) {
    struct parquet_options options = given ? *given : (struct parquet_options){0};
    if (options.memory_bytes == 0) options.memory_bytes = DEFAULT_MEMORY;
    if (options.group_rows == 0) options.group_rows = PARQUET_GROUP_ROWS;
    struct parquet_property *copies =
        ARENA_NEW(arena, struct parquet_property, options.property_count);
    for (size_t i = 0; i < options.property_count; i++) {
        copies[i].key = arena_text(arena, slice_of_text(options.properties[i].key));
        copies[i].value = arena_copy(arena, options.properties[i].value);
    }
    options.properties = copies;
    return options;
}

struct parquet_writer *parquet_writer_new(const struct parquet_field *fields, size_t field_count,
                                          const struct parquet_options *options,
                                          struct parquet_sink sink) {
    CHECK(field_count > 0);
    struct parquet_writer *writer = NEW(struct parquet_writer, .sink = sink);
    struct arena *arena = &writer->arena;
    writer->draft = (struct footer_draft){.fields = copy_fields(fields, field_count, arena),
                                          .field_count = field_count,
                                          .options = settle_options(options, arena)};
    options = &writer->draft.options;

    /* A page and a dictionary of twice its size, for every field, make a quarter of the memory. */
    size_t page_bytes = MAX(options->memory_bytes / 12 / field_count, MIN_PAGE_BYTES);
    page_bytes = MIN(page_bytes, MAX_PAGE_BYTES);
    writer->rules = (struct chunk_rules){.page_bytes = page_bytes,
                                         .dictionary_bytes = 2 * page_bytes,
                                         .group_rows = options->group_rows,
                                         .delta_encodings = options->delta_encodings};
    writer->surveys = ARENA_NEW(arena, struct survey, field_count);
    writer->chunks = ARENA_NEW(arena, struct chunk_writer, field_count);
    for (size_t i = 0; i < field_count; i++)
        chunk_writer_init(&writer->chunks[i], form_of(&fields[i].column, options->fixed_decimals),
                          &writer->rules, &writer->tools);
    put_bytes(&writer->unsent, slice_of_text(PARQUET_MAGIC));
    return writer;
}

void parquet_writer_free(struct parquet_writer *writer) {
    if (!writer) return;
    for (size_t i = 0; i < writer->draft.field_count; i++) chunk_writer_release(&writer->chunks[i]);
    page_tools_release(&writer->tools);
    buffer_release(&writer->unsent);
    buffer_release(&writer->draft.groups);
    VEC_RELEASE(&writer->group_offsets);
    arena_release(&writer->arena);
    free(writer);
}

static struct error *send_unsent(struct parquet_writer *writer) {
    struct slice bytes = buffer_slice(&writer->unsent);
    writer->sent += bytes.size;
    writer->unsent.size = 0;
    return writer->sink.write(writer->sink.arg, bytes);
}

static struct error *send_page(struct parquet_writer *writer, const struct buffer *page) {
    put_bytes(&writer->unsent, buffer_slice(page));
    return writer->unsent.size < SINK_BYTES ? NULL : send_unsent(writer);
}

/* Leaves the chunk ready for the next row group. */
static struct error *send_chunk(struct parquet_writer *writer, struct chunk_writer *chunk) {
    TRY(send_page(writer, &chunk->dictionary_page));
    VEC_EACH (page, &chunk->pages) TRY(send_page(writer, page));
    chunk_writer_release(chunk);
    chunk_writer_init(chunk, chunk->form, &writer->rules, &writer->tools);
    return NULL;
}

static struct error *check_range(const struct parquet_field *field,
                                 const struct chunk_writer *chunk) {
    const struct survey *survey = &chunk->survey;
    if (!survey->has_extremes || (form_holds(&chunk->form, extreme_value(&survey->least)) &&
                                  form_holds(&chunk->form, extreme_value(&survey->greatest))))
        return NULL;
    return error_new(ERR_INVALID, "column \"%s\" has a value with more digits than %s allows",
                     field->name, column_type_format(&field->column).text);
}

static struct error *end_group(struct parquet_writer *writer) {
    if (writer->group_rows == 0) return NULL;
    for (size_t i = 0; i < writer->draft.field_count; i++) {
        struct chunk_writer *chunk = &writer->chunks[i];
        chunk_writer_finish(chunk);
        TRY(check_range(&writer->draft.fields[i], chunk));
        survey_merge(&writer->surveys[i], chunk->form.physical, &chunk->survey);
    }
    uint64_t offset = writer->sent + writer->unsent.size;
    VEC_PUSH(&writer->group_offsets, offset);
    footer_add_group(&writer->draft, writer->chunks, writer->group_rows, offset);
    writer->group_rows = 0;
    for (size_t i = 0; i < writer->draft.field_count; i++)
        TRY(send_chunk(writer, &writer->chunks[i]));
    return NULL;
}

/* How many rows to take before looking at the memory again: at least one. */
static size_t step_rows(const struct parquet_writer *writer, const struct batch *batch,
                        size_t first, size_t count) {
    for (count = MIN(count, writer->rules.group_rows - writer->group_rows); count > 1; count /= 2) {
        size_t size = 0;
        for (size_t i = 0; i < writer->draft.field_count; i++) {
            const struct vector *vector = &batch->columns[i];
            size += vector->count == 1 ? count * cells_size(vector, 0, 1)
                                       : cells_size(vector, first, count);
        }
        if (size <= writer->draft.options.memory_bytes / 16) break;
    }
    return count;
}

struct error *parquet_write(struct parquet_writer *writer, const struct batch *batch, size_t first,
                            size_t count) {
    CHECK(batch->column_count >= writer->draft.field_count && first + count <= batch->row_count);
    for (size_t i = 0; i < writer->draft.field_count; i++)
        CHECK(batch->columns[i].count == 1 || first + count <= batch->columns[i].count);
    for (size_t end = first + count, step; first < end; first += step) {
        step = step_rows(writer, batch, first, end - first);
        size_t footprint = 0;
        for (size_t i = 0; i < writer->draft.field_count; i++) {
            chunk_writer_append(&writer->chunks[i], &batch->columns[i], first, step);
            footprint += chunk_writer_footprint(&writer->chunks[i]);
        }
        writer->group_rows += step;
        if (writer->group_rows == writer->rules.group_rows ||
            footprint > writer->draft.options.memory_bytes / 8 * 7)
            TRY(end_group(writer));
    }
    return NULL;
}

uint64_t parquet_writer_rows(const struct parquet_writer *writer) {
    return writer->draft.rows + writer->group_rows;
}

uint64_t parquet_writer_bytes(const struct parquet_writer *writer) {
    uint64_t bytes = writer->sent + writer->unsent.size + writer->draft.groups.size;
    for (size_t i = 0; i < writer->draft.field_count; i++)
        bytes += chunk_writer_estimate(&writer->chunks[i]);
    return bytes;
}

struct error *parquet_finish(struct parquet_writer *writer, struct parquet_summary *out) {
    TRY(end_group(writer));
    footer_put(&writer->unsent, &writer->draft);
    buffer_release(&writer->draft.groups);
    TRY(send_unsent(writer));

    size_t count = writer->draft.field_count;
    struct parquet_statistics *fields = ARENA_NEW(&writer->arena, struct parquet_statistics, count);
    for (size_t i = 0; i < count; i++)
        fields[i] = survey_statistics(&writer->surveys[i], &writer->chunks[i].form, &writer->arena);
    *out = (struct parquet_summary){.rows = writer->draft.rows,
                                    .bytes = writer->sent,
                                    .fields = fields,
                                    .group_offsets = writer->group_offsets.items,
                                    .group_count = writer->group_offsets.count};
    return NULL;
}
