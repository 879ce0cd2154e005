/* load.c: puku load. This thread reads and parses; libpuku's sends, and reports refused rows later,
 * each tagged with its line. */
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "model/ordering.h"
#include "model/text/chars.h"
#include "tools/commands/commands.h"
#include "tools/commands/load_atomic.h"
#include "tools/load/infer.h"
#include "tools/load/input_flags.h"
#include "tools/load/mapping.h"
#include "tools/load/progress.h"

enum {
    LISTED_WHEN_STOPPING = 10, /* Rows that were on their way may be refused by the thousand. */
    BUFFER_BYTES = 16 << 20,
    MAX_WAITING_ERRORS = 1 << 20,
};

static const struct flag key_flag = {
    "key", "A,B", .help = "create the table if it is missing, with this primary key"};
static const struct flag op_flag = {"op", "upsert|insert|update|delete",
                                    .help = "what to do with each row (default: upsert)"};
static const struct flag on_error_flag = {"on-error", "stop|skip",
                                          .help = "what to do at a bad line (default: stop)"};

struct load {
    const char *table_name, *path;
    struct words keys;
    puku_op op;
    bool skip_bad_lines;
    struct input_options options;
    struct atomic_load atomic;

    struct remote remote;
    struct input input;
    bool input_opened;
    struct mapping mapping;
    puku_session *session;
    puku_row *row;
    struct progress progress;
    uint64_t bad_lines, refusals_taken, unknown_outcomes;
    bool cluster_failed, spared_immutable;
    /* The first refusal of the user or of the transaction, which is no fault of any line. */
    struct error *denial;
    bool is_committed;
};

static volatile sig_atomic_t interrupted;

static void load_release(struct load *load) {
    error_free(load->denial);
    puku_row_free(load->row);
    atomic_load_release(&load->atomic);
    puku_error_free(puku_session_close(load->session));
    mapping_release(&load->mapping);
    if (load->input_opened) input_close(&load->input);
    remote_close(&load->remote);
}

/* Flags */

static struct error *read_flags(struct load *load, struct args *args) {
    static const puku_op ops[] = {PUKU_UPSERT, PUKU_INSERT, PUKU_UPDATE, PUKU_DELETE};
    int op = 0, on_error = 0;
    TRY(args_choice(args, &op_flag, &op));
    TRY(args_choice(args, &on_error_flag, &on_error));
    TRY(args_names(args, &key_flag, &load->keys));
    load->table_name = args->operands[0];
    load->path = args->operands[1];
    load->op = ops[op];
    load->skip_bad_lines = on_error == 1;
    TRY(atomic_load_read_flags(&load->atomic, args, load->op));
    return args_input(args, &load->options);
}

/* Getting ready */

static struct error *open_input(struct load *load, struct words keys) {
    load->input_opened = true;
    TRY(input_open(&load->input, load->path, &load->options, keys.items, keys.count));
    const struct csv_layout *layout = &load->input.layout;
    if (layout->title_lines)
        print_note("%s: the header is line %zu; passed over the %zu line%s of text above it",
                   load->input.source.name, layout->header_line, layout->title_lines,
                   plural(layout->title_lines));
    return NULL;
}

static struct error *create_table(struct load *load) {
    struct table_def def CLEANUP(table_def_release) = {.name = load->table_name};
    TRY(open_input(load, load->keys));
    struct buffer notes CLEANUP(buffer_release) = {0};
    TRY(infer_table(&load->input, load->keys.items, load->keys.count, load->skip_bad_lines, &def,
                    &notes));
    struct error *err = remote_create_table(&load->remote, &def);
    if (err && err->code != ERR_EXISTS) return err; /* Another load may have been quicker. */
    if (!err) {
        struct buffer ddl CLEANUP(buffer_release) = {0};
        ddl_print(&def, &ddl);
        put_bytes(&ddl, buffer_slice(&notes));
        ddl.size--;
        print_note("created the table from the types in %s:\n%.*s",
                   load->input.source.size || load->input.source.ended ? "the file"
                                                                       : "the first rows",
                   SLICE_ARGS(buffer_slice(&ddl)));
    }
    error_free(err);
    return remote_open_table(&load->remote, load->table_name);
}

