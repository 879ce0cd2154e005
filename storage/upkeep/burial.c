/* Tombstones expire in the order in which they were made. So time is cut into windows, of a quarter
 * of their lifetime, and only files whose last births lie in one window are merged. A file is never
 * rewritten to drop what has expired: it goes whole, at most one window late.
 *
 * In the present window, four or more files are merged if none is over half of them, so each merge
 * doubles the file that a tombstone is in. The files of a past window are merged once more. A file
 * that is full stays as it is. */
#include "storage/upkeep/burial.h"

#include "storage/rowset/weave.h"
#include "storage/write/tombstones.h"

enum {
    WINDOWS = 4,
    MIN_MERGE = 4,
    MAX_MERGE = 32,
    ROUND_FULL_FILES = 2, /* A round reads as much as this many full files have. */
    RUN_ROWS = 4 * BLOCK_ROWS,
    RUN_SPANS = 64,
    MAX_BLOCK_BYTES = 16 * MIB, /* A block that is not full by then is its file's last. */
};

/* Choosing */

struct candidate {
    const struct rowset_info *info;
    uint64_t window;
};

struct choice {
    size_t count;
    uint64_t numbers[MAX_MERGE];
};

static uint64_t first_birth_kept(const struct manifest *manifest) {
    return tombstones_since(&manifest->definition, manifest->counters,
                            manifest->position.timestamp);
}

static int by_window_and_size(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    return COMPARE(a->window, b->window) ?: COMPARE(a->info->size, b->info->size)
                                         ?: COMPARE(a->info->number, b->info->number);
}

/* How many of one window's files to merge, from the smallest up. */
static size_t mergeable_prefix(const struct candidate *files, size_t count, bool is_past,
                               struct file_limits full) {
    uint64_t bytes = 0, rows = 0;
    size_t longest = 0;
    for (size_t i = 0; i < MIN(count, (size_t)MAX_MERGE); i++) {
        bytes += files[i].info->size;
        rows += files[i].info->weight;
        if (i >= MIN_MERGE &&
            (bytes > ROUND_FULL_FILES * full.bytes || rows > ROUND_FULL_FILES * full.rows))
            break;
        if (is_past ? i > 0 : i + 1 >= MIN_MERGE && 2 * files[i].info->size <= bytes)
            longest = i + 1;
    }
    return longest;
}

static struct choice choose(const struct manifest *manifest, struct file_limits full) {
    uint64_t width = tombstones_lifetime(&manifest->definition) / WINDOWS + 1;
    VEC(struct candidate) files = {0};
    VEC_EACH (info, &manifest->rowsets)
        if (info->holds_tombstones && !info->is_full)
            VEC_PUSH(&files, (struct candidate){info, info->last_birth / width});
    if (files.count > 1) qsort(files.items, files.count, sizeof *files.items, by_window_and_size);

    struct choice best = {0};
    for (size_t start = 0, end = 0; start < files.count; start = end) {
        uint64_t window = files.items[start].window;
        while (end < files.count && files.items[end].window == window) end++;
        size_t count = mergeable_prefix(files.items + start, end - start,
                                        window < manifest->position.timestamp / width, full);
        if (count <= best.count) continue;
        best.count = count;
        for (size_t i = 0; i < count; i++) best.numbers[i] = files.items[start + i].info->number;
    }
    VEC_RELEASE(&files);
    return best;
}

static bool is_chosen(const struct choice *choice, uint64_t number) {
    for (size_t i = 0; i < choice->count; i++)
        if (choice->numbers[i] == number) return true;
    return false;
}

void burial_foresee(const struct manifest *manifest, struct file_limits full,
                    struct outlook *outlook) {
    outlook->ripe_tombstone = TIMESTAMP_NEVER;
    VEC_EACH (info, &manifest->rowsets)
        if (info->holds_tombstones)
            outlook->ripe_tombstone = MIN(outlook->ripe_tombstone, info->last_birth);
    size_t count = choose(manifest, full).count;
    if (count) outlook->score = MAX(outlook->score, MAX(1, (double)count / MIN_MERGE));
}

/* Writing */

/* The latest tombstone so far of the key that the merge is at. */
struct contender {
    struct rowset *rowset; /* NULL before the first key, and after the last. */
    uint32_t row;
    uint64_t birth;
    struct buffer key;
};

