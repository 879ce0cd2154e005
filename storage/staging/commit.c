/* A commit is an ordinary write of the stage's records, made a batch at a time:
 *
 *   clear   An overwrite first walks the tablet, and deletes the rows whose keys the stage lacks.
 *           That also finds all that its twins meet, so they are compared on the way.
 *   apply   The records go through the planner in key order. A large rowset of whole rows is not
 *           copied: its *twin*, which has the same cells and one birth, is attached to the tablet.
 *           A row of it that changes nothing is made void, by a death at 0. If it meets no rowset
 *           of the tablet, it is not even read.
 *   spill   Between two batches, what has been copied goes to files once it takes much memory.
 *
 * Old versions die as the batches go, which nobody sees while the stage is prepared. New ones are
 * kept here until the last batch, which alone goes to the tablet's own MemRowSet, and with which
 * all of them enter the view. So a batch can be planned again if a task has swapped the view, a
 * failed one can be repeated, and a crash loses only what the replay does again. */
#include "base/nowait.h"
#include "storage/memory/memrowset.h"
#include "storage/memory/patchset.h"
#include "storage/rowset/merge.h"
#include "storage/rowset/pairs.h"
#include "storage/staging/records.h"
#include "storage/upkeep/rewrite.h"

enum {
    BATCH_RECORDS = 8 * BLOCK_ROWS,
    BATCH_SPANS = 256,
    LEAST_ATTACHED_ROWS = 4 * BLOCK_ROWS, /* Fewer are copied, so that they add no rowset... */
    FULL_BYTES_PER_ROW = 256,             /* ...unless files are as small as that. */
    MEMORY_SHARE = 16,
    SCARCE_MEMORY_SHARE = 256, /* Each of a server's tablets may be committing. */
};

/* A rowset that is being read, and its twin if it has one. */
struct source {
    struct rowset *twin;
    size_t widest;
};

struct commit {
    struct tablet *tablet;
    struct stage *stage;
    uint64_t timestamp;
    struct view *staged;   /* As it was at the start. */
    struct rowset **twins; /* For each of those, or NULL. */

    bool is_clearing;
    struct buffer next_key; /* The batches so far end below it. */
    struct merge *merge;    /* Made anew after an error, with the next three. */
    struct walk_spec spec;
    struct buffer first_key;
    VEC(struct source) sources;

    struct effect effect;
    struct intake intake;           /* Its rowsets are NULL until needed, and are in these: */
    struct view *rows, *tombstones; /* What the batches have made. */
    struct rewrite *spill;
    struct view *spilling; /* Its inputs. */
    bool spills_tombstones;
};

static void stop_merging(struct commit *self) {
    merge_free(self->merge);
    self->merge = NULL;
}

void commit_free(struct commit *self) {
    if (!self) return;
    stop_merging(self);
    if (self->spill) rewrite_free(self->spill);
    for (size_t i = 0; i < self->staged->rowsets.count; i++) rowset_unref(self->twins[i]);
    free(self->twins);
    view_unref(self->staged);
    view_unref(self->rows);
    view_unref(self->tombstones);
    view_unref(self->spilling);
    buffer_release(&self->next_key);
    buffer_release(&self->first_key);
    VEC_RELEASE(&self->sources);
    free(self);
}

/* The start */

/* The feed needs the rows of one birth in key order, which those of a MemRowSet are not. */
static bool is_worth_attaching(const struct commit *self, struct rowset *rowset) {
    const struct file_rowset *file = as_file_rowset(rowset);
    size_t least = MIN(self->tablet->store->full.bytes / FULL_BYTES_PER_ROW, LEAST_ATTACHED_ROWS);
    if (holds_edits(rowset) || !(file || rowset_kind(rowset) == ROWSET_REAM)) return false;
    return rowset_live_rows(rowset) > least || (file && file->info.is_full);
}

static void make_void(void *twin, struct death death) {
    deaths_add(&((struct rowset *)twin)->deaths, (struct death){death.row, 0});
}

