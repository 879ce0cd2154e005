/* restore.c: puku restore. Chooses the backup, its tables and their names. */
#include "tools/backup/restore.h"

#include <unistd.h>

#include "base/timestamp.h"
#include "tools/commands/archives.h"
#include "tools/commands/commands.h"
#include "tools/patterns.h"
#include "tools/sql/where.h"

static const struct flag from_flag = {"from", "PLACE", .help = "where puku backup wrote to"};
static const struct flag as_of_flag = {"as-of", "TIME",
                                       .help = "the last backup at or before that time"};
static const struct flag as_flag = {"as", "NAME", .help = "a new name for the one table"};
static const struct flag suffix_flag = {"suffix", "TEXT", .help = "is added to each table's name"};
static const struct flag replicas_flag = {"replicas", "N",
                                          .help = "for each table (default: as it had)"};
static const struct flag no_lake_flag = {"no-lake", .help = "leave out the setting lake.format"};

/* Whether each of the patterns matches one of its tables. */
static bool choose_tables(struct args *args, const struct manifest *manifest, bool **chosen) {
    struct words names = {ARENA_NEW(&args->arena, const char *, manifest->tables.count), 0};
    VEC_EACH (table, &manifest->tables) names.items[names.count++] = table_image_name(table);
    *chosen = ARENA_NEW(&args->arena, bool, names.count);
    return !patterns_choose(args->operands[0], names, &args->arena, *chosen);
}

/* Tables that were backed up apart, or that have been dropped, are in no later backup. */
static void mention_older_tables(const struct archive *archive, struct args *args,
                                 const struct manifest *taken, struct backup_ids all) {
    struct map seen CLEANUP(map_release) = {0};
    VEC_EACH (table, &taken->tables) map_put(&seen, slice_of_text(table_image_name(table)), &seen);
    for (size_t i = 0; i < all.count; i++) {
        struct manifest older CLEANUP(backup_manifest_release) = {0};
        struct error *err =
            all.items[i] < taken->id ? archive_read(archive, all.items[i], &older) : NULL;
        if (err) backup_manifest_release(&older);
        error_free(err);
        bool *chosen;
        choose_tables(args, &older, &chosen);
        for (size_t k = 0; k < older.tables.count; k++) {
            const char *name = table_image_name(&older.tables.items[k]);
            if (chosen[k] && !map_put(&seen, slice_of_text(name), &seen))
                print_note("table \"%s\" is left out: its last backup is an earlier one, %s", name,
                           backup_id_format(older.id).text);
        }
    }
}

/* A damaged manifest ends the search, so that nobody is given older rows unawares. */
static struct error *choose_backup(const struct archive_visit *visit, struct args *args,
                                   int64_t until_us, struct manifest *manifest) {
    struct backup_ids all;
    TRY(visit_list(visit, args, &all));
    for (size_t i = 0; i < all.count; i++, backup_manifest_release(manifest)) {
        struct error *err = archive_read(&visit->archive, all.items[i], manifest);
        if (error_is(err, ERR_CORRUPT) && i + 1 < all.count)
            print_note("--backup chooses an earlier backup");
        TRY(err);
        if ((int64_t)timestamp_to_us(manifest->as_of) > until_us ||
            !choose_tables(args, manifest, &(bool *){NULL}))
            continue;
        if (strpbrk(args->operands[0], "*?["))
            mention_older_tables(&visit->archive, args, manifest, all);
        return NULL;
    }
    bool narrowed = args_text(args, &backup_flag) || args_text(args, &as_of_flag);
    return error_new(ERR_NOT_FOUND,
                     "no %scomplete backup in %s has \"%s\"; puku backups list shows what each has",
                     narrowed ? "such " : "", visit->archive.location, args->operands[0]);
}

static struct error *name_targets(struct args *args, const struct manifest *manifest,
                                  struct restore_request *request) {
    const char *as = args_text(args, &as_flag), *suffix = args_text(args, &suffix_flag);
    struct restore_target *targets =
        ARENA_NEW(&args->arena, struct restore_target, manifest->tables.count);
    request->targets = targets;
    bool *chosen;
    choose_tables(args, manifest, &chosen);
    for (size_t i = 0; i < manifest->tables.count; i++) {
        const struct table_image *image = &manifest->tables.items[i];
        if (chosen[i])
            targets[request->count++] = (struct restore_target){
                image,
                as ?: arena_format(&args->arena, "%s%s", table_image_name(image), suffix ?: "")};
    }
    if (!as || request->count == 1) return NULL;
    return usage_error(args, "--as names one table, and %zu match; use --suffix", request->count);
}

