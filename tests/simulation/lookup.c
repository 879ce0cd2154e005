/* lookup.c: one batched lookup. Each key may be read at a moment of its own, so each enters the
 * history as a scan of the latest rows that only it can match. */
#include "client/core/lookup.h"

#include <inttypes.h>

#include "base/log.h"
#include "model/key.h"
#include "tests/simulation/trial.h"

enum { MAX_KEYS = 24 };

struct looking {
    struct trial *trial;
    uint64_t began;
    size_t columns[COLUMNS];
    struct row wanted[MAX_KEYS]; /* With only their keys set. */
    struct table_lookup_key keys[MAX_KEYS];
    struct table_lookup_spec spec;
    struct arena arena;
    struct batch rows;
    done_fn *done;
    void *arg;
};

/* Half are markers of recent writes, which a stale answer would miss. */
static struct row draw_key(struct trial *trial) {
    struct run *run = trial->run;
    const struct history *history = &trial->history;
    struct row row = {{0, 0, VALUE_UNSET, VALUE_UNSET, VALUE_UNSET}};
    size_t writes = history->writes.count;
    if (writes && random_one_in(run->random, 2)) {
        const struct write *write = history->writes.items[writes - run_draw_scale(run, 1, writes)];
        const struct row *marker = &write->changes[write->change_count - 1].row;
        row.cells[COLUMN_SHARD] = marker->cells[COLUMN_SHARD];
        row.cells[COLUMN_KEY] = marker->cells[COLUMN_KEY];
    } else {
        row.cells[COLUMN_SHARD] = (int64_t)random_below(run->random, SHARDS);
        row.cells[COLUMN_KEY] = (int64_t)random_below(run->random, (uint64_t)history->hot_keys);
    }
    return row;
}

static void record(struct looking *looking, size_t index) {
    struct run *run = looking->trial->run;
    const struct vector *vectors = looking->rows.columns;
    struct row row = looking->wanted[index];
    bool is_found = vectors[looking->spec.column_count].values.data[index];
    struct scan scan = {.span.began = looking->began, .rows = &row, .row_count = is_found};
    for (size_t column = 0; column <= COLUMN_KEY; column++)
        scan.conditions[scan.condition_count++] =
            (struct condition){column, row.cells[column], row.cells[column] + 1};
    for (size_t i = 0; is_found && i < looking->spec.column_count; i++) {
        size_t column = looking->columns[i];
        if (!rows_from_cell(column, vector_cell(&vectors[i], index), &row.cells[column]))
            run_fail(run, "a lookup gave a value that nobody wrote");
    }
    history_add_scan(&looking->trial->history, &scan);
    ++*(is_found ? &run->coverage->keys_found_by_lookups : &run->coverage->keys_missed_by_lookups);
}

static void on_looked_up(void *arg, struct error *err) {
    struct looking *looking = arg;
    if (err) trial_tolerate(looking->trial, error_copy(err), "looking up keys in");
    for (size_t i = 0; !err && i < looking->spec.key_count; i++) record(looking, i);
    looking->done(looking->arg, err);
    batch_release(&looking->rows);
    arena_release(&looking->arena);
    free(looking);
}

void lookup_start(struct trial *trial, struct client_table *table, done_fn *done, void *arg) {
    struct looking *looking =
        NEW(struct looking, trial, history_next_moment(&trial->history), .done = done, .arg = arg);
    struct table_lookup_spec *spec = &looking->spec;
    *spec = (struct table_lookup_spec){looking->columns, 0, looking->keys,
                                       run_draw_scale(trial->run, 1, MAX_KEYS)};
    for (size_t column = 0; column < COLUMNS; column++)
        if (!random_one_in(trial->run->random, 3)) looking->columns[spec->column_count++] = column;
    for (size_t i = 0; i < spec->key_count; i++) {
        struct cell cells[COLUMNS];
        struct buffer key CLEANUP(buffer_release) = {0};
        looking->wanted[i] = draw_key(trial);
        rows_to_cells(&looking->wanted[i], &looking->arena, cells);
        key_encode(table->definition.schema, cells, &key);
        looking->keys[i].encoded = arena_copy(&looking->arena, buffer_slice(&key));
    }
    log_debug("%s lookup of moment %" PRIu64 " begins", trial->name, looking->began);
    table_lookup(table, spec, &looking->rows, on_looked_up, looking);
}