static struct error *open_or_create_table(struct load *load) {
    struct error *err = remote_open_table(&load->remote, load->table_name);
    if (!error_is(err, ERR_NOT_FOUND) || load->op == PUKU_UPDATE || load->op == PUKU_DELETE)
        return err;
    struct error *missing = err;
    if (load->keys.count)
        err = create_table(load);
    else
        err = error_new(ERR_NOT_FOUND, "%s\nTo create it from the file, name its key with --key.",
                        missing->text);
    error_free(missing);
    return err;
}

static struct error *check_keys(struct words given, struct words actual) {
    bool same = given.count == actual.count;
    for (size_t i = 0; same && i < given.count; i++)
        same = names_alike(slice_of_text(given.items[i]), slice_of_text(actual.items[i]));
    if (same || !given.count) return NULL;
    struct buffer list CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < actual.count; i++)
        buffer_format(&list, "%s%s", i ? "," : "", actual.items[i]);
    return error_new(ERR_MISMATCH, "the table exists, and its key is not that of --key but %.*s",
                     SLICE_ARGS(buffer_slice(&list)));
}

static uint32_t find_order_column(const struct table_def *def) {
    VEC_EACH (setting, &def->settings)
        if (strcmp(setting->key, SETTING_ORDER_BY) == 0)
            return ordering_find_column(def->schema, setting->value);
    return 0;
}

static struct error *open_session(struct load *load, struct args *args) {
    if (load->atomic.is_wanted)
        return atomic_load_begin(&load->atomic, args, &load->remote, load->op, &load->session);
    return error_from_puku(puku_session_open(load->remote.table, &load->session));
}

static struct error *prepare(struct load *load, struct args *args) {
    TRY(open_or_create_table(load));
    const struct schema *schema = load->remote.def.schema;
    size_t key_count = ddl_declared_key_count(schema);
    struct words keys = {ARENA_NEW(&args->arena, const char *, key_count), key_count};
    for (size_t i = 0; i < keys.count; i++) keys.items[i] = schema->columns[i].name;
    TRY(check_keys(load->keys, keys));
    if (!load->input_opened) TRY(open_input(load, keys));
    if (load->op == PUKU_DELETE)
        TRY(mapping_open_keys(&load->mapping, &load->input, schema,
                              find_order_column(&load->remote.def)));
    else
        TRY(mapping_open(&load->mapping, &load->input, schema));
    TRY(open_session(load, args));
    puku_session_set_buffer_bytes(load->session, BUFFER_BYTES);
    puku_session_set_max_errors(load->session, MAX_WAITING_ERRORS);
    load->row = puku_row_new(load->remote.table);
    return NULL;
}

/* Writing */

static void report_bad_line(struct load *load, uint64_t line, struct error *cause) {
    if (!cause) return;
    bool about_the_row =
        cause->code == ERR_INVALID || cause->code == ERR_EXISTS || cause->code == ERR_NOT_FOUND;
    load->cluster_failed |= !about_the_row;
    if (cause->code == ERR_DENIED) {
        if (!load->denial) load->denial = error_copy(cause);
        load->bad_lines++;
        error_free(cause);
        return;
    }
    struct error *err = input_at_line(&load->input, line, cause);
    if (load->bad_lines++ < LISTED_WHEN_STOPPING || (load->skip_bad_lines && about_the_row)) {
        progress_clear(&load->progress);
        print_note("%s", err->text);
    }
    error_free(err);
}

