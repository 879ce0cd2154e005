/* A flush and a compaction are the same round of steps, on other inputs:
 *
 *     start    A flush freezes the rowsets in memory, and moves the next manifest to the applied
 *              position. A compaction picks files, and leaves the position where it is.
 *     rewrite  New files hold the inputs as of that position, and in its schema: entries that are
 *              replayed from there read the columns that later alters drop. Columns that were
 *              dropped within history are kept too, for the feed.
 *     bury     The same for tombstones, if the round has any to write, merge or drop.
 *     file     The same for the records of stages.
 *     commit   The deaths file, then the manifest, are written. Then, between two entries, the
 *              deaths that came meanwhile are carried over and the view is swapped.
 *     tidy     Files that nobody needs any more are deleted.
 *
 * Until the commit, the tablet does not know of the new files. The rowsets that a failed flush
 * froze stay in the view, and are inputs to the next. If the tablet goes cold before the commit,
 * the round is given up, and whatever the task was for, a flush comes next. */
#include "storage/maintenance.h"

#include "base/log.h"
#include "storage/cold/internal.h"
#include "storage/staging/filing.h"
#include "storage/upkeep/burial.h"
#include "storage/upkeep/rewrite.h"

enum {
    MAX_DEATHS_FILES = 32,
    STALE_SHARE = 16, /* Deaths in rowsets that are gone may take this part of a tablet's bytes. */
    DELETIONS_PER_STEP = 8,
    MANY_UNFLUSHED_ROWSETS = 10, /* A write may look for its keys in each. */
    MIN_EXPIRY_FLUSH_US =
        60 * 1000 * 1000, /* So that a short history does not mean tiny flushes. */
};

enum phase {
    PHASE_START,
    PHASE_REWRITE,
    PHASE_BURY,
    PHASE_FILE,
    PHASE_COMMIT,
    PHASE_TIDY,
    PHASE_DONE
};

struct maintenance {
    struct tablet *tablet;
    enum maintenance_kind kind;
    bool flushing;    /* In this round. */
    bool mends;       /* This round replaces every deaths file. */
    bool is_sweeping; /* A full compaction has begun its rounds, and may have more. */
    uint64_t sweep_weight;
    enum phase phase;
    uint64_t swapped; /* The tablet's, when the round began. */
    struct view *inputs;
    struct rewrite *rewrite;
    struct burial *burial; /* May be NULL. */
    struct filing *filing;
    struct view *admitted; /* The unlisted files that a flush lists. */
    struct manifest next;
    struct schema *stored; /* What the new files hold. */
    enum claim claim;      /* On the files that this round wrote, should it fail. */
};

/* Leftovers */

void tablet_discard(struct tablet *tablet, struct leftover leftover) {
    LOCK_SCOPE(&tablet->lock);
    VEC_PUSH(&tablet->leftovers, leftover);
}

/* Needs lock. A reference that only the list holds cannot be copied any more. */
static struct leftover *deletable_leftover(struct tablet *tablet) {
    VEC_EACH (leftover, &tablet->leftovers) {
        bool is_claimed = leftover->claim == CLAIM_RECOVERY || leftover->claim == CLAIM_MANIFEST ||
                          (leftover->claim == CLAIM_IMAGES && tablet->image_count > 0);
        if (!is_claimed && (!leftover->rowset || leftover->rowset->refs == 1)) return leftover;
    }
    return NULL;
}

static bool take_leftover(struct tablet *tablet, struct leftover *out) {
    LOCK_SCOPE(&tablet->lock);
    struct leftover *leftover = deletable_leftover(tablet);
    if (!leftover) return false;
    *out = *leftover;
    *leftover = tablet->leftovers.items[--tablet->leftovers.count];
    return true;
}

/* Returns true if none is left that could be deleted. */
static bool delete_leftovers(struct tablet *tablet) {
    for (size_t i = 0; i < DELETIONS_PER_STEP; i++) {
        struct leftover leftover;
        if (!take_leftover(tablet, &leftover)) return true;
        const struct file_rowset *file = leftover.rowset ? as_file_rowset(leftover.rowset) : NULL;
        bool owns_file = !leftover.rowset || (file && !file->has_twin);
        rowset_unref(leftover.rowset);
        if (!owns_file) continue;
        char *path AUTO_FREE = file_path(tablet->folder, leftover.kind, leftover.number);
        struct error *err = env_remove(tablet->store->env, path);
        log_failure(error_is(err, ERR_NOT_FOUND) ? LOG_DEBUG : LOG_WARN, err,
                    "an unused file stays until the next start");
    }
    return false;
}

