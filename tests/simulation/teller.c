/* teller.c: one client's work in the bank. A deal takes these steps, of which an ordinary write has
 * only the fourth, and any may be its last:
 *
 *     begin -> read both tables at its start -> overwrite -> write, in rounds -> commit or abort */
#include <inttypes.h>

#include "base/log.h"
#include "base/timestamp.h"
#include "client/core/transaction.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/bank.h"

enum { CLOCK_SLACK_US = 1000000, MAX_DEALS = 400 };

enum step { OPEN, CHOOSE, AUDIT, BEGIN, READ, OVERWRITE, WRITE, COMMIT, ABORT, END };

struct teller {
    struct link link;
    struct bank *bank;
    struct node *node;
    struct env *env; /* Of the process that it works in. */
    struct client_table *tables[BANK_TABLES];
    enum step step;
    size_t table; /* That the step is at. */
    struct timer timer;
    uint64_t pause_ms;

    struct deal *deal;
    enum deal_aim aim;
    bool began_in_calm;
    struct client_transaction *transaction;
    row_list seen[BANK_TABLES];
    struct key_range span;
    struct overwrite_scope scope;
    size_t posted, sessions;
    uint64_t refused;
    bool has_failed_rows;
};

static void take_step(void *arg);

static struct run *run_of(const struct teller *self) {
    return self->bank->run;
}

static bool one_in(const struct teller *self, uint64_t chances) {
    return random_one_in(run_of(self)->random, chances);
}

static void go_to(struct teller *self, enum step step) {
    if (step != self->step) self->table = 0;
    self->step = step;
    bool pauses = step == CHOOSE || one_in(self, 8);
    uint64_t pause_ms = pauses ? random_below(run_of(self)->random, self->pause_ms) : 0;
    env_timer_start(self->env, &self->timer, pause_ms, take_step, self);
}

static void go_to_next_table(struct teller *self, enum step after_last) {
    go_to(self, ++self->table < BANK_TABLES ? self->step : after_last);
}

/* Any fault may have let the transaction expire. */
static void tolerate(const struct teller *self, struct error *err, const char *doing) {
    if (self->transaction && err->code == ERR_CANCELLED)
        log_failure(LOG_DEBUG, err, "%s deal %zu", doing, self->deal->number);
    else
        trial_tolerate(self->bank->trial, err, doing);
}

/* Beginning */

static void on_opened(void *arg, struct error *err) {
    struct teller *self = arg;
    if (err) {
        tolerate(self, err, "opening the bank beside");
        go_to(self, OPEN);
    } else {
        go_to_next_table(self, self->bank->step == BANK_CLOSED ? AUDIT : CHOOSE);
    }
}

static void leave(struct teller *self) {
    for (size_t i = 0; i < BANK_TABLES; i++) {
        client_table_close(self->tables[i]);
        VEC_RELEASE(&self->seen[i]);
    }
    list_remove(&self->bank->tellers, &self->link);
    free(self);
}

static void on_audited(void *arg, struct error *err) {
    if (err)
        go_to(arg, AUDIT);
    else
        go_to_next_table(arg, CHOOSE);
    error_free(err);
}

static void on_inspected(void *arg, struct error *err) {
    error_free(err);
    go_to(arg, CHOOSE);
}

