#include "tools/backup/backup.h"

#include <inttypes.h>

#include "tools/backup/cut.h"
#include "tools/backup/holds.h"
#include "tools/backup/pruning.h"
#include "tools/backup/tablet_copy.h"

enum { MAX_ROUNDS = 20, NOTE_MS = 10 * 1000 };

/* One of the tables. */
struct subject {
    puku_table *table; /* As it was at the start, for its holds. NULL if it was gone by then. */
    uint64_t parent, held_from;
    struct table_image image; /* The parent's, and then what the rounds make of it. */
    atomic_size_t continued;  /* Tablets whose changes since the parent were copied. */
    atomic_size_t expired;    /* Those for which that history was gone. */
};

struct task {
    struct subject *subject;
    const puku_table *table;
    struct tablet_image *tablet;
    struct error *spoiler;
};

struct backup {
    const struct backup_request *request;
    const struct archive *archive;
    struct crew crew;
    struct arena arena;
    struct file_namer namer;
    struct backup_ids ended; /* The backups that were over when this one began. */
    struct subject *subjects;
    size_t count;
    uint64_t as_of;
    struct task *tasks;
    _Atomic uint64_t rows_copied;
    uint64_t renewed_ms, noted_ms;
};

static void tick(void *arg) {
    struct backup *backup = arg;
    uint64_t now_ms = env_now_ms(backup->archive->env);
    if (now_ms - backup->renewed_ms >= CLAIM_RENEWAL_MS) {
        backup->renewed_ms = now_ms;
        error_free(claim_renew(backup->archive, backup->namer.backup));
    }
    if (now_ms - backup->noted_ms < NOTE_MS) return;
    backup->noted_ms = now_ms;
    print_note("%" PRIu64 " rows copied", (uint64_t)backup->rows_copied);
}

/* For a failure that costs only space. */
static void mention(struct error *err, const char *what) {
    if (err) print_note("could not %s: %s", what, err->text);
    error_free(err);
}

/* Parents */

static struct error *clear_leftovers(const struct archive *archive) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct census census;
    TRY(claims_survey(archive, &arena, &census));
    if (census.dead.count)
        mention(archive_sweep(archive, &(struct sweeping){0}),
                "remove what an interrupted backup left");
    return NULL;
}

/* Gives each subject the newest image of its table. An older one does as well, so a manifest that
 * is damaged or has just been pruned is passed over. */
static struct error *find_parents(struct backup *backup, struct backup_ids manifests) {
    struct map orphans CLEANUP(map_release) = {0};
    for (size_t i = 0; i < backup->count; i++)
        map_put(&orphans, slice_of_text(backup->request->table_ids.items[i]), &backup->subjects[i]);
    for (size_t i = 0; i < manifests.count && map_count(&orphans); i++) {
        struct manifest manifest CLEANUP(backup_manifest_release);
        struct error *err = archive_read(backup->archive, manifests.items[i], &manifest);
        if (err && err->code != ERR_CORRUPT && err->code != ERR_NOT_FOUND) return err;
        if (err) backup_manifest_release(&manifest);
        mention(err, "go on from an earlier backup");
        VEC_EACH (table, &manifest.tables) {
            struct subject *subject = map_remove(&orphans, slice_of_text(table->description->id));
            if (!subject) continue;
            subject->parent = manifest.id;
            if (backup->request->full) continue;
            subject->image = *table;
            *table = (struct table_image){0};
        }
        tick(backup);
    }
    return NULL;
}

static bool forget_if_incomplete(const struct archive *archive, struct names present,
                                 struct tablet_image *tablet) {
    VEC_EACH (file, &tablet->files) {
        struct archive_path path = archive_file_path(file);
        if (archive_paths_have(present, path.text)) continue;
        print_note("%s/%s is missing, so its tablet is copied whole", archive->location, path.text);
        tablet->files.count = tablet->as_of = tablet->rows = 0;
        return true;
    }
    return false;
}