static void report_refusals(struct load *load) {
    for (puku_error *error; (error = puku_session_next_error(load->session));) {
        uint64_t line = puku_error_tag(error);
        load->refusals_taken++;
        load->unknown_outcomes += puku_error_outcome_unknown(error);
        bool was_aborted = puku_error_code(error) == PUKU_ABORTED;
        struct error *cause = error_from_puku(error);
        if (was_aborted) cause->code = ERR_DENIED;
        report_bad_line(load, line, cause);
    }
}

/* A row that lacks the number of a NON UNIQUE key is a new one. And a plain upsert of an immutable
 * column fails even with the value that it has, so no file could be loaded twice. */
static puku_op choose_op(struct load *load) {
    const struct schema *schema = load->remote.def.schema;
    const struct cell *row = load->mapping.row;
    if (load->op != PUKU_UPSERT) return load->op;
    if (row[schema->key_count - 1].state == CELL_UNSET) return PUKU_INSERT;
    for (size_t i = schema->key_count; i < schema->column_count; i++) {
        if (!schema->columns[i].immutable || row[i].state == CELL_UNSET) continue;
        load->spared_immutable = true;
        return PUKU_UPSERT_IGNORE;
    }
    return PUKU_UPSERT;
}

static struct error *write_record(struct load *load) {
    const struct schema *schema = load->remote.def.schema;
    TRY(mapping_fill_row(&load->mapping));
    TRY(atomic_load_check_row(&load->atomic, load->mapping.row));
    for (size_t i = 0; i < schema->column_count; i++)
        if (load->mapping.row[i].state != CELL_UNSET)
            puku_row_set(load->row, i, value_from_cell(&schema->columns[i], load->mapping.row[i]));
    TRY(error_from_puku(
        puku_session_apply(load->session, choose_op(load), load->row, load->input.line)));
    atomic_load_count_row(&load->atomic);
    return NULL;
}

static bool may_go_on(const struct load *load) {
    return !interrupted && !load->cluster_failed && (load->skip_bad_lines || !load->bad_lines);
}

static struct error *write_records(struct load *load) {
    load->progress = progress_start("loading");
    while (may_go_on(load)) {
        bool found;
        TRY(input_next(&load->input, &found));
        if (!found) break;
        report_bad_line(load, load->input.line, write_record(load));
        report_refusals(load);
        progress_step(&load->progress, &load->input.source);
    }
    return NULL;
}

/* Waits for the rows that are on their way, so that the count is exact. */
static void settle(struct load *load) {
    puku_error_free(puku_session_flush(load->session)); /* It only sums up the rows' own errors. */
    report_refusals(load);
    load->bad_lines += puku_session_rows_failed(load->session) - load->refusals_taken;
    progress_clear(&load->progress);
    uint64_t nulled = load->mapping.words_nulled, headers = load->input.repeated_headers;
    if (headers)
        print_note("passed over %" PRIu64 " repeat%s of the header", headers, plural(headers));
    if (nulled && !load->options.null_count)
        print_note("read %" PRIu64
                   " word%s such as NA in text columns as NULL; --null '' keeps them as text",
                   nulled, plural(nulled));
    uint64_t kept = load->mapping.empties_kept;
    if (kept && !load->options.null_count)
        print_note("read %" PRIu64 " field%s of \"\" as empty text; --null '\"\"' makes them NULL",
                   kept, plural(kept));
    uint64_t rounded = load->mapping.rounded_keys;
    if (rounded)
        print_note("%" PRIu64 " key%s such as 1.23457E+15 may have been rounded by a spreadsheet; "
                   "rows whose keys became the same are one row now",
                   rounded, plural(rounded));
    if (load->spared_immutable && !load->atomic.overwrites)
        print_note("rows that were in the table already keep the values of IMMUTABLE columns");
    if (load->unknown_outcomes && !load->atomic.is_wanted)
        print_note("%" PRIu64
                   " failed row%s may still have been written, but no server confirmed it",
                   load->unknown_outcomes, plural(load->unknown_outcomes));
}

