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
#include "model/partition.h"
#include "storage/store.h"

struct tablet;

/* What a tablet is made from. It borrows all that it points to. */
struct tablet_spec {
    struct id table_id;
    const char *table_name;
    struct schema *schema;
    struct partitioning partitioning;
    struct partition partition;
    uint64_t history_us; /* How far behind the latest entry a snapshot may be. */
};

void tablet_spec_encode(const struct tablet_spec *spec, struct buffer *out);
/* Copies into arena. On success the caller also owns a reference to out->schema. */
MUST_USE struct error *tablet_spec_decode(struct reader *in, struct arena *arena,
                                          struct tablet_spec *out);

/* A log entry's place. From one applied entry to the next, index and timestamp both rise. */
struct position {
    uint64_t index, term, timestamp;
};

/* Life. A tablet has a folder to itself. The note is a few replicated bytes that the tablet keeps
 * with its rows and does not read. The caller gets one reference. */

/* Blocks. Makes the folder if need be, and a manifest at the zero position; ERR_EXISTS if there
 * is one. */
MUST_USE struct error *tablet_create(struct store *store, const char *folder,
                                     const struct tablet_spec *spec, struct slice note,
                                     struct tablet **out);
/* Blocks. Removes the files that the manifest does not name. ERR_NOT_FOUND means that there is no
 * manifest: a creation, copy or destruction was cut short. A missing data file is ERR_CORRUPT. */
MUST_USE struct error *tablet_open(struct store *store, const char *folder, struct tablet **out);
/* Blocks. Removes the manifest, then the folder, which may then be used again. Scanners and tasks
 * that are still open fail with ERR_CANCELLED. Apply nothing more; references stay good. While a
 * maintenance step is running, this is ERR_BUSY: try again after it. */
MUST_USE struct error *tablet_destroy(struct tablet *tablet);
struct tablet *tablet_ref(struct tablet *tablet);
void tablet_unref(struct tablet *tablet); /* Lets NULL through. The last drops unflushed entries. */

const struct tablet_spec *tablet_spec(const struct tablet *tablet); /* Lasts as the tablet does. */
/* The schema as of the latest applied entry, which may change between any two calls. The caller
 * gets a reference. */
struct schema *tablet_schema(struct tablet *tablet);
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
};

struct write_result {
    /* If set, no row was applied and the rest is zero: ERR_MISMATCH for a layout that does not fit,
     * ERR_INVALID for malformed rows, ERR_EXPIRED for a request id whose record is gone,
     * ERR_BUSY for a new client while the tablet tracks as many as it can. */
    struct error *refusal;
    uint64_t timestamp;       /* For a repeated request this, like the rest, is the first one's. */
    struct row_error *errors; /* By ascending row. */
    size_t error_count;
    /* By enum op_type. A row counts once: as a success, as an ignored error, or in errors. */
    uint32_t succeeded[OP_TYPE_LIMIT], ignored[OP_TYPE_LIMIT];
};

void write_result_release(struct write_result *result); /* Leaves it zero. */

/* Blocks. Borrows the request for the call, and fills result, which the caller releases. An error
 * is a failed read or a damaged file; then nothing has changed, not even the position. */
MUST_USE struct error *tablet_apply(struct tablet *tablet, struct position position,
                                    const struct write_request *request,
                                    struct write_result *result);
/* Entries without rows. They do no I/O, but may wait a moment for a maintenance step. */
void tablet_advance(struct tablet *tablet, struct position position);
void tablet_set_note(struct tablet *tablet, struct position position, struct slice note);

struct tablet_stats {
    struct position applied;
    struct position durable; /* The manifest's: the log up to here is no longer needed. */
    size_t unflushed_bytes;  /* The memory that a flush would free. */
    uint64_t disk_bytes, live_rows;
    size_t rowsets; /* On disk. */
};

struct tablet_stats tablet_stats(struct tablet *tablet);

/* Copying a replica. Write the files into an empty folder and sync them and the folder, then write
 * the manifest's bytes with tablet_write_manifest: tablet_open finds the tablet as of position. */

struct tablet_file {
    const char *name; /* Within the folder. */
    uint64_t size;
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