/* Empties the images of the tablets that lack a file, and sets *any if there are such. */
static struct error *forget_incomplete(struct backup *backup, bool *any) {
    struct arena scratch CLEANUP(arena_release) = {0};
    struct names present;
    TRY(archive_list_files(backup->archive, &scratch, &present));
    for (size_t i = 0; i < backup->count; i++) {
        struct table_image *image = &backup->subjects[i].image;
        for (size_t k = 0; k < image->tablet_count; k++)
            *any |= forget_if_incomplete(backup->archive, present, &image->tablets[k]);
    }
    return NULL;
}

static struct error *study_archive(struct backup *backup) {
    TRY(archive_list_manifests(backup->archive, &backup->arena, &backup->ended));
    TRY(find_parents(backup, backup->ended));
    return forget_incomplete(backup, &(bool){false});
}

/* Holds */

static struct error *take_hold(void *arg, size_t index) {
    struct backup *backup = arg;
    struct subject *subject = &backup->subjects[index];
    const struct remote *remote = backup->request->remote;
    struct error *err = error_from_puku(puku_table_open_id(
        remote->client, backup->request->table_ids.items[index], &subject->table));
    if (!err) err = holds_sweep(remote, subject->table, backup->ended, subject->parent);
    if (!err)
        err = hold_take(remote, subject->table, backup->archive->location, backup->namer.backup,
                        &subject->held_from);
    if (error_is(err, ERR_NOT_FOUND)) { /* The cut will find it gone. */
        print_note("%s, and is left out", err->text);
        error_free(err);
        return NULL;
    }
    if (!subject->table) return err;
    return error_wrap(err, "could not hold the history of table \"%s\"",
                      puku_table_name(subject->table));
}

static struct error *release_holds(const struct backup *backup, bool is_complete) {
    const struct backup_request *request = backup->request;
    uint64_t own = backup->namer.backup;
    for (size_t i = 0; i < backup->count; i++) {
        puku_table *table = backup->subjects[i].table;
        if (!table || (is_complete && !backup->subjects[i].held_from)) continue;
        if (is_complete) TRY(holds_sweep(request->remote, table, backup->ended, own));
        if (!is_complete || !request->keeps_hold)
            TRY(hold_drop(table, backup->archive->location, own));
    }
    return NULL;
}

/* Rounds */

/* Makes the look's image the subject's, with what has been copied of the tablets that are left. */
static void adopt(struct subject *subject, struct look *look) {
    struct map earlier CLEANUP(map_release) = {0};
    for (size_t i = 0; i < subject->image.tablet_count; i++)
        map_put(&earlier, id_slice(&subject->image.tablets[i].id), &subject->image.tablets[i]);
    for (size_t i = 0; i < look->image.tablet_count; i++) {
        struct tablet_image *tablet = &look->image.tablets[i];
        struct tablet_image *had = map_remove(&earlier, id_slice(&tablet->id));
        if (!had) continue;
        *tablet = *had;
        *had = (struct tablet_image){0};
    }
    table_image_release(&subject->image);
    subject->image = look->image;
    look->image = (struct table_image){0};
    if (look->table || !subject->held_from) return;
    print_note("table \"%s\" has been dropped, and is left out", puku_table_name(subject->table));
    subject->held_from = 0;
}

/* No diff shows what the last resort has given up. To go on from an image that still has those rows
 * would make a backup that no restore accepts. */
static struct error *continue_tablet(const struct tablet_copy *copy, const struct task *task) {
    struct tablet_image *tablet = task->tablet;
    uint64_t rows;
    TRY(tablet_recount(copy, tablet, &rows));
    if (rows != tablet->rows) {
        print_note("table \"%s\": tablet %s has lost writes that an earlier backup has, and is "
                   "copied whole",
                   puku_table_name(task->table), id_format(tablet->id).text);
        return tablet_copy_whole(copy, tablet);
    }
    TRY(tablet_copy_changes(copy, tablet));
    task->subject->continued++;
    return NULL;
}

