/* deals.c: what the bank's deals write. Each keeps the total, if it is isolated as promised. */
#include "tests/simulation/bank.h"

enum { FREE_SHARDS = SHARDS - ACCOUNT_SHARDS, ALL_SHARDS = (1 << SHARDS) - 1 };

static struct random *random_of(const struct bank *bank) {
    return bank->run->random;
}

static int64_t draw_below(const struct bank *bank, int64_t limit) {
    return (int64_t)random_below(random_of(bank), (uint64_t)limit);
}

static struct row key_at(int64_t shard, int64_t key) {
    return (struct row){{shard, key, VALUE_UNSET, VALUE_UNSET, VALUE_UNSET}};
}

static struct row draw_account(const struct bank *bank) {
    int64_t shard = draw_below(bank, ACCOUNT_SHARDS);
    return key_at(shard, draw_below(bank, bank->accounts));
}

static struct row draw_free_key(const struct bank *bank) {
    int64_t shard = ACCOUNT_SHARDS + draw_below(bank, FREE_SHARDS);
    return key_at(shard, draw_below(bank, bank->keys));
}

static void post(struct deal *deal, size_t table, enum op_type op, struct row row) {
    VEC_PUSH(&deal->postings, (struct posting){table, {row, op, false}});
}

/* Few values, so that some writes change nothing. */
static int64_t draw_value(const struct bank *bank, const struct deal *deal) {
    int64_t choices[] = {VALUE_UNSET, VALUE_NULL, 0, (int64_t)deal->number};
    return choices[draw_below(bank, COUNT_OF(choices))];
}

/* Accounts */

static void open_accounts(const struct bank *bank, struct deal *deal) {
    for (size_t table = 0; table < BANK_TABLES; table++) {
        for (int64_t i = 0; i < ACCOUNT_SHARDS * bank->accounts; i++) {
            struct row row = key_at(i / bank->accounts, i % bank->accounts);
            row.cells[COLUMN_SERIAL] = OPENING_BALANCE;
            post(deal, table, OP_UPSERT, row);
        }
    }
}

static struct row *draw_seen_account(const struct bank *bank, const row_list *seen) {
    for (;;) {
        struct row *row = &seen->items[draw_below(bank, (int64_t)seen->count)];
        if (row->cells[COLUMN_SHARD] < ACCOUNT_SHARDS) return row;
    }
}

/* Moves some of a balance between two of the rows that were seen, and gives them. */
static void move_money(const struct bank *bank, const row_list seen[BANK_TABLES],
                       const size_t tables[2], struct row *rows[2]) {
    for (size_t i = 0; i < 2; i++) rows[i] = draw_seen_account(bank, &seen[tables[i]]);
    int64_t amount = draw_below(bank, rows[0]->cells[COLUMN_SERIAL] + 1);
    rows[0]->cells[COLUMN_SERIAL] -= amount;
    rows[1]->cells[COLUMN_SERIAL] += amount;
}

static void post_balance(const struct bank *bank, struct deal *deal, size_t table, struct row row) {
    struct row balance = key_at(row.cells[COLUMN_SHARD], row.cells[COLUMN_KEY]);
    if (random_one_in(random_of(bank), 6)) {
        post(deal, table, OP_DELETE, balance);
        post(deal, table, OP_INSERT, row);
        return;
    }
    balance.cells[COLUMN_SERIAL] = row.cells[COLUMN_SERIAL];
    post(deal, table, random_one_in(random_of(bank), 2) ? OP_UPDATE : OP_UPSERT, balance);
}

static void transfer(const struct bank *bank, struct deal *deal, const row_list seen[BANK_TABLES]) {
    for (uint64_t left = run_draw_scale(bank->run, 1, 3); left > 0; left--) {
        size_t tables[2];
        struct row *rows[2];
        for (size_t i = 0; i < 2; i++) tables[i] = (size_t)draw_below(bank, BANK_TABLES);
        move_money(bank, seen, tables, rows);
        for (size_t i = 0; i < 2; i++) post_balance(bank, deal, tables[i], *rows[i]);
    }
}

