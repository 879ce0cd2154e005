/* file_rowset.h: a DiskRowSet as a rowset. Births are one more column of the file, so they are
 * encoded, bounded and filtered like any other. Threads: as in rowset.h. */
#pragma once

#include "storage/disk/writer.h"
#include "storage/rowset/rowset.h"
#include "storage/store.h"

#define BIRTH_COLUMN_ID RESERVED_COLUMN_ID

/* What the manifest says of a file. */
struct rowset_info {
    uint64_t number, size;
    uint64_t first_birth, last_birth;
    uint64_t weight;       /* See policy.c. Of tombstones, their count. */
    bool holds_tombstones; /* And not versions of rows: see write/tombstones.h. */
    bool repeats_keys;
    bool is_attached;     /* All its rows were born at first_birth, whatever the file says. */
    uint64_t transaction; /* Unless it is 0, it holds the records of that one's stage... */
    bool holds_edits;     /* ...which are lists of edits, and not whole rows. */
    bool is_full;         /* It ended at a limit, so joining it to its neighbours gains nothing. */
};

/* A file's part in the latest full compaction: see policy.c. */
enum sweep { SWEEP_NONE, SWEEP_DUE, SWEEP_WRITTEN };

struct file_rowset {
    struct rowset rowset;
    struct rowset_info info;
    struct disk_rowset *disk;
    enum sweep sweep;     /* The task's, as is the next. */
    double dropped;       /* About what share of it the manifest's schema has no use for. */
    atomic_bool replaced; /* It has left the manifest, and lives only for its readers. */
    /* A commit has added it to the tablet, and no manifest has that yet. Under apply_lock, but for
     * the task. */
    bool is_unlisted;
    bool has_twin; /* Its file is that one's now, and must outlast it. */
};

/* Blocks. The caller gets one reference. */
MUST_USE struct error *file_rowset_open(struct store *store, const char *path,
                                        const struct rowset_info *info, struct file_rowset **out);
struct file_rowset *as_file_rowset(struct rowset *rowset); /* NULL if it is of another kind. */
/* An unlisted rowset of the same file, whose rows are born at that time and have no deaths. */
struct rowset *file_rowset_twin(struct file_rowset *file, uint64_t birth);
bool rowset_is_unlisted(struct rowset *rowset);
/* Whether it has the schema's key, and a type that the column has had for each that both have. */
bool file_rowset_fits(const struct file_rowset *file, const struct schema *schema);
/* Roughly what share of its cells' bytes is in columns that the schema lacks; 0 only if none is. */
double file_rowset_share_beyond(const struct file_rowset *file, const struct schema *schema);

/* Blocks. The writer takes the schema's columns, then a PHYS_I64 vector of birth cells. */
MUST_USE struct error *file_rowset_create(struct env *env, const char *path,
                                          const struct schema *schema, struct disk_writer **out);

/* Turns a birth into its cell and back. Cells are signed, so this keeps their order. */
static inline uint64_t birth_flip(uint64_t birth) {
    return birth ^ ((uint64_t)1 << 63);
}
