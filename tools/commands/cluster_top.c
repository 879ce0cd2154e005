/* cluster_top.c: puku cluster top. */
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"
#include "master/check/lookup.h"
#include "model/text/chars.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"
#include "tools/commands/top.h"

enum { DEFAULT_LIMIT = 5, DEFAULT_INTERVAL_MS = 2000, PATIENCE_MS = 3000, RECENT_PERIODS = 5 };

static const struct flag show_flag = {"show", "servers|tables|tablets|clients|scans",
                                      "show only this list", true};
static const struct flag sort_flag = {
    "sort", "bytes|rows-written|rows-scanned|calls",
    .help = "what makes a table, tablet or client hot (default: bytes)"};
static const struct flag limit_flag = {
    "limit", "N", .help = "the length of each list but that of the servers (default: 5)"};
static const struct flag interval_flag = {"interval", "TIME",
                                          .help = "between two looks, on a terminal (default: 2s)"};
static const struct flag once_flag = {"once", .help = "look once, also on a terminal"};

enum order { BY_BYTES, BY_ROWS_WRITTEN, BY_ROWS_SCANNED, BY_CALLS };

struct session {
    struct remote remote;
    struct view view;
    uint64_t parts, limit, interval_ms;
    int order;
};

static void session_release(struct session *session) {
    view_release(&session->view);
    remote_close(&session->remote);
}

/* What both ways of showing need */

static struct latencies recent(const Puku__ActivityReply *reply, bool of_writes) {
    struct latencies sum = {0};
    for (size_t i = MAX(reply->n_periods, RECENT_PERIODS) - RECENT_PERIODS; i < reply->n_periods;
         i++) {
        const Puku__Work *work = reply->periods[i]->work;
        latencies_add_pb(&sum, of_writes ? work->write_latencies : work->scan_latencies);
    }
    return sum;
}

struct latencies top_recent_writes(const Puku__ActivityReply *reply) {
    return recent(reply, true);
}

struct latencies top_recent_scans(const Puku__ActivityReply *reply) {
    return recent(reply, false);
}

const char *top_scan_state(const Puku__ActivityReply__Scan *scan) {
    static const char *const names[] = {"running", "finished", "closed", "expired", "failed"};
    size_t index = (size_t)scan->state - 1;
    return index < COUNT_OF(names) ? names[index] : "unknown";
}

const char *top_scan_columns(const Puku__ActivityReply__Scan *scan, struct arena *arena) {
    struct buffer text CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < scan->n_columns; i++)
        buffer_format(&text, "%s%s", i ? ", " : "", scan->columns[i]);
    if (scan->column_count > scan->n_columns)
        buffer_format(&text, " and %zu more", scan->column_count - scan->n_columns);
    return arena_text(arena, buffer_slice(&text));
}

/* One look */

static double score(const Puku__Rates *rates, enum order order) {
    switch (order) {
    case BY_BYTES: return rates->bytes_written + rates->bytes_scanned;
    case BY_ROWS_WRITTEN: return rates->rows_written;
    case BY_ROWS_SCANNED: return rates->rows_scanned;
    case BY_CALLS: return rates->writes + rates->scans;
    }
    UNREACHABLE();
}

