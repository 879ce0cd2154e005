/* twins.h: the same rows as a DiskRowSet, and as a rowset over a file in a simulated S3. */
#pragma once

#include "base/sim/s3.h"
#include "lake/parquet/writer.h"
#include "storage/rowset/file_rowset.h"
#include "tests/unit/codec/samples.h"
#include "tserver/cold/lake_rowset.h"

#define TWIN_LOCATION "s3://lake/t"
#define TWIN_PATH "data/rows.parquet"

struct twins {
    struct sim *sim;
    struct sim_s3 *s3;
    struct env *env;
    const char *location;
    struct budget memory;
    struct store *store;
    struct lake_access *access;

    struct schema *schema;
    struct batch rows;  /* In key order. */
    struct vector keys; /* Encoded. */
    struct buffer file;
    struct rowset *local, *cold;
};

/* Set schema and rows next. */
void twins_start(struct twins *twins, size_t cache_bytes);
/* The same for a folder, with no simulation and no local twin. The caller owns env. */
void twins_start_in(struct twins *twins, struct env *env, const char *folder, size_t cache_bytes);
void twins_stop(struct twins *twins);
void twins_write_cold(struct twins *twins, const struct parquet_options *options);
void twins_write_local(struct twins *twins);
void twins_upload(struct twins *twins); /* The file as it is now. */
void twins_reopen(struct twins *twins); /* The cold one, of which nothing is then cached. */

static inline struct slice twins_key(const struct twins *twins, size_t row) {
    return cell_value(vector_cell(&twins->keys, row));
}

/* What a walk gives. Release it either way. */
struct harvest {
    struct batch cells;
    struct vector keys; /* Only of an ordered one. */
    VEC(uint32_t) rows;
};

/* If there is a random, it pauses the walk now and then, and reads a span in parts. */
MUST_USE struct error *harvest_walk(struct rowset *rowset, const struct walk_spec *spec,
                                    struct random *random, struct harvest *out);
void harvest_release(struct harvest *harvest);
