/* scan.h: Kudu's Scan and ScannerKeepAlive calls.
 *
 * Only a leader opens a scan, and only after Raft has confirmed its snapshot (scan_open.c). From
 * then on the scan needs nothing of the replica, so it outlives a change of leader (scan.c). It
 * belongs to a user, not to a connection. Threads: the loop of its shard. */
#pragma once

#include "storage/scanner.h"
#include "tserver/replica.h"

/* The handlers; arg is the struct tserver. */
void scan_handle(void *arg, struct rpc_call *call);
void scan_handle_keep_alive(void *arg, struct rpc_call *call);

/* Between the two files */

/* A scanner, and how to present its rows. */
struct scan_source {
    struct id tablet;
    struct scanner *scanner;
    struct batch batch;
    bool columnar;
    uint64_t snapshot; /* To tell the client; TIMESTAMP_NEVER for a read of the latest state. */
};

/* Any loop: sees a call that holds a new scan through to scan_start, or refuses it. */
void scan_open(struct tserver *tserver, struct rpc_call *call);
/* Takes over source, and answers call with the first batch. */
void scan_start(struct shard *shard, struct scan_source source, struct rpc_call *call);
/* Answers a Scan call with an error, which it consumes. */
void scan_refuse(struct rpc_call *call, Kudu__TabletError__Code code, struct error *err);
