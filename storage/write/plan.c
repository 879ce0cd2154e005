/* Planning a write takes four passes over its keys, all in key order:
 *
 *   1. locate   each key's live version, asking each rowset once about all keys in its range,
 *               and the cold ones last (afar.h);
 *   2. fold     each key's operations into one change, which decides the row errors, and on a
 *               table with an ordering also which of them are stale (referee.h);
 *   3. compare  the cells that were set with the old version's, and drop changes that are none;
 *   4. detach   changes from origins that are cold, or on their way out.
 *
 * A sorted sheet whose range of keys is still vacant needs none of them.
 */
#include "base/nowait.h"
#include "storage/memory/patchset.h"
#include "storage/rowset/file_rowset.h"
#include "storage/rowset/weave.h"
#include "storage/write/afar.h"
#include "storage/write/referee.h"

enum { MAX_DETACHED_BYTES = 16 * MIB }; /* By one write. The rest wait for a later one. */

struct planner {
    const struct schema *schema;
    const struct view *view;
    struct write_hints *hints;
    struct operations *operations;
    struct changes *changes;
    struct arena *arena;
    group_vec groups; /* Those in cold rowsets come last. */
    uint32_t *found;  /* The members of the others. */
    size_t found_count, detached_bytes;
    bool has_cold;        /* Keys are left for a cold rowset. */
    struct cell *overlay; /* A row of unset cells, between uses. */
    struct vector old_cells;
};

static void planner_release(struct planner *planner) {
    VEC_RELEASE(&planner->groups);
    vector_release(&planner->old_cells);
}

void changes_list(struct changes *changes, const struct operations *operations) {
    size_t ranks = operations->sorted.count;
    changes->keys = arena_alloc(&changes->arena, ranks * sizeof *changes->keys);
    changes->items = arena_alloc(&changes->arena, (ranks + 1) * sizeof *changes->items);
    const struct ranked *sorted = operations->sorted.items;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        struct slice key = operation_key(operations, operation_at(operations, rank));
        if (rank > 0 && sorted[rank].head == sorted[rank - 1].head &&
            key_order(key, changes->keys[changes->count - 1]) == 0)
            continue;
        changes->keys[changes->count] = key;
        changes->items[changes->count++] = (struct change){.first_rank = rank};
    }
    changes->items[changes->count] = (struct change){.first_rank = (uint32_t)ranks};
}

/* Locate */

/* Asks about a block's worth of the keys from *next on that have not been found yet. */
static struct error *locate_some(struct planner *planner, struct rowset *rowset, size_t *next,
                                 size_t end) {
    struct changes *changes = planner->changes;
    struct slice keys[BLOCK_ROWS];
    uint32_t asked[BLOCK_ROWS], rows[BLOCK_ROWS];
    size_t count = 0;
    for (; *next < end && count < BLOCK_ROWS; ++*next) {
        if (changes->items[*next].old) continue;
        keys[count] = changes->keys[*next];
        asked[count++] = (uint32_t)*next;
    }
    if (count > 0) TRY(rowset->ops->find(rowset, keys, count, rows));
    for (size_t i = 0; i < count; i++) {
        if (rows[i] == NO_ROW || deaths_has(&rowset->deaths, rows[i])) continue;
        changes->items[asked[i]].old = rowset;
        changes->items[asked[i]].old_row = rows[i];
        planner->found[planner->found_count++] = asked[i];
    }
    return NULL;
}

/* Searches either the files or the rowsets in memory. */
static struct error *locate_in(struct planner *planner, bool files) {
    struct changes *changes = planner->changes;
    VEC_EACH (each, &planner->view->rowsets) {
        struct rowset *rowset = *each;
        size_t before = planner->found_count;
        if (before == changes->count || files == rowset_is_in_memory(rowset)) continue;
        size_t next = keys_below(changes->keys, changes->count, rowset->keys.lower);
        size_t end = rowset->keys.upper.size
                         ? keys_below(changes->keys, changes->count, rowset->keys.upper)
                         : changes->count;
        if (next == end || rowset_is_dead(rowset, TIMESTAMP_NEVER)) continue;
        if (files && rowset_kind(rowset) == ROWSET_COLD) {
            planner->has_cold = true;
            continue;
        }
        while (next < end) TRY(locate_some(planner, rowset, &next, end));
        if (planner->found_count > before)
            VEC_PUSH(&planner->groups, (struct group){rowset, planner->found + before,
                                                      planner->found_count - before});
    }
    return NULL;
}

