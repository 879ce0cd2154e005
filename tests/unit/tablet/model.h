/* model.h: a random table, and what its rows should be at every timestamp. It keeps every version
 * of every key, with the schema of its time, and applies rows one at a time. It shares no code with
 * storage. All that it hands out lasts as it does. */
#pragma once

#include "base/random.h"
#include "base/vec.h"
#include "model/widening.h"
#include "storage/lookup.h"
#include "storage/scanner.h"
#include "storage/stage.h"

enum { MODEL_MAX_COLUMNS = 40 };

struct model_version {
    uint64_t timestamp;
    const struct schema *schema;
    const struct cell *row;     /* NULL for a deletion. */
    struct cell_space *widened; /* Made when a wider schema first reads it. */
};

struct model_key {
    const struct cell *cells; /* Of the key's columns. */
    struct slice encoded;
    bool in_partition;
    struct arena *arena;
    VEC(struct model_version) versions; /* Each differs from the one before. */
    struct cell tombstone;              /* Unset if it has none. */
    uint64_t deleted_at;
};

struct model {
    struct random *random;
    struct arena arena;
    struct tablet_spec spec;
    struct tablet_definition definition; /* Its schema is the last of the list. */
    VEC(struct schema *) schemas;
    uint32_t next_column_id;
    int64_t last_number;
    size_t narrow_cells_sent;

    VEC(struct model_key *)
    keys; /* The first key_count ascend; inserts that draw a number add more. */
    size_t key_count, next_sorted_key;
    struct map keys_by_encoding;

    VEC(struct model_transaction *) transactions;
    uint64_t prepared; /* As tablet_prepared. */
    uint64_t last_transaction, last_attempt, ended_attempt;

    bool is_ordered; /* Its definitions mostly have an ordering. */
    struct ordering_counts {
        size_t behind_rows, behind_tombstones, expired, flagged;
    } seen;
};

static inline size_t below(struct model *model, size_t bound) {
    return random_below(model->random, bound);
}

static inline bool chance(struct model *model, size_t one_in) {
    return random_one_in(model->random, one_in);
}

/* model.c */

void model_init(struct model *model, struct random *random);
void model_release(struct model *model);
/* Makes up an alter, or several in one, and moves the definition on. */
void model_alter(struct model *model);
/* One of about spread values, or now and then one at the edge of its type. */
struct cell model_value(struct model *model, enum type type, size_t spread);
/* A cell of a narrower type as the column has it. */
struct cell model_widen(struct cell cell, const struct column *column, struct cell_space *space);
struct model_key *model_key(struct model *model, const struct cell *cells); /* Adds it if new. */
/* Fills in the key's row at the snapshot as the schema shows it. False if there is none. */
bool model_row(const struct model_key *key, uint64_t snapshot, const struct schema *schema,
               struct cell *row);

/* model_ordering.c */

/* Makes up the definition's ordering, given the schema that it had until now. After the first call,
 * each alter makes one, and the model must be told of each entry's time before it draws that. */
void model_reorder(struct model *model, const struct schema *before);
void model_pass_time(struct model *model, uint64_t timestamp);
/* old is the key's row, or NULL. order is the write's cell, which may be unset. */
bool model_is_stale(struct model *model, const struct model_key *key, const struct cell *old,
                    struct cell order);
void model_leave_tombstone(struct model *model, struct model_key *key, struct cell order,
                           uint64_t timestamp);

/* model_writes.c */

struct model_write {
    const struct schema *layout; /* Now and then an earlier schema. */
    struct row_ops ops;
    enum error_code refusal; /* Or 0, and then: */
    struct write_result result;
    const struct schema *table; /* Whose columns its errors name. */
    uint64_t transaction;
};

struct draft {
    enum op_type type;
    struct cell *row; /* For the table's columns. */
    bool lifts_bans;  /* It may set immutable columns. */
};

/* Applies it to its key, or else to a stand-in. It fills the row in, and keeps it. Sets *stripped
 * if immutable cells were left out. */
struct row_error model_apply_row(struct model *model, struct draft draft,
                                 struct model_key *stand_in, uint64_t timestamp,
                                 uint16_t *stripped);
/* Of all that happens to a key at one timestamp, only the net effect is kept, if there is any. */
void model_set_row(struct model *model, struct model_key *key, const struct cell *row,
                   uint64_t timestamp);

struct model_write model_write(struct model *model, uint64_t timestamp); /* Also applies it. */

/* Deletes all rows, and has the definition say so. */
void model_truncate(struct model *model, uint64_t timestamp);

/* model_transactions.c */

enum step_kind { STEP_NONE, STEP_JOIN, STEP_PREPARE, STEP_RELEASE, STEP_COMMIT, STEP_ABORT };

struct model_step {
    enum step_kind kind;
    struct stage_terms terms;
    uint64_t attempt, timestamp;
    struct stage_vote vote; /* Or the answer to a join. */
};

/* Makes up an entry of a transaction, and applies it. A stage may start before the horizon, unless
 * that is TIMESTAMP_NEVER: then it starts at the entry. There is no alter while one is prepared. */
struct model_step model_step(struct model *model, uint64_t last_entry, uint64_t timestamp,
                             uint64_t horizon);
/* Applies it to a tablet, or a part of it, and checks the answer. */
MUST_USE struct error *model_step_apply(const struct model_step *step, struct tablet *tablet,
                                        struct position position, bool *done);
uint64_t model_held_from(const struct model *model); /* By its transactions, or TIMESTAMP_NEVER. */
/* For the rest of the model. The first gives the transaction of the next write, or NULL. */
struct model_transaction *model_draw_writer(struct model *model, struct model_write *write);
struct row_error model_stage_row(struct model *model, struct model_transaction *transaction,
                                 struct draft draft, uint16_t *stripped);
void model_alter_transactions(struct model *model, const struct tablet_definition *before);
void model_drop_transactions(struct model *model);

/* model_scans.c */

struct scan_spec model_scan(struct model *model, uint64_t snapshot);
/* Fails the test unless the batch is a right answer to the scan. */
void model_check(const struct model *model, const struct schema *schema,
                 const struct scan_spec *scan, const struct batch *batch);

/* model_lookups.c */

struct lookup_spec model_lookup(struct model *model);
/* Fails the test unless those are the keys' rows at the snapshot. */
void model_check_lookup(const struct model *model, const struct lookup_spec *lookup,
                        uint64_t snapshot, const struct batch *rows, const uint8_t *found);
