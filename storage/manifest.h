/* manifest.h: a tablet's exact state at one position, and the files in its folder.
 *
 *     manifest       all but the rows; replacing it is the only way that the state on disk moves on
 *     N.rows         a DiskRowSet, of versions, of tombstones or of a stage's records
 *     N.deaths       the deaths, in any rowsets, that no earlier file of the manifest has
 *
 * Files never change, and no two share a number. Threads: calls that take env block. */
#pragma once

#include "storage/rowset/file_rowset.h"
#include "storage/shapes.h"

#define MANIFEST_NAME "manifest"

enum file_kind { FILE_OF_ROWS, FILE_OF_DEATHS };

struct file_name {
    char text[32];
};

struct file_name file_name(enum file_kind kind, uint64_t number);
char *file_path(const char *folder, enum file_kind kind,
                uint64_t number); /* The caller frees it. */

struct deaths_file {
    uint64_t number, size;
};

struct counters {
    uint64_t first_change;  /* When a row was first written, or 0. Under the tablet's lock too. */
    uint64_t last_change;   /* No row was born or died later. Likewise. */
    int64_t last_number;    /* The highest that the auto-incrementing column has drawn or met. */
    uint64_t column_id_end; /* Above every id in the definitions so far, but for version 0. */
    uint64_t truncated, sealed; /* The timestamps of the last such entries, or 0. */
    uint64_t first_tombstone;   /* Those born earlier are void, however long the others last. */
    /* These are of cold.h, and under the tablet's lock too. */
    uint64_t generation;   /* The highest of any move. */
    uint64_t cooled;       /* When it last went cold, or 0 if it has been told to warm since. */
    uint64_t cooled_by;    /* The generation of that. */
    uint64_t history_from; /* Going cold gave up the history below this. */
    uint64_t warming_rate;
};

uint64_t tombstones_lifetime(const struct tablet_definition *definition); /* In timestamps. */
/* The earliest birth of a tombstone that counts for an entry at that time. */
uint64_t tombstones_since(const struct tablet_definition *definition, struct counters counters,
                          uint64_t timestamp);

/* Zero, with a definition, is that of a new tablet. */
struct manifest {
    struct position position;
    struct tablet_definition definition;
    struct shapes shapes;
    struct counters counters;
    uint64_t horizon; /* Snapshots below it may be missing versions. */
    uint64_t next_number;
    struct buffer note, retries;
    VEC(struct rowset_info) rowsets;
    VEC(struct deaths_file) deaths_files; /* Oldest first. */
    struct buffer cold;                   /* See cold/records.c. Empty until it is moved. */
    struct buffer stages; /* See staging/stored.c. Empty until a transaction has come. */
};

/* Up to when it has all births and deaths: its position, or where a stage was prepared. */
uint64_t manifest_settled(const struct manifest *manifest);

void manifest_release(struct manifest *manifest);
void manifest_encode(const struct manifest *manifest, const struct tablet_spec *spec,
                     struct buffer *out);
MUST_USE struct error *manifest_write(struct env *env, const char *folder, struct slice encoded);
/* The same in two steps, for a caller that must know what a failure left. Staging syncs the folder,
 * with the names of any new files, and leaves the manifest as it is. If publishing fails, a crash
 * may leave either manifest. */
MUST_USE struct error *manifest_stage(struct env *env, const char *folder, struct slice encoded);
MUST_USE struct error *manifest_publish(struct env *env, const char *folder);
/* What the spec points to goes into arena. Release out either way. */
MUST_USE struct error *manifest_read(struct env *env, const char *folder, struct arena *arena,
                                     struct tablet_spec *spec, struct manifest *out);
/* The manifest's files, less itself. */
size_t manifest_files(const struct manifest *manifest, struct arena *arena,
                      struct tablet_file **out);
uint64_t manifest_bytes(const struct manifest *manifest); /* Of those files. */

uint64_t rowset_number(struct rowset *rowset); /* Of a file or a cold rowset. */

/* Adds a rowset's deaths in a period to the contents of a deaths file. Gives their size. */
size_t deaths_file_add(struct buffer *contents, struct rowset *rowset, struct period period);
/* Also syncs the folder. Sets the file's size. */
MUST_USE struct error *deaths_file_write(struct env *env, const char *folder, struct slice contents,
                                         struct deaths_file *file);
/* Adds a file's deaths to the rowsets, which go by number, skipping those of any that are gone. */
MUST_USE struct error *deaths_file_read(struct env *env, const char *folder, uint64_t number,
                                        const struct map *rowsets);
