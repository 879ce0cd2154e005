/* table.c: puku table list, describe, drop, recall, flush and compact. */
#include <unistd.h>

#include "model/text/moment.h"
#include "model/text/value.h"
#include "tools/commands/commands.h"
#include "tools/commands/lake.h"

static const struct flag ddl_flag = {"ddl", .help = "print the CREATE TABLE statement instead"};
static const struct flag if_exists_flag = {"if-exists",
                                           .help = "succeed if there is no such table"};
static const struct flag keep_flag = {
    "keep", "TIME", .help = "hide it, and delete it only after that long, such as 7d"};
static const struct flag purge_lake_flag = {"purge-lake",
                                            .help = "remove its copy in the lake too"};
static const struct flag dropped_flag = {"dropped",
                                         .help = "list those that can be recalled instead"};
static const struct flag as_flag = {"as", "NAME", .help = "give it another name"};

static struct error *open_operand(struct remote *remote, struct args *args) {
    TRY(remote_connect(remote, args));
    return remote_open_table(remote, args->operands[0]);
}

static struct error *run_list(struct args *args) {
    static const struct column columns[] = {{.name = "name", .type = TYPE_STRING}};
    struct remote remote CLEANUP(remote_close) = {0};
    struct output_options options;
    puku_names *names;
    TRY(args_output(args, &options));
    TRY(remote_connect(&remote, args));
    TRY(error_from_puku(args_text(args, &dropped_flag)
                            ? puku_client_list_dropped_tables(remote.client, &names)
                            : puku_client_list_tables(remote.client, &names)));
    struct output *output = output_open(STDOUT_FILENO, options, columns, COUNT_OF(columns));
    struct error *err = NULL;
    for (size_t i = 0; !err && i < puku_names_count(names); i++)
        err = output_row(output, (struct cell[]){cell_of_text(puku_names_get(names, i))});
    puku_names_free(names);
    return output_close(output, err);
}

static struct error *print_column(struct output *output, const struct column *column, bool key) {
    struct buffer type CLEANUP(buffer_release) = {0}, initial CLEANUP(buffer_release) = {0};
    bool has_default = column->write_default.state == CELL_VALUE;
    ddl_print_type(column, &type);
    if (has_default) value_format(column, cell_value(column->write_default), &initial);
    struct cell row[] = {
        cell_of_text(column->name),
        cell_of(buffer_slice(&type)),
        cell_of(slice_of(&key, 1)),
        cell_of(slice_of(&column->nullable, 1)),
        has_default ? cell_of(buffer_slice(&initial)) : cell_null(),
        cell_of_text(column->comment),
        cell_of(slice_of(&column->immutable, 1)),
    };
    return output_row(output, row);
}

static struct error *print_columns(const struct schema *schema, struct output_options options) {
    static const struct column columns[] = {
        {.name = "name", .type = TYPE_STRING},    {.name = "type", .type = TYPE_STRING},
        {.name = "key", .type = TYPE_BOOL},       {.name = "nullable", .type = TYPE_BOOL},
        {.name = "default", .type = TYPE_STRING}, {.name = "comment", .type = TYPE_STRING},
        {.name = "immutable", .type = TYPE_BOOL},
    };
    size_t count = COUNT_OF(columns) - !schema_has_immutable(schema);
    struct output *output = output_open(STDOUT_FILENO, options, columns, count);
    struct error *err = NULL;
    for (size_t i = 0; !err && i < schema->column_count; i++)
        err = print_column(output, &schema->columns[i], i < schema->key_count);
    return output_close(output, err);
}

static struct error *run_describe(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    struct buffer text CLEANUP(buffer_release) = {0};
    struct output_options options;
    bool ddl = args_text(args, &ddl_flag);
    TRY(args_output(args, &options));
    if (ddl && options.format != OUTPUT_TABLE) return usage_error(args, "--ddl has no --format");
    TRY(open_operand(&remote, args));
    if (options.format != OUTPUT_TABLE) return print_columns(remote.def.schema, options);

    TRY(remote_fetch_ranges(&remote));
    if (ddl) {
        ddl_print(&remote.def, &text);
    } else {
        TRY(print_columns(remote.def.schema, options));
        ddl_print_clauses(&remote.def, &text);
    }
    return output_write(STDOUT_FILENO, buffer_slice(&text));
}