static void choose(struct teller *self) {
    static const enum deal_aim aims[] = {AIM_TRANSFER, AIM_TRANSFER, AIM_TRANSFER, AIM_TRANSFER,
                                         AIM_SCRIBBLE, AIM_SCRIBBLE, AIM_REPLACE,  AIM_REWRITE,
                                         AIM_NOTE,     AIM_NOTE,     AIM_NOTE};
    struct bank *bank = self->bank;
    struct run *run = bank->run;
    bool rests =
        run->is_fair && bank->trial->resting_shards && bank->has_accounts; /* To go cold. */
    if (!run->calm && (rests || one_in(self, 3) || bank->books.deals.count >= MAX_DEALS)) {
        size_t table = random_below(run->random, BANK_TABLES);
        inspector_start(bank, table, self->tables[table], 0, NULL, on_inspected, self);
        return;
    }
    self->began_in_calm = run->calm;
    self->aim = run->calm ? AIM_TRANSFER : aims[random_below(run->random, COUNT_OF(aims))];
    bool is_blind = self->aim >= AIM_SCRIBBLE && !one_in(self, 3);
    self->deal = books_begin_deal(&bank->books, self->aim == AIM_NOTE ? DEAL_PLAIN
                                                : is_blind            ? DEAL_BLIND
                                                                      : DEAL_SNAPSHOT);
    self->deal->may_commit = self->aim == AIM_NOTE;
    self->posted = self->refused = 0;
    self->has_failed_rows = false;
    if (self->aim >= AIM_SCRIBBLE) deal_draw(bank, self->deal, self->aim, self->seen);
    go_to(self, self->aim == AIM_NOTE ? WRITE : BEGIN);
}

static void on_begun(void *arg, struct error *err) {
    struct teller *self = arg;
    struct deal *deal = self->deal;
    if (err) {
        tolerate(self, err, "beginning a transaction beside");
        go_to(self, END);
        return;
    }
    struct client_transaction_status status = client_transaction_status(self->transaction);
    if (bank_find_deal(self->bank, (uint64_t)status.id))
        run_fail(run_of(self), "two transactions have the id %" PRId64, status.id);
    deal->transaction = (uint64_t)status.id;
    deal->start = status.start;
    log_debug("deal %zu, of kind %d and aim %d, is transaction %" PRId64 " from %" PRIu64,
              deal->number, deal->kind, self->aim, status.id, status.start);
    go_to(self, self->aim >= AIM_SCRIBBLE ? OVERWRITE : READ);
}

static void begin(struct teller *self) {
    struct run *run = run_of(self);
    struct client_transaction_options options = {
        .is_blind = self->deal->kind == DEAL_BLIND,
        .timeout_ms = (uint32_t)run_draw_scale(run, run->silence_ms, 4 * run->silence_ms)};
    client_transaction_begin(self->node->client, &options, &self->transaction, on_begun, self);
}

/* Reading */

static void check_total(const struct teller *self) {
    const struct bank *bank = self->bank;
    int64_t total = 0, accounts = 0;
    for (size_t table = 0; table < BANK_TABLES; table++) {
        VEC_EACH (row, &self->seen[table]) {
            if (row->cells[COLUMN_SHARD] >= ACCOUNT_SHARDS) continue;
            accounts++;
            total += row->cells[COLUMN_SERIAL];
        }
    }
    if (accounts && (total != bank->books.total || total != accounts * OPENING_BALANCE))
        run_fail(bank->run, "the snapshot at %" PRIu64 " has a total of %" PRId64,
                 self->deal->start, total);
    bank->run->coverage->totals_checked += accounts > 0;
}

static void on_read(void *arg, struct error *err) {
    struct teller *self = arg;
    if (err) {
        error_free(err);
        go_to(self, ABORT);
        return;
    }
    if (self->table == BANK_TABLES - 1) {
        check_total(self);
        deal_draw(self->bank, self->deal, self->aim, self->seen);
    }
    go_to_next_table(self, OVERWRITE);
}

/* Writing */

static void on_overwritten(void *arg, struct error *err) {
    struct teller *self = arg;
    if (err) {
        tolerate(self, err, "overwriting beside");
        go_to(self, ABORT);
    } else {
        go_to_next_table(self, WRITE);
    }
}

/* All of the table, or the range of the shards without accounts, named or not. */
static void overwrite(struct teller *self) {
    static const uint8_t first_free_shard[] = {0x80, 0, 0, ACCOUNT_SHARDS}; /* As a key. */
    while (self->table < BANK_TABLES && !self->deal->overwritten[self->table]) self->table++;
    if (self->table == BANK_TABLES) {
        go_to(self, WRITE);
        return;
    }
    self->scope = (struct overwrite_scope){0};
    self->span = (struct key_range){.lower = slice_of(first_free_shard, sizeof first_free_shard)};
    if (self->aim == AIM_REPLACE && self->deal->postings.count && one_in(self, 2))
        self->scope.written_ranges = true;
    else if (self->aim == AIM_REPLACE)
        self->scope = (struct overwrite_scope){&self->span, 1, false};
    client_transaction_overwrite(self->transaction, self->tables[self->table], &self->scope,
                                 on_overwritten, self);
}

