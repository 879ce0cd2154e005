/* parquet.c: a Parquet file. If it opens, the fields of a sample are read from it, in order and
 * after seeks. Those that it lacks are NULL. */
#include <zlib.h>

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

bool fuzz_one(struct slice input) {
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
    return accepted;
}
