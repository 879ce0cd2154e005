/* cluster_rebalance.c: puku cluster rebalance. The leading master plans afresh for each call, and
 * starts moves only then, so this command holds nothing that an interruption could lose. */
#include <inttypes.h>
#include <unistd.h>

#include "rpc/convert.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"

enum {
    DEFAULT_MAX_MOVES = 4,
    HIGHEST_MAX_MOVES = 1000,
    POLL_MS = 100,
    PROGRESS_MS = 1000,
    PATIENCE_MS = 10000, /* With nothing under way. An election or a restart takes less. */
    MAX_FAILURES = 3,    /* Without progress. */
};

static const struct flag dry_run_flag = {"dry-run", .help = "print the plan, and move nothing"};
static const struct flag max_moves_flag = {
    "max-moves", "N", .help = "how many replicas may be on their way at once (default: 4)"};
static const struct flag table_flag = {
    "table", "TABLE", .help = "move only this table's replicas and leaders", .repeats = true};

/* Output: records of moves, and then of skews. csv has one header, so there all have all fields. */

enum field { KIND, TABLE, TABLET, FROM, TO, FIRST_SKEW, FIELD_COUNT = FIRST_SKEW + 4 };

static const struct column fields[FIELD_COUNT] = {
    {.name = "kind", .type = TYPE_STRING},
    {.name = "table", .type = TYPE_STRING},
    {.name = "tablet", .type = TYPE_STRING},
    {.name = "from", .type = TYPE_STRING},
    {.name = "to", .type = TYPE_STRING},
    {.name = "replica_skew_before", .type = TYPE_INT32},
    {.name = "replica_skew_after", .type = TYPE_INT32},
    {.name = "leader_skew_before", .type = TYPE_INT32},
    {.name = "leader_skew_after", .type = TYPE_INT32},
};

struct report {
    struct output_options options;
    struct output *output; /* NULL before a section's first record. */
    struct column columns[FIELD_COUNT];
};

static struct error *print_record(struct report *report, const struct cell *record) {
    struct cell row[FIELD_COUNT];
    size_t count = 0;
    bool is_move = record[TABLET].state == CELL_VALUE;
    for (enum field field = KIND; field < FIELD_COUNT; field++) {
        if (report->options.format != OUTPUT_CSV && field > TABLE &&
            is_move != (field < FIRST_SKEW))
            continue;
        report->columns[count] = fields[field];
        row[count++] = record[field];
    }
    if (!report->output)
        report->output = output_open(STDOUT_FILENO, report->options, report->columns, count);
    return output_row(report->output, row);
}

static struct error *end_section(struct report *report, struct error *cause) {
    struct output *output = report->output;
    report->output = NULL;
    return output ? output_close(output, cause) : cause;
}

static struct cell text_or_null(const char *text) {
    return text ? cell_of_text(text) : (struct cell){0};
}

static struct error *print_plan(struct report *report, const Puku__RebalanceReply *plan) {
    for (size_t i = 0; i < plan->n_moves; i++) {
        const Puku__RebalanceReply__Move *move = plan->moves[i];
        struct id tablet;
        TRY(id_from_pb(move->tablet_id, &tablet));
        struct id_text name = id_format(tablet);
        TRY(print_record(
            report, (struct cell[FIELD_COUNT]){cell_of_text(move->of_leader ? "leader" : "replica"),
                                               cell_of_text(move->table), cell_of_text(name.text),
                                               text_or_null(move->from), text_or_null(move->to)}));
    }
    if (report->options.format == OUTPUT_CSV || plan->n_moves == 0) return NULL;
    TRY(end_section(report, NULL));
    if (report->options.format == OUTPUT_JSONL) return NULL;
    return output_write(STDOUT_FILENO, slice_of_text("\n"));
}

/* Tables keep their order, so the search starts after the last that was found. */
static const Puku__RebalanceReply__Skew *find_skew(const Puku__RebalanceReply *reply,
                                                   const char *table, size_t *next) {
    for (size_t i = *next; i < reply->n_skews; i++) {
        if (strcmp(reply->skews[i]->table ?: "", table ?: "") != 0) continue;
        *next = i + 1;
        return reply->skews[i];
    }
    return NULL;
}

