/* The directory lists the sheets. A reader takes no lock: it learns first how many there are, and a
 * sheet never changes once it is counted. */
#include "storage/memory/ream.h"

#include "storage/codec/packed.h"
#include "storage/memory/gathered.h"
#include "storage/memory/unpack.h"
#include "storage/rowset/cells.h"

enum { WORD_ROWS = 64 }; /* A span without a list starts at a multiple of this. */

struct kept_sheet {
    struct sorted_sheet sheet;
    uint32_t first_row;
};

struct ream {
    struct versions versions;
    atomic_size_t sheet_count;
    struct rowset *lender; /* Of a twin's sheets. */
};

static struct ream *ream_of(struct rowset *rowset) {
    return CONTAINER_OF(versions_of(rowset), struct ream, versions);
}

/* Finding */

/* The sheets at one moment. There is at least one. */
struct sheets {
    void *const *items;
    size_t count;
};

static struct sheets sheets_of(struct rowset *rowset) {
    size_t count = ream_of(rowset)->sheet_count;
    return (struct sheets){directory_items(&versions_of(rowset)->directory), count};
}

static const struct kept_sheet *sheet_at(struct sheets sheets, size_t index) {
    return sheets.items[index];
}

static const struct kept_sheet *sheet_of_row(struct sheets sheets, uint32_t row) {
    size_t low = 0;
    for (size_t left = sheets.count; left > 1; left -= left / 2)
        low += sheet_at(sheets, low + left / 2)->first_row <= row ? left / 2 : 0;
    return sheet_at(sheets, low);
}

static const struct kept_sheet *sheet_of_key(struct sheets sheets, struct slice key) {
    size_t low = 0;
    for (size_t left = sheets.count; left > 1; left -= left / 2) {
        struct slice first = sorted_sheet_key(&sheet_at(sheets, low + left / 2)->sheet, 0);
        low += key_order(first, key) <= 0 ? left / 2 : 0;
    }
    return sheet_at(sheets, low);
}

/* How many of the sheet's keys are below the key. */
static uint32_t rank_in(const struct sorted_sheet *sheet, struct slice key) {
    size_t low = 0;
    for (size_t left = sheet->count; left > 1; left -= left / 2)
        low += key_order(sorted_sheet_key(sheet, low + left / 2), key) < 0 ? left / 2 : 0;
    return (uint32_t)(low + (key_order(sorted_sheet_key(sheet, low), key) < 0));
}

static uint32_t rows_below(struct sheets sheets, struct slice key) {
    const struct kept_sheet *kept = sheet_of_key(sheets, key);
    return kept->first_row + rank_in(&kept->sheet, key);
}

static bool has_key_at(const struct kept_sheet *kept, uint32_t rank, struct slice key) {
    return rank < kept->sheet.count && key_order(sorted_sheet_key(&kept->sheet, rank), key) == 0;
}

static struct error *ream_find(struct rowset *rowset, const struct slice *keys, size_t count,
                               uint32_t *rows) {
    struct sheets sheets = sheets_of(rowset);
    const struct kept_sheet *kept = NULL;
    size_t i = 0;
    for (; i < count && key_order(keys[i], versions_of(rowset)->highest_key) <= 0; i++) {
        /* A reload asks for one row after the other. */
        bool is_in_step = i > 1 && rows[i - 2] != NO_ROW && rows[i - 1] == rows[i - 2] + 1;
        uint32_t rank = is_in_step ? rows[i - 1] + 1 - kept->first_row : NO_ROW;
        if (!is_in_step || !has_key_at(kept, rank, keys[i])) {
            kept = sheet_of_key(sheets, keys[i]);
            rank = rank_in(&kept->sheet, keys[i]);
            is_in_step = false;
        }
        rows[i] = is_in_step || has_key_at(kept, rank, keys[i]) ? kept->first_row + rank : NO_ROW;
    }
    while (i < count) rows[i++] = NO_ROW;
    return NULL;
}

/* Reading */

void ream_row(struct rowset *rowset, uint32_t row, const struct schema *schema,
              struct cell_space *spaces, struct field *out) {
    const struct kept_sheet *kept = sheet_of_row(sheets_of(rowset), row);
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        int index = versions_column(versions_of(rowset), column);
        struct cell cell =
            index < 0 ? absent_cell(column)
                      : sheet_cell(&kept->sheet.columns[index], row - kept->first_row, &spaces[i]);
        if (UNLIKELY(schema->has_widened)) cell = cell_convert(cell, column->physical, &spaces[i]);
        out[i] = field_of(i, cell);
    }
}