/* Needs */

static uint64_t just_past(uint64_t timestamp, uint64_t wait) {
    return timestamp < TIMESTAMP_NEVER - wait ? timestamp + wait + 1 : TIMESTAMP_NEVER;
}

/* Needs lock. A death that is held expires by no passing of time, but by a later entry. */
static uint64_t after(const struct tablet *tablet, uint64_t timestamp, uint64_t wait) {
    return timestamp >= tablet_held_from(tablet) ? TIMESTAMP_NEVER : just_past(timestamp, wait);
}

/* Needs lock. A replay would look for the conflicts of stages that have finished since the
 * manifest's position again, so only a flush can let go of their history. */
static uint64_t replay_hold(const struct tablet *tablet) {
    return MIN(tablet->staging.new_hold, tablet->staging.lost_hold);
}

/* Needs lock. Files that are about to be attached or deleted are not worth merging. */
static double stages_score(const struct tablet *tablet) {
    const struct staging *staging = &tablet->staging;
    return staging->wants_flush || staging->prepared ? 0 : staging->compaction_score;
}

/* Needs lock. From when a flush would drop a file of tombstones. */
static uint64_t tombstones_due(const struct tablet *tablet) {
    uint64_t birth = tablet->outlook.ripe_tombstone;
    if (birth < tablet->counters.first_tombstone) return 0;
    uint64_t lifetime = tombstones_lifetime(&tablet->definition);
    return just_past(birth, MAX(lifetime, timestamp_from_us(MIN_EXPIRY_FLUSH_US)));
}

struct maintenance_needs maintenance_needs(struct tablet *tablet) {
    struct tablet_stats stats = tablet_stats(tablet);
    LOCK_SCOPE(&tablet->lock);
    uint64_t now = tablet->applied.timestamp, history = tablet_history(tablet);
    uint64_t flush_due = after(tablet, MIN(tablet->first_new_death, tablet->first_lost_death),
                               MAX(history, timestamp_from_us(MIN_EXPIRY_FLUSH_US)));
    flush_due = MIN(flush_due, tombstones_due(tablet));
    uint64_t compaction_due = after(tablet, tablet->outlook.ripe_death, history);
    if (tablet->outlook.ripe_death >= replay_hold(tablet)) {
        flush_due = MIN(flush_due, compaction_due);
        compaction_due = TIMESTAMP_NEVER;
    }
    struct maintenance_needs needs = {
        .flush_bytes = stats.unflushed_bytes,
        .flush_weight = stats.unflushed_weight,
        .flush_entries = stats.applied.index - stats.durable.index,
        .flush_expires = flush_due <= now,
        .flush_follows_alters = stats.unflushed_rowsets >= MANY_UNFLUSHED_ROWSETS ||
                                (tablet->has_unflushed_drop && stats.rowsets > 0) ||
                                tablet->counters.truncated > stats.durable.timestamp,
        .flush_sheds = has_unflushed_swap(tablet) || tablet->staging.wants_flush,
        .flush_mends = tablet->has_damaged_records,
        .compaction_score = MAX(tablet->outlook.score, stages_score(tablet)),
        .warms = is_warming(tablet),
        .has_leftovers = tablet->leftovers.count > 0,
        .expiry_timestamp = MIN(flush_due, compaction_due),
    };
    if (needs.expiry_timestamp <= now) needs.expiry_timestamp = TIMESTAMP_NEVER;
    if (tablet->retries_charged)
        needs.expiry_timestamp = MIN(needs.expiry_timestamp, retries_next_ageing(now));
    if (compaction_due <= now || deletable_leftover(tablet))
        needs.compaction_score = MAX(needs.compaction_score, 1);
    return needs;
}

/* Start */

/* The deaths that a round keeps with their times: from the horizon on, and never those of void
 * rows. */
static struct period kept_period(const struct manifest *next) {
    return (struct period){MAX(next->horizon, (uint64_t)1), manifest_settled(next) + 1};
}

/* Needs lock. Snapshots from the next position on need no death before it, whatever the history. */
static void set_horizon(struct maintenance *task) {
    uint64_t horizon = tablet_horizon(task->tablet);
    if (!task->flushing) horizon = MIN(horizon, replay_hold(task->tablet));
    task->next.horizon = MIN(horizon, manifest_settled(&task->next) + 1);
}

