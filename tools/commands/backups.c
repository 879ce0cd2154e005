/* backups.c: puku backups list, verify and prune, none of which needs a cluster. */
#include <unistd.h>

#include "tools/backup/pruning.h"
#include "tools/backup/row_file.h"
#include "tools/commands/archives.h"
#include "tools/commands/commands.h"

/* Tells of a manifest that is of no use, and leaves it empty. One that was just pruned is none. */
static struct error *read_or_count(const struct archive *archive, uint64_t id,
                                   struct manifest *manifest, size_t *unreadable) {
    struct error *err = archive_read(archive, id, manifest);
    if (!err) return NULL;
    backup_manifest_release(manifest);
    if (err->code == ERR_CORRUPT || err->code == ERR_UNSUPPORTED) {
        print_note("%s", err->text);
        ++*unreadable;
    } else if (err->code != ERR_NOT_FOUND) {
        return err;
    }
    error_free(err);
    return NULL;
}

/* Listing */

static struct error *mention_unfinished(const struct archive *archive, struct arena *arena) {
    struct census census;
    TRY(claims_survey(archive, arena, &census));
    for (size_t i = 0; i < census.running.count; i++)
        print_note("backup %s is under way", backup_id_format(census.running.items[i]).text);
    for (size_t i = 0; i < census.dead.count; i++)
        print_note("the command that took backup %s was cut short; the next backup or prune "
                   "cleans up after it",
                   backup_id_format(census.dead.items[i]).text);
    return NULL;
}

static struct error *run_list(struct args *args) {
    struct archive_visit visit CLEANUP(visit_close) = {0};
    struct backup_ids all;
    size_t unreadable = 0;
    TRY(visit_open(&visit, args, NULL, args->operands[0]));
    TRY(mention_unfinished(&visit.archive, &args->arena));
    TRY(archive_list_manifests(&visit.archive, &args->arena, &all));
    if (all.count == 0) print_note("there is no backup in %s", visit.archive.location);
    struct output *output = images_open(&visit);
    struct error *err = NULL;
    for (size_t i = all.count; !err && i-- > 0;) {
        struct manifest manifest CLEANUP(backup_manifest_release);
        err = read_or_count(&visit.archive, all.items[i], &manifest, &unreadable)
                  ?: images_print(output, &manifest);
    }
    TRY(output_close(output, err));
    if (!unreadable) return NULL;
    return error_new(ERR_CORRUPT, "%zu backup%s could not be listed", unreadable,
                     plural(unreadable));
}

/* Verifying */

struct verdict {
    struct stored_file file;
    const struct schema *schema; /* Until it is reached. */
    bool is_bad;
};

struct verification {
    const struct archive_visit *visit;
    struct arena *arena;
    struct map verdicts; /* By path, since backups share files. */
    VEC(struct verdict *) due;
    size_t tables, bad_tables, unreadable;
};

static const struct column VERDICT_COLUMNS[] = {
    {"backup", .type = TYPE_STRING},   {"table", .type = TYPE_STRING},
    {"result", .type = TYPE_STRING},   {"files", .type = TYPE_INT64},
    {"bad_files", .type = TYPE_INT64},
};

static struct verdict *verdict_on(struct verification *verification,
                                  const struct table_image *table, const struct stored_file *file) {
    struct archive_path path = archive_file_path(file);
    struct verdict *verdict = map_get(&verification->verdicts, slice_of_text(path.text));
    if (verdict) return verdict;
    verdict = ARENA_NEW(verification->arena, struct verdict, 1);
    *verdict = (struct verdict){.file = *file, .schema = table->description->definition.schema};
    map_put(&verification->verdicts, slice_of_text(path.text), verdict);
    VEC_PUSH(&verification->due, verdict);
    return verdict;
}

static struct error *reach_verdict(void *arg, size_t index) {
    const struct verification *verification = arg;
    const struct archive *shared = &verification->visit->archive;
    struct verdict *verdict = verification->due.items[index];
    struct archive archive CLEANUP(archive_close);
    TRY(archive_open(&archive, shared->env, shared->location, NULL));
    struct error *err = row_file_read(&archive, &verdict->file, verdict->schema, NULL, NULL);
    if (!error_is(err, ERR_CORRUPT)) return err;
    print_note("%s", err->text);
    error_free(err);
    verdict->is_bad = true;
    return NULL;
}