/* A client that has waited in vain for the tablets takes the decision for its answer. Their clocks
 * may then still be below the commit. */
static bool may_be_finishing(const struct teller *self) {
    const struct catalog *catalog = audit_catalog(run_of(self));
    if (!self->transaction || !catalog) return self->transaction;
    const struct transaction_record *record =
        docket_find(&catalog->docket, (int64_t)self->deal->transaction);
    return !record || record->state != DOCKET_COMMITTED;
}

static void acknowledge(struct teller *self, uint64_t timestamp) {
    struct deal *deal = self->deal;
    uint64_t moment = books_next_moment(&self->bank->books);
    bank_note_effect(self->bank, deal, timestamp);
    deal->shown = deal->shown ?: moment;
    if (!may_be_finishing(self)) deal->acknowledged = moment;
    if (run_of(self)->blackout_on_next_ack) cluster_black_out(run_of(self));
}

static void on_outcome(void *arg, const struct write_outcome *outcome) {
    struct teller *self = arg;
    struct change *change = &self->deal->postings.items[outcome->tag].change;
    bool may_be_refused =
        change->op == OP_INSERT || change->op == OP_UPDATE || change->op == OP_DELETE;
    if (!outcome->error) {
        if (!self->transaction) acknowledge(self, outcome->timestamp);
    } else if (may_be_refused &&
               outcome->error->code == (change->op == OP_INSERT ? ERR_EXISTS : ERR_NOT_FOUND)) {
        /* No account is ever missing, and an overwrite starts from nothing. */
        if (self->aim < AIM_SCRIBBLE)
            run_fail(run_of(self), "deal %zu has a row error", self->deal->number);
        change->refused = true;
        self->refused++;
        run_of(self)->coverage->row_errors_in_transactions++;
    } else {
        self->has_failed_rows = true;
        tolerate(self, error_copy(outcome->error), "writing to the bank beside");
    }
}

static enum step draw_ending(const struct teller *self) {
    if (!self->transaction) return END;
    if (run_of(self)->calm || !one_in(self, 6)) return COMMIT;
    if (one_in(self, 2)) return ABORT;
    run_of(self)->coverage->transactions_abandoned++;
    return END;
}

static void on_written(void *arg, struct error *err) {
    struct teller *self = arg;
    CHECK(!err);
    if (--self->sessions > 0) return;
    bool has_more = self->posted < self->deal->postings.count && !self->has_failed_rows;
    go_to(self, has_more ? WRITE : draw_ending(self));
}

static void write_some(struct teller *self) {
    const struct deal *deal = self->deal;
    struct session *sessions[BANK_TABLES];
    for (size_t i = 0; i < BANK_TABLES; i++)
        sessions[i] =
            self->transaction
                ? client_transaction_session(self->transaction, self->tables[i], on_outcome, self)
                : session_open(self->tables[i], on_outcome, self);
    size_t end = deal->postings.count;
    if (self->posted < end && one_in(self, 3))
        end = self->posted + 1 + random_below(run_of(self)->random, end - self->posted);
    struct arena arena CLEANUP(arena_release) = {0};
    for (; self->posted < end; self->posted++) {
        const struct posting *posting = &deal->postings.items[self->posted];
        struct cell cells[MAX_COLUMNS] = {0};
        rows_to_cells(&posting->change.row, &arena, cells);
        if (session_add(sessions[posting->table], posting->change.op, cells, self->posted) !=
            SESSION_ADDED)
            run_fail(run_of(self), "a session of the bank refused a row");
    }
    self->sessions = BANK_TABLES;
    for (size_t i = 0; i < BANK_TABLES; i++) session_close(sessions[i], on_written, self);
}

/* Ending */

