/* tablet.h: one tablet's rows, as a state machine over log entries. The same entries give the same
 * results and the same snapshots on every replica, whenever each flushes or compacts. Only a flush
 * (maintenance.h) makes entries durable here: after tablet_open, apply all that follow the
 * durable position.
 *
 * Threads: any. A call marked "Blocks" does I/O or waits for some, and belongs in a job; the others
 * suit a loop. One entry is applied at a time, while any number of scanners and one maintenance
 * task run. */
#pragma once

#include "base/id.h"
#include "base/timestamp.h"
#include "model/ordering.h"
#include "model/partition.h"
#include "storage/store.h"

struct tablet;

/* Which rows a tablet is for. It never changes, and borrows all that it points to. */
struct tablet_spec {
    struct id table_id;
    struct partitioning partitioning; /* With the hash dimensions of the tablet's own range. */
    struct partition partition;
};

/* What an alter can change. It holds a reference to the schema. */
struct tablet_definition {
    uint32_t version; /* 0 is what a replica is created with, and may differ among replicas. */
    char table_name[SCHEMA_MAX_NAME + 1];
    struct schema *schema;
    uint64_t history_us; /* How far behind the latest entry a snapshot may be. */
    uint64_t held_from;  /* Unless it is 0, snapshots from here on are kept however old they are. */
    uint32_t truncation; /* The version that last truncated the table. It is not stored. */
    struct ordering ordering;
};

/* Sets the name, schema and history, from input that is not trusted. The schema is a table's, in
 * its stored form. Release out either way. */
MUST_USE struct error *tablet_definition_init(struct tablet_definition *out, struct slice name,
                                              struct slice schema, uint64_t history_us);
struct tablet_definition tablet_definition_copy(const struct tablet_definition *definition);
void tablet_definition_release(struct tablet_definition *definition); /* Also fine on zero. */

/* A log entry's place. From one applied entry to the next, index and timestamp both rise. */
struct position {
    uint64_t index, term, timestamp;
};

/* Life. A tablet has a folder to itself. The note is a few replicated bytes that the tablet keeps
 * with its rows and does not read. The caller gets one reference. */

/* Blocks. Makes the folder if need be, and a manifest at the zero position; ERR_EXISTS if there
 * is one. */
MUST_USE struct error *tablet_create(struct store *store, const char *folder,
                                     const struct tablet_spec *spec,
                                     const struct tablet_definition *definition, struct slice note,
                                     struct tablet **out);
/* Blocks. Removes the files that the manifest does not name. ERR_NOT_FOUND means that there is no
 * manifest: a creation, copy or destruction was cut short. A missing data file is ERR_CORRUPT. */
MUST_USE struct error *tablet_open(struct store *store, const char *folder, struct tablet **out);
/* Blocks. Removes the manifest, then the folder, which may then be used again. Tasks that are still
 * open fail with ERR_CANCELLED, as do scanners if their files cannot be kept open. Apply nothing
 * more; references stay good. While a maintenance step is running, this is ERR_BUSY: try again
 * after it. */
MUST_USE struct error *tablet_destroy(struct tablet *tablet);
struct tablet *tablet_ref(struct tablet *tablet);
void tablet_unref(struct tablet *tablet); /* Lets NULL through. The last drops unflushed entries. */

const struct tablet_spec *tablet_spec(const struct tablet *tablet); /* Lasts as the tablet does. */
const char *tablet_folder(const struct tablet *tablet);             /* Likewise. */
/* These are as of the latest applied entry, so they may change between any two calls. The caller
 * gets a reference to the schema. */
struct tablet_definition tablet_definition(struct tablet *tablet);
struct schema *tablet_schema(struct tablet *tablet);
uint32_t tablet_version(struct tablet *tablet);
size_t tablet_retry_bytes(struct tablet *tablet); /* Any entry may have to go through them all. */
/* When it last lost all its rows at once, and when it was sealed; or 0. */
uint64_t tablet_truncated(struct tablet *tablet);
uint64_t tablet_sealed(const struct tablet *tablet);
void tablet_note(struct tablet *tablet, struct buffer *out); /* Appends the latest applied. */

/* Entries */

/* Names a write across its retries. The client has had its answer to all below first_incomplete. */
struct request_id {
    struct slice client;
    int64_t sequence, first_incomplete;
};

