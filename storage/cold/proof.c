/* The files are read through the very rowsets that would serve them, twice. First each one's keys
 * must ascend between its bounds, which a merge takes for granted. Then an ordered scan of them all
 * must give every cell that one of the tablet gives. */
#include <inttypes.h>

#include "storage/cold/internal.h"
#include "storage/scan/reading.h"
#include "storage/scanner.h"

enum { BATCH_BYTES = MIB, KEY_BYTES_PER_STEP = MIB };

/* The rows that one side has given, and how many of them have been compared. */
struct side {
    struct batch batch;
    size_t compared;
    bool is_done;
};

struct cold_proof {
    struct tablet *tablet;
    struct schema *schema;
    struct order order;
    struct buffer encoded;
    struct view *files;

    size_t next_file; /* These three are of the first pass. */
    uint32_t next_row;
    struct buffer last_key;

    size_t *columns;
    struct walk_spec spec;
    struct scanner *scanner;
    struct reading *reading;
    struct sink sink;
    struct side ours, theirs;
    uint64_t rows_compared;
    size_t charged;
};

/* Beginning */

static struct error *check_ripe(const struct cold_proof *proof, const struct cold_offer *offer) {
    const struct tablet *tablet = proof->tablet;
    TRY(order_check(&proof->order, tablet));
    if (proof->order.settled >= offer->expired_below)
        return error_new(ERR_BUSY, "its change at %s is still within the table's history",
                         timestamp_format(proof->order.settled).text);
    uint64_t rows = 0;
    for (size_t i = 0; i < offer->file_count; i++) {
        if (offer->files[i].rows == 0 || offer->files[i].rows > COLD_FILE_MAX_ROWS)
            return error_new(ERR_MISMATCH, "a file cannot have %" PRIu64 " rows",
                             offer->files[i].rows);
        rows += offer->files[i].rows;
    }
    if (rows == tablet->live_rows) return NULL;
    return error_new(ERR_MISMATCH, "the files have %" PRIu64 " rows, and the tablet has %" PRIu64,
                     rows, tablet->live_rows);
}

/* Takes the schema and the order as of one moment, and the longest string of each column. */
static struct error *draw_up(struct cold_proof *proof, const struct cold_offer *offer,
                             struct buffer *longest) {
    struct tablet *tablet = proof->tablet;
    LOCK_SCOPE(&tablet->lock);
    proof->schema = schema_ref(tablet->definition.schema);
    proof->order =
        (struct order){MOVE_COOL, offer->generation, .shape_version = tablet->shapes.version,
                       .settled = cold_settled(tablet), .file_count = offer->file_count};
    TRY(check_ripe(proof, offer));
    for (size_t i = 0; i < proof->schema->column_count; i++) {
        const struct column *column = &proof->schema->columns[i];
        if (column->physical != PHYS_BYTES) continue;
        size_t most = 0;
        VEC_EACH (rowset, &tablet->view->rowsets)
            most = MAX(most, (*rowset)->ops->longest(*rowset, column));
        put_varint(longest, column->id);
        put_varint(longest, most);
    }
    return NULL;
}

static struct error *open_files(struct cold_proof *proof, const struct cold_offer *offer,
                                struct slice longest) {
    order_encode(&proof->order, &proof->encoded);
    for (size_t i = 0; i < offer->file_count; i++) {
        struct cold_file file = offer->files[i];
        file.longest = longest;
        cold_file_encode(&file, &proof->encoded);
    }
    struct reader in = {.rest = buffer_slice(&proof->encoded)};
    for (size_t i = order_decode(&in).file_count; i > 0; i--)
        TRY(cold_open_next(proof->tablet->store, &in, proof->schema, offer->generation,
                           proof->files));
    return NULL;
}

static struct error *begin(struct cold_proof *proof, const struct cold_offer *offer) {
    struct buffer longest CLEANUP(buffer_release) = {0};
    TRY(draw_up(proof, offer, &longest));
    return open_files(proof, offer, buffer_slice(&longest));
}