/* Returns false if the manifest is current. */
static bool start_flush(struct maintenance *task) {
    struct tablet *tablet = task->tablet;
    LOCK_SCOPE(&tablet->apply_lock);
    task->mends = maintenance_needs(tablet).flush_mends;
    if (tablet->applied.index == tablet->manifest.position.index && !task->mends) return false;
    task->next.position = tablet->applied;
    task->next.definition = tablet_definition_copy(&tablet->definition);
    task->next.shapes = shapes_copy(&tablet->shapes);
    task->next.counters = tablet->counters;
    put_bytes(&task->next.note, buffer_slice(&tablet->note));
    retries_encode(&tablet->retries, &task->next.retries);
    task->filing = filing_for_flush(tablet, &task->next);

    struct view *before = tablet->view;
    struct view *view = tablet_start_rowsets(tablet, tablet->definition.schema);
    VEC_EACH (rowset, &before->rowsets) {
        if (rowset_is_in_memory(*rowset) && (*rowset)->rows > 0) view_add(task->inputs, *rowset);
        if (rowset_is_unlisted(*rowset)) view_add(task->admitted, *rowset);
    }
    mutex_lock(&tablet->lock);
    tablet->view = view;
    tablet->first_lost_death = MIN(tablet->first_lost_death, tablet->first_new_death);
    tablet->first_new_death = TIMESTAMP_NEVER;
    set_horizon(task);
    mutex_unlock(&tablet->lock);
    view_unref(before);
    task->burial = burial_new(tablet, &task->next, true);
    return true;
}

/* Returns false if there is nothing to compact. */
static bool start_compaction(struct maintenance *task) {
    struct tablet *tablet = task->tablet;
    struct manifest *next = &task->next;
    next->position = tablet->manifest.position;
    next->definition = tablet_definition_copy(&tablet->manifest.definition);
    next->shapes = shapes_copy(&tablet->manifest.shapes);
    next->counters = tablet->manifest.counters;
    put_bytes(&next->note, buffer_slice(&tablet->manifest.note));
    put_bytes(&next->retries, buffer_slice(&tablet->manifest.retries));
    put_bytes(&next->stages, buffer_slice(&tablet->manifest.stages));
    mutex_lock(&tablet->lock);
    set_horizon(task);
    bool merges_stage = task->kind == MAINTENANCE_COMPACT && stages_score(tablet) > 0;
    bool is_ripe = tablet->outlook.ripe_death < next->horizon, warms = is_warming(tablet);
    mutex_unlock(&tablet->lock);
    struct file_limits full = tablet->store->full;
    struct view *view = tablet_view(tablet);
    if (task->kind == MAINTENANCE_COMPACT) {
        policy_choose(view, next, full, task->inputs);
    } else if (task->kind == MAINTENANCE_WARM) {
        if (warms) policy_choose_cold(view, task->inputs);
    } else {
        if (!task->is_sweeping)
            task->sweep_weight = policy_begin_sweep(view, next, full, task->inputs);
        policy_continue_sweep(view, next, full, task->inputs);
        task->is_sweeping = task->inputs->rowsets.count > 0;
    }
    view_unref(view);
    task->burial = burial_new(tablet, next, false);
    task->filing = filing_for_compaction(tablet, next, merges_stage);
    return task->inputs->rowsets.count > 0 || task->burial || filing_has_work(task->filing) ||
           (is_ripe && task->kind == MAINTENANCE_COMPACT);
}

static void heed_swaps(struct maintenance *task) {
    LOCK_SCOPE(&task->tablet->lock);
    task->swapped = task->tablet->swapped;
    task->flushing |= has_unflushed_swap(task->tablet);
}

static enum phase start(struct maintenance *task) {
    if (!delete_leftovers(task->tablet)) return PHASE_START; /* The disk may be full of them. */
    heed_swaps(task);
    task->inputs = view_new();
    task->admitted = view_new();
    if (!(task->flushing ? start_flush(task) : start_compaction(task))) return PHASE_TIDY;
    shapes_forget(&task->next.shapes, task->next.horizon);
    task->stored = shapes_stored_schema(&task->next.shapes, task->next.definition.schema);
    task->rewrite = rewrite_new(task->tablet, task->stored, task->inputs, kept_period(&task->next));
    return PHASE_REWRITE;
}

/* Commit */

static uint64_t output_weight(const struct maintenance *task) {
    if (task->flushing) return rewrite_live_bytes(task->rewrite);
    return task->is_sweeping ? task->sweep_weight : policy_weight(task->inputs, &task->next);
}

