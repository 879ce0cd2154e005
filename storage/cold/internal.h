/* internal.h: between this folder and the rest of storage. */
#pragma once

#include "storage/cold.h"
#include "storage/rowset/cold_rowset.h"
#include "storage/state.h"

/* order.c */

/* What an entry says, but for its files, which follow in the reader. */
struct order {
    enum cold_move move;
    uint64_t generation, warming_rate;
    uint32_t shape_version;
    uint64_t settled;
    size_t file_count;
};

void order_encode(const struct order *order, struct buffer *out);
struct order order_decode(struct reader *in);
/* Adds the rowset of the reader's next file to a view. */
MUST_USE struct error *cold_open_next(struct store *store, struct reader *in, struct schema *schema,
                                      uint64_t generation, struct view *view);
uint64_t cold_settled(const struct tablet *tablet); /* Needs lock. See struct cold_status. */
/* Needs either lock. ERR_EXPIRED if the tablet has changed since the order was drawn up, and
 * ERR_BUSY if something still needs what it would give up. */
MUST_USE struct error *order_check(const struct order *order, const struct tablet *tablet);

/* records.c. For the task, or for the opening of a tablet. */

/* Sets the counters that the manifest has in its cold section, and adds its rowsets to the view. */
MUST_USE struct error *cold_load(struct tablet *tablet);
/* The reverse, for the next manifest. */
void cold_record(const struct view *files, struct manifest *next);
void cold_number_files(struct tablet *tablet, const struct view *files); /* Those that are new. */
/* Needs both locks, once a round has installed its view. */
void cold_end_round(struct tablet *tablet, const struct view *inputs);

/* Needs either lock. While it holds, the manifest names other files than the view has. */
static inline bool has_unflushed_swap(const struct tablet *tablet) {
    return tablet->swapped > tablet->manifest.position.timestamp;
}

/* Needs lock. */
static inline bool is_warming(const struct tablet *tablet) {
    return tablet->has_cold_files && !tablet->counters.cooled;
}