struct error *cold_proof_begin(struct tablet *tablet, const struct cold_offer *offer,
                               struct cold_proof **out) {
    struct cold_proof *proof = NEW(struct cold_proof, tablet_ref(tablet), .files = view_new());
    struct error *err = begin(proof, offer);
    if (err)
        cold_proof_free(proof);
    else
        *out = proof;
    return err;
}

/* The keys */

static bool is_in_place(const struct cold_proof *proof, const struct cold_file *file,
                        struct slice key) {
    if (proof->next_row + 1 == file->rows && !slice_equal(key, file->last_key)) return false;
    return proof->next_row == 0 ? slice_equal(key, file->first_key)
                                : slice_compare(buffer_slice(&proof->last_key), key) < 0;
}

static struct error *check_block_of_keys(struct cold_proof *proof, struct rowset *rowset,
                                         size_t *bytes) {
    uint32_t rows[BLOCK_ROWS];
    size_t count = MIN(rowset->rows - proof->next_row, (uint32_t)BLOCK_ROWS);
    for (uint32_t i = 0; i < count; i++) rows[i] = proof->next_row + i;
    struct vector keys CLEANUP(vector_release);
    vector_init(&keys, PHYS_BYTES, false);
    TRY(rowset_gather_keys(rowset, proof->schema, rows, count, &keys));
    *bytes += vector_size(&keys);
    for (size_t i = 0; i < count; i++, proof->next_row++) {
        struct slice key = cell_value(vector_cell(&keys, i));
        if (!is_in_place(proof, &as_cold_rowset(rowset)->file, key))
            return error_new(ERR_MISMATCH,
                             "row %" PRIu32 " of file %zu is out of key order, or of its bounds",
                             proof->next_row + 1, proof->next_file + 1);
        proof->last_key.size = 0;
        put_bytes(&proof->last_key, key);
    }
    return NULL;
}

static struct error *check_keys(struct cold_proof *proof) {
    struct rowset *rowset = proof->files->rowsets.items[proof->next_file];
    for (size_t bytes = 0; proof->next_row < rowset->rows && bytes < KEY_BYTES_PER_STEP;)
        TRY(check_block_of_keys(proof, rowset, &bytes));
    if (proof->next_row < rowset->rows) return NULL;
    proof->next_file++;
    proof->next_row = 0;
    return NULL;
}

/* The cells */

static struct error *start_scans(struct cold_proof *proof) {
    struct schema *schema = proof->schema;
    size_t count = schema->column_count;
    proof->columns = xcalloc(count, sizeof *proof->columns);
    for (size_t i = 0; i < count; i++) proof->columns[i] = i;
    batch_init(&proof->ours.batch, schema, NULL, count);
    batch_init(&proof->theirs.batch, schema, NULL, count);
    proof->spec = (struct walk_spec){.snapshot = proof->order.settled + 1,
                                     .ordered = true,
                                     .schema = schema,
                                     .columns = proof->columns,
                                     .column_count = count};
    proof->sink = (struct sink){
        .rows_left = SCAN_NO_LIMIT, .batch = &proof->theirs.batch, .target_bytes = BATCH_BYTES};
    proof->reading =
        ordered_reading_new(proof->files->rowsets.items, proof->files->rowsets.count, &proof->spec);
    struct scan_spec scan = {.kind = SCAN_ORDERED,
                             .schema = schema,
                             .columns = proof->columns,
                             .column_count = count,
                             .snapshot = TIMESTAMP_NEVER,
                             .limit = SCAN_NO_LIMIT};
    return scanner_open(proof->tablet, &scan, &proof->scanner);
}

static size_t rows_at_hand(const struct side *side) {
    return side->batch.row_count - side->compared;
}

/* Empties it if so. */
static bool wants_rows(struct side *side) {
    if (side->is_done || rows_at_hand(side) > 0) return false;
    batch_clear(&side->batch);
    side->compared = 0;
    return true;
}

