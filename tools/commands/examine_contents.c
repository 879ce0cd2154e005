/* Comparing replicas. A few tablets are summed at a time, each in these steps:
 *
 * 1. The leader opens a scanner at a timestamp of its choosing, and reads nothing yet.
 * 2. The other replicas open theirs at that timestamp. All then sum at once, a bounded while in
 *    each call. An open scanner keeps its rows, whatever is written, altered or moved.
 * 3. Each sums the columns that it has when it opens, which may be those of a later alter. So sums
 *    count only if all replicas had the same version of the definition.
 *
 * A tablet that fails any step is looked up and tried again, so a difference is never a guess. One
 * whose calls go unanswered gets fewer tries, since each may take a whole timeout. */
#include "tools/commands/examine_contents.h"

#include "rpc/method.h"
#include "tools/commands/commands.h"

enum { WIDTH = 8, MAX_PASSES = 8, MAX_SILENCES = 2, MIN_CALL_MS = 10000 };

struct sum {
    struct view_replica *replica;
    struct address server;
    struct buffer scanner; /* Empty until it is open. */
    uint32_t sequence, version;
    bool done;
};

/* Zero is idle. */
struct audit {
    struct view_tablet *tablet;
    struct sum sums[RAFT_MAX_MEMBERS]; /* The leader's first. */
    size_t count;
    uint64_t timestamp; /* 0 until the leader has chosen it. */
    bool met_silence;
};

struct pass {
    const struct examiner *examiner;
    struct audit audits[WIDTH];
    size_t next_tablet;
    struct map slow; /* The servers that let a call time out, by id. They are not asked again. */
};

static void give_up(struct view *view, struct view_tablet *tablet, const char *why) {
    if (!tablet->unsummed) tablet->unsummed = arena_text(&view->arena, slice_of_text(why));
}

/* One without a leader, or with a single replica that works, is a finding for other reasons. */
static void start(struct pass *pass, struct view_tablet *tablet, struct audit *audit) {
    tablet->in_doubt = false;
    if (!tablet->confirmed || tablet_working_count(tablet) < 2) return;
    struct audit next = {.tablet = tablet};
    for (size_t i = 0; i < tablet->replica_count; i++) {
        struct view_replica *replica = &tablet->replicas[i];
        if (!replica_counts(replica)) continue;
        struct sum sum = {.replica = replica};
        struct error *err AUTO_FREE =
            error_copy(map_get(&pass->slow, id_slice(&replica->server->id)));
        if (!err)
            err = address_parse(slice_of_text(replica->server->address), DEFAULT_TSERVER_PORT,
                                &sum.server);
        if (err) give_up(pass->examiner->view, tablet, err->text);
        size_t place = replica->server == tablet->leader ? 0 : next.count;
        next.sums[next.count++] = next.sums[place];
        next.sums[place] = sum;
    }
    if (!tablet->unsummed) *audit = next;
}

static bool is_due(const struct audit *audit, const struct sum *sum) {
    if (sum->done) return false;
    if (audit->tablet->unsummed) return sum->scanner.size > 0; /* To be closed. */
    return audit->timestamp || sum == audit->sums;
}

static Kudu__ChecksumRequest *request_for(const struct audit *audit, const struct sum *sum,
                                          struct arena *arena) {
    Kudu__ChecksumRequest *request = pb_new(arena, &kudu__checksum_request__descriptor);
    PB_SET(request, sequence, sum->sequence);
    if (audit->tablet->unsummed) PB_SET(request, close, true);
    if (audit->tablet->unsummed || !audit->timestamp) PB_SET(request, batch_bytes, 0);
    if (sum->scanner.size) {
        request->continuation = pb_new(arena, &kudu__checksum_request__continuation__descriptor);
        request->continuation->scanner_id = pb_bytes(buffer_slice(&sum->scanner));
        request->continuation->checksum = sum->replica->checksum;
        return request;
    }
    PB_SET(request, all_columns, true);
    request->new_scan = pb_new(arena, &kudu__new_scan__descriptor);
    request->new_scan->tablet_id = pb_hex_id(audit->tablet->id, arena);
    PB_SET(request->new_scan, read_mode, KUDU__NEW_SCAN__READ_MODE__SNAPSHOT);
    if (audit->timestamp) PB_SET(request->new_scan, snapshot_timestamp, audit->timestamp);
    return request;
}

static void take_reply(struct audit *audit, struct sum *sum, const Kudu__ChecksumReply *reply) {
    if (sum->sequence++ == 0) {
        sum->version = reply->version;
        put_bytes(&sum->scanner, pb_slice(reply->scanner_id));
    }
    if (!audit->timestamp) audit->timestamp = reply->snapshot_timestamp;
    sum->replica->checksum = reply->checksum;
    sum->replica->summed_rows += (uint64_t)reply->rows;
    sum->done = !reply->more;
}

