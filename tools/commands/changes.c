/* changes.c: puku changes. A position is stored or shown only once all before it has been written,
 * so whatever stops the command, the next run may repeat changes but never skips one. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "model/text/chars.h"
#include "model/text/moment.h"
#include "tools/commands/ask.h"
#include "tools/commands/change_records.h"
#include "tools/commands/commands.h"
#include "tools/sql/parser.h"
#include "tools/sql/where.h"

enum { COMMIT_INTERVAL_MS = 1000, LOOK_AROUND_MS = 100 };

static const struct flag from_flag = {
    "from", "TIME|start", .help = "a time such as -5m; or start, the rows first (default: now)"};
static const struct flag resume_flag = {"resume", "POSITION",
                                        .help = "go on from a position that was printed"};
static const struct flag consumer_flag = {
    "consumer", "NAME", .help = "go on from where this name stopped, and hold history for it"};
static const struct flag follow_flag = {"follow", .help = "wait for more changes, until Ctrl-C"};
static const struct flag until_flag = {"until", "TIME", .help = "end there (default: now)"};
static const struct flag columns_flag = {"columns", "A,B",
                                         .help = "the columns of the images (default: all)"};
static const struct flag markers_flag = {
    "markers", .help = "also print schemas, and watermarks with their positions"};

struct tail {
    struct remote remote;
    struct output_options output;
    struct words names;
    bool from_snapshot, follows, has_consumer, shows_markers;
    int64_t from_us, until_us;

    puku_changes *changes;
    struct change_records records;
    uint64_t committed_ms;
};

static volatile sig_atomic_t interrupted;

static void tail_release(struct tail *tail) {
    puku_changes_free(tail->changes);
    remote_close(&tail->remote);
}

/* Flags */

/* NULL for now, which is the cluster's and not this machine's. */
static const char *time_given(struct args *args, const struct flag *flag) {
    const char *text = args_text(args, flag);
    return text && strcmp(text, "now") != 0 ? text : NULL;
}

static struct error *read_times(struct tail *tail, struct args *args) {
    const char *from = time_given(args, &from_flag), *until = time_given(args, &until_flag);
    if (tail->follows && args_text(args, &until_flag))
        return usage_error(args, "--until does not go with --follow");
    if (from && !strpbrk(from, "0123456789") && strcmp(from, "start") != 0)
        return usage_error(args, "--from takes start, now, or a time such as -5m, not %s",
                           excerpt(slice_of_text(from)).text);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t now_us = now.tv_sec * US_PER_SECOND + now.tv_nsec / 1000;
    tail->from_snapshot = from && strcmp(from, "start") == 0;
    if (from && !tail->from_snapshot)
        TRY(flag_error(args, &from_flag, as_of_parse(from, now_us, &tail->from_us)));
    if (!until) return NULL;
    TRY(flag_error(args, &until_flag, as_of_parse(until, now_us, &tail->until_us)));
    if (tail->from_snapshot)
        return usage_error(args, "--until does not go with --from start, whose rows are of now");
    if (tail->from_us < tail->until_us) return NULL;
    return usage_error(args, "--from must be before --until");
}

static struct error *read_flags(struct tail *tail, struct args *args) {
    const char *consumer = args_text(args, &consumer_flag);
    tail->has_consumer = consumer != NULL;
    tail->follows = args_text(args, &follow_flag);
    tail->shows_markers = args_text(args, &markers_flag);
    if (consumer)
        TRY(flag_error(args, &consumer_flag, name_check("the name", slice_of_text(consumer))));
    if (args_text(args, &from_flag) && args_text(args, &resume_flag))
        return usage_error(args, "give --from or --resume, not both");
    TRY(args_output(args, &tail->output));
    TRY(args_names(args, &columns_flag, &tail->names));
    return read_times(tail, args);
}

static struct error *choose_columns(struct tail *tail) {
    const struct schema *schema = tail->remote.def.schema;
    struct words names = tail->names;
    for (size_t i = 0; i < names.count; i++) {
        size_t index;
        TRY(column_lookup(schema->columns, schema->column_count, slice_of_text(names.items[i]),
                          &index));
        names.items[i] = schema->columns[index].name;
    }
    if (names.count) puku_changes_select(tail->changes, names.items, names.count);
    return NULL;
}

static struct error *start_reader(struct tail *tail, struct args *args) {
    puku_changes *changes = tail->changes = puku_changes_new(tail->remote.table);
    const char *position = args_text(args, &resume_flag);
    TRY(error_wrap(choose_columns(tail), "--columns"));
    if (position)
        puku_changes_from_position(changes, position);
    else if (tail->from_snapshot)
        puku_changes_from_snapshot(changes);
    else if (time_given(args, &from_flag))
        puku_changes_from_instant(changes, puku_instant_from_us(tail->from_us));
    else if (!tail->follows && !tail->has_consumer)
        print_note("changes are read from now on; give --follow to wait for them, or --from");
    if (tail->has_consumer) puku_changes_set_consumer(changes, args_text(args, &consumer_flag));
    if (!tail->follows) puku_changes_set_until(changes, puku_instant_from_us(tail->until_us));
    return error_from_puku(puku_changes_start(changes));
}