static struct error *locate(struct planner *planner) {
    bool *files_first = &planner->hints->files_first;
    planner->found = arena_alloc(planner->arena, planner->changes->count * sizeof *planner->found);
    TRY(locate_in(planner, *files_first));
    size_t found_first = planner->found_count;
    TRY(locate_in(planner, !*files_first));
    if (2 * found_first < planner->found_count) *files_first = !*files_first;
    if (!planner->has_cold || planner->found_count == planner->changes->count) return NULL;
    return afar_locate(planner->changes, planner->view, &planner->groups);
}

/* The most that comparing, detaching or inheriting can copy of the old versions. */
static uint64_t weigh_found(const struct planner *planner) {
    const struct schema *schema = planner->schema;
    uint64_t bytes = 0;
    VEC_EACH (group, &planner->groups)
        bytes +=
            group->count * rowset_widest_row(group->rowset, schema, NULL, schema->column_count);
    return bytes;
}

/* Fold */

static bool is_immutable(const struct schema *schema, size_t column) {
    return column >= schema->key_count && schema->columns[column].immutable;
}

static struct fields overlay_all(struct planner *planner, size_t first, size_t end) {
    const struct operations *operations = planner->operations;
    size_t columns = planner->schema->column_count, most = 0;
    if (!planner->overlay) planner->overlay = ARENA_NEW(planner->arena, struct cell, columns);
    for (size_t rank = first; rank < end; rank++) {
        const struct operation *operation = operation_at(operations, rank);
        if (operation->fault) continue;
        struct fields fields = operation_fields(operations, operation);
        for (const struct field *field = fields.items; field < fields.items + fields.count; field++)
            if (!operation->is_trimmed || !is_immutable(planner->schema, field->column))
                planner->overlay[field->column] = field_cell(field);
        most += fields.count;
    }
    struct field *merged = arena_alloc(planner->arena, MIN(most, columns) * sizeof *merged);
    size_t count = fields_from_cells(planner->overlay, columns, merged);
    memset(planner->overlay, 0, columns * sizeof *planner->overlay);
    return (struct fields){merged, count};
}

/* The cells that the operations in a range of ranks set, later ones winning. */
static inline struct fields overlay(struct planner *planner, size_t first, size_t end) {
    const struct operation *only = operation_at(planner->operations, first);
    if (end - first > 1 || only->is_trimmed) return overlay_all(planner, first, end);
    return operation_fields(planner->operations, only);
}

/* Inlined for each caller, so that a table without a referee does not even test for one. */
static inline __attribute__((always_inline)) void
fold(struct planner *planner, struct change *change, struct referee *referee) {
    size_t end = change[1].first_rank, since_delete = change->first_rank;
    bool exists = change->old, applied = false;
    for (size_t rank = change->first_rank; rank < end; rank++) {
        struct operation *operation = operation_at(planner->operations, rank);
        enum op_type type = op_plain(operation->type);
        operation->fault = ROW_OK;
        operation->meets_row = exists;
        enum ruling ruling = referee ? referee_rule(referee, rank) : RULED_PLAIN;
        if (ruling == RULED_STALE) {
            operation->fault = ROW_STALE;
            continue;
        }
        if (ruling == RULED_DELETE) {
            applied = true;
            exists = false;
            since_delete = rank + 1;
            continue;
        }
        if (exists ? type == OP_INSERT : type == OP_UPDATE || type == OP_DELETE) {
            operation->fault = exists ? ROW_DUPLICATE : ROW_NOT_FOUND;
            continue;
        }
        if (UNLIKELY(operation->sets_immutable)) {
            operation->is_trimmed = exists;
            if (exists && operation->type == OP_UPSERT) {
                operation->fault = ROW_IMMUTABLE;
                continue;
            }
        }
        if (referee) referee_follow(referee, exists, type != OP_DELETE);
        applied = true;
        change->new_row = planner->operations->sorted.items[rank].operation;
        exists = type != OP_DELETE;
        if (!exists) since_delete = rank + 1;
    }
    if (!applied) change->old = NULL;
    if (!applied || !exists) return;

    if (planner->changes->columns)
        change->fields.count = planner->schema->column_count;
    else
        change->fields = overlay(planner, since_delete, end);
    change->is_reinsert = since_delete > change->first_rank;
}

static struct error *fold_all(struct planner *planner) {
    struct changes *changes = planner->changes;
    if (!planner->operations->ordering) {
        for (size_t i = 0; i < changes->count; i++) fold(planner, &changes->items[i], NULL);
        return NULL;
    }
    struct referee referee CLEANUP(referee_release) = {changes, .operations = planner->operations};
    for (size_t i = 0; i < changes->count; i++) {
        if (i % BLOCK_ROWS == 0)
            TRY(referee_load(&referee, i, MIN(changes->count - i, (size_t)BLOCK_ROWS)));
        referee_take_key(&referee, i);
        fold(planner, &changes->items[i], &referee);
    }
    return NULL;
}

/* Compare */