static struct error *read_flags(struct args *args, const struct archive_visit *visit,
                                struct restore_request *request, int64_t *until_us) {
    const char *as_of = args_text(args, &as_of_flag);
    uint64_t replicas = 0;
    TRY(args_number(args, &replicas_flag, 7, &replicas));
    if (args_text(args, &replicas_flag) && replicas % 2 == 0)
        return usage_error(args, "--replicas must be 1, 3, 5 or 7");
    if (args_text(args, &as_flag) && args_text(args, &suffix_flag))
        return usage_error(args, "give either --as or --suffix");
    if (as_of && args_text(args, &backup_flag))
        return usage_error(args, "give either --as-of or --backup");
    request->replicas = (int)replicas;
    request->without_lake = args_text(args, &no_lake_flag);
    if (!as_of) return NULL;
    return flag_error(args, &as_of_flag,
                      as_of_parse(as_of, (int64_t)env_wall_us(visit->archive.env), until_us));
}

static struct error *report(const struct archive_visit *visit, const struct manifest *manifest,
                            const struct restore_request *request) {
    static const struct column columns[] = {
        {"table", .type = TYPE_STRING},    {"backup", .type = TYPE_STRING},
        {"original", .type = TYPE_STRING}, {"as_of", .type = TYPE_TIMESTAMP},
        {"rows", .type = TYPE_INT64},
    };
    struct output *output = output_open(STDOUT_FILENO, visit->output, columns, COUNT_OF(columns));
    struct backup_text id = backup_id_format(manifest->id);
    uint64_t as_of_us = timestamp_to_us(manifest->as_of);
    struct error *err = NULL;
    for (size_t i = 0; !err && i < request->count; i++) {
        const struct restore_target *target = &request->targets[i];
        uint64_t rows = table_image_totals(target->image, 0).rows;
        err = output_row(output, (struct cell[]){cell_of_text(target->name), cell_of_text(id.text),
                                                 cell_of_text(table_image_name(target->image)),
                                                 cell_of_number(&as_of_us), cell_of_number(&rows)});
    }
    return output_close(output, err);
}

static struct error *run_restore(struct args *args) {
    struct archive_visit visit CLEANUP(visit_close) = {0};
    struct remote remote CLEANUP(remote_close) = {0};
    struct manifest manifest CLEANUP(backup_manifest_release) = {0};
    int64_t until_us = INT64_MAX;
    TRY(visit_open(&visit, args, &from_flag, args_text(args, &from_flag)));
    struct restore_request request = {
        .remote = &remote, .archive = &visit.archive, .crew = visit.crew};
    TRY(read_flags(args, &visit, &request, &until_us));
    TRY(choose_backup(&visit, args, until_us, &manifest));
    TRY(name_targets(args, &manifest, &request));
    TRY(remote_connect(&remote, args));
    visit_catch_signals();
    TRY(unless_interrupted(restore_run(&request), "no table was restored"));
    return report(&visit, &manifest, &request);
}

const struct command restore_command = {
    .name = "restore",
    .operands = {"PATTERN"},
    .summary = "Make tables from a backup, with their columns, partitions and settings",
    .details =
        "It takes the newest backup that has all of PATTERN, by the names of that time. A table\n"
        "gets its name only once it is whole, and none that exists is replaced.",
    .examples = "puku restore orders --from /mnt/backups --as orders_again\n"
                "puku restore 'sales.*' --from s3://vault/puku --as-of -2d --suffix _old\n"
                "puku restore '*' --from s3://vault/puku --masters new1:7051",
    .flags = FLAGS(&from_flag, &backup_flag, &as_of_flag, &as_flag, &suffix_flag, &replicas_flag,
                   &no_lake_flag, &jobs_flag, &format_flag, CLIENT_FLAGS),
    .run = run_restore,
};