static struct error *read_keep(struct args *args, uint32_t *keep_s) {
    const char *keep = args_text(args, &keep_flag);
    int64_t us = 0;
    if (keep && (!duration_read(slice_of_text(keep), &us) || us < US_PER_SECOND ||
                 us / US_PER_SECOND > INT32_MAX))
        return usage_error(args, "--keep takes a time from 1s to 24000d, such as 12h or 7d");
    *keep_s = (uint32_t)(us / US_PER_SECOND);
    return NULL;
}

static struct error *run_drop(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    const char *name = args->operands[0];
    uint32_t keep_s = 0;
    bool purges = args_text(args, &purge_lake_flag);
    TRY(read_keep(args, &keep_s));
    if (purges && keep_s)
        return usage_error(
            args, "a table that is kept keeps its lake copy too; give --keep or --purge-lake");
    TRY(remote_connect(&remote, args));
    struct error *err =
        purges ? lake_drop_and_purge(&remote, args)
               : error_from_puku(keep_s ? puku_client_soft_drop_table(remote.client, name, keep_s)
                                        : puku_client_drop_table(remote.client, name));
    if (err && !(err->code == ERR_NOT_FOUND && args_text(args, &if_exists_flag))) return err;
    if (keep_s && !err)
        print_line("dropped table %s; for %s, puku table recall brings it back", name,
                   args_text(args, &keep_flag));
    else if (err || !purges)
        print_line(err ? "table %s does not exist" : "dropped table %s", name);
    error_free(err);
    return NULL;
}

static struct error *run_recall(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    const char *name = args->operands[0], *new_name = args_text(args, &as_flag);
    TRY(remote_connect(&remote, args));
    TRY(error_from_puku(puku_client_recall_table(remote.client, name, new_name)));
    print_line("recalled table %s", new_name ? new_name : name);
    return NULL;
}

static struct error *maintain(struct args *args, puku_error *(*job)(puku_table *),
                              const char *done) {
    struct remote remote CLEANUP(remote_close) = {0};
    TRY(open_operand(&remote, args));
    TRY(error_from_puku(job(remote.table)));
    print_line("%s table %s", done, remote.def.name);
    return NULL;
}

static struct error *run_flush(struct args *args) {
    return maintain(args, puku_table_flush, "flushed");
}

static struct error *run_compact(struct args *args) {
    return maintain(args, puku_table_compact, "compacted");
}

const struct command table_list_command = {
    .name = "table list",
    .summary = "List the tables",
    .examples = "puku table list\npuku table list --masters db1,db2,db3 --format jsonl\n"
                "puku table list --dropped",
    .flags = FLAGS(&dropped_flag, &format_flag, CLIENT_FLAGS),
    .run = run_list,
};

const struct command table_describe_command = {
    .name = "table describe",
    .operands = {"TABLE"},
    .summary = "Show a table's columns, partitions and settings",
    .examples = "puku table describe sales\n"
                "puku table describe sales --ddl | puku table create - --masters other:7051",
    .flags = FLAGS(&ddl_flag, &format_flag, CLIENT_FLAGS),
    .run = run_describe,
};

const struct command table_drop_command = {
    .name = "table drop",
    .operands = {"TABLE"},
    .summary = "Delete a table and its rows, for good or after a while",
    .details = "With --keep, its name stays taken until then. A second drop ends it at once.\n"
               "A copy in the lake stays as it is, unless it is purged.",
    .examples = "puku table drop sales\npuku table drop sales --keep 7d",
    .flags = FLAGS(&keep_flag, &purge_lake_flag, &if_exists_flag, CLIENT_FLAGS),
    .run = run_drop,
};

const struct command table_recall_command = {
    .name = "table recall",
    .operands = {"TABLE"},
    .summary = "Bring back a table that was dropped with --keep",
    .details = "puku table list --dropped shows those that can be.",
    .examples = "puku table recall sales\npuku table recall sales --as sales_2024",
    .flags = FLAGS(&as_flag, CLIENT_FLAGS),
    .run = run_recall,
};

const struct command table_flush_command = {
    .name = "table flush",
    .operands = {"TABLE"},
    .summary = "Move a table's fresh rows from memory to column files",
    .details = "Servers do this by themselves, and rows are durable without it. Waits until every\n"
               "replica has finished.",
    .examples = "puku table flush sales",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_flush,
};

const struct command table_compact_command = {
    .name = "table compact",
    .operands = {"TABLE"},
    .summary = "Merge a table's column files and drop expired versions",
    .details = "Servers do this by themselves. Waits until every replica has finished.",
    .examples = "puku table compact sales --timeout 30m",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_compact,
};