static struct error *verdict(const struct load *load) {
    uint64_t bad = load->bad_lines, line = load->input.line;
    if (interrupted) return error_new(ERR_IO, "interrupted at line %" PRIu64, line);
    if (load->denial)
        return error_wrap(error_copy(load->denial), "%" PRIu64 " row%s failed", bad, plural(bad));
    if (load->cluster_failed)
        return error_new(ERR_IO,
                         "%" PRIu64 " row%s failed; stopped because the cluster cannot take writes",
                         bad, plural(bad));
    if (!bad) return NULL;
    if (load->skip_bad_lines)
        return error_new(ERR_INVALID, "skipped %" PRIu64 " bad line%s", bad, plural(bad));
    return error_new(ERR_INVALID,
                     "stopped after %" PRIu64
                     " bad line%s; --on-error skip loads all the good ones",
                     bad, plural(bad));
}

/* A signal breaks a read that waits on a pipe. The alarm is for one that was about to begin. */
static void on_signal(int number) {
    interrupted = true;
    if (number != SIGALRM) alarm(1);
}

/* From here on a signal ends the process, since the commit would go on all the same. */
static struct error *commit(struct load *load) {
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    if (!may_go_on(load)) return NULL;
    TRY(atomic_load_commit(&load->atomic, puku_session_rows_written(load->session),
                           load->bad_lines));
    load->is_committed = true;
    return NULL;
}

static struct error *write_all(struct load *load) {
    /* The first signal ends the load in good order, and a second ends the process. */
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    struct error *err = write_records(load);
    settle(load);
    if (err && !interrupted) return err;
    error_free(err);
    if (load->atomic.is_wanted) TRY(commit(load));
    return verdict(load);
}

static void sum_up(const struct load *load, double seconds) {
    uint64_t rows = load->session ? puku_session_rows_written(load->session) : 0;
    const char *table = load->table_name;
    if (load->atomic.is_in_doubt)
        print_line("%" PRIu64 " row%s written to %s, or none: the commit got no answer", rows,
                   plural(rows), table);
    else if (load->atomic.is_wanted && !load->is_committed)
        print_line("0 rows written to %s in %.1f s; the table is as it was", table, seconds);
    else
        print_line("%" PRIu64 " row%s written to %s in %.1f s%s", rows, plural(rows), table,
                   seconds, atomic_load_effect(&load->atomic));
}

static struct error *run(struct args *args) {
    struct load load CLEANUP(load_release) = {0};
    struct progress overall = progress_start("");
    TRY(read_flags(&load, args));
    struct error *err = remote_connect(&load.remote, args);
    if (args->misused) return err;
    if (!err) err = prepare(&load, args);
    if (args->misused) return err;
    if (!err) err = write_all(&load);
    sum_up(&load, progress_seconds(&overall));
    return err;
}

const struct command load_command = {
    .name = "load",
    .operands = {"TABLE", "FILE|-"},
    .summary = "Write the rows of a CSV or JSON Lines file, plain or gzip, to a table",
    .details =
        "Columns are matched by name, and those that the file lacks keep their values. A bad\n"
        "line is reported with its place and cause, and makes the exit status 1. Rows written\n"
        "before it stay written, unless --atomic or --overwrite makes the load one transaction.",
    .examples =
        "puku load orders orders.csv --key id\n"
        "puku load orders export.csv.gz --date-order dmy --decimal-mark , --on-error skip\n"
        "echo '{\"id\": 7, \"status\": \"paid\"}' | puku load orders -\n"
        "puku load orders cancelled.csv --op delete\n"
        "puku load orders all.csv --overwrite\n"
        "puku load events may.csv --overwrite --range \"'2026-05-01' <= VALUES < '2026-06-01'\"",
    .flags = FLAGS(&key_flag, &op_flag, &on_error_flag, ATOMIC_FLAGS, INPUT_FLAGS, CLIENT_FLAGS),
    .run = run,
};
