/* session.h: writes to one table, batched in the background. The writes to one key take effect in
 * the order in which they were added, each at most once. Every added row gets one outcome.
 *
 * Threads: the client's loop, but calls marked "any thread" may be made from anywhere, so that a
 * program's threads encode their own rows and the loop sees only whole batches. */
#pragma once

#include "client/core/table.h"

struct session;

struct write_outcome {
    uint64_t tag;
    const struct error *error; /* NULL: the write is durable. Lent for the call. */
    bool unknown;              /* It failed, yet it may have taken effect, or may still. */
    uint64_t timestamp;        /* Of its batch, if the server applied that; else 0. */
};

/* Runs on the loop; for the rows of one tablet, in the order in which they were added, except that
 * one refused for a dropped column may come early. It may add rows. */
typedef void outcome_fn(void *arg, const struct write_outcome *outcome);

enum session_admission {
    SESSION_ADDED,
    SESSION_FULL,      /* Try again after session_wait_for_room. */
    SESSION_NO_TABLET, /* No known range holds the key. session_find_tablets may find one. */
};

struct session_counts {
    uint64_t written, failed;
};

/* Borrows table until closed. */
struct session *session_open(struct client_table *table, outcome_fn *on_outcome, void *arg);
/* Any thread. The defaults are 32 MiB and 5 ms. */
void session_set_buffer_bytes(struct session *session, size_t bytes);
void session_set_linger_ms(struct session *session, uint32_t linger_ms);

/* Any thread. Copies a row of the schema that the table was opened with. Its key must be whole,
 * but for an auto-incrementing column. */
MUST_USE enum session_admission session_add(struct session *session, enum op_type type,
                                            const struct cell *row, uint64_t tag);
/* Any thread. A row is counted after its outcome has been reported. */
struct session_counts session_counts(struct session *session);

/* Ends, without an error, once the buffer is no longer full. */
void session_wait_for_room(struct session *session, done_fn *done, void *arg);
/* Learns of ranges that were added. Asks the master at most ten times a second. */
void session_find_tablets(struct session *session, done_fn *done, void *arg);
/* Ends, without an error, once every row added so far has its outcome. */
void session_flush(struct session *session, done_fn *done, void *arg);
/* Flushes, then frees session. No other call may be under way or follow. */
void session_close(struct session *session, done_fn *done, void *arg);
