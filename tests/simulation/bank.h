/* bank.h: two tables that every client changes in transactions, while kills are aimed at the steps
 * of their commits. Feeds and the lake are followed, and all goes into the books (books.h). A run
 * without a bank has NULL, which is let through. */
#pragma once

#include "storage/tablet.h"
#include "tests/outsider/outsider.h"
#include "tests/simulation/books.h"
#include "tests/simulation/follower.h"

enum { BANK_EVERY = 5 /* Seeds. */, OPENING_BALANCE = 100 };

enum bank_step {
    BANK_CREATE,
    BANK_OPEN,
    BANK_WORK,    /* Until a transfer that began in the calm has committed. */
    BANK_SETTLE,  /* Until the tellers have gone, and no stage is left. */
    BANK_PUBLISH, /* Until the feeds and the lake have every change. */
    BANK_CLOSED,
};

struct branch {
    struct bank *bank;
    char name[8];
    struct client_setting settings[5];
    struct client_table_definition definition;
    struct client_table *table;
    struct id id; /* Zero until it has been opened. */

    struct follower follower;
    bool is_followed;
    uint64_t stated;   /* The feed's snapshots below this are in the books. */
    uint64_t exported; /* The timestamp of the lake's newest commit. */
};

struct bank {
    struct run *run;
    struct trial *trial; /* Lends its owner and its history. */
    enum bank_step step;
    struct books books;
    struct branch branches[BANK_TABLES];
    uint64_t changed[BANK_TABLES]; /* From BANK_PUBLISH on: when each last did. */

    int64_t accounts, keys; /* In each shard of either kind. */
    bool has_accounts, has_recovered;
    struct list tellers;
    size_t lives[STEADY_CLIENTS + 1]; /* Of the clients when they got their tellers, plus 1. */

    bool busy;
    size_t next_branch, alters;
    uint64_t due_ms;
    struct row_writer split;
    struct arena arena;

    /* snipers.c */
    size_t aim;
    uint64_t aim_from_ms;
    bool has_shot_client;
};

static inline bool seed_has_bank(uint64_t seed) {
    return seed % BANK_EVERY == 1;
}

void bank_start(struct run *run, struct trial *trial);
void bank_tick(struct bank *bank);
void bank_audit(struct bank *bank); /* Once it is closed: a last teller reads both tables. */
bool bank_is_idle(const struct bank *bank);
/* No transaction is unfinished, and none has left a stage or a file. */
MUST_USE struct error *bank_check_rest(struct bank *bank);
void bank_release(
    struct bank *bank); /* Checks the books. It is idle, or its clients have crashed. */

struct deal *bank_find_deal(const struct bank *bank, uint64_t transaction); /* Or NULL. */
bool bank_involves(struct bank *bank, const struct deal *deal, const struct tablet *tablet);
/* No client may ever learn when a deal took effect, so that is taken from the tablets. */
void bank_note_write(struct bank *bank, const struct tablet *tablet,
                     const struct write_request *request, const struct write_result *result);
void bank_note_effect(struct bank *bank, struct deal *deal, uint64_t timestamp);
/* False if the table is not the bank's. */
bool bank_note_commit(struct bank *bank, struct id table, const struct sighting *commit,
                      uint64_t timestamp);

/* teller.c: makes deals and reads, one at a time, and is in bank->tellers meanwhile. */
void teller_start(struct bank *bank, struct node *node);
void teller_abandon(struct bank *bank, const struct node *node); /* Its client has crashed. */
struct node *teller_node_of(const struct bank *bank, const struct deal *deal); /* Or NULL. */

/* deals.c: what a deal writes. */

enum deal_aim { AIM_TRANSFER, AIM_REWRITE, AIM_SCRIBBLE, AIM_REPLACE, AIM_NOTE };

/* The first two need the rows of both tables at the deal's start. */
void deal_draw(struct bank *bank, struct deal *deal, enum deal_aim aim,
               const row_list seen[BANK_TABLES]);

/* inspector.c: reads a table in some way, and enters that in the books. With a snapshot, or into
 * rows, which may be NULL, it reads all of it. done gets only an error that faults explain. */
void inspector_start(struct bank *bank, size_t branch, struct client_table *table,
                     uint64_t snapshot, row_list *rows, done_fn *done, void *arg);

/* snipers.c */
void snipers_see_call(const struct rpc_method *method, const void *request); /* Once it is sent. */
void snipers_tick(struct bank *bank);
