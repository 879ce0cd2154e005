#include "tests/unit/tablet/cellar.h"

#include "model/widening.h"
#include "storage/disk/rowset.h"
#include "storage/scanner.h"
#include "tests/unit/test.h"

struct cellar_rowset {
    struct cold_rowset cold;
    struct cellar *cellar;
    const struct cellar_file *file;
};

struct cellar_walk {
    struct walk walk;
    uint32_t next_row;
    struct slice keys[BLOCK_ROWS];
};

static const struct cellar_rowset *self_of(struct rowset *rowset) {
    return CONTAINER_OF(as_cold_rowset(rowset), struct cellar_rowset, cold);
}

static struct error *reach(struct rowset *rowset) {
    struct cellar *cellar = self_of(rowset)->cellar;
    assert_false(self_of(rowset)->file->is_removed);
    cellar->reads++;
    if (!cellar->is_down && !(cellar->fails && cellar->fails(cellar->arg))) return NULL;
    return error_new(ERR_UNAVAILABLE, "the cellar is locked");
}

static struct slice key_at(const struct cellar_file *file, size_t row) {
    return cell_value(vector_cell(&file->keys, row));
}

static struct cell cell_at(const struct cellar_file *file, const struct column *column, size_t row,
                           struct cell_space *space) {
    int index = schema_find_id(file->schema, column->id);
    if (index < 0) return absent_cell(column);
    return cell_convert(vector_cell(&file->rows.columns[index], row), column->physical, space);
}

static struct error *find(struct rowset *rowset, const struct slice *keys, size_t count,
                          uint32_t *rows) {
    TRY(reach(rowset));
    const struct cellar_file *file = self_of(rowset)->file;
    for (uint32_t i = 0, row = 0; i < count; i++) {
        while (row + 1 < rowset->rows && slice_compare(key_at(file, row), keys[i]) < 0) row++;
        rows[i] = slice_equal(key_at(file, row), keys[i]) ? row : NO_ROW;
    }
    return NULL;
}

static struct error *gather(struct rowset *rowset, const struct column *column,
                            const uint32_t *rows, size_t count, struct vector *out) {
    TRY(reach(rowset));
    struct cell_space space;
    for (size_t i = 0; i < count; i++) {
        assert_true(i == 0 || rows[i - 1] <= rows[i]);
        vector_append(out, cell_at(self_of(rowset)->file, column, rows[i], &space));
    }
    return NULL;
}

static struct error *walk_next(struct walk *walk) {
    struct cellar_walk *self = CONTAINER_OF(walk, struct cellar_walk, walk);
    struct span *span = &walk->span;
    span->first = self->next_row;
    span->count = MIN(walk->rowset->rows - span->first, (uint32_t)BLOCK_ROWS);
    self->next_row += (uint32_t)span->count;
    if (span->count == 0) return NULL;
    TRY(reach(walk->rowset));
    span->selection = (struct selection){0};
    for (size_t i = 0; i < span->count; i++)
        if (key_range_contains(walk->spec->keys,
                               key_at(self_of(walk->rowset)->file, span->first + i)))
            span->selection.words[i / 64] |= (uint64_t)1 << i % 64;
    return NULL;
}

static struct error *walk_filter(struct walk *walk) {
    struct cell_space space;
    for (size_t each = 0; each < walk->spec->filter_count; each++) {
        const struct predicate *predicate = &walk->spec->filters[each].predicate;
        const struct column *column = &walk->spec->schema->columns[predicate->column];
        for (size_t i = 0; i < walk->span.count; i++)
            if (!predicate_matches(
                    predicate, column->physical,
                    cell_at(self_of(walk->rowset)->file, column, walk->span.first + i, &space)))
                walk->span.selection.words[i / 64] &= ~((uint64_t)1 << i % 64);
    }
    return NULL;
}

static struct error *walk_read(struct walk *walk, const struct picks *picks, struct vector *out) {
    const struct walk_spec *spec = walk->spec;
    uint32_t rows[BLOCK_ROWS];
    for (size_t i = 0; i < picks->count; i++) rows[i] = walk->span.first + picks->rows[i];
    for (size_t i = 0; i < spec->column_count; i++)
        TRY(gather(walk->rowset, &spec->schema->columns[spec->columns[i]], rows, picks->count,
                   &out[i]));
    return NULL;
}

static struct error *walk_keys(struct walk *walk, const struct picks *picks,
                               const struct slice **out) {
    struct cellar_walk *self = CONTAINER_OF(walk, struct cellar_walk, walk);
    for (size_t i = 0; i < picks->count; i++)
        self->keys[i] = key_at(self_of(walk->rowset)->file, walk->span.first + picks->rows[i]);
    *out = self->keys;
    return reach(walk->rowset);
}

static void walk_free(struct walk *walk) {
    free(CONTAINER_OF(walk, struct cellar_walk, walk));
}

static struct error *start_walk(struct rowset *rowset, const struct walk_spec *spec,
                                struct walk **out) {
    static const struct walk_ops ops = {walk_next, walk_filter, walk_read, walk_keys,
                                        .close = walk_free};
    bool is_idle = spec->since > deaths_summarize(&rowset->deaths, TIMESTAMP_NEVER).latest;
    *out = is_idle ? NULL : &NEW(struct cellar_walk, .walk = {&ops, rowset, spec, {0}})->walk;
    return NULL;
}