struct burial {
    struct tablet *tablet;
    struct view *inputs, *outputs;
    struct walk_spec spec;
    struct merge *merge;
    struct contender contender;
    size_t run_rows, charged;
    struct weave run;
    struct vector keys, values, births;

    struct disk_writer *writer;
    VEC(struct rowset_info) files; /* The last is the writer's, if there is one. */
};

static struct view *take_inputs(struct tablet *tablet, const struct manifest *next, bool flushing) {
    struct choice choice = {0};
    if (!flushing) choice = choose(&tablet->manifest, tablet->store->full);
    struct view *all = tablet_tombstones(tablet), *inputs = view_new();
    VEC_EACH (rowset, &all->rowsets) {
        const struct file_rowset *file = as_file_rowset(*rowset);
        if (!file || file->is_unlisted ? flushing
                                       : file->info.last_birth < first_birth_kept(next) ||
                                             is_chosen(&choice, file->info.number))
            view_add(inputs, *rowset);
    }
    view_unref(all);
    return inputs;
}

struct burial *burial_new(struct tablet *tablet, const struct manifest *next, bool flushing) {
    struct view *inputs = take_inputs(tablet, next, flushing);
    if (inputs->rowsets.count == 0) {
        view_unref(inputs);
        return NULL;
    }
    const struct schema *schema = tablet->store->tombstone_schema;
    struct burial *self = NEW(struct burial, tablet, inputs, view_new(), .run.reads_once = true,
                              .spec = {.since = first_birth_kept(next),
                                       .snapshot = next->position.timestamp + 1,
                                       .ordered = true,
                                       .schema = schema});
    self->merge = merge_new_scan(inputs->rowsets.items, inputs->rowsets.count, &self->spec);
    size_t widest = 1;
    VEC_EACH (rowset, &inputs->rowsets) {
        size_t bytes = rowset_widest_row(*rowset, schema, NULL, TOMBSTONE_COLUMNS);
        widest = MAX(widest, bytes);
    }
    size_t run_bytes = MIN(tablet->store->run_bytes, tablet->store->full.bytes);
    self->run_rows = MIN(run_bytes / widest + 1, (size_t)RUN_ROWS);
    vector_init(&self->keys, PHYS_BYTES, false);
    vector_init(&self->births, PHYS_I64, false);
    return self;
}

static void keep_contender(struct burial *self) {
    struct contender *contender = &self->contender;
    if (!contender->rowset) return;
    uint64_t cell = birth_flip(contender->birth);
    weave_add(&self->run, contender->rowset, contender->row);
    vector_append(&self->keys, cell_of(buffer_slice(&contender->key)));
    vector_append(&self->births, cell_of(slice_of(&cell, sizeof cell)));
    contender->rowset = NULL;
}

/* The merge leaves out those that have expired, and this those that a later one replaced. */
static struct error *collect_run(struct burial *self) {
    struct contender *contender = &self->contender;
    for (size_t spans = 0; self->keys.count < self->run_rows && spans < RUN_SPANS;) {
        if (merge_done(self->merge)) break;
        struct merged next;
        TRY(merge_next(self->merge, &next));
        spans += !next.rowset;
        if (!next.rowset) continue;
        if (!contender->rowset || !slice_equal(next.key, buffer_slice(&contender->key))) {
            keep_contender(self);
            contender->key.size = 0;
            put_bytes(&contender->key, next.key);
        } else if (next.birth < contender->birth) {
            continue;
        }
        *contender = (struct contender){next.rowset, next.row, next.birth, contender->key};
    }
    if (merge_done(self->merge)) keep_contender(self);
    return NULL;
}

static struct error *start_file(struct burial *self) {
    struct tablet *tablet = self->tablet;
    VEC_PUSH(&self->files, (struct rowset_info){.number = tablet->next_number++,
                                                .first_birth = TIMESTAMP_NEVER,
                                                .holds_tombstones = true});
    char *path AUTO_FREE = file_path(tablet->folder, FILE_OF_ROWS, VEC_LAST(&self->files).number);
    return file_rowset_create(tablet->store->env, path, self->spec.schema, &self->writer);
}

