#include "tools/commands/load_atomic.h"

#include <inttypes.h>

const struct flag all_or_none_flag = {"atomic",
                                      .help = "write all of the file's rows at once, or none"};
const struct flag overwrite_flag = {
    "overwrite", .help = "atomically replace the table's rows with those of the file"};
const struct flag range_flag = {
    "range", "BOUNDS", .repeats = true,
    .help = "overwrite only the ranges within these; `written` is those that get rows"};
const struct flag allow_empty_flag = {"allow-empty",
                                      .help = "overwrite even if the file has no rows for it"};

struct error *atomic_load_read_flags(struct atomic_load *load, struct args *args, puku_op op) {
    struct words ranges = args_all(args, &range_flag);
    load->overwrites = args_text(args, &overwrite_flag);
    load->is_wanted = load->overwrites || args_text(args, &all_or_none_flag);
    load->allows_empty = args_text(args, &allow_empty_flag);
    if (!load->overwrites && (ranges.count || load->allows_empty))
        return usage_error(args, "--%s goes with --overwrite",
                           ranges.count ? range_flag.name : allow_empty_flag.name);
    if (load->overwrites && op != PUKU_UPSERT && op != PUKU_INSERT)
        return usage_error(args, "--overwrite starts from no rows, so --op is upsert or insert");
    for (size_t i = 0; i < ranges.count; i++) {
        if (strcmp(ranges.items[i], "written") == 0)
            load->only_written_ranges = true;
        else
            VEC_PUSH(&load->ranges, (struct replaced_range){.text = ranges.items[i]});
    }
    if (load->only_written_ranges && load->ranges.count)
        return usage_error(args, "--range written goes with no other --range");
    return NULL;
}

/* puku lake takes a bare value for its --range, so the form is worth showing. */
static struct error *parse_range(const struct atomic_load *load, struct replaced_range *range,
                                 struct arena *arena) {
    struct error *err AUTO_FREE =
        alter_parse_range(range->text, load->table, arena, &range->bounds, &range->keys);
    if (!err) return NULL;
    return error_new(
        err->code,
        "%s\nGive bounds such as \"'2026-05-01' <= VALUES < '2026-06-01'\", or the word written.",
        err->text);
}

static struct error *read_ranges(struct atomic_load *load, struct args *args) {
    if (!load->table->range_columns.count && (load->ranges.count || load->only_written_ranges))
        return flag_error(args, &range_flag,
                          error_new(ERR_INVALID, "the table is not partitioned by RANGE"));
    VEC_EACH (range, &load->ranges)
        TRY(flag_error(args, &range_flag, parse_range(load, range, &args->arena)));
    return NULL;
}

static struct error *declare_overwrite(struct atomic_load *load, struct remote *remote) {
    if (load->only_written_ranges)
        return error_from_puku(
            puku_transaction_overwrite_written(load->transaction, remote->table));
    if (!load->ranges.count)
        return error_from_puku(puku_transaction_overwrite(load->transaction, remote->table));
    VEC_EACH (range, &load->ranges)
        TRY(error_wrap(remote_overwrite_range(remote, load->transaction, &range->bounds),
                       "--range %s", range->text));
    return NULL;
}

/* Only upserts can be blind, and so free of conflicts: the others report on what is there. In a
 * table that numbers its rows, most upserts are sent as inserts. */
struct error *atomic_load_begin(struct atomic_load *load, struct args *args, struct remote *remote,
                                puku_op op, puku_session **out) {
    load->table = &remote->def;
    TRY(read_ranges(load, args));
    bool is_blind = op == PUKU_UPSERT && !schema_is_auto_incrementing(remote->def.schema);
    TRY(error_from_puku(puku_transaction_begin(
        remote->client, is_blind ? PUKU_BLIND : PUKU_SNAPSHOT, NULL, 0, &load->transaction)));
    if (load->overwrites) TRY(declare_overwrite(load, remote));
    return error_from_puku(puku_transaction_session(load->transaction, remote->table, out));
}

struct error *atomic_load_check_row(struct atomic_load *load, const struct cell *row) {
    if (!load->ranges.count) return NULL;
    struct key_columns columns = load->table->range_columns;
    for (size_t i = 0; i < columns.count; i++)
        if (row[columns.indexes[i]].state != CELL_VALUE) return NULL; /* The session refuses it. */
    load->key.size = 0;
    key_encode_columns(load->table->schema, columns, row, &load->key);
    VEC_EACH (range, &load->ranges)
        if (key_range_contains(range->keys, buffer_slice(&load->key))) return NULL;
    return error_new(ERR_INVALID, "the row is outside %s --range",
                     load->ranges.count > 1 ? "every" : "the");
}

void atomic_load_count_row(struct atomic_load *load) {
    VEC_EACH (range, &load->ranges)
        if (!range->has_rows)
            range->has_rows = key_range_contains(range->keys, buffer_slice(&load->key));
}

static struct error *check_plausible(const struct atomic_load *load, uint64_t rows,
                                     uint64_t bad_lines) {
    if (bad_lines > rows)
        return error_new(ERR_INVALID,
                         "will not overwrite with a file that has more bad lines (%" PRIu64
                         ") than good ones (%" PRIu64 ")",
                         bad_lines, rows);
    if (load->allows_empty || load->only_written_ranges) return NULL;
    VEC_EACH (range, &load->ranges)
        if (!range->has_rows)
            return error_new(ERR_INVALID,
                             "the file has no rows for --range %s; --allow-empty empties it",
                             range->text);
    if (rows) return NULL;
    return error_new(ERR_INVALID, "the file has no rows; --allow-empty empties the table");
}

static bool is_known_to_a_master(puku_transaction *transaction) {
    puku_state state;
    puku_error *error = puku_transaction_state(transaction, &state);
    bool answered = !error;
    puku_error_free(error);
    return answered;
}

struct error *atomic_load_commit(struct atomic_load *load, uint64_t rows, uint64_t bad_lines) {
    if (load->overwrites) TRY(check_plausible(load, rows, bad_lines));
    for (;;) {
        puku_error *error = puku_transaction_commit(load->transaction);
        puku_code code = puku_error_code(error);
        load->is_in_doubt = puku_error_outcome_unknown(error);
        struct error *err = error_from_puku(error);
        if (code == PUKU_CONFLICT) return error_wrap(err, "run the load again");
        if (!load->is_in_doubt || code != PUKU_TIMEOUT || !is_known_to_a_master(load->transaction))
            return err;
        print_note("still committing transaction %" PRId64 "; it goes on without this command",
                   puku_transaction_id(load->transaction));
        error_free(err);
    }
}

const char *atomic_load_effect(const struct atomic_load *load) {
    if (!load->overwrites) return "";
    if (load->only_written_ranges) return ", replacing the ranges that they are in";
    return load->ranges.count ? ", replacing the ranges within --range"
                              : ", replacing what was there";
}

void atomic_load_release(struct atomic_load *load) {
    puku_transaction_close(load->transaction);
    load->transaction = NULL;
    VEC_RELEASE(&load->ranges);
    buffer_release(&load->key);
}