/* What the change puts in a column; unset if that stays as it is. */
static inline struct cell new_cell(const struct changes *changes, const struct change *change,
                                   size_t index, struct cell_space *space) {
    if (changes->columns) return sheet_cell(&changes->columns[index], change->new_row, space);
    const struct field *field = fields_find(change->fields, index);
    if (field) return field_cell(field);
    return change->is_reinsert ? default_cell(changes->schema, index) : (struct cell){0};
}

/* Removes from the group those changes that set the column to something new. */
static struct error *compare_column(struct planner *planner, struct group *group, size_t index) {
    uint32_t rows[BLOCK_ROWS];
    struct cell cells[BLOCK_ROWS];
    struct cell_space spaces[BLOCK_ROWS];
    size_t count = 0;
    for (size_t i = 0; i < group->count; i++) {
        const struct change *change = &planner->changes->items[group->members[i]];
        cells[i] = new_cell(planner->changes, change, index, &spaces[i]);
        if (cells[i].state != CELL_UNSET) rows[count++] = change->old_row;
    }
    if (count == 0) return NULL;

    const struct column *column = &planner->schema->columns[index];
    vector_retype(&planner->old_cells, column);
    TRY(group->rowset->ops->gather(group->rowset, column, rows, count, &planner->old_cells));
    size_t kept = 0, next = 0;
    for (size_t i = 0; i < group->count; i++)
        if (cells[i].state == CELL_UNSET ||
            cell_equal(cells[i], vector_cell(&planner->old_cells, next++)))
            group->members[kept++] = group->members[i];
    if (2 * kept < group->count) planner->hints->likely_column = index;
    group->count = kept;
    return NULL;
}

/* One differing cell settles a row, and writes tend to change the same column as the last did, so
 * most rows cost one read. Takes at most a block's worth. */
static struct error *compare_some(struct planner *planner, struct group group) {
    const struct schema *schema = planner->schema;
    struct change *changes = planner->changes->items;
    uint8_t is_set[SCHEMA_MAX_COLUMNS / 8 + 1] = {0};
    bool sets_all = false;
    uint32_t alike[BLOCK_ROWS];
    size_t kept = 0;
    for (size_t i = 0; i < group.count; i++) {
        const struct change *change = &changes[group.members[i]];
        if (!change->old || change->fields.count == 0) continue;
        alike[kept++] = group.members[i];
        sets_all |= change->is_reinsert || change->fields.count == schema->column_count;
        for (size_t field = 0; !sets_all && field < change->fields.count; field++)
            bitmap_set(is_set, change->fields.items[field].column);
    }
    group = (struct group){group.rowset, alike, kept};

    size_t first = planner->hints->likely_column;
    for (size_t i = 0; i < schema->column_count && group.count > 0; i++) {
        size_t column = (first + i) % schema->column_count;
        if (column >= schema->key_count && (sets_all || bitmap_get(is_set, column)))
            TRY(compare_column(planner, &group, column));
    }
    for (size_t i = 0; i < group.count; i++) changes[group.members[i]] = (struct change){0};
    return NULL;
}

static struct error *compare(struct planner *planner, struct group group) {
    for (size_t done = 0; done < group.count; done += BLOCK_ROWS) {
        size_t count = MIN(group.count - done, (size_t)BLOCK_ROWS);
        TRY(compare_some(planner, (struct group){group.rowset, group.members + done, count}));
    }
    return NULL;
}

/* Detach. A patch on a patch takes over its origin. A key that is written during every flush would
 * so keep that file for ever, also after a compaction replaced it; such a row is made whole. So is
 * one that would be a patch on a cold rowset, which the flush could not count on reading. */
static bool needs_detaching(const struct planner *planner, const struct change *change) {
    if (!change_inherits(planner->changes, change)) return false;
    if (rowset_kind(change->old) == ROWSET_COLD) return true;
    struct file_rowset *file = as_file_rowset(patchset_row(change->old, change->old_row)->origin);
    return !file || file->replaced;
}

/* Fills in one column of each of the weave's rows, which lie end to end. */
static struct error *fetch_column(struct planner *planner, struct weave *old, size_t index,
                                  struct field *rows) {
    const struct schema *schema = planner->schema;
    vector_retype(&planner->old_cells, &schema->columns[index]);
    TRY(weave_gather(old, &schema->columns[index], &planner->old_cells));
    struct vector kept = planner->old_cells;
    struct buffer *bytes = kept.physical == PHYS_BYTES ? &kept.bytes : &kept.values;
    uint8_t *copy = arena_alloc(planner->arena, bytes->size + 1);
    copy_bytes(copy, bytes->data, bytes->size);
    bytes->data = copy;
    for (size_t i = 0; i < kept.count; i++)
        rows[i * schema->column_count + index] = field_of(index, vector_cell(&kept, i));
    return NULL;
}