static void take_error(struct pass *pass, struct audit *audit, struct sum *sum, struct error *err) {
    give_up(pass->examiner->view, audit->tablet, err->text);
    sum->done = true;
    if (err->code == ERR_TIMEOUT || err->code == ERR_NETWORK) {
        audit->tablet->silences += !audit->met_silence;
        audit->met_silence = true;
        err = map_put(&pass->slow, id_slice(&sum->replica->server->id), err);
    }
    error_free(err);
}

static void finish_if_done(struct view *view, struct audit *audit) {
    struct view_tablet *tablet = audit->tablet;
    struct sum *end = audit->sums + audit->count;
    for (struct sum *sum = audit->sums; sum < end; sum++)
        if (sum->sequence && sum->version != audit->sums[0].version)
            give_up(view, tablet, "its table was altered each time");
    for (struct sum *sum = audit->sums; sum < end; sum++)
        if (is_due(audit, sum)) return;
    for (struct sum *sum = audit->sums; sum < end; sum++) {
        sum->replica->summed = !tablet->unsummed;
        buffer_release(&sum->scanner);
    }
    *audit = (struct audit){0};
}

/* Makes one call to each replica that is due. False if there was none. */
static bool step(struct pass *pass) {
    struct view *view = pass->examiner->view;
    struct arena arena CLEANUP(arena_release) = {0};
    struct question *questions = ARENA_NEW(&arena, struct question, WIDTH * RAFT_MAX_MEMBERS);
    struct audit *owners[WIDTH * RAFT_MAX_MEMBERS];
    size_t count = 0;
    for (struct audit *each = pass->audits; each < pass->audits + WIDTH; each++) {
        for (; !each->tablet && pass->next_tablet < view->tablets.count; pass->next_tablet++)
            if (view->tablets.items[pass->next_tablet].in_doubt &&
                !view->tablets.items[pass->next_tablet].is_dropped)
                start(pass, &view->tablets.items[pass->next_tablet], each);
        for (struct sum *sum = each->sums; each->tablet && sum < each->sums + each->count; sum++) {
            if (!is_due(each, sum)) continue;
            owners[count] = each;
            questions[count++] =
                (struct question){&sum->server, &RPC_CHECKSUM, request_for(each, sum, &arena),
                                  .timeout_ms = MAX(pass->examiner->patience_ms, MIN_CALL_MS)};
        }
    }
    pass->examiner->asker.ask(pass->examiner->asker.arg, questions, count, &arena);
    for (size_t i = 0; i < count; i++) {
        struct sum *sum = CONTAINER_OF(questions[i].server, struct sum, server);
        if (questions[i].err)
            take_error(pass, owners[i], sum, questions[i].err);
        else
            take_reply(owners[i], sum, questions[i].reply);
    }
    for (size_t i = 0; i < WIDTH; i++)
        if (pass->audits[i].tablet) finish_if_done(view, &pass->audits[i]);
    return count > 0;
}

/* Compares the tablets that are in doubt. */
static void run_pass(const struct examiner *examiner) {
    struct pass *pass AUTO_FREE = NEW(struct pass, .examiner = examiner);
    while (step(pass)) {
    }
    MAP_EACH (entry, &pass->slow) error_free(entry->value);
    VEC_EACH (server, &examiner->view->servers)
        if (map_get(&pass->slow, id_slice(&(*server)->id)))
            (*server)->contact = (struct contact){0};
    map_release(&pass->slow);
}

/* Puts in doubt those that failed and have tries left, and says so. False if there are none. */
static bool choose_retries(struct view *view) {
    size_t count = 0;
    const char *why = NULL;
    VEC_EACH (tablet, &view->tablets) {
        tablet->in_doubt = tablet->unsummed && tablet->silences < MAX_SILENCES;
        if (tablet->in_doubt && count++ == 0) why = tablet->unsummed;
    }
    if (count) print_note("comparing %zu tablet%s again: %s", count, plural(count), why);
    return count > 0;
}

struct error *examine_contents(const struct examiner *examiner) {
    struct view *view = examiner->view;
    VEC_EACH (tablet, &view->tablets) tablet->in_doubt = true;
    run_pass(examiner);
    for (size_t passes = 1; passes < MAX_PASSES && choose_retries(view); passes++) {
        TRY(examine_again(examiner));
        VEC_EACH (tablet, &view->tablets) tablet->in_doubt = !tablet_is_summed(tablet);
        run_pass(examiner);
    }
    return NULL;
}