static struct rowset *twin_new(struct rowset *rowset, uint64_t birth) {
    struct file_rowset *file = as_file_rowset(rowset);
    struct rowset *twin = file ? file_rowset_twin(file, birth) : ream_twin(rowset, birth);
    deaths_visit(&rowset->deaths, (struct period){0, TIMESTAMP_NEVER}, make_void, twin);
    return twin;
}

/* As a truncation does, it ends whole rowsets without reading them. */
static void clear_far_rowsets(struct commit *self) {
    LOCK_SCOPE(&self->tablet->apply_lock);
    VEC_EACH (rowset, &self->tablet->view->rowsets) {
        if ((*rowset)->rows == 0 || rowset_meets_view(*rowset, self->staged)) continue;
        self->effect.deaths += rowset_live_rows(*rowset);
        deaths_add_rest(&(*rowset)->deaths, (*rowset)->rows, self->timestamp);
    }
}

static struct commit *commit_new(struct tablet *tablet, struct stage *stage, uint64_t timestamp) {
    struct commit *self =
        NEW(struct commit, tablet, stage, timestamp, stage_view(tablet, stage),
            .is_clearing = stage->terms.overwrites, .rows = view_new(), .tombstones = view_new());
    const struct view *staged = self->staged;
    self->twins = xcalloc(staged->rowsets.count + 1, sizeof(struct rowset *));
    if (stage_rows_are_final(stage, tablet->definition.schema))
        for (size_t i = 0; i < staged->rowsets.count; i++)
            if (is_worth_attaching(self, staged->rowsets.items[i]))
                self->twins[i] = twin_new(staged->rowsets.items[i], timestamp);
    if (self->is_clearing) clear_far_rowsets(self);
    return self;
}

/* Taking a batch */

enum fate {
    FATE_PLANNED, /* The planner is given the record's edits. */
    FATE_ENDS,    /* It only deletes the key's version: a twin has the next, if there is one. */
    FATE_NONE,    /* It is not asked. */
    FATE_VOID,    /* Nor is it, and the twin's row is the same as that version. */
};

struct item {
    struct record record;
    struct rowset *twin; /* Of the rowset that has the key's record, which is then in... */
    uint32_t twin_row;
    enum fate fate;
};

struct batch_of_records {
    struct records records; /* Those of all items at first, and then of the planned ones. */
    VEC(struct item) items;
    struct slice *keys;
    struct view *live, *tombstones; /* What they meet. */
    struct operations operations;
};

static void batch_of_records_release(struct batch_of_records *batch) {
    records_release(&batch->records);
    VEC_RELEASE(&batch->items);
    view_unref(batch->live);
    view_unref(batch->tombstones);
    operations_release(&batch->operations);
}

/* The tablet's rowsets while it is cleared, and then the stage's. */
static void start_merging(struct commit *self, const struct batch_of_records *batch) {
    const struct view *view = self->is_clearing ? batch->live : self->staged;
    struct schema *schema = self->tablet->definition.schema;
    VEC(struct rowset *) rowsets = {0};
    self->sources.count = 0;
    for (size_t i = 0; i < view->rowsets.count; i++) {
        struct rowset *rowset = view->rowsets.items[i];
        struct rowset *twin = self->is_clearing ? NULL : self->twins[i];
        if (twin &&
            (self->stage->terms.overwrites || (!rowset_meets_view(rowset, batch->live) &&
                                               !rowset_meets_view(rowset, batch->tombstones))))
            continue;
        size_t widest = self->is_clearing
                            ? rowset_widest_row(rowset, schema, NULL, schema->key_count)
                            : record_widest(rowset, schema);
        VEC_PUSH(&rowsets, rowset);
        VEC_PUSH(&self->sources, (struct source){twin, widest});
    }
    self->first_key.size = 0;
    put_bytes(&self->first_key, buffer_slice(&self->next_key));
    self->spec = (struct walk_spec){.keys.lower = buffer_slice(&self->first_key),
                                    .snapshot = TIMESTAMP_NEVER,
                                    .ordered = true,
                                    .schema = schema};
    self->merge = merge_new_scan(rowsets.items, rowsets.count, &self->spec);
    VEC_RELEASE(&rowsets);
}