struct write_request {
    const struct request_id *id; /* NULL if the client does not retry. */
    const struct schema *layout;
    struct row_ops ops;
    /* Unless it is 0, the request is refused if the table's row_weight is more than this. */
    uint64_t max_row_weight;
    struct slice sheet;   /* Unless it is empty, the rows are in it and not in ops: see sheet.h. */
    size_t ops_size;      /* Of the rows that the sheet was made from. It may stand for no more. */
    uint64_t transaction; /* Unless it is 0, the rows go to its stage: see stage.h. */
};

struct write_result {
    /* If set, no row was applied and the rest is zero: ERR_MISMATCH for a layout that does not fit,
     * ERR_INVALID for rows that are malformed, too heavy or wrongly numbered, ERR_EXPIRED for a
     * request id whose record is gone, ERR_BUSY for a new client while the tablet tracks as many
     * as it can or while a stage is prepared, ERR_NOT_FOUND once it is sealed, ERR_CANCELLED for a
     * transaction that has no open stage. */
    struct error *refusal;
    uint64_t timestamp;       /* For a repeated request this, like the rest, is the first one's. */
    struct row_error *errors; /* By ascending row. Their columns are of the current schema. */
    size_t error_count;
    /* By enum op_type. A row is a success, an ignored error, or in errors; or both of the first
     * two, if it was applied without its immutable cells. */
    uint32_t succeeded[OP_TYPE_LIMIT], ignored[OP_TYPE_LIMIT];
};

void write_result_release(struct write_result *result); /* Leaves it zero. */

/* Blocks. Borrows the request for the call, and fills result, which the caller releases. An error
 * is a failed read, a damaged file, or too much work for a loop (base/nowait.h); then nothing has
 * changed, not even the position. */
MUST_USE struct error *tablet_apply(struct tablet *tablet, struct position position,
                                    const struct write_request *request,
                                    struct write_result *result);
/* For the one that applies: whether the last write only appended a sheet to the ream, which is so
 * little work that a loop can take a large one. */
bool tablet_expects_append(const struct tablet *tablet);
/* Entries without rows. They do no I/O, but may wait a moment for a maintenance step. */
void tablet_advance(struct tablet *tablet, struct position position);
void tablet_set_note(struct tablet *tablet, struct position position, struct slice note);
/* Takes a copy of the definition, unless its version is not newer. Versions may be skipped. One
 * that cannot follow the present one is ERR_INVALID. The position moves in every case. If the
 * versions that it takes include the truncation, all rows are deleted, at a cost for each block. */
MUST_USE struct error *tablet_alter(struct tablet *tablet, struct position position,
                                    const struct tablet_definition *definition);
/* Deletes all rows in that way, for good: no later entry changes the rows or the definition, and
 * the history that it has is kept. */
void tablet_seal(struct tablet *tablet, struct position position);

struct tablet_stats {
    uint32_t version; /* Of the definition. */
    struct position applied;
    struct position durable;   /* The manifest's: the log up to here is no longer needed. */
    size_t unflushed_bytes;    /* The memory that a flush would free. */
    uint64_t unflushed_weight; /* About what that would be, were no rows in it packed. */
    uint64_t disk_bytes, live_rows;
    size_t rowsets; /* On disk. */
    /* In memory: two or three, and as many for each unflushed alter that added or dropped a column.
     */
    size_t unflushed_rowsets;
};

struct tablet_stats tablet_stats(struct tablet *tablet);

/* Of the files of rows that know their raw size (disk/rowset.h), dead versions included. Births are
 * Puku's own, so they count only as part of the files. */
struct tablet_packing {
    uint64_t raw_bytes, encoded_bytes;
};

struct tablet_packing tablet_packing(struct tablet *tablet);

/* Copying a replica. Write the files into an empty folder and sync them and the folder, then write
 * the manifest's bytes with tablet_write_manifest: tablet_open finds the tablet as of position. */

struct tablet_file {
    const char *name; /* Within the folder. */
    uint64_t size;
    uint64_t number; /* Higher for a later file. */
    bool holds_rows; /* Otherwise deaths. Either kind ends in a checksum of all that it holds. */
};

struct tablet_image {
    struct position position;
    struct slice note, manifest;
    const char *folder;
    const struct tablet_file *files; /* They stay as they are until released, or destroyed. */
    size_t file_count;
};

struct tablet_image *tablet_image_pin(struct tablet *tablet); /* Holds a reference to the tablet. */
void tablet_image_release(struct tablet_image *image);        /* Lets NULL through. */
/* Blocks. */
MUST_USE struct error *tablet_write_manifest(struct store *store, const char *folder,
                                             struct slice manifest);
