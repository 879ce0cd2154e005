/* internal.h: between the files of this folder. Threads: a shard's loop, unless said otherwise. */
#pragma once

#include "rpc/block.h"
#include "storage/scanner.h"
#include "tserver/replica.h"
#include "tserver/scan/fold.h"

/* A Scan, Checksum or Aggregate call, which differ only in their messages. It lives in the call's
 * arena. */
struct scan_call {
    struct rpc_call *rpc;
    struct tserver *tserver;
    bool is_checksum;
    bool all_columns;              /* Instead of the projection. */
    uint32_t version;              /* Of the definition that a new scan has been opened by. */
    const Kudu__NewScan *new_scan; /* Else it goes on with a scanner. */
    const Puku__AggregateRequest *aggregate; /* If that holds the new scan... */
    struct aggregation aggregation; /* ...and what it asks, once the request has been read. */
    struct id scanner;
    struct id table; /* Once its tablet or scanner has been found. */
    uint32_t sequence;
    size_t batch_bytes;
    bool close;
    uint64_t checksum; /* Of the rows before. */
};

/* How a scan's batches are sent. */
struct presentation {
    enum { AS_ROWS, AS_COLUMNS, AS_CHECKSUM } form;
    /* Where the batch's last vector goes, if that is IS_DELETED; or SIZE_MAX. */
    size_t deleted_place;
    uint8_t *padding; /* After each cell of a row, or NULL. From malloc. */
};

/* request.c. Threads: any. */

/* What can be told of a request without the table. */
MUST_USE struct error *scan_request_check(const Kudu__NewScan *request);
/* Fills spec, but for its snapshot, from the call's arena; it borrows table. Sets blame to what a
 * failure is called. */
MUST_USE struct error *scan_request_read(struct scan_call *call, struct schema *table,
                                         struct scan_spec *spec, Kudu__TabletError__Code *blame);
struct presentation scan_request_presentation(const struct scan_call *call);
/* As projection_from_pb, but in the words that Kudu's clients look for. */
MUST_USE struct error *scan_projection_read(Kudu__Column *const *pb, size_t count,
                                            const struct schema *table, struct arena *arena,
                                            size_t **columns);
/* For a projection that has been read: its columns, if it names some in a type from which they have
 * been widened. Otherwise NULL. */
const struct column *scan_projection_outdated(Kudu__Column *const *pb, const size_t *columns,
                                              size_t count, const struct schema *table,
                                              struct arena *arena);

/* open.c */

/* Any loop: sees a call that holds a new scan through to scan_start, or refuses it. */
void scan_open(struct scan_call *call);
/* These are for every call that begins to read. */
MUST_USE struct error *scan_admit(struct shard *shard);
/* Charges the budget of calls, or gives ERR_BUSY. One round confirms thousands of reads that were
 * admitted while it was empty. */
MUST_USE struct error *scan_reserve(struct shard *shard, size_t bytes);
uint64_t scan_confirm_deadline_ms(const struct shard *shard, const struct rpc_call *call);
/* What to call a failure, if not code. One that may soon pass is made ERR_BUSY. */
Kudu__TabletError__Code scan_blame(struct error *err, Kudu__TabletError__Code code);

/* For an error from a tablet's rows, once damage has been looked for. A read from the lake has been
 * repeated already. A client that was told to try again would hear next that its scanner is gone,
 * or that its time is up, and never the cause. */
static inline void lake_failure_make_final(struct error *err) {
    if (error_is(err, ERR_UNAVAILABLE)) err->code = ERR_IO;
}

/* confirm.c */

/* raft_group_read for any running replica: a follower asks its leader, and then waits until it has
 * applied as much. It waits for a leader too, until deadline_ms. */
void confirm_on_any_replica(struct shard *shard, struct id tablet, uint64_t *timestamp,
                            uint64_t deadline_ms, done_fn *done, void *arg);
void confirm_handle(void *arg, struct rpc_call *call); /* The leader's side. */

/* scans.c */

struct scan_source {
    struct id tablet;
    struct scanner *scanner;
    struct presentation presentation;
    uint64_t snapshot; /* To tell the client; TIMESTAMP_NEVER for a read of the latest state. */
    bool is_ordered;
    struct scan_record *record; /* Only for scan_start. */
};

/* Takes over source and a place in the quota of scanners, and answers call with the first batch. */
void scan_start(struct shard *shard, struct scan_source source, struct scan_call *call);
void scan_continue(struct shard *shard, struct scan_call *call);
MUST_USE struct error *scan_keep_alive(struct shard *shard, struct id id, struct rpc_call *call);

/* point.c */

/* Whether a new scan is sure to give one row at most, with its first call. */
bool scan_is_point(const struct scan_call *call, const struct scan_spec *spec);
/* Ends source, which was opened by spec. Answers call from it, unless that would take a disk, or
 * the row may be wide, or it meets an error. */
MUST_USE bool scan_answer_point(struct shard *shard, const struct scan_spec *spec,
                                const struct scan_source *source, struct scan_call *call);

/* reply.c. A reply owns all that it points to, so it can be sent more than once. Threads: one at a
 * time. */

struct scan_reply {
    struct arena arena;
    struct sidecars sidecars;
    Kudu__ScanReply *scan; /* One of these two. */
    Kudu__ChecksumReply *checksum;
    uint64_t rows, bytes; /* That have been added. */
};

/* What a reply tells besides its rows. */
struct scan_progress {
    const struct id *scanner;     /* NULL if the scan has ended. */
    const struct slice *last_key; /* NULL if there is none. */
    uint64_t snapshot;            /* TIMESTAMP_NEVER is not told. */
    uint64_t now;
    uint64_t queued_us, total_us;
};

struct scan_reply *scan_reply_new(const struct scan_call *call);
/* Moves the batch's rows into the reply, and leaves it empty. Only a checksum
 * takes more than one batch. */
void scan_reply_add(struct scan_reply *reply, const struct presentation *presentation,
                    struct batch *batch);
void scan_reply_finish(struct scan_reply *reply, const struct scan_progress *progress);
void scan_reply_send(const struct scan_reply *reply, struct scan_call *call);
void scan_reply_free(struct scan_reply *reply); /* Lets NULL through. */
/* Answers with an error, which it consumes. */
void scan_refuse(struct scan_call *call, Kudu__TabletError__Code code, struct error *err);

/* replays.c: the last reply of each scanner, for a client that lost it and repeats its call. */

/* Takes over the reply to call, which has yet to be answered. It is kept for as long as an idle
 * scanner would be, or until newer ones need the room. */
void replays_keep(struct shard *shard, const struct scan_call *call, struct scan_reply *reply);
/* Sets the call's table if it finds one. */
const struct scan_reply *replays_find(struct shard *shard, struct scan_call *call);
void replays_drop(struct shard *shard, const struct scan_call *call); /* That of its scanner. */
/* The same, but the scanner's empty batch gets the memory of the reply's columns. */
void replays_recycle(struct shard *shard, const struct scan_call *call, struct batch *batch);

/* lookup.c */

void lookup_handle(void *arg, struct rpc_call *call);

/* probe.c */

void probe_handle(void *arg, struct rpc_call *call);

/* split.c */

void split_handle(void *arg, struct rpc_call *call);