static struct error *read_ours(struct cold_proof *proof) {
    bool more;
    TRY(scanner_next(proof->scanner, &proof->ours.batch, BATCH_BYTES, &more));
    proof->ours.is_done = !more;
    return NULL;
}

static struct error *read_theirs(struct cold_proof *proof) {
    struct reading *reading = proof->reading;
    proof->sink.size = batch_size(&proof->theirs.batch);
    proof->sink.work = 0;
    TRY(reading->ops->fill(reading, &proof->sink));
    proof->theirs.is_done = reading->ops->done(reading);
    size_t bytes = reading->ops->pause(reading) + 2 * (size_t)BATCH_BYTES;
    budget_charge(proof->tablet->store->memory, bytes);
    budget_refund(proof->tablet->store->memory, proof->charged);
    proof->charged = bytes;
    return NULL;
}

/* It names no value, since its reason is shown to those who may not read the table. */
static struct error *compare(struct cold_proof *proof) {
    struct side *ours = &proof->ours, *theirs = &proof->theirs;
    size_t count = MIN(rows_at_hand(ours), rows_at_hand(theirs));
    for (size_t column = 0; column < proof->schema->column_count; column++)
        for (size_t i = 0; i < count; i++)
            if (!cell_equal(vector_cell(&ours->batch.columns[column], ours->compared + i),
                            vector_cell(&theirs->batch.columns[column], theirs->compared + i)))
                return error_new(ERR_MISMATCH, "a value of column \"%s\" differs in the files",
                                 proof->schema->columns[column].name);
    ours->compared += count;
    theirs->compared += count;
    proof->rows_compared += count;
    return NULL;
}

static bool is_used_up(const struct side *side) {
    return side->is_done && rows_at_hand(side) == 0;
}

static struct error *step(struct cold_proof *proof, bool *done) {
    if (proof->next_file < proof->files->rowsets.count) return check_keys(proof);
    if (!proof->scanner) TRY(start_scans(proof));
    if (wants_rows(&proof->ours)) TRY(read_ours(proof));
    if (wants_rows(&proof->theirs)) TRY(read_theirs(proof));
    TRY(compare(proof));
    *done = is_used_up(&proof->ours) && is_used_up(&proof->theirs);
    if ((is_used_up(&proof->ours) && rows_at_hand(&proof->theirs) > 0) ||
        (is_used_up(&proof->theirs) && rows_at_hand(&proof->ours) > 0))
        return error_new(ERR_MISMATCH, "the files give another number of rows than they should");
    return NULL;
}

/* A change to the tablet comes first, since it would explain any difference. */
struct error *cold_proof_step(struct cold_proof *proof, bool *done) {
    *done = false;
    struct error *err = step(proof, done);
    LOCK_SCOPE(&proof->tablet->lock);
    struct error *objection = order_check(&proof->order, proof->tablet);
    if (!objection) return err;
    error_free(err);
    return objection;
}

uint64_t cold_proof_bytes(const struct cold_proof *proof) {
    double rows = 0, bytes = 0;
    VEC_EACH (rowset, &proof->files->rowsets) {
        rows += (*rowset)->rows;
        bytes += (double)as_cold_rowset(*rowset)->file.bytes;
    }
    return proof->rows_compared ? (uint64_t)(bytes / rows * (double)proof->rows_compared) : 0;
}

struct slice cold_proof_order(const struct cold_proof *proof) {
    return buffer_slice(&proof->encoded);
}

void cold_proof_free(struct cold_proof *proof) {
    if (!proof) return;
    if (proof->reading) proof->reading->ops->free(proof->reading);
    scanner_close(proof->scanner);
    budget_refund(proof->tablet->store->memory, proof->charged);
    batch_release(&proof->ours.batch);
    batch_release(&proof->theirs.batch);
    buffer_release(&proof->sink.last_key);
    buffer_release(&proof->last_key);
    buffer_release(&proof->encoded);
    view_unref(proof->files);
    free(proof->columns);
    schema_unref(proof->schema);
    tablet_unref(proof->tablet);
    free(proof);
}