/* Picks as many of the first rows as ascend within the sheet, and within a block's length from
 * start. */
static void pick_rows(const struct kept_sheet *kept, uint32_t start, const uint32_t *rows,
                      size_t count, struct picks *picks) {
    uint32_t end = MIN(start + BLOCK_ROWS, kept->first_row + (uint32_t)kept->sheet.count);
    size_t picked = count_consecutive(rows, MIN(count, (size_t)(end - rows[0])));
    picks_set_range(picks, rows[0] - start, rows[0] - start + picked);
    for (; picked < count && rows[picked] < end && rows[picked] > rows[picked - 1]; picked++)
        picks->rows[picked] = (uint16_t)(rows[picked] - start);
    picks->count = picked;
}

static struct error *ream_gather(struct rowset *rowset, const struct column *column,
                                 const uint32_t *rows, size_t count, struct vector *out) {
    int index = versions_column(versions_of(rowset), column);
    if (index < 0) {
        vector_append_repeated(out, absent_cell(column), count);
        return NULL;
    }
    if (UNLIKELY(!columns_are_held_alike(column, &versions_of(rowset)->schema->columns[index])))
        return versions_gather_converted(rowset, (size_t)index, rows, count, out);
    struct sheets sheets = sheets_of(rowset);
    struct picks picks;
    for (size_t done = 0; done < count; done += picks.count) {
        const struct kept_sheet *kept = sheet_of_row(sheets, rows[done]);
        uint32_t first = (rows[done] - kept->first_row) / UNPACK_GROUP * UNPACK_GROUP;
        pick_rows(kept, kept->first_row + first, rows + done, count - done, &picks);
        vector_append_sheet(out, &kept->sheet.columns[index], first, &picks);
    }
    return NULL;
}

/* The walk, which is in key order whether or not it has to be */

struct ream_walk {
    struct walk walk;
    uint32_t next_row, end_row;
    uint32_t first_new_row; /* Those before it are wanted only if they died in the period. */
    uint32_t list[WORD_ROWS];
    struct vector filtered;
    VEC(struct slice) keys;
};

static struct ream_walk *ream_walk_of(struct walk *walk) {
    return CONTAINER_OF(walk, struct ream_walk, walk);
}

static void skip_unchanged(struct ream_walk *self) {
    const struct walk_spec *spec = self->walk.spec;
    struct selection died;
    uint64_t block =
        deaths_find_block(&self->walk.rowset->deaths, (struct period){spec->since, spec->snapshot},
                          self->next_row / BLOCK_ROWS, &died);
    uint32_t changed = (uint32_t)MIN(block * BLOCK_ROWS, (uint64_t)self->first_new_row);
    self->next_row = MAX(self->next_row, changed);
}

static struct error *ream_walk_next(struct walk *walk) {
    struct ream_walk *self = ream_walk_of(walk);
    if (self->next_row < self->first_new_row) skip_unchanged(self);
    uint32_t first = MIN(self->next_row, self->end_row);
    uint32_t unit = first % WORD_ROWS ? WORD_ROWS : BLOCK_ROWS;
    uint32_t count = MIN(self->end_row - first, unit - first % unit);
    walk->span.first = first;
    walk->span.count = count;
    walk->span.list = unit == WORD_ROWS ? self->list : NULL;
    for (uint32_t i = 0; walk->span.list && i < count; i++) self->list[i] = first + i;
    selection_set_range(&walk->span.selection, 0, count);
    self->next_row = first + count;
    return NULL;
}

static struct error *ream_walk_filter(struct walk *walk) {
    return gathered_filter(walk, &ream_walk_of(walk)->filtered);
}

static struct error *ream_walk_keys(struct walk *walk, const struct picks *picks,
                                    const struct slice **out) {
    struct ream_walk *self = ream_walk_of(walk);
    struct sheets sheets = sheets_of(walk->rowset);
    VEC_RESERVE(&self->keys, picks->count);
    const struct kept_sheet *kept = sheet_at(sheets, 0);
    for (size_t i = 0; i < picks->count; i++) {
        uint32_t row = walk->span.first + picks->rows[i];
        if (row - kept->first_row >= kept->sheet.count) kept = sheet_of_row(sheets, row);
        self->keys.items[i] = sorted_sheet_key(&kept->sheet, row - kept->first_row);
    }
    *out = self->keys.items;
    return NULL;
}

