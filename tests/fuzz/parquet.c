/* parquet.c: a Parquet file. If it opens, the fields of a sample are read from it, in order and
 * after seeks. Those that it lacks are NULL. Its first chunk is also read as a cold range's is. */
#include <zlib.h>

#include "lake/parquet/footer.h"
#include "lake/parquet/held_chunk.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/parquet/sample.h"

enum { MAX_READS = 12, MAX_SEED_BYTES = 8 * 1024 };

/* Takes the place of zlib's, for the reason that fuzz.c gives. */
uLong crc32_z(uLong crc UNUSED, const Bytef *buf UNUSED, z_size_t len UNUSED) {
    return 0;
}

static void put_first(struct sample *sample, size_t index) {
    struct parquet_field field = sample->fields[index];
    struct vector vector = sample->rows.columns[index];
    sample->fields[index] = sample->fields[0];
    sample->rows.columns[index] = sample->rows.columns[0];
    sample->fields[0] = field;
    sample->rows.columns[0] = vector;
}

void fuzz_seeds(seed_list *seeds) {
    struct random random = {1};
    for (size_t i = 0; i < (size_t)4 * SAMPLE_FIELDS; i++) {
        struct sample sample CLEANUP(sample_release);
        sample_init(&sample, &random, i % 3 ? 150 : 10);
        put_first(&sample, i / 4);
        struct parquet_options options = {.memory_bytes = 16 * KIB,
                                          .group_rows = i % 5 ? 0 : 100,
                                          .fixed_decimals = i & 1,
                                          .delta_encodings = i & 2};
        struct buffer seed = sample_file(&sample, &random, 1, &options);
        if (seed.size <= MAX_SEED_BYTES)
            VEC_PUSH(seeds, seed);
        else
            buffer_release(&seed);
    }
}

static struct error *read_some(struct parquet_reader *reader, struct batch *batch) {
    struct random random = {1};
    for (size_t i = 0; i < MAX_READS; i++) {
        if (i >= MAX_READS / 2)
            parquet_seek(reader, random_below(&random, parquet_row_count(reader) + 1));
        TRY(parquet_read(reader, 61, batch));
        for (size_t k = 0; k < batch->column_count; k++) {
            const struct vector *vector = &batch->columns[k];
            CHECK(vector->count == batch->row_count);
            if (vector->physical != PHYS_BYTES) continue;
            CHECK(load_u32(vector->values.data + 4 * vector->count) == vector->bytes.size);
        }
    }
    return NULL;
}

static struct error *decode_pages(const struct held_chunk *chunk, const struct form *form) {
    struct page_tools tools CLEANUP(page_tools_release) = {0};
    struct vector entries CLEANUP(vector_release);
    TRY(held_chunk_decode_dictionary(chunk, form, form->physical, &tools, &entries));
    for (size_t i = 0; i < MIN(chunk->pages.count, (size_t)MAX_READS); i++) {
        const struct stored_page *page = &chunk->pages.items[i];
        struct vector cells CLEANUP(vector_release);
        TRY(held_chunk_decode(chunk, page, form, form->physical, &tools, &cells));
        CHECK(cells.count == page->header.count);
        for (size_t row = 0; stored_page_is_indexed(page) && row < cells.count; row++)
            CHECK(load_u16(cells.values.data + 2 * row) < entries.count);
    }
    return NULL;
}

static struct error *read_first_chunk(struct slice input, struct window *window) {
    struct parquet_source source = parquet_source_of_bytes("input", input);
    struct footer footer CLEANUP(footer_release) = {0};
    struct held_chunk chunk CLEANUP(held_chunk_release) = {0};
    struct slice bytes;
    uint64_t offset;
    TRY(footer_fetch(&source, window, &bytes, &offset));
    TRY(footer_read_all(bytes, offset, &footer));
    if (footer.field_count == 0 || footer.groups.count == 0) return NULL;
    struct chunk_extent extent = footer.chunks.items[0][0];
    put_bytes(&chunk.bytes, slice_of(input.data + extent.offset, extent.size));
    TRY(held_chunk_index(&chunk, footer.groups.items[0].row_count));
    return decode_pages(&chunk, &footer.forms[0]);
}

bool fuzz_one(struct slice input) {
    struct window window = {0};
    bool is_held = succeeds(read_first_chunk(input, &window));
    buffer_release(&window.bytes);

    struct sample sample CLEANUP(sample_release);
    sample_init(&sample, &(struct random){1}, 0);
    for (size_t i = 0; i < SAMPLE_FIELDS; i++) sample.fields[i].column.nullable = true;
    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, sample.fields, SAMPLE_FIELDS);
    struct parquet_reader *reader = NULL;
    bool accepted = succeeds(parquet_open(parquet_source_of_bytes("input", input), sample.fields,
                                          SAMPLE_FIELDS, 0, &reader)) &&
                    succeeds(read_some(reader, &batch));
    parquet_close(reader);
    return accepted && is_held;
}
