/* worker.c: one client's work on one table: random writes, several in flight, and one scan or
 * lookup at a time beside them. */
#include <inttypes.h>

#include "base/log.h"
#include "client/core/admin.h"
#include "tests/simulation/trial.h"

enum { MAX_WRITES_IN_FLIGHT = 6 };

struct worker {
    struct link link;
    struct trial *trial;
    struct node *node;
    size_t life; /* Its client's. */
    struct client_table *table;
    struct session *session;
    struct timer timer;
    uint64_t pause_ms; /* Between two operations, at most. */
    size_t writes_in_flight;
    bool scanning, compacting;
};

static int64_t draw_nullable(struct random *random, int64_t serial) {
    switch (random_below(random, 6)) {
    case 0:
    case 1: return VALUE_UNSET;
    case 2: return VALUE_NULL;
    case 3: return (int64_t)random_below(random, 3); /* So that some writes change nothing. */
    default: return serial;
    }
}

static struct change draw_change(struct random *random, const struct history *history,
                                 int64_t shard) {
    static const enum op_type ops[] = {OP_INSERT, OP_UPSERT, OP_UPSERT, OP_UPDATE, OP_DELETE};
    struct change change = {.op = ops[random_below(random, COUNT_OF(ops))]};
    int64_t *cells = change.row.cells, serial = (int64_t)history->writes.count;
    cells[COLUMN_SHARD] = shard;
    cells[COLUMN_KEY] = (int64_t)random_below(random, (uint64_t)history->hot_keys);
    cells[COLUMN_COUNT] = cells[COLUMN_SERIAL] = cells[COLUMN_TEXT] = VALUE_UNSET;
    /* An order rises slowly, so that writes keep winning and losing. */
    int64_t least_count = history->is_ordered ? serial / 16 : 0;
    if (change.op == OP_DELETE && history->is_ordered && !random_one_in(random, 4))
        cells[COLUMN_COUNT] = least_count + (int64_t)random_below(random, 10);
    if (change.op == OP_DELETE) return change;
    cells[COLUMN_SERIAL] = draw_nullable(random, serial);
    cells[COLUMN_TEXT] = draw_nullable(random, serial);
    bool needs_one = change.op == OP_UPDATE && cells[COLUMN_SERIAL] == VALUE_UNSET;
    if (needs_one || random_one_in(random, 2))
        cells[COLUMN_COUNT] = least_count + (int64_t)random_below(random, 10);
    return change;
}

/* As the rows of a load are, which travel as a sheet. */
static void make_alike(struct change *changes, size_t count) {
    enum op_type op = changes->op == OP_INSERT ? OP_INSERT : OP_UPSERT;
    for (struct change *change = changes; change < changes + count; change++) {
        int64_t *cells = change->row.cells;
        change->op = op;
        if (cells[COLUMN_COUNT] == VALUE_UNSET) cells[COLUMN_COUNT] = DEFAULT_COUNT;
        if (cells[COLUMN_SERIAL] == VALUE_UNSET) cells[COLUMN_SERIAL] = VALUE_NULL;
        if (cells[COLUMN_TEXT] == VALUE_UNSET) cells[COLUMN_TEXT] = VALUE_NULL;
    }
}

/* Once the faults have stopped, one that has yet to show that it serves. */
static int64_t draw_shard(struct trial *trial) {
    size_t first = random_below(trial->run->random, SHARDS), skipped = 0;
    while (trial->run->calm && skipped < SHARDS &&
           trial->written_at[(first + skipped) % SHARDS] > trial->calm_moment)
        skipped++;
    return (int64_t)((first + skipped) % SHARDS);
}

static void start_write(struct worker *worker) {
    struct trial *trial = worker->trial;
    struct run *run = trial->run;
    struct change changes[MAX_CHANGES];
    size_t count = run_draw_scale(run, 1, random_one_in(run->random, 16) ? MAX_CHANGES - 1 : 16);
    int64_t shard = draw_shard(trial);
    if (trial->resting_shards >> shard & 1) return;
    for (size_t i = 0; i < count; i++)
        changes[i] = draw_change(run->random, &trial->history, shard);
    if (count >= 8 && count % 2 == 0) make_alike(changes, count);
    if (count == 1 && changes->op != OP_DELETE && random_one_in(run->random, 20))
        changes->row.cells[COLUMN_TEXT] = LONG_TEXT + (int64_t)trial->history.writes.count;
    const struct write *write = history_begin_write(&trial->history, worker->life, changes, count);
    log_debug("%s write %zu begins, on shard %" PRId64, trial->name, write->number, shard);

    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < write->change_count; i++) {
        struct cell cells[MAX_COLUMNS] = {0};
        rows_to_cells(&write->changes[i].row, &arena, cells);
        if (session_add(worker->session, write->changes[i].op, cells,
                        write->number * MAX_CHANGES + i) != SESSION_ADDED)
            run_fail(run, "the session of %s refused a row", trial->name);
    }
    worker->writes_in_flight++;
}