/* Uses the group's members up. */
static struct error *detach(struct planner *planner, struct group group) {
    const struct schema *schema = planner->schema;
    struct change *changes = planner->changes->items;
    struct weave old CLEANUP(weave_release) = {0};
    size_t columns = schema->column_count, count = 0;
    for (size_t i = 0; i < group.count && planner->detached_bytes < MAX_DETACHED_BYTES; i++) {
        const struct change *change = &changes[group.members[i]];
        if (!needs_detaching(planner, change)) continue;
        group.members[count++] = group.members[i];
        weave_add(&old, change->old, change->old_row);
        planner->detached_bytes +=
            columns * sizeof(struct field) + rowset_widest_row(group.rowset, schema, NULL, columns);
    }
    if (count == 0) return NULL;

    struct field *row = arena_alloc(planner->arena, count * columns * sizeof *row);
    for (size_t i = 0; i < columns; i++) TRY(fetch_column(planner, &old, i, row));
    for (size_t member = 0; member < count; member++, row += columns) {
        struct change *change = &changes[group.members[member]];
        for (size_t i = 0; i < change->fields.count; i++)
            row[change->fields.items[i].column] = change->fields.items[i];
        change->fields = (struct fields){row, columns};
    }
    return NULL;
}

/* A group at a time, so that what is fetched for it is still cached when it is used. */
static struct error *compare_and_detach(struct planner *planner) {
    size_t fetched = 0, count = planner->groups.count;
    for (size_t i = 0; i < count; i++) {
        const struct group *group = &planner->groups.items[i];
        enum rowset_kind kind = rowset_kind(group->rowset);
        if (kind == ROWSET_COLD && fetched == 0)
            TRY(afar_fetch(planner->changes, group, count - i, planner->hints->likely_column,
                           &fetched));
        fetched -= kind == ROWSET_COLD;
        TRY(compare(planner, *group));
        if (kind == ROWSET_COLD || kind == ROWSET_PATCHSET) TRY(detach(planner, *group));
    }
    return NULL;
}

bool view_is_vacant(const struct view *view, const struct sorted_sheet *sheet) {
    struct slice first = sorted_sheet_key(sheet, 0),
                 last = sorted_sheet_key(sheet, sheet->count - 1);
    VEC_EACH (each, &view->rowsets) {
        struct key_range keys = (*each)->keys;
        bool is_clear = rowset_is_in_memory(*each)
                            ? versions_are_below(versions_of(*each), first)
                            : slice_compare(last, keys.lower) < 0 ||
                                  (keys.upper.size && slice_compare(keys.upper, first) <= 0);
        if (!is_clear) return false;
    }
    return true;
}

struct error *changes_plan(struct changes *changes, struct operations *operations,
                           const struct view *view, struct write_hints *hints) {
    struct planner planner CLEANUP(planner_release) = {
        .schema = changes->schema,
        .view = view,
        .hints = hints,
        .operations = operations,
        .changes = changes,
        .arena = &changes->arena,
    };
    changes->columns = operations->columns;
    if (operations->sorted_sheet.count) changes->sheet = &operations->sorted_sheet;
    hints->appended = changes->sheet && view_is_vacant(view, changes->sheet);
    if (hints->appended && operations->ordering)
        hints->appended = view_is_vacant(changes->tombstones.view, changes->sheet) &&
                          !sheet_has_deletes(operations);
    if (hints->appended) return NULL;
    if (nowait_is_running()) TRY(nowait_spend(operations->unspent_weight));
    operations_list(operations);
    changes_list(changes, operations);
    TRY(locate(&planner));
    if (nowait_is_running()) TRY(nowait_spend(weigh_found(&planner)));
    TRY(fold_all(&planner));
    TRY(compare_and_detach(&planner));
    for (size_t i = 0; changes->sheet && i < changes->count; i++)
        if (changes->items[i].fields.count == 0) changes->sheet = NULL;
    return NULL;
}

struct error *changes_locate(struct changes *changes, const struct view *view) {
    struct planner planner CLEANUP(planner_release) = {.view = view,
                                                       .hints = &(struct write_hints){0},
                                                       .changes = changes,
                                                       .arena = &changes->arena};
    return locate(&planner);
}

struct error *changes_judge(struct changes *changes, struct operations *operations,
                            const struct view *view) {
    struct planner planner CLEANUP(planner_release) = {.schema = changes->schema,
                                                       .operations = operations,
                                                       .changes = changes,
                                                       .arena = &changes->arena};
    changes->columns = operations->columns;
    changes_list(changes, operations);
    TRY(changes_locate(changes, view));
    return fold_all(&planner);
}

void changes_release(struct changes *changes) {
    arena_release(&changes->arena);
}