static struct error *verify_table(struct verification *verification, uint64_t backup,
                                  const struct table_image *table, struct output *output) {
    uint64_t files = 0, bad = 0;
    verification->due.count = 0;
    for (size_t i = 0; i < table->tablet_count; i++)
        VEC_EACH (file, &table->tablets[i].files) files += !!verdict_on(verification, table, file);
    TRY(crew_run(&verification->visit->crew, verification->due.count, reach_verdict, verification));
    for (size_t i = 0; i < table->tablet_count; i++)
        VEC_EACH (file, &table->tablets[i].files)
            bad += verdict_on(verification, table, file)->is_bad;
    verification->tables++;
    verification->bad_tables += bad > 0;
    struct backup_text id = backup_id_format(backup);
    return output_row(output,
                      (struct cell[]){cell_of_text(id.text), cell_of_text(table_image_name(table)),
                                      cell_of_text(bad ? "damaged" : "ok"), cell_of_number(&files),
                                      cell_of_number(&bad)});
}

static struct error *verify_all(struct verification *verification, struct backup_ids all,
                                struct output *output) {
    for (size_t i = all.count; i-- > 0;) {
        struct manifest manifest CLEANUP(backup_manifest_release);
        TRY(read_or_count(&verification->visit->archive, all.items[i], &manifest,
                          &verification->unreadable));
        VEC_EACH (table, &manifest.tables)
            TRY(verify_table(verification, manifest.id, table, output));
    }
    return NULL;
}

static struct error *run_verify(struct args *args) {
    struct archive_visit visit CLEANUP(visit_close) = {0};
    struct backup_ids all;
    TRY(visit_open(&visit, args, NULL, args->operands[0]));
    TRY(visit_list(&visit, args, &all));
    struct verification verification = {.visit = &visit, .arena = &args->arena};
    struct output *output =
        output_open(STDOUT_FILENO, visit.output, VERDICT_COLUMNS, COUNT_OF(VERDICT_COLUMNS));
    struct error *err = output_close(output, verify_all(&verification, all, output));
    map_release(&verification.verdicts);
    VEC_RELEASE(&verification.due);
    TRY(unless_interrupted(err, "the output was closed"));
    if (verification.bad_tables)
        return error_new(ERR_CORRUPT,
                         "the tables marked as damaged cannot be restored; later backups would "
                         "need the same files, so take the next with --full");
    if (verification.unreadable) return error_new(ERR_CORRUPT, "not every backup can be read");
    if (verification.tables) return NULL;
    return error_new(ERR_NOT_FOUND, "there is no complete backup to verify");
}

/* Pruning */

static const struct flag keep_flag = {"keep", "N", .help = "the newest N backups of each table"};
static const struct flag keep_for_flag = {"keep-for", "TIME",
                                          .help = "those of that long ago and since, such as 30d"};
static const struct flag abandon_flag = {"abandon",
                                         .help = "give up the backups that seem to be under way"};
static const struct flag dry_run_flag = {"dry-run", .help = "only say which backups would go"};

static struct error *read_retention(struct args *args, uint64_t now_us, struct retention *out) {
    bool has_rule = args_text(args, &keep_flag) || args_text(args, &keep_for_flag);
    uint64_t age_ms = 0;
    *out = (struct retention){.newest = 1, .from_us = has_rule ? UINT64_MAX : 0};
    TRY(args_number(args, &keep_flag, UINT32_MAX, &out->newest));
    TRY(args_duration(args, &keep_for_flag, &age_ms));
    if (out->newest == 0) return usage_error(args, "--keep must be at least 1");
    if (has_rule && args_text(args, &backup_flag))
        return usage_error(args, "--backup goes with neither --keep nor --keep-for");
    if (age_ms) out->from_us = (now_us / 1000 - MIN(now_us / 1000, age_ms)) * 1000;
    return NULL;
}

static struct error *remove_manifests(const struct archive *archive, struct backup_ids ids,
                                      bool aloud) {
    for (size_t i = ids.count; i-- > 0;) {
        TRY(objects_remove(archive->objects, archive_manifest_path(ids.items[i]).text));
        if (aloud) print_line("removed backup %s", backup_id_format(ids.items[i]).text);
    }
    return NULL;
}

