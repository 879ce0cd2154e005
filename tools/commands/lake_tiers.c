/* lake_tiers.c: puku lake ranges and tier. */
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "master/check/findings.h"
#include "model/text/value.h"
#include "tools/commands/commands.h"
#include "tools/commands/lake.h"

static const struct flag to_flag = {"to", "cold|hot|auto",
                                    .help = "where the named ranges are to be from now on"};
static const struct flag range_flag = {"range", "VALUE", "name the range that holds this value",
                                       .repeats = true};
static const struct flag all_flag = {"all", .help = "name every range"};
static const struct flag io_limit_flag = {
    "io-limit", "SIZE", .help = "bytes a second for those ranges, in the place of lake.io-limit"};

static const char *state_name(Puku__LakeReply__Range__State state) {
    switch (state) {
    case PUKU__LAKE_REPLY__RANGE__STATE__HOT: return "hot";
    case PUKU__LAKE_REPLY__RANGE__STATE__COOLING: return "cooling";
    case PUKU__LAKE_REPLY__RANGE__STATE__COLD: return "cold";
    case PUKU__LAKE_REPLY__RANGE__STATE__AMENDED: return "amended";
    case PUKU__LAKE_REPLY__RANGE__STATE__WARMING: return "warming";
    default: return "unknown";
    }
}

/* Naming ranges */

/* The values of several range columns have commas between them. */
static struct error *encode_range_key(const struct table_def *table, const char *text,
                                      struct arena *arena, ProtobufCBinaryData *out) {
    struct key_columns columns = table->range_columns;
    if (columns.count == 0)
        return error_new(ERR_INVALID, "the table is not partitioned by RANGE; give --all");
    struct cell *row = ARENA_NEW(arena, struct cell, table->schema->key_count);
    struct buffer bytes CLEANUP(buffer_release) = {0};
    struct slice rest = slice_of_text(text);
    for (size_t i = 0; i < columns.count; i++) {
        const struct column *column = &table->schema->columns[columns.indexes[i]];
        struct slice part = i + 1 < columns.count ? slice_take_until(&rest, ',') : rest, value;
        TRY(error_wrap(value_parse(column, part, &SPELLING_OF_PROGRAMS, &bytes, &value),
                       "column \"%s\"", column->name));
        row[columns.indexes[i]] = cell_of(arena_copy(arena, value));
    }
    bytes.size = 0;
    key_encode_columns(table->schema, columns, row, &bytes);
    *out = pb_bytes(arena_copy(arena, buffer_slice(&bytes)));
    return NULL;
}

static struct error *connect_and_name(struct remote *remote, struct args *args,
                                      Puku__LakeRequest *request) {
    TRY(remote_connect(remote, args));
    TRY(remote_open_table(remote, args->operands[0]));
    struct words values = args_all(args, &range_flag);
    PB_SET(request, wants_ranges, true);
    request->n_range_keys = values.count;
    request->range_keys = ARENA_NEW(&args->arena, ProtobufCBinaryData, values.count);
    for (size_t i = 0; i < values.count; i++)
        TRY(flag_error(args, &range_flag,
                       encode_range_key(&remote->def, values.items[i], &args->arena,
                                        &request->range_keys[i])));
    return NULL;
}

/* Looking */

static struct error *run_ranges(struct args *args) {
    static const struct column columns[] = {
        {.name = "range", .type = TYPE_STRING},      {.name = "state", .type = TYPE_STRING},
        {.name = "by_hand", .type = TYPE_BOOL},      {.name = "rows", .type = TYPE_INT64},
        {.name = "local_bytes", .type = TYPE_INT64}, {.name = "cold_bytes", .type = TYPE_INT64},
        {.name = "reason", .type = TYPE_STRING},
    };
    struct remote remote CLEANUP(remote_close) = {0};
    struct output_options options;
    Puku__LakeRequest request = lake_request(args, PUKU__LAKE_REQUEST__WORK__NONE);
    Puku__LakeReply *lake;
    TRY(args_output(args, &options));
    TRY(connect_and_name(&remote, args, &request));
    TRY(lake_ask(&remote, args, &request, &lake));
    struct output *output = output_open(STDOUT_FILENO, options, columns, COUNT_OF(columns));
    struct error *err = NULL;
    for (size_t i = 0; !err && i < lake->n_ranges; i++) {
        const Puku__LakeReply__Range *range = lake->ranges[i];
        bool is_by_hand = range->is_by_hand;
        struct cell row[] = {
            cell_of_text(range->bounds),         cell_of_text(state_name(range->state)),
            cell_of(slice_of(&is_by_hand, 1)),   cell_of_number(&range->rows),
            cell_of_number(&range->local_bytes), cell_of_number(&range->cold_bytes),
            cell_of_text_or_null(range->reason),
        };
        err = output_row(output, row);
    }
    return output_close(output, err);
}

/* Moving */