/* A tablet whose history no longer reaches the start takes any change for a conflict. */
static bool may_have_outlived_history(const struct teller *self) {
    const struct trial *trial = self->bank->trial;
    return trial->run->clocks_jumped || trial->run->bits_flipped ||
           env_wall_us(trial->owner->env) + CLOCK_SLACK_US >
               timestamp_to_us(self->deal->start) + trial->history_s * 1000000;
}

static void count_commit(struct teller *self) {
    struct bank *bank = self->bank;
    struct coverage *coverage = bank->run->coverage;
    bank->has_accounts |= self->aim < AIM_SCRIBBLE;
    bank->has_recovered |= self->began_in_calm;
    coverage->transfers_committed += self->aim == AIM_TRANSFER;
    coverage->tables_overwritten += self->deal->overwritten[0] & 1;
    coverage->ranges_overwritten += self->aim == AIM_REPLACE;
    coverage->blind_commits += self->deal->kind == DEAL_BLIND;
}

static void on_committed(void *arg, struct error *err) {
    struct teller *self = arg;
    struct deal *deal = self->deal;
    struct client_transaction_status status = client_transaction_status(self->transaction);
    if (!err) {
        acknowledge(self, status.commit);
        count_commit(self);
    }
    deal->is_aborted = status.outcome == OUTCOME_ABORTED;
    if (err && deal->is_aborted && strstr(err->text, "have changed since its start")) {
        if (deal->kind == DEAL_BLIND) run_fail(run_of(self), "a blind transaction has a conflict");
        deal->met_change = !may_have_outlived_history(self);
        run_of(self)->coverage->conflicts++;
    }
    run_of(self)->coverage->commits_in_doubt += status.outcome == OUTCOME_IN_DOUBT;
    if (err) tolerate(self, err, "committing beside");
    go_to(self, status.outcome == OUTCOME_IN_DOUBT ? COMMIT : END);
}

static void on_aborted(void *arg, struct error *err) {
    struct teller *self = arg;
    run_of(self)->coverage->transactions_aborted += !err;
    if (err) tolerate(self, err, "aborting beside");
    go_to(self, END);
}

static void take_step(void *arg) {
    struct teller *self = arg;
    struct bank *bank = self->bank;
    size_t table = self->table;
    switch (self->step) {
    case OPEN:
        client_table_open(self->node->client, bank->branches[table].name, &self->tables[table],
                          on_opened, self);
        break;
    case CHOOSE: (bank->has_recovered ? leave : choose)(self); break;
    case AUDIT:
        inspector_start(bank, table, self->tables[table], 0, &self->seen[table], on_audited, self);
        break;
    case BEGIN: begin(self); break;
    case READ:
        inspector_start(bank, table, self->tables[table], self->deal->start, &self->seen[table],
                        on_read, self);
        break;
    case OVERWRITE: overwrite(self); break;
    case WRITE: write_some(self); break;
    case COMMIT:
        self->deal->may_commit = !self->has_failed_rows; /* The client must see to that. */
        client_transaction_commit(self->transaction, self->refused, on_committed, self);
        break;
    case ABORT: client_transaction_abort(self->transaction, on_aborted, self); break;
    case END:
        if (self->transaction) client_transaction_close(self->transaction);
        self->transaction = NULL;
        self->deal = NULL;
        go_to(self, CHOOSE);
        break;
    }
}

void teller_start(struct bank *bank, struct node *node) {
    struct teller *self = NEW(struct teller, .bank = bank, .node = node, .env = node->env);
    self->pause_ms =
        run_draw_scale(bank->run, bank->run->silence_ms / 64, bank->run->silence_ms / 4);
    list_push(&bank->tellers, &self->link);
    env_post(node->env, take_step, self);
    sim_keep(node->env, self);
}

void teller_abandon(struct bank *bank, const struct node *node) {
    LIST_EACH (teller, &bank->tellers, struct teller, link)
        if (teller->node == node) list_remove(&bank->tellers, &teller->link);
}

struct node *teller_node_of(const struct bank *bank, const struct deal *deal) {
    LIST_EACH (teller, &bank->tellers, struct teller, link)
        if (teller->deal == deal && teller->env == teller->node->env) return teller->node;
    return NULL;
}