/* Without a last reply, "after" is what the first one plans. */
static struct error *print_skews(struct report *report, const Puku__RebalanceReply *first,
                                 const Puku__RebalanceReply *last) {
    for (size_t i = 0, next = 0; i < first->n_skews; i++) {
        const Puku__RebalanceReply__Skew *before = first->skews[i];
        const Puku__RebalanceReply__Skew *after =
            last ? find_skew(last, before->table, &next) : NULL;
        if (last && !after) continue; /* It was dropped or renamed. */
        uint32_t skews[] = {before->replicas, after ? after->replicas : before->planned_replicas,
                            before->leaders, after ? after->leaders : before->planned_leaders};
        struct cell record[FIELD_COUNT] = {cell_of_text(before->table ? "table" : "cluster"),
                                           text_or_null(before->table)};
        for (size_t j = 0; j < COUNT_OF(skews); j++)
            record[FIRST_SKEW + j] = cell_of(slice_of(&skews[j], sizeof skews[j]));
        TRY(print_record(report, record));
    }
    return NULL;
}

/* Notes */

static uint64_t moves_left(const Puku__RebalanceReply *reply) {
    return reply->replica_moves + reply->hand_overs;
}

static void note_plan(const Puku__RebalanceReply *plan) {
    if (moves_left(plan) > 0)
        print_note("the plan: move %" PRIu64 " replica%s and %" PRIu64 " leader%s",
                   plan->replica_moves, plural(plan->replica_moves), plan->hand_overs,
                   plural(plan->hand_overs));
    if (plan->n_moves < moves_left(plan)) print_note("the first %zu are listed", plan->n_moves);
    for (size_t i = 0; i < plan->n_notes; i++) print_note("%s", plan->notes[i]);
    bool racks_limit = false;
    for (size_t i = 0; i < plan->n_skews; i++)
        racks_limit |= plan->skews[i]->racks_uneven && plan->skews[i]->planned_replicas > 1;
    if (racks_limit)
        print_note("racks come first, and differ in size: replicas are within one in each rack, "
                   "and as close between racks as the rack rule allows");
}

static void note_obstacles(const Puku__RebalanceReply *reply) {
    for (size_t i = 0; i < reply->n_obstacles; i++) print_note("%s", reply->obstacles[i]);
}

/* Waiting */

struct watch {
    uint64_t least_left, failures; /* The latter as of the last progress. */
    uint64_t healing_progress;
    uint64_t active_ms, shown_ms, shown_left;
};

static void show_progress(struct watch *watch, const Puku__RebalanceReply *reply, uint64_t now_ms) {
    uint64_t left = moves_left(reply) + reply->healing;
    if (left == watch->shown_left || now_ms - watch->shown_ms < PROGRESS_MS) return;
    watch->shown_left = left;
    watch->shown_ms = now_ms;
    if (reply->healing > 0 || reply->under_way == 0)
        print_note("waiting: %s", reply->n_obstacles ? reply->obstacles[0] : "for the master");
    else
        print_note("%" PRIu64 " replica%s and %" PRIu64 " leader%s left to move, %" PRIu64
                   " under way",
                   reply->replica_moves, plural(reply->replica_moves), reply->hand_overs,
                   plural(reply->hand_overs), reply->under_way);
}

/* Fails once there is no more reason to wait. */
static struct error *check_hope(struct watch *watch, const Puku__RebalanceReply *reply,
                                uint64_t now_ms) {
    uint64_t left = moves_left(reply) + reply->healing;
    bool progress = left < watch->least_left;
    if (progress || reply->failures < watch->failures) watch->failures = reply->failures;
    bool heals = reply->healing_progress != watch->healing_progress;
    if (progress || heals || reply->under_way > 0) watch->active_ms = now_ms;
    watch->healing_progress = reply->healing_progress;
    watch->least_left = MIN(watch->least_left, left);
    bool failing = reply->failures >= watch->failures + MAX_FAILURES;
    if (!failing && now_ms - watch->active_ms < PATIENCE_MS) return NULL;
    note_obstacles(reply);
    if (failing && reply->last_failure) print_note("%s", reply->last_failure);
    return error_new(ERR_UNAVAILABLE,
                     "the cluster is not balanced: %s; see \"puku cluster check\", and then run "
                     "this again",
                     failing              ? "moves keep failing"
                     : reply->n_obstacles ? reply->obstacles[0]
                                          : "no move can be started");
}