/* The files after the round: the new ones, then the older ones. */
static struct view *next_files(const struct maintenance *task) {
    struct view *before = tablet_view(task->tablet), *files = view_new();
    uint64_t weight = output_weight(task);
    VEC_EACH (rowset, &rewrite_outputs(task->rewrite)->rowsets) {
        as_file_rowset(*rowset)->info.weight = weight;
        if (task->is_sweeping && !task->flushing) as_file_rowset(*rowset)->sweep = SWEEP_WRITTEN;
        view_add(files, *rowset);
    }
    VEC_EACH (rowset, &before->rowsets)
        if (rowset_is_unlisted(*rowset)
                ? view_has(task->admitted, *rowset)
                : !rowset_is_in_memory(*rowset) && !view_has(task->inputs, *rowset))
            view_add(files, *rowset);
    view_unref(before);
    return files;
}

/* Needs apply_lock, since an alter or a commit may have added rowsets while the round ran. */
static struct view *next_view(const struct maintenance *task, const struct view *files) {
    struct view *view = view_new();
    VEC_EACH (rowset, &task->tablet->view->rowsets)
        if (rowset_is_in_memory(*rowset) && !view_has(task->inputs, *rowset))
            view_add(view, *rowset);
    VEC_EACH (rowset, &task->tablet->view->rowsets)
        if (rowset_is_unlisted(*rowset)) view_add(view, *rowset);
    VEC_EACH (rowset, &files->rowsets) view_add(view, *rowset);
    return view;
}

/* Whether there are so many deaths files, or so much in them is about rowsets that are gone, that
 * one new file should replace them all. */
static bool deaths_files_are_stale(const struct manifest *manifest, const struct view *files) {
    uint64_t stored = 0, needed = 0, rows_bytes = 0;
    VEC_EACH (file, &manifest->deaths_files) stored += file->size;
    VEC_EACH (rowset, &files->rowsets) {
        needed += (*rowset)->deaths_bytes;
        if (as_file_rowset(*rowset)) rows_bytes += as_file_rowset(*rowset)->info.size;
    }
    return manifest->deaths_files.count >= MAX_DEATHS_FILES ||
           stored > needed + (needed + rows_bytes) / STALE_SHARE;
}

/* Lists the next manifest's deaths files, of which it may write one. */
static struct error *write_deaths(struct maintenance *task, const struct view *files, bool anew) {
    struct tablet *tablet = task->tablet;
    struct period all = {0, manifest_settled(&task->next) + 1};
    struct period recent = {manifest_settled(&tablet->manifest) + 1, all.below};
    struct buffer contents CLEANUP(buffer_release) = {0};
    VEC_EACH (rowset, &files->rowsets) {
        bool takes_all = anew || view_has(rewrite_outputs(task->rewrite), *rowset);
        if (takes_all) (*rowset)->deaths_bytes = 0;
        (*rowset)->deaths_bytes += deaths_file_add(&contents, *rowset, takes_all ? all : recent);
    }
    if (!anew)
        VEC_EACH (file, &tablet->manifest.deaths_files) VEC_PUSH(&task->next.deaths_files, *file);
    if (contents.size == 0) return NULL;
    VEC_PUSH(&task->next.deaths_files, (struct deaths_file){.number = tablet->next_number++});
    return deaths_file_write(tablet->store->env, tablet->folder, buffer_slice(&contents),
                             &VEC_LAST(&task->next.deaths_files));
}

static struct error *write_manifest(struct maintenance *task, const struct view *files) {
    struct tablet *tablet = task->tablet;
    VEC_EACH (rowset, &files->rowsets)
        if (as_file_rowset(*rowset)) VEC_PUSH(&task->next.rowsets, as_file_rowset(*rowset)->info);
    cold_record(files, &task->next);
    burial_list_files(tablet, task->burial, &task->next);
    task->next.next_number = tablet->next_number;
    struct buffer encoded CLEANUP(buffer_release) = {0};
    manifest_encode(&task->next, &tablet->spec, &encoded);
    TRY(manifest_stage(tablet->store->env, tablet->folder, buffer_slice(&encoded)));
    task->claim = CLAIM_RECOVERY;
    return manifest_publish(tablet->store->env, tablet->folder);
}

static void list_admitted(struct maintenance *task) {
    LOCK_SCOPE(&task->tablet->apply_lock);
    VEC_EACH (rowset, &task->admitted->rowsets) as_file_rowset(*rowset)->is_unlisted = false;
}