static struct error *finish_file(struct burial *self) {
    const struct rowset_info *info = &VEC_LAST(&self->files);
    TRY(disk_writer_finish(self->writer));
    disk_writer_close(self->writer);
    self->writer = NULL;
    char *path AUTO_FREE = file_path(self->tablet->folder, FILE_OF_ROWS, info->number);
    struct file_rowset *file;
    TRY(file_rowset_open(self->tablet->store, path, info, &file));
    VEC_PUSH(&self->outputs->rowsets, &file->rowset);
    return NULL;
}

static struct error *write_run(struct burial *self) {
    if (!self->writer) TRY(start_file(self));
    struct rowset_info *info = &VEC_LAST(&self->files);
    info->weight += self->keys.count;
    for (size_t i = 0; i < self->births.count; i++) {
        uint64_t birth = birth_flip(load_u64(self->births.values.data + i * sizeof(uint64_t)));
        info->first_birth = MIN(info->first_birth, birth);
        info->last_birth = MAX(info->last_birth, birth);
    }
    const struct column *column = &self->spec.schema->columns[TOMBSTONE_VALUE];
    vector_retype(&self->values, column);
    TRY(weave_gather(&self->run, column, &self->values));
    TRY(disk_writer_add_keys(self->writer, &self->keys));
    TRY(disk_writer_add_column(self->writer, &self->values));
    TRY(disk_writer_add_column(self->writer, &self->births));
    weave_clear(&self->run);
    vector_clear(&self->keys);
    vector_clear(&self->births);

    struct file_limits full = self->tablet->store->full;
    info->is_full = disk_writer_size(self->writer) >= full.bytes || info->weight >= full.rows ||
                    disk_writer_pending(self->writer) >= MAX_BLOCK_BYTES;
    return info->is_full ? finish_file(self) : NULL;
}

static void set_charge(struct burial *self, size_t bytes) {
    budget_charge(self->tablet->store->memory, bytes);
    budget_refund(self->tablet->store->memory, self->charged);
    self->charged = bytes;
}

struct error *burial_step(struct burial *self, bool *done) {
    TRY(collect_run(self));
    if (self->keys.count) TRY(write_run(self));
    *done = merge_done(self->merge);
    if (*done && self->writer) TRY(finish_file(self));
    set_charge(self, merge_pause(self->merge) + vector_footprint(&self->keys) +
                         vector_footprint(&self->values) + vector_footprint(&self->run.grouped) +
                         (self->writer ? disk_writer_footprint(self->writer) : 0));
    return NULL;
}

/* Ending */

static struct view *view_after(struct tablet *tablet, const struct burial *self) {
    struct view *before = tablet_tombstones(tablet), *after = view_new();
    if (self)
        VEC_EACH (rowset, &self->outputs->rowsets) view_add(after, *rowset);
    VEC_EACH (rowset, &before->rowsets)
        if (!self || !view_has(self->inputs, *rowset)) view_add(after, *rowset);
    view_unref(before);
    return after;
}

void burial_list_files(struct tablet *tablet, const struct burial *self, struct manifest *next) {
    struct view *after = view_after(tablet, self);
    VEC_EACH (rowset, &after->rowsets)
        if (as_file_rowset(*rowset) && !rowset_is_unlisted(*rowset))
            VEC_PUSH(&next->rowsets, as_file_rowset(*rowset)->info);
    view_unref(after);
}

static void burial_free(struct burial *self) {
    set_charge(self, 0);
    disk_writer_close(self->writer);
    merge_free(self->merge);
    weave_release(&self->run);
    vector_release(&self->keys);
    vector_release(&self->values);
    vector_release(&self->births);
    buffer_release(&self->contender.key);
    view_unref(self->inputs);
    view_unref(self->outputs);
    VEC_RELEASE(&self->files);
    free(self);
}

void burial_install(struct burial *self) {
    tablet_set_tombstones(self->tablet, view_after(self->tablet, self));
    VEC_EACH (rowset, &self->inputs->rowsets) {
        struct file_rowset *file = as_file_rowset(*rowset);
        if (file)
            tablet_discard(self->tablet, (struct leftover){FILE_OF_ROWS, file->info.number,
                                                           rowset_ref(*rowset), CLAIM_IMAGES});
    }
    burial_free(self);
}

void burial_discard(struct burial *self, enum claim claim) {
    VEC_EACH (info, &self->files)
        tablet_discard(self->tablet, (struct leftover){FILE_OF_ROWS, info->number, NULL, claim});
    burial_free(self);
}