static struct error *advance_tablet(const struct tablet_copy *copy, const struct task *task) {
    struct tablet_image *tablet = task->tablet;
    /* Only a cluster whose disks were put back can be behind its own backup. */
    if (!tablet->as_of || tablet->as_of > copy->as_of) return tablet_copy_whole(copy, tablet);
    struct error *err = continue_tablet(copy, task);
    if (!error_is(err, ERR_EXPIRED)) return err;
    error_free(err);
    TRY(tablet_copy_whole(copy, tablet));
    task->subject->expired++;
    return NULL;
}

static struct error *run_task(void *arg, size_t index) {
    struct backup *backup = arg;
    struct task *task = &backup->tasks[index];
    struct archive archive CLEANUP(archive_close);
    TRY(archive_open(&archive, backup->archive->env, backup->archive->location,
                     backup->crew.stopping));
    struct tablet_copy copy = {&archive,      &backup->namer,        task->table,
                               backup->as_of, backup->crew.stopping, &backup->rows_copied};
    struct error *err = error_wrap(advance_tablet(&copy, task), "could not copy table \"%s\"",
                                   puku_table_name(task->table));
    if (!error_spoils_cut(err)) return err;
    task->spoiler = err;
    return NULL;
}

static struct error *copy_tablets(struct backup *backup, struct look *looks, struct cut *cut) {
    VEC(struct task) tasks = {0};
    for (size_t i = 0; i < backup->count; i++) {
        struct subject *subject = &backup->subjects[i];
        adopt(subject, &looks[i]);
        for (size_t k = 0; k < subject->image.tablet_count; k++)
            VEC_PUSH(&tasks,
                     (struct task){subject, looks[i].table, &subject->image.tablets[k], NULL});
    }
    backup->tasks = tasks.items;
    backup->as_of = cut->as_of;
    struct error *err = crew_run(&backup->crew, tasks.count, run_task, backup);
    VEC_EACH (task, &tasks) {
        if (err || cut->spoilt)
            error_free(task->spoiler);
        else
            cut->spoilt = task->spoiler;
    }
    if (cut->spoilt) print_note("%s; going on to a later timestamp", cut->spoilt->text);
    VEC_RELEASE(&tasks);
    return err;
}

/* A script or a bucket's own rules may remove files while a backup runs, and heed no claim. */
static struct error *confirm_files(struct backup *backup, struct cut *cut) {
    bool any_gone = false;
    TRY(forget_incomplete(backup, &any_gone));
    if (any_gone)
        cut->spoilt = error_new(ERR_IO, "files keep going from %s", backup->archive->location);
    return NULL;
}

static struct error *run_round(struct backup *backup, struct cut *cut) {
    const struct backup_request *request = backup->request;
    struct look *looks AUTO_FREE = xcalloc(backup->count, sizeof *looks);
    uint64_t not_before = backup->as_of;
    for (size_t i = 0; i < backup->count; i++)
        not_before = MAX(not_before, backup->subjects[i].held_from);
    struct error *err = cut_take(request->remote, &backup->crew, request->table_ids.items,
                                 backup->count, not_before, looks, cut);
    if (!err && !cut->spoilt) err = copy_tablets(backup, looks, cut);
    if (!err && !cut->spoilt) err = confirm_files(backup, cut);
    for (size_t i = 0; i < backup->count; i++) look_release(&looks[i]);
    return err;
}

static struct error *run_rounds(struct backup *backup) {
    for (unsigned round = 1;; round++) {
        struct cut cut;
        TRY(run_round(backup, &cut));
        if (!cut.spoilt || round == MAX_ROUNDS)
            return error_wrap(cut.spoilt, "gave up after %d timestamps", MAX_ROUNDS);
        error_free(cut.spoilt);
    }
}