/* Leaves the manifest that was replaced in task->next. */
static void install(struct maintenance *task, const struct view *files) {
    struct tablet *tablet = task->tablet;
    struct manifest replaced = tablet->manifest;
    const struct schema *schema = task->next.definition.schema;
    list_admitted(task);
    if (task->next.shapes.known_from != replaced.shapes.known_from ||
        task->admitted->rowsets.count > 0 || schema != replaced.definition.schema)
        policy_note_schema(files, &task->next);
    struct outlook outlook = policy_outlook(files, &task->next, tablet->store->full);
    uint64_t disk_bytes = manifest_bytes(&task->next);

    mutex_lock(&tablet->apply_lock);
    rewrite_catch_up(task->rewrite, tablet->counters.truncated);
    if (task->burial) burial_install(task->burial);
    task->burial = NULL;
    struct view *before = tablet->view, *view = next_view(task, files);
    bool has_drop = has_column_beyond(schema, tablet->definition.schema);
    mutex_lock(&tablet->lock);
    tablet->view = view;
    tablet->manifest = task->next;
    shapes_forget(&tablet->shapes, task->next.horizon);
    tablet->disk_bytes = disk_bytes;
    tablet->outlook = outlook;
    tablet->has_unflushed_drop = has_drop;
    if (task->mends) tablet->has_damaged_records = false;
    VEC_EACH (leftover, &tablet->leftovers)
        if (leftover->claim == CLAIM_RECOVERY) leftover->claim = CLAIM_NONE;
    cold_end_round(tablet, task->inputs);
    if (task->flushing) tablet->first_lost_death = TIMESTAMP_NEVER;
    mutex_unlock(&tablet->lock);
    filing_install(task->filing);
    task->filing = NULL;
    mutex_unlock(&tablet->apply_lock);

    task->next = replaced;
    view_unref(before);
    VEC_EACH (rowset, &task->inputs->rowsets) {
        struct file_rowset *file = as_file_rowset(*rowset);
        if (!file) continue;
        file->replaced = true;
        tablet_discard(tablet, (struct leftover){FILE_OF_ROWS, file->info.number,
                                                 rowset_ref(*rowset), CLAIM_IMAGES});
    }
}

static void forget_old_deaths(struct tablet *tablet, const struct view *files) {
    uint64_t below = tablet->manifest.horizon;
    mutex_lock(&tablet->lock);
    LIST_EACH (hold, &tablet->holds, struct hold, link) below = MIN(below, hold->timestamp);
    mutex_unlock(&tablet->lock);
    VEC_EACH (rowset, &files->rowsets) deaths_forget(&(*rowset)->deaths, below);
}

/* Discards the deaths files of task->next that the tablet's manifest does not have. */
static void discard_deaths_files(struct maintenance *task, enum claim claim) {
    VEC_EACH (file, &task->next.deaths_files) {
        bool kept = false;
        VEC_EACH (current, &task->tablet->manifest.deaths_files)
            kept |= current->number == file->number;
        if (!kept)
            tablet_discard(task->tablet,
                           (struct leftover){FILE_OF_DEATHS, file->number, NULL, claim});
    }
}

/* Gives false instead if the tablet has gone cold since the round began. */
static bool set_committing(struct maintenance *task, bool is_committing) {
    struct tablet *tablet = task->tablet;
    LOCK_SCOPE(&tablet->apply_lock);
    if (tablet->swapped != task->swapped) return false;
    tablet->is_committing = is_committing;
    return true;
}

static struct error *commit(struct maintenance *task) {
    if (!set_committing(task, true)) return NULL;
    struct view *files = next_files(task);
    cold_number_files(task->tablet, files);
    struct view *all CLEANUP(view_unref_indirect) = view_new();
    VEC_EACH (rowset, &files->rowsets) view_add(all, *rowset);
    VEC_EACH (rowset, &filing_files(task->filing)->rowsets) view_add(all, *rowset);
    /* What the deaths files say of an admitted file is about the records that it held. */
    bool anew = task->mends || task->admitted->rowsets.count > 0 ||
                deaths_files_are_stale(&task->tablet->manifest, all);
    struct error *err = write_deaths(task, all, anew);
    if (!err) err = write_manifest(task, all);
    if (!err) {
        install(task, files);
        rewrite_free(task->rewrite);
        task->rewrite = NULL;
        forget_old_deaths(task->tablet, files);
    }
    view_unref(files);
    set_committing(task, false);
    discard_deaths_files(task, err ? task->claim : CLAIM_IMAGES);
    return err;
}

/* The task */

