/* records.h: reads some records of a stage, in key order, each as a list of edits: a whole row is
 * one upsert. Threads: the one that applies. */
#pragma once

#include "storage/staging/edits.h"
#include "storage/staging/internal.h"

struct record {
    struct rowset *rowset; /* Borrowed. */
    uint32_t row;
    uint32_t first_edit, edit_count; /* Once it is read. */
};

/* Start with the first two, and the rest zero. */
struct records {
    const struct stage *stage;
    const struct tablet_definition *definition;
    VEC(struct record) items; /* For the owner to list. */
    edit_list edits;
    size_t bytes; /* That those take, by a measure that is the same on every replica. */
    struct arena arena;
};

void records_release(struct records *records);
/* The most memory that it takes to read one record of the rowset. */
size_t record_widest(struct rowset *rowset, const struct schema *schema);
/* Blocks. Gives their encoded keys, in the arena. These may also be versions of the tablet. */
MUST_USE struct error *records_keys(struct records *records, struct slice **out);
/* Blocks. It stops early once `bytes` is above most. */
MUST_USE struct error *records_read(struct records *records, size_t most);
/* Appends the operations that a record stands for under the present definition. */
void record_replay(struct records *records, const struct record *record, struct slice key,
                   struct operations *out);

uint32_t rowset_live_rows(struct rowset *rowset);
/* Whether it could have a key that is live in the view. It has rows, and neither takes any
 * meanwhile. */
bool rowset_meets_view(struct rowset *rowset, const struct view *view);
