/* table.h: a tablet of (k INT64 key, a INT64, b INT64, s STRING NULL), for tests with set plots. */
#pragma once

#include "storage/stage.h"
#include "tests/unit/tablet/rig.h"

enum { TABLE_HISTORY_SECONDS = 900 };

struct tablet_definition table_definition(void); /* The caller releases it. */

/* Fixtures that make the test's state a struct rig, whose files have at most that many bytes. */
int table_start(void **state, size_t rowset_bytes);
int table_stop(void **state);

/* Rows with keys first, first + stride and so on. An update sets a to value; an insert or upsert
 * also sets b to the key, and s to some text. */
struct rows {
    enum op_type type;
    int64_t first, count, value;
    int64_t stride; /* 0 means 1. */
    bool as_sheet;
    uint64_t transaction;
};

void rows_encode(const struct schema *schema, struct rows rows, struct row_writer *out);
/* The position of the next entry, that long after the last. */
struct position next_position(struct tablet *tablet, uint64_t wait);
void write_rows(struct tablet *tablet, struct rows rows); /* All must succeed. */
/* Applies the request as the next entry. Gives the code of the refusal, or 0. */
int refusal_of(struct tablet *tablet, const struct write_request *request);

void join_stage(struct tablet *tablet, struct stage_terms terms);
/* Prepares under an attempt that is the entry's index. */
enum stage_answer prepare_stage(struct tablet *tablet, uint64_t transaction);
uint64_t commit_stage(struct tablet *tablet,
                      uint64_t transaction); /* Prepares too. Gives the time. */

struct sums {
    int64_t count, k, a, b;
};

struct scanner *open_sums(struct tablet *tablet, uint64_t snapshot);
MUST_USE struct error *finish_sums(struct tablet *tablet, struct scanner *scanner,
                                   struct sums *out);
struct sums sums_at(struct tablet *tablet, uint64_t snapshot);
