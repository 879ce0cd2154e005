/* records.h: how the parts of the docket change its records, and keep its indexes true. */
#pragma once

#include "master/transactions/docket.h"

static inline struct slice record_key(const int64_t *id) {
    return slice_of(id, sizeof *id);
}

/* records.c */

/* Copies the charter. The record is OPEN, and in no index. */
struct transaction_record *record_new(int64_t id, const struct charter *charter);
void record_file(struct docket *docket, struct transaction_record *record);   /* By id and label. */
void record_shelve(struct docket *docket, struct transaction_record *record); /* By its state. */
struct participant *record_add_participant(struct transaction_record *record, struct id tablet);
void record_add_overwrite(struct docket *docket, struct transaction_record *record,
                          const struct overwrite *overwrite); /* Copies it. */
size_t overwrite_bytes(const struct overwrite *overwrite);
/* Moves an unfinished one on. If that ends it, all but its outcome goes. */
void record_enter(struct catalog *catalog, struct transaction_record *record,
                  enum docket_state state);
void record_abort(struct catalog *catalog, struct transaction_record *record,
                  Puku__Transaction__Cause cause, struct slice why);
void records_forget_old(struct docket *docket, uint64_t now);

/* participants.c */

void participants_enlist(const struct catalog *catalog, struct transaction_record *record,
                         struct id id); /* Of a tablet. */
/* Adds the overwritten tablets that are not among them yet. */
void participants_complete(const struct catalog *catalog, struct transaction_record *record);

/* format.c */

void charter_encode(const struct charter *charter, struct buffer *out);
struct charter charter_decode(struct reader *in, struct arena *arena);
void overwrites_encode(const struct overwrite *overwrites, size_t count, struct buffer *out);
/* Their spans borrow from in. */
size_t overwrites_decode(struct reader *in, struct arena *arena, struct overwrite **out);