static struct error *abandon_all(const struct archive *archive, struct arena *arena) {
    struct backup_ids claims;
    TRY(archive_list_claims(archive, arena, &claims));
    TRY(claims_bury(archive, claims));
    for (size_t i = 0; i < claims.count; i++) TRY(claim_end(archive, claims.items[i]));
    return NULL;
}

/* A damaged manifest may be named, but not a tombstone, which must outlast its backup's process. */
static struct error *check_removable(const struct archive *archive, uint64_t id) {
    struct manifest manifest CLEANUP(backup_manifest_release);
    struct error *err = archive_read(archive, id, &manifest);
    if (!err && manifest.tables.count == 0)
        return error_new(ERR_NOT_FOUND, "backup %s was never completed", backup_id_format(id).text);
    if (!error_is(err, ERR_CORRUPT)) return err;
    error_free(err);
    return NULL;
}

/* A mistyped place must not look like one with nothing to prune. */
static struct error *mention_if_empty(const struct archive *archive, struct arena *arena) {
    struct backup_ids all;
    TRY(archive_list_manifests(archive, arena, &all));
    if (all.count == 0) print_note("there is no backup in %s", archive->location);
    return NULL;
}

static struct error *run_prune(struct args *args) {
    struct archive_visit visit CLEANUP(visit_close) = {0};
    const struct archive *archive = &visit.archive;
    struct retention retention;
    struct backup_ids doomed, tombstones = {0};
    struct sweeping sweeping;
    TRY(visit_open(&visit, args, NULL, args->operands[0]));
    TRY(read_retention(args, env_wall_us(archive->env), &retention));
    if (args_text(args, &backup_flag)) {
        TRY(visit_list(&visit, args, &doomed));
        TRY(check_removable(archive, doomed.items[0]));
    } else {
        struct error *err = prune_plan(archive, retention, &args->arena, &doomed, &tombstones);
        if (error_is(err, ERR_CORRUPT)) print_note("--backup removes a damaged backup");
        TRY(err);
    }
    TRY(mention_if_empty(archive, &args->arena));
    if (args_text(args, &dry_run_flag)) {
        for (size_t i = doomed.count; i-- > 0;)
            print_line("would remove backup %s", backup_id_format(doomed.items[i]).text);
        return NULL;
    }
    if (args_text(args, &abandon_flag)) TRY(abandon_all(archive, &args->arena));
    TRY(remove_manifests(archive, doomed, true));
    TRY(remove_manifests(archive, tombstones, false));
    TRY(archive_sweep(archive, &sweeping));
    if (sweeping.deferred)
        print_note("a backup is under way, so files are left for the next prune");
    else
        print_line("removed %zu file%s that no backup needs", sweeping.files,
                   plural(sweeping.files));
    return NULL;
}

const struct command backups_list_command = {
    .name = "backups list",
    .operands = {"PLACE"},
    .summary = "List the complete backups in a place, with a record for each table",
    .details = "rows and bytes are all that a restore takes; copied_rows and copied_bytes are\n"
               "what this backup added to those before it.",
    .examples = "puku backups list /mnt/backups\npuku backups list s3://vault/puku --format jsonl",
    .flags = FLAGS(&format_flag),
    .run = run_list,
};

const struct command backups_verify_command = {
    .name = "backups verify",
    .operands = {"PLACE"},
    .summary = "Read every file of the backups in a place, and name those that are damaged",
    .examples = "puku backups verify /mnt/backups\npuku backups verify s3://vault/puku --backup 12",
    .flags = FLAGS(&backup_flag, &jobs_flag, &format_flag),
    .run = run_verify,
};

const struct command backups_prune_command = {
    .name = "backups prune",
    .operands = {"PLACE"},
    .summary = "Remove old backups, and the files that no other needs",
    .details =
        "A backup stays if either flag keeps it, and the newest of each table always does, unless\n"
        "--backup names it. Without flags, only what interrupted backups left is removed.",
    .examples = "puku backups prune /mnt/backups --keep 7\n"
                "puku backups prune s3://vault/puku --keep-for 30d --dry-run",
    .flags = FLAGS(&keep_flag, &keep_for_flag, &backup_flag, &abandon_flag, &dry_run_flag),
    .run = run_prune,
};