/* Brings the hottest to the front, and keeps the order of equals. */
#define KEEP_HOTTEST(list)                                                                         \
    do {                                                                                           \
        size_t kept = MIN(all->n_##list, session->limit);                                          \
        for (size_t i = 0; i < kept; i++) {                                                        \
            size_t best = i;                                                                       \
            for (size_t j = i + 1; j < all->n_##list; j++)                                         \
                if (score(all->list[j]->rates, order) > score(all->list[best]->rates, order))      \
                    best = j;                                                                      \
            __typeof__(*all->list) hottest = all->list[best];                                      \
            for (; best > i; best--) all->list[best] = all->list[best - 1];                        \
            all->list[i] = hottest;                                                                \
        }                                                                                          \
        all->n_##list = kept;                                                                      \
    } while (0)

static void keep_hottest(const struct session *session, Puku__ActivityReply *all) {
    enum order order = (enum order)session->order;
    KEEP_HOTTEST(tables);
    KEEP_HOTTEST(tablets);
    KEEP_HOTTEST(clients);
}

/* Consumes the question's error, unless it is the first. */
static void take_answer(struct top_server *server, struct question *question, struct arena *arena,
                        struct error **first) {
    const Puku__ActivityReply *reply = question->reply;
    if (!question->err && reply->n_servers != 1)
        question->err = error_new(ERR_INVALID, "its answer describes no one server");
    if (!question->err) {
        server->reply = reply;
        return;
    }
    server->trouble = arena_text(arena, slice_of_text(question->err->text));
    if (*first)
        error_free(question->err);
    else
        *first = question->err;
}

/* Fails only if servers were asked and none answered. */
static struct error *ask_servers(struct session *session, const Puku__ActivityRequest *request,
                                 struct arena *arena, struct top *top) {
    size_t most = session->view.servers.count, asked = 0, answered = 0;
    struct question *questions = ARENA_NEW(arena, struct question, most);
    struct address *addresses = ARENA_NEW(arena, struct address, most);
    struct top_server **askees = ARENA_NEW(arena, struct top_server *, most);
    top->servers = ARENA_NEW(arena, struct top_server, most);
    VEC_EACH (each, &session->view.servers) {
        if ((*each)->replaced || (!(*each)->live && (*each)->mode == VIEW_DECOMMISSIONED)) continue;
        struct top_server *server = &top->servers[top->server_count++];
        *server = (struct top_server){(*each)->address, .trouble = (*each)->live ? NULL : "down"};
        if (server->trouble) continue;
        TRY(address_parse(slice_of_text(server->address), 0, &addresses[asked]));
        questions[asked] =
            (struct question){&addresses[asked], &RPC_ACTIVITY, request, .timeout_ms = PATIENCE_MS};
        askees[asked++] = server;
    }
    ask_all(&session->remote, questions, asked, arena);

    const Puku__ActivityReply **replies = ARENA_NEW(arena, const Puku__ActivityReply *, asked);
    struct error *first = NULL;
    for (size_t i = 0; i < asked; i++) {
        take_answer(askees[i], &questions[i], arena, &first);
        if (askees[i]->reply) replies[answered++] = askees[i]->reply;
    }
    activity_merge(request, replies, answered, arena, &top->all);
    if (answered == 0) return first;
    error_free(first);
    return NULL;
}

/* A client's sum lacks the servers at which it was not listed, so more are asked for than shown. */
static struct error *look(struct session *session, struct arena *arena, struct top *top) {
    *top = (struct top){session->parts, .all = PUKU__ACTIVITY_REPLY__INIT};
    Puku__ActivityRequest request = PUKU__ACTIVITY_REQUEST__INIT;
    PB_SET(&request, hottest, (uint32_t)MIN(4 * session->limit, ACTIVITY_MAX_LISTED));
    PB_SET(&request, scans, (uint32_t)session->limit);
    PB_SET(&request, tables, top_shows(top, TOP_TABLES));
    PB_SET(&request, periods_after_ms, 0);
    struct error *err = ask_servers(session, &request, arena, top);
    keep_hottest(session, &top->all);
    return err;
}

static struct error *print_once(struct session *session, struct output_options options) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct buffer text CLEANUP(buffer_release) = {0};
    struct top top;
    TRY(look(session, &arena, &top));
    for (const struct top_server *each = top.servers; each < top.servers + top.server_count; each++)
        if (each->trouble) print_note("%s is left out: %s", each->address, each->trouble);
    if (options.format != OUTPUT_TABLE) return top_print_records(&top, options);
    top_put_screen(&top, &text);
    return output_write(STDOUT_FILENO, buffer_slice(&text));
}

/* Live */

/* Draws over the last, and cuts lines at the terminal's edge. No mode of the terminal outlasts a
 * frame, so Ctrl-C needs no handler. */
static struct error *draw(const struct top *top) {
    struct buffer text CLEANUP(buffer_release) = {0}, frame CLEANUP(buffer_release) = {0};
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    top_put_screen(top, &text);
    put_text(&frame, "\x1b[H\x1b[?7l");
    struct slice rest = buffer_slice(&text);
    for (size_t row = 1; rest.size && row != size.ws_row; row++) {
        put_text(&frame, "\x1b[K");
        put_bytes(&frame, slice_take_until(&rest, '\n'));
        put_u8(&frame, '\n');
    }
    put_text(&frame, "\x1b[?7h\x1b[J");
    return output_write(STDOUT_FILENO, buffer_slice(&frame));
}

static void ask_briefly(const void *arg, struct question *questions, size_t count,
                        struct arena *arena) {
    for (size_t i = 0; i < count; i++) questions[i].timeout_ms = PATIENCE_MS;
    ask_all(arg, questions, count, arena);
}

/* Trouble is what one watches for, so it is shown, and only a refusal ends the command. */
static struct error *follow(struct session *session) {
    struct asker asker = remote_asker(&session->remote);
    asker.ask = ask_briefly;
    for (;;) {
        struct arena arena CLEANUP(arena_release) = {0};
        struct view fresh = {0};
        struct error *err = lookup_servers(asker, &fresh);
        const char *trouble = err ? arena_text(&arena, slice_of_text(err->text)) : NULL;
        view_release(err ? &fresh : &session->view);
        if (!err) session->view = fresh;
        error_free(err);

        struct top top;
        err = look(session, &arena, &top);
        if (error_is(err, ERR_DENIED) || error_is(err, ERR_UNAUTHENTICATED)) return err;
        error_free(err);
        top.trouble = trouble;
        TRY(draw(&top));
        sleep_ms(session->interval_ms);
    }
}

static struct error *run(struct args *args) {
    struct session session CLEANUP(session_release) = {.limit = DEFAULT_LIMIT,
                                                       .interval_ms = DEFAULT_INTERVAL_MS};
    struct output_options options;
    TRY(args_output(args, &options));
    TRY(args_choices(args, &show_flag, &session.parts));
    TRY(args_choice(args, &sort_flag, &session.order));
    TRY(args_number(args, &limit_flag, ACTIVITY_MAX_LISTED, &session.limit));
    TRY(args_duration(args, &interval_flag, &session.interval_ms));
    session.parts = session.parts ?: UINT64_MAX;
    TRY(remote_connect(&session.remote, args));
    TRY(lookup_servers(remote_asker(&session.remote), &session.view));
    if (options.format == OUTPUT_TABLE && isatty(STDOUT_FILENO) && !args_text(args, &once_flag))
        return follow(&session);
    return print_once(&session, options);
}

const struct command cluster_top_command = {
    .name = "cluster top",
    .summary = "Show the hottest tables, tablets and clients, and running and slow scans",
    .details =
        "On a terminal it goes on until Ctrl-C; elsewhere, or as csv or jsonl, it looks once.\n"
        "Rates are per second, over about the last five. A scan is slow if it was open for a\n"
        "second; it was busy for as long as a server was working on it or had it queued.",
    .examples = "puku cluster top\npuku cluster top --show clients --sort calls --limit 20\n"
                "puku cluster top --show scans --format jsonl",
    .flags = FLAGS(&show_flag, &sort_flag, &limit_flag, &interval_flag, &once_flag, &format_flag,
                   CLIENT_FLAGS),
    .run = run,
};