static struct error *take_batch(struct commit *self, struct batch_of_records *batch) {
    const struct store *store = self->tablet->store;
    size_t bytes = 0, spans = 0, most_bytes = MIN(store->run_bytes, store->full.bytes);
    if (!self->merge) start_merging(self, batch);
    while (!merge_done(self->merge) && batch->items.count < BATCH_RECORDS && bytes < most_bytes &&
           spans < BATCH_SPANS) {
        struct merged next;
        TRY(merge_next(self->merge, &next));
        spans += !next.rowset;
        if (!next.rowset) continue;
        struct source source = self->sources.items[next.input];
        TRY(nowait_spend(source.widest));
        bytes += source.widest;
        VEC_PUSH(&batch->records.items, (struct record){next.rowset, .row = next.row});
        VEC_PUSH(&batch->items,
                 (struct item){VEC_LAST(&batch->records.items), source.twin, .twin_row = next.row});
    }
    TRY(records_keys(&batch->records, &batch->keys));
    for (size_t i = 0; i < batch->items.count; i++)
        if (i ? slice_compare(batch->keys[i - 1], batch->keys[i]) >= 0
              : slice_compare(buffer_slice(&self->next_key), batch->keys[0]) > 0)
            return error_new(ERR_CORRUPT, "the keys that a commit reads are out of order");
    return NULL;
}

/* Its operations */

static struct error *locate(const struct batch_of_records *batch, const struct view *view,
                            struct changes *found) {
    found->keys = batch->keys;
    found->count = batch->records.items.count;
    found->items = ARENA_NEW(&found->arena, struct change, found->count + 1);
    return changes_locate(found, view);
}

/* Takes a block's worth of the items from *next on whose twins end a version. Each item is one
 * side of a pair, and what was found for it the other. */
static struct error *void_equal_rows(struct batch_of_records *batch, const struct changes *found,
                                     size_t *next) {
    struct row_pair pairs[BLOCK_ROWS];
    size_t count = 0;
    for (; *next < found->count && count < BLOCK_ROWS; ++*next) {
        const struct item *item = &batch->items.items[*next];
        const struct change *change = &found->items[*next];
        if (item->fate == FATE_ENDS && item->twin)
            pairs[count++] = (struct row_pair){{item->record.rowset, change->old},
                                               {item->record.row, change->old_row},
                                               (uint32_t)*next};
    }
    TRY(pairs_keep_equal(pairs, &count, batch->records.definition->schema));
    for (size_t i = 0; i < count; i++) batch->items.items[pairs[i].label].fate = FATE_VOID;
    return NULL;
}

static struct rowset *twin_of(const struct commit *self, const struct rowset *rowset) {
    size_t index = 0;
    while (self->staged->rowsets.items[index] != rowset) index++;
    return self->twins[index];
}

/* The items are versions of the tablet. Those whose records have no twin wait for their turn. */
static struct error *sort_out_versions(const struct commit *self, struct batch_of_records *batch) {
    struct changes found CLEANUP(changes_release) = {0};
    TRY(locate(batch, self->staged, &found));
    for (size_t i = 0; i < found.count; i++) {
        struct item *item = &batch->items.items[i];
        const struct change *record = &found.items[i];
        if (record->old)
            item->twin =
                i && record->old == record[-1].old ? item[-1].twin : twin_of(self, record->old);
        item->twin_row = record->old_row;
        item->fate = record->old && !item->twin ? FATE_NONE : FATE_ENDS;
    }
    for (size_t next = 0; next < found.count;) TRY(void_equal_rows(batch, &found, &next));
    return NULL;
}

/* Unless a twin's row could be stale, all that matters is whether it equals its key's version, and
 * that can be told a column at a time. */
static struct error *sort_out_twins(struct batch_of_records *batch) {
    struct changes found CLEANUP(changes_release) = {0}, buried CLEANUP(changes_release) = {0};
    bool has_twins = false;
    VEC_EACH (item, &batch->items) has_twins |= item->twin != NULL;
    if (!has_twins) return NULL;
    TRY(locate(batch, batch->live, &found));
    TRY(locate(batch, batch->tombstones, &buried));
    bool is_judged = batch->operations.ordering;
    for (size_t i = 0; i < found.count; i++) {
        struct item *item = &batch->items.items[i];
        if (!item->twin || (is_judged && (found.items[i].old || buried.items[i].old))) continue;
        item->fate = found.items[i].old ? FATE_ENDS : FATE_NONE;
    }
    for (size_t next = 0; next < found.count;) TRY(void_equal_rows(batch, &found, &next));
    return NULL;
}

