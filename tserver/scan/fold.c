#include "tserver/scan/fold.h"

#include "model/aggregate/aggregator.h"

enum {
    READ_BYTES = 128 << 10, /* Rows are folded while they are still in the core's own cache. */
    SPARING_BYTES = 64 << 10,
    STEP_US = 2000,
    STEP_READS = 64, /* For a clock that stands still during a job, as the simulator's does. */
};

struct fold {
    struct scanner *scanner;
    struct env *env;
    struct aggregator *aggregator;
    struct batch rows;
    size_t next_row; /* Those before it have been folded. */
    uint64_t folded; /* Rows, since the last take. */
    bool scanner_has_more;
    struct budget *memory;
    size_t charged;
};

struct error *fold_request_read(const Puku__AggregateRequest *request, const struct scan_spec *spec,
                                struct arena *arena, struct aggregation *out) {
    if (spec->kind != SCAN_UNORDERED || spec->marks_deleted ||
        request->scan->format != KUDU__NEW_SCAN__FORMAT__COLUMNAR)
        return error_new(ERR_INVALID, "the scan of an aggregate must be unordered and columnar, "
                                      "and have no IS_DELETED column");
    struct column *inputs = ARENA_NEW(arena, struct column, spec->column_count);
    for (size_t i = 0; i < spec->column_count; i++) inputs[i] = *scan_spec_column(spec, i);
    *out = (struct aggregation){.inputs = inputs, .input_count = spec->column_count};
    return aggregation_from_pb(request, arena, out);
}

static void charge(struct fold *fold) {
    size_t bytes = sizeof *fold + aggregator_footprint(fold->aggregator);
    for (size_t i = 0; i < fold->rows.column_count; i++) {
        const struct vector *vector = &fold->rows.columns[i];
        bytes += vector->values.capacity + vector->bytes.capacity + vector->valid.capacity;
    }
    budget_charge(fold->memory, bytes);
    budget_refund(fold->memory, fold->charged);
    fold->charged = bytes;
}

struct fold *fold_new(const struct aggregation *aggregation, struct scanner *scanner,
                      struct env *env, struct budget *memory) {
    struct fold *fold = NEW(struct fold, scanner, env, aggregator_new(aggregation, env_random(env)),
                            .scanner_has_more = true, .memory = memory);
    scanner_init_batch(scanner, &fold->rows);
    charge(fold);
    return fold;
}

static bool has_rows_in_hand(const struct fold *fold) {
    return fold->next_row < fold->rows.row_count;
}

static bool has_more(const struct fold *fold) {
    return fold->scanner_has_more || has_rows_in_hand(fold);
}

/* Many aggregates may be admitted before any has grown, so each must heed the budget as it does. */
static size_t room_for_groups(const struct fold *fold, size_t target_bytes) {
    bool is_short = budget_used(fold->memory) > fold->memory->limit;
    return is_short ? MIN(target_bytes, (size_t)SPARING_BYTES) : target_bytes;
}

bool fold_is_full(const struct fold *fold, size_t target_bytes) {
    return aggregator_size(fold->aggregator) >= room_for_groups(fold, target_bytes);
}

static struct error *fold_batch(struct fold *fold, size_t target_bytes) {
    if (!has_rows_in_hand(fold)) {
        batch_clear(&fold->rows);
        fold->next_row = 0;
        TRY(scanner_next(fold->scanner, &fold->rows, MIN(target_bytes, (size_t)READ_BYTES),
                         &fold->scanner_has_more));
    }
    size_t first = fold->next_row;
    TRY(aggregator_add_rows(fold->aggregator, &fold->rows, &fold->next_row, target_bytes));
    fold->folded += fold->next_row - first;
    return NULL;
}

struct error *fold_step(struct fold *fold, size_t target_bytes, bool *more) {
    uint64_t end_us = env_now_us(fold->env) + STEP_US;
    for (size_t reads = 0; reads < STEP_READS && has_more(fold); reads++) {
        TRY(fold_batch(fold, room_for_groups(fold, target_bytes)));
        charge(fold);
        if (fold_is_full(fold, target_bytes) || env_now_us(fold->env) >= end_us) break;
    }
    *more = has_more(fold);
    return NULL;
}

uint64_t fold_take(struct fold *fold, struct batch *out) {
    aggregator_take_partials(fold->aggregator, out);
    charge(fold);
    uint64_t folded = fold->folded;
    fold->folded = 0;
    return folded;
}

void fold_free(struct fold *fold) {
    if (!fold) return;
    budget_refund(fold->memory, fold->charged);
    aggregator_free(fold->aggregator);
    batch_release(&fold->rows);
    free(fold);
}
