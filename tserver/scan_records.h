/* scan_records.h: who is scanning what, and which scans were slow. A record has the names of
 * columns and the shape of predicates, and is never given a value to keep. A scan of one key that
 * the loop answers at once gets none. Threads: the shard's loop. */
#pragma once

#include "rpc/activity.h"
#include "storage/scanner.h"
#include "tserver/shard.h"

/* As in activity.proto. */
enum scan_state { SCAN_RUNNING = 1, SCAN_FINISHED, SCAN_CLOSED, SCAN_EXPIRED, SCAN_FAILED };

struct scan_record;

/* Copies what it needs. kind is static text, as in activity.proto. */
struct scan_record *scan_record_begin(struct shard *shard, const struct rpc_call *call,
                                      const char *kind, struct id tablet_id, struct tablet *tablet,
                                      const struct scan_spec *spec);
/* For each call: when it is taken up, and when it is answered. */
void scan_record_call(struct scan_record *record, const struct rpc_call *call);
void scan_record_answer(struct scan_record *record, uint64_t rows, uint64_t bytes, uint64_t now_us);
/* Frees it, unless it was slow. */
void scan_record_end(struct scan_record *record, enum scan_state state);

typedef VEC(Puku__ActivityReply__Scan *) scan_list;

/* Appends the oldest running scans and the latest slow ones, at most that many of each. */
void scan_records_list(const struct shard *shard, size_t most, struct arena *arena,
                       scan_list *running, scan_list *slow);