/* The edits of an overwrite start from no row. The planner still compares what they come to. */
static struct error *list_operations(const struct commit *self, struct batch_of_records *batch) {
    struct records *records = &batch->records;
    records->items.count = 0;
    VEC_EACH (item, &batch->items)
        if (item->fate == FATE_PLANNED) VEC_PUSH(&records->items, item->record);
    TRY(records_read(records, SIZE_MAX));
    for (size_t i = 0, read = 0; i < batch->items.count; i++) {
        struct item *item = &batch->items.items[i];
        size_t before = batch->operations.all.count;
        if (item->fate == FATE_ENDS ||
            (item->fate == FATE_PLANNED && self->stage->terms.overwrites))
            operations_append(&batch->operations, batch->keys[i], OP_DELETE_IGNORE,
                              (struct fields){0}, false);
        if (item->fate != FATE_PLANNED) continue;
        record_replay(records, &records->items.items[read++], batch->keys[i], &batch->operations);
        if (batch->operations.all.count == before) item->fate = FATE_NONE;
    }
    return NULL;
}

/* Storing it. All of this needs apply_lock. */

static struct rowset *add_to(struct view *view, struct rowset *rowset) {
    VEC_PUSH(&view->rowsets, rowset);
    return rowset;
}

/* Leaves the changes only the deaths to do for the rows of twins. */
static void settle_twins(const struct batch_of_records *batch, struct changes *changes) {
    struct change *change = changes->items;
    VEC_EACH (item, &batch->items) {
        bool is_planned_twin = item->twin && item->fate == FATE_PLANNED;
        if (item->fate == FATE_VOID || (is_planned_twin && change->fields.count == 0))
            make_void(item->twin, (struct death){.row = item->twin_row});
        if (is_planned_twin) change->fields.count = 0;
        change += item->fate == FATE_PLANNED || item->fate == FATE_ENDS;
    }
}

static struct effect keep_changes(struct commit *self, struct changes *changes) {
    struct store *store = self->tablet->store;
    struct schema *schema = self->tablet->definition.schema;
    struct intake *intake = &self->intake;
    if (!intake->memrowset) {
        intake->memrowset = add_to(self->rows, memrowset_new(schema, store->memory));
        intake->patchset = add_to(self->rows, patchset_new(schema, store->memory));
    }
    if (changes->buried.count && !intake->tombstones)
        intake->tombstones =
            add_to(self->tombstones, memrowset_new(store->tombstone_schema, store->memory));
    tombstones_append(intake->tombstones, changes->buried.keys, changes->buried.values,
                      changes->buried.count, self->timestamp);
    return changes_commit(changes, intake, self->timestamp);
}

/* The twin of a ream takes its charge over, and that of a file its name on the disk. */
static void attach(struct commit *self, struct rowset *rowset, struct rowset *twin) {
    if (rowset_live_rows(twin) == 0) return;
    self->effect.births += rowset_live_rows(twin);
    view_add(self->rows, twin);
    if (as_file_rowset(rowset)) as_file_rowset(rowset)->has_twin = true;
    rowset_set_memory(twin, twin->memory + rowset->memory);
    rowset_set_memory(rowset, 0);
}

/* Rowsets in memory come first. */
static struct view *joined(struct view *before, const struct view *added) {
    if (added->rowsets.count == 0) return view_ref(before);
    struct view *view = view_new();
    for (int in_memory = 1; in_memory >= 0; in_memory--) {
        VEC_EACH (rowset, &added->rowsets)
            if (rowset_is_in_memory(*rowset) == in_memory && (*rowset)->rows > 0)
                view_add(view, *rowset);
        VEC_EACH (rowset, &before->rowsets)
            if (rowset_is_in_memory(*rowset) == in_memory) view_add(view, *rowset);
    }
    return view;
}