/* Reading */

static void on_signal(int number UNUSED) {
    interrupted = 1;
}

/* A second signal ends the process, should the output be blocked. */
static void catch_stop_signals(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

/* On an idle table, no write would tell. */
static struct error *check_output_is_read(void) {
    struct pollfd output = {.fd = STDOUT_FILENO};
    if (poll(&output, 1, 0) <= 0) return NULL;
    return error_new(ERR_CANCELLED, "the output was closed");
}

static struct error *commit(struct tail *tail) {
    TRY(output_flush(tail->records.output));
    TRY(check_output_is_read());
    if (fdatasync(STDOUT_FILENO) != 0 && errno != EINVAL && errno != EROFS) /* Not a file. */
        return error_from_errno(errno, "could not sync the output");
    TRY(error_from_puku(puku_changes_commit(tail->changes, NULL)));
    tail->committed_ms = remote_now_ms(&tail->remote);
    return NULL;
}

/* What has been printed is written out before any wait. */
static struct error *next_event(struct tail *tail, puku_event *event) {
    if (tail->follows) {
        TRY(error_from_puku(puku_changes_next(tail->changes, 0, event)));
        if (*event != PUKU_EVENT_NONE) return NULL;
        TRY(output_flush(tail->records.output));
        TRY(check_output_is_read());
    }
    return error_from_puku(puku_changes_next(tail->changes, LOOK_AROUND_MS, event));
}

static struct error *print_event(struct tail *tail, puku_event event) {
    struct change_records *records = &tail->records;
    if (event == PUKU_EVENT_ROWS) return change_records_rows(records, tail->changes);
    if (event == PUKU_EVENT_SCHEMA) change_records_adopt_schema(records, tail->changes);
    if (!tail->shows_markers) return NULL;
    if (event == PUKU_EVENT_SCHEMA) return change_records_schema(records, tail->changes);
    return event == PUKU_EVENT_WATERMARK ? change_records_watermark(records, tail->changes) : NULL;
}

static struct error *print_events(struct tail *tail, bool *complete) {
    tail->committed_ms = remote_now_ms(&tail->remote);
    while (!*complete && !interrupted) {
        if (tail->has_consumer &&
            remote_now_ms(&tail->remote) - tail->committed_ms >= COMMIT_INTERVAL_MS)
            TRY(commit(tail));
        puku_event event;
        TRY(next_event(tail, &event));
        TRY(print_event(tail, event));
        *complete = event == PUKU_EVENT_END;
    }
    return tail->has_consumer ? commit(tail) : output_flush(tail->records.output);
}

static struct error *advise(const struct tail *tail, struct error *err) {
    if (!error_is(err, ERR_EXPIRED)) return err;
    struct error *advice =
        error_new(err->code, "%s\n%s --from start gives the table's rows, and goes on from there.",
                  err->text, tail->has_consumer ? "After puku consumer drop," : "Instead,");
    error_free(err);
    return advice;
}

static struct error *print_changes(struct tail *tail) {
    bool complete = false;
    catch_stop_signals();
    change_records_open(&tail->records, STDOUT_FILENO, tail->output);
    struct error *err = print_events(tail, &complete);
    bool may_resume = err ? err->code == ERR_TIMEOUT : !complete;
    struct error *unwritten = change_records_close(&tail->records, NULL);
    if (may_resume && !unwritten && !tail->has_consumer)
        print_note("to go on from here, give --resume %s", puku_changes_position(tail->changes));
    if (!err && !complete && !tail->follows) err = error_new(ERR_IO, "stopped before the end");
    if (!err) return unwritten;
    error_free(unwritten);
    return err;
}

static struct error *run(struct args *args) {
    struct tail tail CLEANUP(tail_release) = {0};
    TRY(read_flags(&tail, args));
    TRY(remote_connect(&tail.remote, args));
    TRY(remote_open_table(&tail.remote, args->operands[0]));
    return advise(&tail, start_reader(&tail, args) ?: print_changes(&tail));
}

const struct command changes_command = {
    .name = "changes",
    .operands = {"TABLE"},
    .summary = "Print a table's inserts, updates and deletes",
    .details =
        "Each change has op (c, u or d), the row before and after it, and its time ts. Those of\n"
        "one key come in order. Without --follow, the command ends once it has printed all that\n"
        "was acknowledged before it began.\n\n"
        "A consumer's position is stored each second and at the end, after the output has been\n"
        "written. --from only places a consumer that is new.",
    .examples = "puku changes orders --follow\n"
                "puku changes orders --from -10m --columns id,status\n"
                "puku changes orders --from start --consumer search --follow --format jsonl\n"
                "puku changes orders --consumer nightly --format jsonl >> orders.jsonl",
    .flags = FLAGS(&from_flag, &consumer_flag, &follow_flag, &until_flag, &resume_flag,
                   &columns_flag, &markers_flag, &format_flag, CLIENT_FLAGS),
    .run = run,
};