/* The end */

static struct error *assemble(struct backup *backup, struct manifest *manifest) {
    manifest->as_of = backup->as_of;
    for (size_t i = 0; i < backup->count; i++) {
        struct subject *subject = &backup->subjects[i];
        size_t expired = subject->expired;
        if (!subject->image.description) continue;
        for (size_t k = 0; k < subject->image.tablet_count; k++)
            CHECK(subject->image.tablets[k].as_of == manifest->as_of);
        if (expired)
            print_note("table \"%s\": the history since its last backup is gone, so %zu tablet%s "
                       "copied whole; to avoid that, make its consumer.max-hold longer than the "
                       "time between two backups",
                       table_image_name(&subject->image), expired,
                       expired == 1 ? " was" : "s were");
        subject->image.parent = subject->continued && !backup->request->full ? subject->parent : 0;
        VEC_PUSH(&manifest->tables, subject->image);
        subject->image = (struct table_image){0};
    }
    return manifest->tables.count ? NULL : error_new(ERR_NOT_FOUND, "no table is left to back up");
}

static struct error *prepare(struct backup *backup, struct manifest *manifest) {
    TRY(study_archive(backup));
    TRY(crew_run(&backup->crew, backup->count, take_hold, backup));
    TRY(run_rounds(backup));
    return assemble(backup, manifest);
}

/* Removes the backup's files that the manifest does not name, and then its claim. */
static struct error *leave_archive(const struct backup *backup, const struct manifest *manifest) {
    uint64_t own = backup->namer.backup, issued = backup->namer.issued;
    bool *needed AUTO_FREE = xcalloc(issued + 1, sizeof *needed);
    VEC_EACH (table, &manifest->tables)
        for (size_t i = 0; i < table->tablet_count; i++)
            VEC_EACH (file, &table->tablets[i].files)
                if (file->backup == own && file->serial <= issued) needed[file->serial] = true;
    for (struct stored_file file = {.backup = own, .serial = 1}; file.serial <= issued;
         file.serial++)
        if (!needed[file.serial])
            TRY(objects_remove(backup->archive->objects, archive_file_path(&file).text));
    return claim_end(backup->archive, own);
}

static struct error *run(struct backup *backup, struct manifest *manifest) {
    struct error *err = prepare(backup, manifest);
    if (!err) {
        err = archive_commit(backup->archive, manifest);
        if (err && err->code != ERR_EXISTS) /* All stays, for the next backup to sort out. */
            return error_wrap(err, "puku backups list tells whether backup %s is complete",
                              backup_id_format(manifest->id).text);
        if (err) {
            error_free(err);
            err =
                error_new(ERR_EXISTS, "another command took this backup for dead, and gave it up");
        }
    }
    if (err) backup_manifest_release(manifest);
    mention(leave_archive(backup, manifest), "clean up, which the next backup will do");
    mention(release_holds(backup, !err), "let history go, which the next backup will do");
    return err;
}

struct error *backup_take(const struct backup_request *request, struct manifest *out) {
    struct backup backup = {.request = request,
                            .archive = request->archive,
                            .crew = request->crew,
                            .count = request->table_ids.count};
    *out = (struct manifest){0};
    TRY(clear_leftovers(backup.archive));
    TRY(claim_begin(backup.archive, &out->id));
    backup.namer.backup = out->id;
    backup.renewed_ms = backup.noted_ms = env_now_ms(backup.archive->env);
    backup.crew.tick = tick;
    backup.crew.tick_arg = &backup;
    backup.subjects = ARENA_NEW(&backup.arena, struct subject, backup.count);

    struct error *err = run(&backup, out);
    for (size_t i = 0; i < backup.count; i++) {
        table_image_release(&backup.subjects[i].image);
        puku_table_close(backup.subjects[i].table);
    }
    arena_release(&backup.arena);
    return err;
}
