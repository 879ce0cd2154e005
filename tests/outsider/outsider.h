/* outsider.h: follows a lake table in the simulated S3 as an outside engine would: by the format's
 * own files, and never by Puku's journal. It decodes Avro and Parquet with Puku's code, which other
 * tests hold to other readers. */
#pragma once

#include "base/map.h"
#include "base/sim/s3.h"
#include "lake/parquet/field.h"
#include "lake/state.h"

/* Assign the first part, which it borrows. */
struct outsider {
    const struct sim_s3 *s3;
    enum lake_format_kind format;
    const char *location; /* s3://bucket/folder */
    const struct parquet_field *fields;
    size_t field_count;

    uint64_t timestamp; /* Of the snapshot at the last look, or 0 if there was none. */
    uint64_t fingerprint;
    struct map published; /* The key of each file that a commit has needed. */
};

/* Zero is empty. */
struct sighting {
    bool is_news;                  /* Otherwise nothing has changed, and the rows are left out. */
    VEC(const struct cell *) rows; /* In no order. */
    struct arena arena;
};

void outsider_release(struct outsider *outsider);
void sighting_release(struct sighting *sighting);

const char *outsider_folder(const struct outsider *outsider); /* The location, as a key. */
/* Whether storing or removing that object may change which commit is the newest. */
bool outsider_is_commit(const struct outsider *outsider, const char *key);

/* Reads the newest commit. Fails if it cannot be read, or if its snapshot is older than the last.
 */
MUST_USE struct error *outsider_look(struct outsider *outsider, struct sighting *out);

/* Of a table that has been looked at after each commit: nothing is pending, and every object is one
 * of the format's or the journal's few, or a file of some commit; if is_cleaned, of the newest. */
MUST_USE struct error *outsider_account(const struct outsider *outsider, bool is_cleaned);