static void end_write(struct trial *trial, struct write *write,
                      const struct write_outcome *outcome) {
    struct run *run = trial->run;
    enum write_fate fate = outcome->unknown ? WRITE_UNKNOWN : WRITE_FAILED;
    if (outcome->timestamp) fate = WRITE_ACKNOWLEDGED;
    history_end_write(&trial->history, write, fate, outcome->timestamp);
    log_debug("%s write %zu ends at timestamp %" PRIu64, trial->name, write->number,
              outcome->timestamp);
    if (fate != WRITE_ACKNOWLEDGED) {
        if (!outcome->error) run_fail(run, "a write succeeded without a timestamp");
        trial_tolerate(trial, error_copy(outcome->error), "writing to");
        return;
    }
    run->coverage->writes_acknowledged++;
    trial->written_at[write->changes->row.cells[COLUMN_SHARD]] = write->span.began;
    if (run->blackout_on_next_ack) cluster_black_out(run);
}

static void on_outcome(void *arg, const struct write_outcome *outcome) {
    struct worker *worker = arg;
    struct trial *trial = worker->trial;
    struct write *write = trial->history.writes.items[outcome->tag / MAX_CHANGES];
    struct change *change = &write->changes[outcome->tag % MAX_CHANGES];
    if (write->fate != WRITE_PENDING) run_fail(trial->run, "a row had two outcomes");
    if (outcome->timestamp && outcome->error) {
        if (outcome->error->code != (change->op == OP_INSERT ? ERR_EXISTS : ERR_NOT_FOUND))
            run_fail(trial->run, "a row had the wrong error: %s", outcome->error->text);
        change->refused = true;
        trial->run->coverage->row_errors++;
    }
    if (change != &write->changes[write->change_count - 1]) return;
    worker->writes_in_flight--;
    end_write(trial, write, outcome);
}

static void on_scanned(void *arg, struct error *err) {
    error_free(err);
    ((struct worker *)arg)->scanning = false;
}

/* It needs every replica, so any fault may defeat it. */
static void on_compacted(void *arg, struct error *err) {
    struct worker *worker = arg;
    worker->trial->run->coverage->forced_compactions += !err;
    log_failure(LOG_DEBUG, err, "compacting %s", worker->trial->name);
    worker->compacting = false;
}

static void on_closed(void *arg, struct error *err) {
    struct worker *worker = arg;
    if (err || worker->writes_in_flight) run_fail(worker->trial->run, "a session closed early");
    client_table_close(worker->table);
    list_remove(&worker->trial->workers, &worker->link);
    free(worker);
}

static void work(void *arg) {
    struct worker *worker = arg;
    struct trial *trial = worker->trial;
    struct random *random = trial->run->random;
    if (trial->step != TRIAL_WORK) {
        if (!worker->scanning && !worker->compacting) {
            session_close(worker->session, on_closed, worker);
            return;
        }
    } else if (!worker->compacting && random_one_in(random, 200)) {
        worker->compacting = true;
        client_table_compact(worker->table, on_compacted, worker);
    } else if (!random_one_in(random, 4)) {
        if (worker->writes_in_flight < MAX_WRITES_IN_FLIGHT) start_write(worker);
    } else if (!worker->scanning && random_one_in(random, 5)) {
        worker->scanning = true;
        lookup_start(trial, worker->table, on_scanned, worker);
    } else if (!worker->scanning) {
        enum table_scan_mode mode;
        struct scan scan = reader_draw_scan(trial, &mode);
        worker->scanning = true;
        reader_start(trial, worker->table, &scan, mode, on_scanned, worker);
    }
    /* Bursts make operations overlap without making the run long. */
    uint64_t pause_ms = random_below(random, random_one_in(random, 3) ? worker->pause_ms : 3);
    env_timer_start(worker->node->env, &worker->timer, pause_ms, work, worker);
}

static void open_table(void *arg);

static void on_opened(void *arg, struct error *err) {
    struct worker *worker = arg;
    if (err) {
        trial_tolerate(worker->trial, err, "opening");
        open_table(worker);
        return;
    }
    worker->session = session_open(worker->table, on_outcome, worker);
    session_set_linger_ms(worker->session, (uint32_t)random_below(worker->trial->run->random, 6));
    work(worker);
}

static void open_table(void *arg) {
    struct worker *worker = arg;
    client_table_open(worker->node->client, worker->trial->name, &worker->table, on_opened, worker);
}

void worker_start(struct trial *trial, struct node *node) {
    struct worker *worker = NEW(struct worker, .trial = trial, .node = node, .life = node->life,
                                .pause_ms = run_draw_scale(trial->run, trial->run->silence_ms / 2,
                                                           3 * trial->run->silence_ms));
    if (trial->run->bank) worker->pause_ms *= 3; /* The tellers need the time more. */
    list_push(&trial->workers, &worker->link);
    env_post(node->env, open_table, worker);
    sim_keep(node->env, worker);
}

void worker_abandon(struct trial *trial, const struct node *node) {
    LIST_EACH (worker, &trial->workers, struct worker, link) {
        if (worker->node != node) continue;
        list_remove(&trial->workers, &worker->link);
        VEC_EACH (write, &trial->history.writes)
            if ((*write)->client == worker->life && (*write)->fate == WRITE_PENDING)
                history_end_write(&trial->history, *write, WRITE_UNKNOWN, 0);
    }
}