static void rowset_free(struct rowset *rowset) {
    cold_rowset_release(as_cold_rowset(rowset));
    free((void *)self_of(rowset));
}

static struct error *open_file(void *arg, const struct cold_file *file,
                               struct schema *schema UNUSED, struct budget *budget,
                               struct cold_rowset **out) {
    static const struct rowset_ops ops = {.kind = ROWSET_COLD,
                                          .find = find,
                                          .gather = gather,
                                          .births = cold_rowset_births,
                                          .longest = cold_rowset_longest,
                                          .walk = start_walk,
                                          .free = rowset_free};
    struct cellar *cellar = arg;
    struct cellar_rowset *self = NEW(struct cellar_rowset, .cellar = cellar,
                                     .file = cellar->files.items[load_u32(file->place.data)]);
    cold_rowset_init(&self->cold, &ops, file, &cellar->crew, budget);
    *out = &self->cold;
    return NULL;
}

void cellar_init(struct cellar *cellar) {
    *cellar = (struct cellar){.opener = {open_file, cellar},
                              .crew = {.rows_per_read = 16, .cached_bytes = 4 * KIB}};
}

void cellar_release(struct cellar *cellar) {
    VEC_EACH (file, &cellar->files) {
        schema_unref((*file)->schema);
        batch_release(&(*file)->rows);
        vector_release(&(*file)->keys);
        free(*file);
    }
    VEC_RELEASE(&cellar->files);
}

static void add_file(struct cellar *cellar, struct schema *schema, const struct batch *all,
                     size_t first, size_t stride) {
    struct cellar_file *file =
        NEW(struct cellar_file, schema_ref(schema), .place = (uint32_t)cellar->files.count,
            .generation = cellar->generation);
    batch_init(&file->rows, schema, NULL, schema->column_count);
    for (size_t row = first; row < all->row_count; row += stride, file->rows.row_count++)
        for (size_t i = 0; i < schema->column_count; i++)
            vector_append(&file->rows.columns[i], vector_cell(&all->columns[i], row));
    vector_init(&file->keys, PHYS_BYTES, false);
    keys_encode(file->rows.columns, schema->key_count, &file->keys);
    VEC_PUSH(&cellar->files, file);
}

struct error *cellar_export(struct cellar *cellar, struct tablet *tablet, size_t files) {
    struct schema *schema CLEANUP(schema_unref_indirect) = tablet_schema(tablet);
    size_t *columns AUTO_FREE = xcalloc(schema->column_count, sizeof *columns);
    for (size_t i = 0; i < schema->column_count; i++) columns[i] = i;
    struct scan_spec spec = {SCAN_ORDERED, .columns = columns, .column_count = schema->column_count,
                             .snapshot = TIMESTAMP_NEVER, .limit = SCAN_NO_LIMIT};
    struct scanner *scanner;
    assert_ok(scanner_open(tablet, &spec, &scanner));
    struct batch all CLEANUP(batch_release);
    scanner_init_batch(scanner, &all);
    struct error *err = NULL;
    for (bool more = true; more && !err;)
        err = scanner_next(scanner, &all, batch_size(&all) + MIB, &more);
    scanner_close(scanner);
    TRY(err);
    cellar->generation++;
    for (size_t i = 0; i < MIN(files, all.row_count); i++) add_file(cellar, schema, &all, i, files);
    return NULL;
}

struct error *cellar_prove(struct cellar *cellar, struct tablet *tablet, struct buffer *order) {
    struct cold_file *files AUTO_FREE = xcalloc(cellar->files.count, sizeof *files);
    struct cold_offer offer = {cellar->generation, files, 0, TIMESTAMP_NEVER};
    VEC_EACH (each, &cellar->files) {
        const struct cellar_file *file = *each;
        if (file->generation != cellar->generation) continue;
        files[offer.file_count++] =
            (struct cold_file){slice_of(&file->place, sizeof file->place), file->rows.row_count,
                               batch_size(&file->rows), key_at(file, 0),
                               .last_key = key_at(file, file->rows.row_count - 1)};
    }
    struct cold_proof *proof;
    TRY(cold_proof_begin(tablet, &offer, &proof));
    struct error *err = NULL;
    for (bool done = false; !done && !err;) err = cold_proof_step(proof, &done);
    if (!err) put_bytes(order, cold_proof_order(proof));
    cold_proof_free(proof);
    return err;
}

size_t cellar_clean(struct cellar *cellar, struct tablet *tablet) {
    uint64_t seen = tablet_cold_status(tablet).generation;
    generation_list needed = {0};
    tablet_needed_generations(tablet, &needed);
    size_t left = 0;
    VEC_EACH (file, &cellar->files) {
        bool is_needed = (*file)->generation > seen;
        VEC_EACH (generation, &needed) is_needed |= *generation == (*file)->generation;
        (*file)->is_removed |= !is_needed;
        left += !(*file)->is_removed;
    }
    VEC_RELEASE(&needed);
    return left;
}
