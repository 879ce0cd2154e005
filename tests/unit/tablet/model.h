/* model.h: a random table, and what its rows should be at every timestamp. It keeps every version
 * of a fixed set of keys and applies rows one at a time, sharing no code with storage. */
#pragma once

#include "base/random.h"
#include "base/vec.h"
#include "storage/scanner.h"

enum { MODEL_MAX_COLUMNS = 40 };

struct model_version {
    uint64_t timestamp;
    const struct cell *row; /* NULL for a deletion. */
};

struct model_key {
    const struct cell *cells;
    struct slice encoded;
    bool in_partition;
    VEC(struct model_version) versions;
};

struct model {
    struct random *random;
    struct arena arena;
    struct tablet_spec spec;
    struct tablet_definition definition;
    struct model_key *keys; /* Ascending. */
    size_t key_count;
};

void model_init(struct model *model, struct random *random);
void model_release(struct model *model);
const struct cell *model_row(const struct model_key *key, uint64_t snapshot); /* Or NULL. */

/* Makes up a write, applies it, and fills in the result that it should have. */
void model_write(struct model *model, uint64_t timestamp, struct row_writer *out,
                 struct write_result *result);
/* Makes up a scan of a snapshot. What it points to lasts as the model does. */
struct scan_spec model_scan(struct model *model, uint64_t snapshot);
/* Fails the test unless the batch is a right answer to the scan. */
void model_check(const struct model *model, const struct scan_spec *scan,
                 const struct batch *batch);