static void end_round(struct maintenance *task) {
    if (task->rewrite) rewrite_discard(task->rewrite, task->claim);
    if (task->burial) burial_discard(task->burial, task->claim);
    if (task->filing) filing_discard(task->filing, task->claim);
    task->burial = NULL;
    task->filing = NULL;
    task->claim = CLAIM_NONE;
    task->mends = false;
    task->rewrite = NULL;
    view_unref(task->inputs);
    view_unref(task->admitted);
    task->inputs = task->admitted = NULL;
    schema_unref(task->stored);
    task->stored = NULL;
    manifest_release(&task->next);
}

/* Whether to flush between two rounds of a sweep, since nobody else can. */
static bool much_has_arrived(struct tablet *tablet) {
    const struct store *store = tablet->store;
    return tablet_stats(tablet).unflushed_weight >
           MIN(store->full.bytes / 4, store->memory->limit / 16);
}

static enum phase tidy(struct maintenance *task) {
    end_round(task);
    if (!delete_leftovers(task->tablet)) return PHASE_TIDY;
    if (task->kind != MAINTENANCE_COMPACT_ALL || !(task->flushing || task->is_sweeping))
        return PHASE_DONE;
    task->flushing = !task->flushing && much_has_arrived(task->tablet);
    return PHASE_START;
}

static bool is_overtaken(const struct maintenance *task) {
    LOCK_SCOPE(&task->tablet->lock);
    return task->rewrite && task->tablet->swapped != task->swapped;
}

static enum phase after_burial(const struct maintenance *task) {
    return filing_has_work(task->filing) ? PHASE_FILE : PHASE_COMMIT;
}

static struct error *step(struct maintenance *task) {
    TRY(tablet_check_alive(task->tablet));
    if (is_overtaken(task)) {
        end_round(task);
        task->phase = PHASE_START;
    }
    bool rewritten;
    switch (task->phase) {
    case PHASE_START: task->phase = start(task); break;
    case PHASE_REWRITE:
        TRY(rewrite_step(task->rewrite, &rewritten));
        if (rewritten) task->phase = task->burial ? PHASE_BURY : after_burial(task);
        break;
    case PHASE_BURY:
        TRY(burial_step(task->burial, &rewritten));
        if (rewritten) task->phase = after_burial(task);
        break;
    case PHASE_FILE:
        TRY(filing_step(task->filing, &rewritten));
        if (rewritten) task->phase = PHASE_COMMIT;
        break;
    case PHASE_COMMIT:
        TRY(commit(task));
        task->phase = PHASE_TIDY;
        break;
    case PHASE_TIDY: task->phase = tidy(task); break;
    case PHASE_DONE: UNREACHABLE();
    }
    return NULL;
}

struct maintenance *maintenance_begin(struct tablet *tablet, enum maintenance_kind kind) {
    LOCK_SCOPE(&tablet->lock);
    CHECK(!tablet->has_task);
    tablet->has_task = true;
    return NEW(struct maintenance, .tablet = tablet_ref(tablet), .kind = kind,
               .flushing = kind == MAINTENANCE_FLUSH || kind == MAINTENANCE_COMPACT_ALL);
}

static void give_space_back(struct maintenance *task) {
    end_round(task);
    while (!delete_leftovers(task->tablet)) {
    }
}

static void set_stepping(struct tablet *tablet, bool is_stepping) {
    LOCK_SCOPE(&tablet->lock);
    tablet->is_stepping = is_stepping;
}

struct error *maintenance_step(struct maintenance *task, bool *done) {
    set_stepping(task->tablet, true);
    struct error *err = step(task);
    if (error_is(err, ERR_NO_SPACE)) give_space_back(task);
    set_stepping(task->tablet, false);
    disk_cache_repay(task->tablet->store->cache);
    *done = task->phase == PHASE_DONE;
    if (err) task->phase = PHASE_DONE;
    return error_wrap(err, "could not %s the tablet in %s",
                      task->flushing                   ? "flush"
                      : task->kind == MAINTENANCE_WARM ? "warm"
                                                       : "compact",
                      task->tablet->folder);
}

uint64_t maintenance_written(const struct maintenance *task) {
    return task->rewrite ? rewrite_live_bytes(task->rewrite) : 0;
}

void maintenance_free(struct maintenance *task) {
    if (!task) return;
    struct tablet *tablet = task->tablet;
    end_round(task);
    free(task);
    mutex_lock(&tablet->lock);
    tablet->has_task = false;
    mutex_unlock(&tablet->lock);
    tablet_unref(tablet);
}
