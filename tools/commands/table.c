/* table.c: puku table create, list, describe, drop, flush and compact. */
#include <unistd.h>

#include "tools/commands/commands.h"
#include "tools/commands/remote.h"
#include "tools/load/source.h"
#include "tools/text/chars.h"
#include "tools/text/value.h"

static const struct flag ddl_flag = {"ddl", .help = "print the CREATE TABLE statement instead"};
static const struct flag if_exists_flag = {"if-exists",
                                           .help = "succeed if there is no such table"};

static struct error *open_operand(struct remote *remote, struct args *args) {
    TRY(remote_connect(remote, args));
    return remote_open_table(remote, args->operands[0]);
}

static struct error *read_statement(struct arena *arena, const char **statement) {
    struct source source CLEANUP(source_close);
    TRY(source_open(&source, "-", NULL));
    TRY(source_rewind(&source, false));
    while (!source.ended && source_window(&source).size <= SOURCE_MAX_LINE)
        TRY(source_extend(&source));
    struct slice text = source_window(&source);
    *statement = arena_text(arena, text);
    if (source.ended && strlen(*statement) == text.size) return NULL;
    return error_new(ERR_INVALID, "it must be text of at most %d MiB", SOURCE_MAX_LINE >> 20);
}

static struct error *run_create(struct args *args) {
    const char *statement = args->operands[0];
    if (strcmp(statement, "-") == 0)
        TRY(error_wrap(read_statement(&args->arena, &statement),
                       "the statement on standard input"));
    struct table_def def CLEANUP(table_def_release) = {0};
    struct remote remote CLEANUP(remote_close) = {0};
    TRY(ddl_parse(statement, &def));
    TRY(remote_connect(&remote, args));
    struct error *err = remote_create_table(&remote, &def);
    if (err && !(def.if_not_exists && err->code == ERR_EXISTS)) return err;
    print_line(err ? "table %s exists already" : "created table %s", def.name);
    error_free(err);
    return NULL;
}

static struct error *run_list(struct args *args) {
    static const struct column columns[] = {{.name = "name", .type = TYPE_STRING}};
    struct remote remote CLEANUP(remote_close) = {0};
    struct output_options options;
    puku_names *names;
    TRY(args_output(args, &options));
    TRY(remote_connect(&remote, args));
    TRY(error_from_puku(puku_client_list_tables(remote.client, &names)));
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
    };
    return output_row(output, row);
}

static struct error *print_columns(const struct schema *schema, struct output_options options) {
    static const struct column columns[] = {
        {.name = "name", .type = TYPE_STRING},    {.name = "type", .type = TYPE_STRING},
        {.name = "key", .type = TYPE_BOOL},       {.name = "nullable", .type = TYPE_BOOL},
        {.name = "default", .type = TYPE_STRING}, {.name = "comment", .type = TYPE_STRING},
    };
    struct output *output = output_open(STDOUT_FILENO, options, columns, COUNT_OF(columns));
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

static struct error *run_drop(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    const char *name = args->operands[0];
    TRY(remote_connect(&remote, args));
    struct error *err = error_from_puku(puku_client_drop_table(remote.client, name));
    if (err && !(err->code == ERR_NOT_FOUND && args_text(args, &if_exists_flag))) return err;
    print_line(err ? "table %s does not exist" : "dropped table %s", name);
    error_free(err);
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

const struct command table_create_command = {
    .name = "table create",
    .operands = {"STATEMENT|-"},
    .summary = "Create a table from a CREATE TABLE statement",
    .details = "The syntax is Impala's for Kudu tables. With -, the statement is standard input.",
    .examples = "puku table create \"CREATE TABLE users (id BIGINT PRIMARY KEY, name STRING)\"\n"
                "puku table create \"CREATE TABLE sales (shop INT, day DATE, total DECIMAL(12,2),\n"
                "    PRIMARY KEY (shop, day))\n"
                "    PARTITION BY HASH (shop) PARTITIONS 6, RANGE (day) (\n"
                "        PARTITION VALUES < '2025-01-01',\n"
                "        PARTITION '2025-01-01' <= VALUES < '2026-01-01')\"\n"
                "puku table create - < sales.sql",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_create,
};

const struct command table_list_command = {
    .name = "table list",
    .summary = "List the tables",
    .examples = "puku table list\npuku table list --masters db1,db2,db3 --format jsonl",
    .flags = FLAGS(&format_flag, CLIENT_FLAGS),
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
    .summary = "Delete a table and its rows, for good",
    .examples = "puku table drop sales",
    .flags = FLAGS(&if_exists_flag, CLIENT_FLAGS),
    .run = run_drop,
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
