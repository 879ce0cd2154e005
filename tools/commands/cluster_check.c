/* cluster_check.c: puku cluster check. */
#include <unistd.h>

#include "master/check/diagnose.h"
#include "master/check/examine.h"
#include "model/text/chars.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"
#include "tools/commands/examine_contents.h"

static const struct flag table_flag = {"table", "TABLE", "check only this table's tablets", true};
static const struct flag checksum_flag = {
    "checksum", .help = "also compare the rows of every tablet's replicas"};
static const struct flag patience_flag = {
    "timeout", "TIME",
    .help = "how long a server has to answer, and a fault to pass (default: 3s)"};

static struct error *print_records(const struct findings *findings, struct output_options options) {
    static const struct column columns[] = {
        {.name = "level", .type = TYPE_STRING},   {.name = "kind", .type = TYPE_STRING},
        {.name = "subject", .type = TYPE_STRING}, {.name = "tablets", .type = TYPE_INT64},
        {.name = "problem", .type = TYPE_STRING}, {.name = "remedy", .type = TYPE_STRING},
        {.name = "command", .type = TYPE_STRING},
    };
    struct output *output = output_open(STDOUT_FILENO, options, columns, COUNT_OF(columns));
    struct error *err = NULL;
    for (size_t i = 0; !err && i < findings->all.count; i++) {
        const struct finding *finding = findings->all.items[i];
        uint64_t tablets = finding->tablets;
        struct cell row[] = {
            cell_of_text(level_name(finding->level)), cell_of_text(finding->kind),
            cell_of_text(finding->subject),           cell_of_number(&tablets),
            cell_of_text(finding->problem),           cell_of_text_or_null(finding->remedy),
            cell_of_text_or_null(finding->command),
        };
        err = output_row(output, row);
    }
    return output_close(output, err);
}

static void put_count(struct buffer *out, const char *before, size_t count, const char *what) {
    buffer_format(out, "%s%zu %s%s", before, count, what, plural(count));
}

static void put_verdict(struct buffer *out, const struct view *view, bool compared) {
    size_t masters = 0, servers = 0, summed = 0, dropped = 0;
    VEC_EACH (master, &view->masters) masters += master->member;
    VEC_EACH (server, &view->servers) servers += server_is_up(*server);
    VEC_EACH (tablet, &view->tablets) summed += tablet_is_summed(tablet);
    VEC_EACH (tablet, &view->tablets) dropped += tablet->is_dropped;
    put_count(out, "all is well: ", masters, "master");
    put_count(out, ", ", servers, "tablet server");
    put_count(out, ", ", map_count(&view->tables), "table");
    put_count(out, ", ", view->tablets.count - dropped, "tablet");
    if (dropped) buffer_format(out, " and %zu of dropped ranges", dropped);
    if (compared) {
        put_count(out, "; the replicas of ", summed, "tablet");
        put_text(out, " were compared, and agree");
    }
    put_u8(out, '\n');
}

static struct error *run(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    struct view view CLEANUP(view_release) = {0};
    struct findings findings CLEANUP(findings_release) = {0};
    struct output_options options;
    bool compares = args_text(args, &checksum_flag);
    TRY(args_output(args, &options));
    TRY(remote_open(&remote, args));
    view.masters_flag = args_text(args, &masters_flag);
    struct examiner examiner = {remote_asker(&remote), &view, EXAMINE_PATIENCE_MS};
    TRY(args_duration(args, &patience_flag, &examiner.patience_ms));
    struct address *masters AUTO_FREE = NULL;
    size_t count;
    TRY(address_parse_list(masters_or_default(view.masters_flag), DEFAULT_MASTER_PORT, &masters,
                           &count));
    TRY(examine_masters(&examiner, masters, count));
    if (view.source) {
        struct words tables = args_all(args, &table_flag);
        TRY(examine_tablets(&examiner,
                            (struct tablet_filter){.tables = {tables.items, tables.count}}));
        if (compares) TRY(examine_contents(&examiner));
    }
    diagnose(&view, &findings);

    size_t faults = findings_fault_count(&findings);
    struct buffer text CLEANUP(buffer_release) = {0};
    findings_print(&findings, &text);
    if (faults == 0) put_verdict(&text, &view, compares);
    struct error *err = options.format == OUTPUT_TABLE
                            ? output_write(STDOUT_FILENO, buffer_slice(&text))
                            : print_records(&findings, options);
    if (faults == 0) return err;
    error_free(err); /* Even a reader that has gone away must learn of them. */
    return error_new(ERR_UNAVAILABLE, "found %zu problem%s", faults, plural(faults));
}

const struct command cluster_check_command = {
    .name = "cluster check",
    .summary = "Say what is wrong with the cluster, and what to do about it",
    .details =
        "It asks every server, and has every tablet's leader confirm a read. It changes\n"
        "nothing, and exits with 1 unless all is well. --checksum reads every replica, at one\n"
        "timestamp for each tablet, while writes go on.",
    .examples = "puku cluster check\npuku cluster check --checksum --table orders\n"
                "puku cluster check --format jsonl",
    .flags = FLAGS(&table_flag, &checksum_flag, &format_flag, &masters_flag, &patience_flag,
                   CREDENTIAL_FLAGS),
    .run = run,
};