/* Nearly all of a table's rows are written as they were. */
static void rewrite(const struct bank *bank, struct deal *deal, const row_list seen[BANK_TABLES]) {
    size_t table = (size_t)draw_below(bank, BANK_TABLES);
    deal->overwritten[table] = ALL_SHARDS;
    move_money(bank, seen, (size_t[]){table, table}, (struct row *[2]){0});
    VEC_EACH (row, &seen[table])
        if (row->cells[COLUMN_SHARD] < ACCOUNT_SHARDS || !random_one_in(random_of(bank), 8))
            post(deal, table, OP_INSERT, *row);
}

/* The other rows */

static void scribble_one(const struct bank *bank, struct deal *deal, size_t table) {
    static const enum op_type ops[] = {OP_UPSERT,        OP_UPSERT,        OP_UPSERT,
                                       OP_DELETE_IGNORE, OP_INSERT_IGNORE, OP_UPDATE_IGNORE,
                                       OP_INSERT,        OP_UPDATE,        OP_DELETE};
    enum op_type op = ops[draw_below(bank, deal->kind == DEAL_BLIND ? 6 : COUNT_OF(ops))];
    struct row row = draw_free_key(bank);
    if (op != OP_DELETE && op != OP_DELETE_IGNORE) {
        row.cells[COLUMN_SERIAL] = draw_value(bank, deal);
        row.cells[COLUMN_TEXT] = draw_value(bank, deal);
        if (op == OP_UPDATE || op == OP_UPDATE_IGNORE || random_one_in(random_of(bank), 2))
            row.cells[COLUMN_COUNT] = draw_below(bank, 2);
    }
    post(deal, table, op, row);
}

/* In key order and all alike, as the rows of a load are. */
static void load(const struct bank *bank, struct deal *deal, size_t table) {
    bool has_long_texts = random_one_in(random_of(bank), 16);
    for (int64_t i = draw_below(bank, bank->keys); i < FREE_SHARDS * bank->keys; i++) {
        struct row row = {{ACCOUNT_SHARDS + i / bank->keys, i % bank->keys, DEFAULT_COUNT, 0, i}};
        if (random_one_in(random_of(bank), 4)) row.cells[COLUMN_SERIAL] = (int64_t)deal->number;
        if (has_long_texts && i % 32 == 0) row.cells[COLUMN_TEXT] += LONG_TEXT;
        post(deal, table, OP_UPSERT, row);
    }
}

static void scribble(const struct bank *bank, struct deal *deal, size_t table) {
    if (random_one_in(random_of(bank), 3)) load(bank, deal, table);
    for (uint64_t left = run_draw_scale(bank->run, 1, 32) - 1; left > 0; left--)
        scribble_one(bank, deal, table);
}

/* It must not undo a transfer that commits meanwhile. */
static void recount_account(const struct bank *bank, struct deal *deal, size_t table) {
    struct row row = draw_account(bank);
    row.cells[COLUMN_COUNT] = (int64_t)deal->number;
    post(deal, table, OP_UPSERT, row);
}

static void note(const struct bank *bank, struct deal *deal, size_t table) {
    bool is_on_account = random_one_in(random_of(bank), 2);
    struct row row = is_on_account ? draw_account(bank) : draw_free_key(bank);
    row.cells[COLUMN_TEXT] = (int64_t)deal->number;
    post(deal, table, is_on_account ? OP_UPDATE_IGNORE : OP_UPSERT, row);
}

void deal_draw(struct bank *bank, struct deal *deal, enum deal_aim aim,
               const row_list seen[BANK_TABLES]) {
    size_t table = (size_t)draw_below(bank, BANK_TABLES);
    switch (aim) {
    case AIM_TRANSFER:
    case AIM_REWRITE: {
        bool has_accounts = false;
        VEC_EACH (row, &seen[0]) has_accounts |= row->cells[COLUMN_SHARD] < ACCOUNT_SHARDS;
        if (has_accounts)
            (aim == AIM_TRANSFER ? transfer : rewrite)(bank, deal, seen);
        else
            open_accounts(bank, deal);
        break;
    }
    case AIM_REPLACE:
        deal->overwritten[table] = ALL_SHARDS & ~((1U << ACCOUNT_SHARDS) - 1);
        scribble(bank, deal, table);
        break;
    case AIM_SCRIBBLE:
        scribble(bank, deal, table);
        if (random_one_in(random_of(bank), 2)) scribble(bank, deal, (table + 1) % BANK_TABLES);
        if (bank->has_accounts && random_one_in(random_of(bank), 2))
            recount_account(bank, deal, table);
        break;
    case AIM_NOTE: note(bank, deal, table); break;
    }
}