static void publish(struct commit *self, struct position position, uint64_t attempt) {
    struct tablet *tablet = self->tablet;
    for (size_t i = 0; i < self->staged->rowsets.count; i++)
        if (self->twins[i]) attach(self, self->staged->rowsets.items[i], self->twins[i]);
    tablet_set_tombstones(tablet, joined(tablet->tombstones, self->tombstones));
    struct view *before CLEANUP(view_unref_indirect) = tablet->view;
    struct view *view = joined(before, self->rows);
    tablet_age_retries(tablet, position);
    mutex_lock(&tablet->lock);
    tablet->view = view;
    tablet_note_effect(tablet, self->effect, self->timestamp);
    if (self->stage->terms.overwrites) tablet->counters.first_tombstone = self->timestamp;
    tablet->staging.ended_attempt = MAX(tablet->staging.ended_attempt, attempt);
    tablet_publish(tablet, position);
    stages_remove(tablet, self->stage);
    mutex_unlock(&tablet->lock);
}

/* What one call to stage_commit has come to. */
struct turn {
    struct position position;
    uint64_t attempt;
    bool is_last, is_stored;
};

static struct error *try_batch(struct commit *self, struct batch_of_records *batch,
                               struct turn *turn) {
    struct tablet *tablet = self->tablet;
    struct view *view CLEANUP(view_unref_indirect) = tablet_view(tablet);
    struct changes changes CLEANUP(changes_release) = {
        .schema = tablet->definition.schema,
        .tombstones = {
            batch->tombstones, tablet->store->tombstone_schema,
            tombstones_since(&tablet->definition, tablet->counters, turn->position.timestamp)}};
    TRY(changes_plan(&changes, &batch->operations, view, &tablet->hints));

    LOCK_SCOPE(&tablet->apply_lock);
    turn->is_stored = tablet->view == view;
    if (!turn->is_stored) return NULL;
    settle_twins(batch, &changes);
    struct effect effect = turn->is_last ? tablet_store_changes(tablet, &changes, self->timestamp)
                                         : keep_changes(self, &changes);
    self->effect.births += effect.births;
    self->effect.deaths += effect.deaths;
    if (turn->is_last) publish(self, turn->position, turn->attempt);
    return NULL;
}

static struct error *run_batch(struct commit *self, struct turn *turn) {
    struct tablet *tablet = self->tablet;
    const struct tablet_definition *definition = &tablet->definition;
    bool is_ordered = definition->ordering.column;
    struct batch_of_records batch CLEANUP(batch_of_records_release) = {
        .records = {self->stage, .definition = definition},
        .live = tablet_view(tablet),
        .tombstones =
            is_ordered && !self->stage->terms.overwrites ? tablet_tombstones(tablet) : view_new(),
        .operations.ordering = is_ordered ? &definition->ordering : NULL};
    TRY(take_batch(self, &batch));
    size_t count = batch.items.count;
    struct slice last_key = count ? batch.keys[count - 1] : (struct slice){0};
    TRY(self->is_clearing ? sort_out_versions(self, &batch) : sort_out_twins(&batch));
    TRY(list_operations(self, &batch));
    turn->is_last = !self->is_clearing && merge_done(self->merge);
    while (!turn->is_stored) TRY(try_batch(self, &batch, turn));

    if (count) {
        self->next_key.size = 0;
        put_bytes(&self->next_key, last_key);
        put_u8(&self->next_key, 0);
    }
    merge_pause(self->merge);
    if (self->is_clearing && merge_done(self->merge)) {
        stop_merging(self);
        self->is_clearing = false;
        self->next_key.size = 0;
    }
    return NULL;
}

/* Spilling */

static size_t memory_of(const struct view *view) {
    size_t bytes = 0;
    VEC_EACH (rowset, &view->rowsets) bytes += (*rowset)->memory;
    return bytes;
}

static bool memory_is_scarce(const struct store *store) {
    return budget_used(store->memory) > store->memory->limit / 4 * 3;
}

static size_t most_memory(const struct store *store) {
    size_t share = memory_is_scarce(store) ? SCARCE_MEMORY_SHARE : MEMORY_SHARE;
    return MIN(store->full.bytes, store->memory->limit / share);
}

