/* inspector.c: one scan or lookup of one of the bank's tables. */
#include <inttypes.h>

#include "base/log.h"
#include "client/core/lookup.h"
#include "model/key.h"
#include "tests/simulation/bank.h"

static const size_t all_columns[COLUMNS] = {0, 1, 2, 3, 4};

struct inspector {
    struct bank *bank;
    struct statement statement;
    row_list own_rows, *rows;
    struct error *err;
    done_fn *done;
    void *arg;

    struct table_scan *scan;
    struct reply_batch *batch;

    struct buffer key;
    struct table_lookup_key wanted;
    struct table_lookup_spec lookup;
    struct batch found;
};

/* The trials judge the errors of reads more closely. Damage to a master's log puts its clock, and
 * so a start, far ahead until the next heartbeats. */
static void tolerate(const struct inspector *self, const struct error *err) {
    const struct run *run = self->bank->run;
    if (reader_lost_its_scanner(err) || (err->code == ERR_CORRUPT && run->bits_flipped) ||
        (strstr(err->text, "ahead of this server") && (run->clocks_jumped || run->bits_flipped)))
        log_debug("reading the bank: %s", err->text);
    else
        trial_tolerate(self->bank->trial, error_copy(err), "reading the bank beside");
}

static void finish(struct inspector *self, struct error *err) {
    if (err) {
        tolerate(self, err);
    } else {
        self->statement.rows = self->rows->items;
        self->statement.row_count = self->rows->count;
        books_add(&self->bank->books, self->statement);
        log_debug("%s of moment %" PRIu64 " gives %zu rows of bank%zu at %" PRIu64,
                  self->statement.source, self->statement.began, self->rows->count,
                  self->statement.table, self->statement.snapshot);
    }
    self->done(self->arg, err);
    VEC_RELEASE(&self->own_rows);
    buffer_release(&self->key);
    batch_release(&self->found);
    free(self);
}

static void take_cell(struct inspector *self, size_t column, struct cell cell) {
    if (column == 0) VEC_PUSH(self->rows, (struct row){{0}});
    if (!rows_from_cell(column, cell, &VEC_LAST(self->rows).cells[column]))
        run_fail(self->bank->run, "the bank has a value that nobody wrote");
}

static void on_closed(void *arg, struct error *err) {
    CHECK(!err);
    finish(arg, ((struct inspector *)arg)->err);
}

static void on_batch(void *arg, struct error *err) {
    struct inspector *self = arg;
    if (err || !self->batch) {
        self->err = err;
        self->statement.snapshot = table_scan_snapshot(self->scan);
        table_scan_close(self->scan, on_closed, self);
        return;
    }
    for (size_t row = 0; row < self->batch->row_count; row++)
        for (size_t column = 0; column < COLUMNS; column++)
            take_cell(self, column, reply_batch_cell(self->batch, column, row));
    reply_batch_free(self->batch);
    table_scan_next(self->scan, &self->batch, on_batch, self);
}

static void scan(struct inspector *self, struct client_table *table, enum table_scan_mode mode) {
    struct table_scan_spec spec = {.columns = all_columns,
                                   .column_count = COLUMNS,
                                   .mode = mode,
                                   .snapshot = self->statement.snapshot,
                                   .ordered = mode != TABLE_SCAN_LATEST &&
                                              random_one_in(self->bank->run->random, 2)};
    self->statement.source = mode == TABLE_SCAN_LATEST ? "a scan of the latest rows" : "a snapshot";
    self->scan = table_scan_open(table, &spec);
    table_scan_next(self->scan, &self->batch, on_batch, self);
}

static void on_looked_up(void *arg, struct error *err) {
    struct inspector *self = arg;
    if (!err && self->found.columns[COLUMNS].values.data[0])
        for (size_t column = 0; column < COLUMNS; column++)
            take_cell(self, column, vector_cell(&self->found.columns[column], 0));
    finish(self, err);
}

/* A key of a recent deal, whose commit may be under way. */
static void look_up(struct inspector *self, struct client_table *table) {
    struct run *run = self->bank->run;
    const struct books *books = &self->bank->books;
    struct row row = {{0}};
    size_t count = books->deals.count;
    const struct deal *deal =
        count ? books->deals.items[count - run_draw_scale(run, 1, count)] : NULL;
    if (deal && deal->postings.count)
        row = deal->postings.items[random_below(run->random, deal->postings.count)].change.row;
    struct arena arena CLEANUP(arena_release) = {0};
    struct cell cells[MAX_COLUMNS] = {0};
    rows_to_cells(&row, &arena, cells);
    key_encode(table->definition.schema, cells, &self->key);
    self->statement.source = "a lookup";
    self->statement.shard = row.cells[COLUMN_SHARD];
    self->statement.key = row.cells[COLUMN_KEY];
    self->wanted.encoded = buffer_slice(&self->key);
    self->lookup = (struct table_lookup_spec){all_columns, COLUMNS, &self->wanted, 1};
    table_lookup(table, &self->lookup, &self->found, on_looked_up, self);
}

void inspector_start(struct bank *bank, size_t branch, struct client_table *table,
                     uint64_t snapshot, row_list *rows, done_fn *done, void *arg) {
    struct inspector *self = NEW(struct inspector, bank, .done = done, .arg = arg);
    self->statement = (struct statement){.table = branch,
                                         .key = ANY_KEY,
                                         .snapshot = snapshot,
                                         .began = snapshot ? 0 : books_next_moment(&bank->books)};
    self->rows = rows ?: &self->own_rows;
    self->rows->count = 0;
    if (snapshot)
        scan(self, table, TABLE_SCAN_SNAPSHOT_AT);
    else if (!rows && random_one_in(bank->run->random, 3))
        look_up(self, table);
    else
        scan(self, table,
             random_one_in(bank->run->random, 2) ? TABLE_SCAN_LATEST : TABLE_SCAN_SNAPSHOT_NOW);
}