static void ream_walk_close(struct walk *walk) {
    struct ream_walk *self = ream_walk_of(walk);
    vector_release(&self->filtered);
    VEC_RELEASE(&self->keys);
    free(self);
}

static const struct walk_ops ream_walk_ops = {
    .next = ream_walk_next,
    .filter = ream_walk_filter,
    .read = gathered_read,
    .keys = ream_walk_keys,
    .close = ream_walk_close,
};

static struct error *ream_walk(struct rowset *rowset, const struct walk_spec *spec,
                               struct walk **out) {
    struct versions *versions = versions_of(rowset);
    mutex_lock(&versions->lock);
    uint32_t end = versions_born_below(versions, spec->snapshot);
    uint32_t first_new = versions_born_below(versions, spec->since);
    mutex_unlock(&versions->lock);
    struct sheets sheets = sheets_of(rowset);
    uint32_t first = rows_below(sheets, spec->keys.lower);
    uint32_t inside = spec->keys.upper.size ? rows_below(sheets, spec->keys.upper) : end;
    end = MIN(end, inside);
    *out = NULL;
    if (first >= end) return NULL;
    *out = &NEW(struct ream_walk, .walk = {&ream_walk_ops, rowset, spec, {0}}, .next_row = first,
                .end_row = end, .first_new_row = first_new)
                ->walk;
    return NULL;
}

/* Appending */

void ream_append(struct rowset *rowset, const struct sorted_sheet *sheet, uint64_t birth) {
    struct versions *versions = versions_of(rowset);
    struct arena *arena = &versions->cells;
    size_t columns = versions->schema->column_count, count = sheet->count;
    struct slice keys = {sheet->keys, sheet->key_offsets[count]};
    struct slice offsets = slice_of(sheet->key_offsets, (count + 1) * sizeof *sheet->key_offsets);
    struct kept_sheet *kept = arena_alloc(arena, sizeof *kept);
    kept->first_row = rowset->rows;
    kept->sheet.count = count;
    kept->sheet.keys = arena_copy(arena, keys).data;
    kept->sheet.key_offsets = (const uint32_t *)arena_copy(arena, offsets).data;
    kept->sheet.columns = sheet_copy_columns(sheet->columns, columns, count, CODEC_PADDING, arena);
    for (size_t i = 0; i < columns; i++) versions_note_size(versions, i, sheet->columns[i].longest);

    directory_push(&versions->directory, kept, arena);
    ream_of(rowset)->sheet_count++;
    versions_add_above(versions, count, sorted_sheet_key(&kept->sheet, count - 1), birth);
}

static void ream_free(struct rowset *rowset) {
    versions_release(versions_of(rowset));
    rowset_unref(ream_of(rowset)->lender);
    free(ream_of(rowset));
}

static const struct rowset_ops ream_ops = {
    .kind = ROWSET_REAM,
    .find = ream_find,
    .gather = ream_gather,
    .births = versions_births,
    .longest = versions_longest,
    .walk = ream_walk,
    .free = ream_free,
};

struct rowset *ream_new(struct schema *schema, struct budget *budget,
                        const struct sorted_sheet *sheet, uint64_t birth) {
    struct ream *self = xcalloc(1, sizeof *self);
    struct rowset *rowset = &self->versions.rowset;
    versions_init(&self->versions, &ream_ops, schema, budget);
    ream_append(rowset, sheet, birth);
    rowset->keys.lower = sorted_sheet_key(&sheet_at(sheets_of(rowset), 0)->sheet, 0);
    return rowset;
}

struct rowset *ream_twin(struct rowset *rowset, uint64_t birth) {
    const struct versions *lender = versions_of(rowset);
    struct ream *self =
        NEW(struct ream, .sheet_count = sheets_of(rowset).count, .lender = rowset_ref(rowset));
    struct versions *versions = &self->versions;
    versions_init(versions, &ream_ops, lender->schema, rowset->deaths.budget);
    versions->directory.items = directory_items(&lender->directory);
    versions->rowset.keys = rowset->keys;
    for (size_t i = 0; i < lender->schema->column_count; i++)
        versions_note_size(versions, i, lender->longest[i]);
    versions_add_above(versions, rowset->rows, lender->highest_key, birth);
    return &versions->rowset;
}
