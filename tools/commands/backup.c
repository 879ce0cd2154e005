/* backup.c: puku backup. */
#include "tools/backup/backup.h"

#include "tools/backup/staging.h"
#include "tools/commands/archives.h"
#include "tools/commands/commands.h"
#include "tools/patterns.h"

static const struct flag to_flag = {"to", "PLACE",
                                    .help = "a folder, s3://bucket/prefix or webhdfs://H:P/path"};
static const struct flag full_flag = {"full", .help = "copy every row, and not only the changes"};
static const struct flag no_hold_flag = {
    "no-hold", .help = "keep no history for a next backup, which may then be a full one"};

static struct error *find_tables(const struct remote *remote, struct args *args,
                                 struct names *ids) {
    struct arena *arena = &args->arena;
    puku_names *all;
    TRY(error_from_puku(puku_client_list_tables(remote->client, &all)));
    struct words names = {ARENA_NEW(arena, const char *, puku_names_count(all)), 0};
    *ids = (struct names){ARENA_NEW(arena, const char *, puku_names_count(all)), 0};
    for (size_t i = 0; i < puku_names_count(all); i++) {
        if (is_staging_name(puku_names_get(all, i))) continue;
        ids->items[names.count] = arena_text(arena, slice_of_text(puku_names_id(all, i)));
        names.items[names.count++] = puku_names_get(all, i);
    }
    bool *chosen = ARENA_NEW(arena, bool, names.count);
    const char *unmatched = patterns_choose(args->operands[0], names, arena, chosen);
    puku_names_free(all);
    for (size_t i = 0; i < names.count; i++)
        if (chosen[i]) ids->items[ids->count++] = ids->items[i];
    if (!unmatched) return NULL;
    return error_new(ERR_NOT_FOUND, "no table matches \"%s\"; puku table list shows the names",
                     unmatched);
}

static struct error *run_backup(struct args *args) {
    struct archive_visit visit CLEANUP(visit_close) = {0};
    struct remote remote CLEANUP(remote_close) = {0};
    struct manifest manifest CLEANUP(backup_manifest_release) = {0};
    TRY(visit_open(&visit, args, &to_flag, args_text(args, &to_flag)));
    TRY(remote_connect(&remote, args));
    if (puku_client_is_kudu(remote.client))
        return error_new(ERR_UNSUPPORTED,
                         "these masters are Apache Kudu's; puku migrate copies its tables");
    struct backup_request request = {.remote = &remote,
                                     .archive = &visit.archive,
                                     .crew = visit.crew,
                                     .full = args_text(args, &full_flag),
                                     .keeps_hold = !args_text(args, &no_hold_flag)};
    TRY(find_tables(&remote, args, &request.table_ids));
    visit_catch_signals();
    TRY(unless_interrupted(backup_take(&request, &manifest), "no backup was made"));
    struct output *output = images_open(&visit);
    return output_close(output, images_print(output, &manifest));
}

const struct command backup_command = {
    .name = "backup",
    .operands = {"PATTERN"},
    .summary = "Back up tables at one timestamp, while they are written to",
    .details =
        "PATTERN matches table names as a shell does; commas divide several. Of a table that the\n"
        "place has a backup of, only the changes are copied. The cluster keeps those for the\n"
        "table's consumer.max-hold, 3 days unless set; after that all rows are copied again.\n"
        "puku backups lists, verifies and prunes them, and puku restore brings tables back.",
    .examples = "puku backup orders --to /mnt/backups\n"
                "puku backup 'sales.*,users' --to s3://vault/puku\n"
                "puku backup '*' --to s3://vault/puku --full",
    .flags = FLAGS(&to_flag, &full_flag, &no_hold_flag, &jobs_flag, &format_flag, CLIENT_FLAGS),
    .run = run_backup,
};