/* Leaves the last reply that it got in *reply, which lives in arena. */
static struct error *drive(const struct remote *remote, const Puku__RebalanceRequest *request,
                           struct arena *arena, Puku__RebalanceReply **reply) {
    struct watch watch = {.least_left = UINT64_MAX, .shown_left = UINT64_MAX};
    for (;;) {
        struct arena next CLEANUP(arena_release) = {0};
        Puku__RebalanceReply *latest;
        TRY(ask_master(remote, &RPC_REBALANCE, request, &next, &latest));
        struct arena old = *arena;
        *arena = next;
        next = old;
        *reply = latest;
        if (moves_left(latest) == 0 && latest->n_obstacles == 0) return NULL;
        uint64_t now_ms = remote_now_ms(remote);
        show_progress(&watch, latest, now_ms);
        TRY(check_hope(&watch, latest, now_ms));
        sleep_ms(POLL_MS);
    }
}

/* Whatever became of the output, the exit status says whether the cluster is balanced. */
static struct error *rebalance(const struct remote *remote, Puku__RebalanceRequest *request,
                               struct report *report, const Puku__RebalanceReply *plan,
                               struct error *output_err) {
    struct arena arena CLEANUP(arena_release) = {0};
    Puku__RebalanceReply *last = NULL;
    request->lists_moves = false;
    struct error *err = drive(remote, request, &arena, &last);
    output_err =
        end_section(report, output_err || !last ? output_err : print_skews(report, plan, last));
    if (!err) {
        print_note("the cluster is balanced");
        return output_err;
    }
    error_free(output_err);
    return err;
}

static struct error *run(struct args *args) {
    struct report report = {0};
    uint64_t max_moves = DEFAULT_MAX_MOVES;
    TRY(args_output(args, &report.options));
    TRY(args_number(args, &max_moves_flag, HIGHEST_MAX_MOVES, &max_moves));
    if (max_moves == 0) return usage_error(args, "--max-moves must be at least 1");
    struct words tables = args_all(args, &table_flag);
    Puku__RebalanceRequest request = PUKU__REBALANCE_REQUEST__INIT;
    request.lists_moves = true;
    request.n_tables = tables.count;
    request.tables = ARENA_NEW(&args->arena, ProtobufCBinaryData, tables.count);
    for (size_t i = 0; i < tables.count; i++) request.tables[i] = pb_text(tables.items[i]);

    struct remote remote CLEANUP(remote_close) = {0};
    Puku__RebalanceReply *plan;
    TRY(remote_connect(&remote, args));
    TRY(ask_master(&remote, &RPC_REBALANCE, &request, &args->arena, &plan));
    note_plan(plan);
    struct error *err = print_plan(&report, plan);
    if (args_text(args, &dry_run_flag)) {
        note_obstacles(plan);
        return end_section(&report, err ?: print_skews(&report, plan, NULL));
    }
    request.max_moves = (uint32_t)max_moves;
    return rebalance(&remote, &request, &report, plan, err);
}

const struct command cluster_rebalance_command = {
    .name = "cluster rebalance",
    .summary = "Even out replicas and leaders now, by as few moves as possible",
    .details = "Prints the plan, carries it out, and prints each table's skew before and after:\n"
               "the most that a server has, less the fewest. It exits with 0 only once all is\n"
               "balanced. If it is interrupted, the moves under way end by themselves, and it can\n"
               "be run again. Unless told otherwise, the masters do the same unasked, but slowly.",
    .examples = "puku cluster rebalance --dry-run\n"
                "puku cluster rebalance --max-moves 8 --table orders",
    .flags = FLAGS(&dry_run_flag, &max_moves_flag, &table_flag, &format_flag, CLIENT_FLAGS),
    .run = run,
};
