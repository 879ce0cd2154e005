/* sample.h: seeded tables of every type, in the shapes that take each path through the writer. */
#pragma once

#include "base/random.h"
#include "lake/parquet/reader.h"
#include "lake/parquet/writer.h"

enum { SAMPLE_FIELDS = 18 };

struct sample {
    struct parquet_field fields[SAMPLE_FIELDS];
    struct batch rows;
};

/* The fields' ids, names and types are always the same. Which are nullable is drawn. */
void sample_init(struct sample *sample, struct random *random, size_t rows);
void sample_release(struct sample *sample);
/* Gives the writer all rows, in pieces of random sizes, and a constant at times as one cell. */
MUST_USE struct error *sample_feed(const struct sample *sample, struct random *random,
                                   struct parquet_writer *writer);
/* A whole file of the first field_count fields. */
struct buffer sample_file(const struct sample *sample, struct random *random, size_t field_count,
                          const struct parquet_options *options);