static void consider_spilling(struct commit *self) {
    struct store *store = self->tablet->store;
    size_t rows = memory_of(self->rows), tombstones = memory_of(self->tombstones);
    if (rows + tombstones <= most_memory(store)) return;
    self->spills_tombstones = tombstones > rows;
    self->spilling = view_new();
    VEC_EACH (rowset, &(self->spills_tombstones ? self->tombstones : self->rows)->rowsets)
        if (rowset_is_in_memory(*rowset)) view_add(self->spilling, *rowset);
    struct schema *schema =
        self->spills_tombstones ? store->tombstone_schema : self->tablet->definition.schema;
    self->spill =
        rewrite_new(self->tablet, schema, self->spilling, (struct period){1, self->timestamp + 1});
}

static void take_spilled(struct commit *self) {
    struct view **made = self->spills_tombstones ? &self->tombstones : &self->rows;
    struct view *before CLEANUP(view_unref_indirect) = *made;
    *made = view_replace(before, self->spilling, rewrite_outputs(self->spill));
    VEC_EACH (rowset, &rewrite_outputs(self->spill)->rowsets) {
        struct file_rowset *file = as_file_rowset(*rowset);
        file->is_unlisted = true;
        file->info.holds_tombstones = self->spills_tombstones;
        file->info.weight =
            self->spills_tombstones ? (*rowset)->rows : rewrite_live_bytes(self->spill);
    }
    if (self->spills_tombstones)
        self->intake.tombstones = NULL;
    else
        self->intake.memrowset = self->intake.patchset = NULL;
}

static struct error *spill_step(struct commit *self) {
    bool done = false;
    struct error *err = nowait_check() ?: rewrite_step(self->spill, &done);
    if (!err && !done) return NULL;
    if (err) {
        rewrite_discard(self->spill, CLAIM_NONE);
    } else {
        take_spilled(self);
        rewrite_free(self->spill);
    }
    view_unref(self->spilling);
    self->spill = NULL;
    self->spilling = NULL;
    if (error_is(err, ERR_NO_SPACE)) err->code = ERR_BUSY;
    return err;
}

/* One that is half done holds a writer's buffers too. */
static struct error *spill(struct commit *self) {
    do {
        TRY(spill_step(self));
    } while (self->spill && memory_is_scarce(self->tablet->store));
    return NULL;
}

/* The entry */

/* The start of any other is work for each block of the stage, or of the tablet. */
static bool is_small(struct tablet *tablet, const struct stage *stage) {
    struct view *view CLEANUP(view_unref_indirect) = stage_view(tablet, stage);
    size_t rows = 0;
    VEC_EACH (rowset, &view->rowsets) rows += (*rowset)->rows;
    return rows <= BLOCK_ROWS && !stage->terms.overwrites;
}

static struct error *step(struct commit *self, struct turn *turn) {
    if (!self->spill) consider_spilling(self);
    if (self->spill) return spill(self);
    struct error *err = run_batch(self, turn);
    if (err) stop_merging(self);
    return err;
}

struct error *stage_commit(struct tablet *tablet, struct position position, uint64_t transaction,
                           uint64_t attempt, uint64_t timestamp, bool *done) {
    struct stage *stage = stage_of(tablet, transaction);
    *done = !stage || stage->state != STAGE_PREPARED || timestamp <= tablet->staging.prepared;
    if (*done) {
        stage_abort(tablet, position, transaction, attempt);
        return NULL;
    }
    if (timestamp > position.timestamp)
        return error_new(ERR_INVALID, "a transaction is to commit at %s, after its own entry",
                         timestamp_format(timestamp).text);
    if (nowait_is_running() && !is_small(tablet, stage)) return nowait_check();
    struct commit **commit = &tablet->staging.commit;
    if (!*commit) *commit = commit_new(tablet, stage, timestamp);
    CHECK((*commit)->stage == stage && (*commit)->timestamp == timestamp);
    struct turn turn = {position, .attempt = MAX(attempt, stage->attempt)};
    TRY(step(*commit, &turn));
    *done = turn.is_last;
    if (*done) {
        commit_free(*commit);
        *commit = NULL;
        stage_free(stage);
    }
    disk_cache_repay(tablet->store->cache);
    return NULL;
}