static struct error *read_order(struct args *args, Puku__LakeRequest *request) {
    static const Puku__LakeRequest__Place places[] = {PUKU__LAKE_REQUEST__PLACE__COLD,
                                                      PUKU__LAKE_REQUEST__PLACE__HOT,
                                                      PUKU__LAKE_REQUEST__PLACE__AUTO};
    int place = -1;
    size_t limit = 0;
    TRY(args_choice(args, &to_flag, &place));
    TRY(args_size(args, &io_limit_flag, &limit));
    bool names_all = args_text(args, &all_flag), names_some = args_all(args, &range_flag).count;
    if (names_all && names_some) return usage_error(args, "give --all or --range, not both");
    if (place >= 0 && !names_all && !names_some)
        return usage_error(args, "--to needs --range or --all");
    if (place >= 0) PB_SET(request, to, places[place]);
    if (!args_text(args, &io_limit_flag)) return NULL;
    if (place < 0 || request->to == PUKU__LAKE_REQUEST__PLACE__AUTO)
        return usage_error(args,
                           "--io-limit goes with --to cold or hot; otherwise set lake.io-limit");
    PB_SET(request, bytes_per_second, limit);
    return NULL;
}

static bool is_at_rest(const Puku__LakeReply__Range *range) {
    return range->state == PUKU__LAKE_REPLY__RANGE__STATE__HOT ||
           range->state == PUKU__LAKE_REPLY__RANGE__STATE__COLD;
}

/* A range that only waits is not yet due, unless it has been sent by name. */
static struct error *report(const struct args *args, const Puku__LakeRequest *request,
                            const Puku__LakeReply *lake) {
    bool is_sent = request->has_to && request->to != PUKU__LAKE_REQUEST__PLACE__AUTO;
    size_t cold = 0, hot = 0, failed = 0;
    uint64_t cold_bytes = 0;
    for (size_t i = 0; i < lake->n_ranges; i++) {
        const Puku__LakeReply__Range *range = lake->ranges[i];
        cold += range->state == PUKU__LAKE_REPLY__RANGE__STATE__COLD;
        hot += range->state == PUKU__LAKE_REPLY__RANGE__STATE__HOT;
        cold_bytes += range->cold_bytes;
        if (is_at_rest(range) && !range->is_stuck) continue;
        failed += is_sent || range->is_stuck;
        print_note("%s is %s: %s", range->bounds, state_name(range->state), range->reason ?: "");
    }
    if (failed)
        return error_new(
            ERR_IO, "%zu range%s of table \"%s\" could not be moved yet; the masters go on trying",
            failed, plural(failed), args->operands[0]);
    if (!request->has_to && hot && hot == lake->n_ranges)
        print_note("%s is hot: %s", lake->ranges[0]->bounds, lake->ranges[0]->reason ?: "");
    char *source AUTO_FREE =
        xformat("; %s is read from %s", size_text(cold_bytes).text, lake->location);
    print_line("%zu of %zu range%s cold, %zu hot and %zu on the way%s", cold, lake->n_ranges,
               plural(lake->n_ranges), hot, lake->n_ranges - cold - hot, cold_bytes ? source : "");
    return NULL;
}

static struct error *run_tier(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    Puku__LakeRequest request = lake_request(args, PUKU__LAKE_REQUEST__WORK__TIER);
    Puku__LakeReply *lake;
    TRY(read_order(args, &request));
    TRY(connect_and_name(&remote, args, &request));
    bool warms = request.has_to && request.to == PUKU__LAKE_REQUEST__PLACE__HOT;
    TRY((warms ? lake_ask : lake_ask_for_rewrites)(&remote, args, &request, &lake));
    return report(args, &request, lake);
}

const struct command lake_ranges_command = {
    .name = "lake ranges",
    .operands = {"TABLE"},
    .summary = "List a table's ranges as hot or cold, and why one is not cold",
    .examples = "puku lake ranges events\npuku lake ranges events --range 2026-01-15",
    .flags = FLAGS(&range_flag, &format_flag, CLIENT_FLAGS),
    .run = run_ranges,
};

const struct command lake_tier_command = {
    .name = "lake tier",
    .operands = {"TABLE"},
    .summary = "Move ranges to the lake or back, and wait",
    .details =
        "By itself, it exports the table and moves now what lake.tier-after would move soon.\n"
        "A cold range has no local files, and is read from the lake. One that is sent\n"
        "--to cold or hot stays there until it is sent elsewhere, or --to auto. None goes\n"
        "cold until its last change has left the table's history, 15 minutes unless set.",
    .examples = "puku table set events lake.tier-after=30d && puku lake tier events\n"
                "puku lake tier events --range 2026-01-15 --to hot --io-limit 50M\n"
                "puku lake tier events --all --to auto",
    .flags = FLAGS(&to_flag, &range_flag, &all_flag, &io_limit_flag, CLIENT_FLAGS),
    .run = run_tier,
};
