/* books.h: all that was done to the bank's tables and all that was read from them, and the check
 * that the one explains the other. Knows nothing of the product but its kinds of write.
 *
 * The rows of the first shards are accounts, whose balance is their serial. The other shards take
 * any write. Every deal that took effect has a timestamp, so the model is a replay in that order.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "tests/simulation/history.h"

enum { BANK_TABLES = 2, BANK_KEYS = 64, ACCOUNT_SHARDS = 4, ANY_KEY = -1 };

enum deal_kind { DEAL_PLAIN, DEAL_SNAPSHOT, DEAL_BLIND };

struct posting {
    size_t table;
    struct change change;
};

/* A transaction, or an ordinary write of one row. Moments are those of books_next_moment. */
struct deal {
    size_t number; /* Its index in the books. */
    enum deal_kind kind;
    uint64_t began;
    uint64_t transaction, start;       /* Its id and its start timestamp, once it has begun. */
    unsigned overwritten[BANK_TABLES]; /* A bit for each shard. */
    VEC(struct posting) postings;

    bool may_commit;       /* Its client has asked for that. */
    bool is_aborted;       /* Its client was told so... */
    bool met_change;       /* ...for a conflict that only another deal can explain. */
    uint64_t timestamp;    /* 0 unless it has taken effect. */
    uint64_t shown;        /* A read of the latest rows that begins after this must see it; or 0. */
    uint64_t acknowledged; /* So must a new snapshot; or 0. */
};

/* What a reader was given of one shard, or of one key in it. */
struct statement {
    const char *source;
    size_t table;
    int64_t shard, key;
    uint64_t snapshot; /* 0 for the latest rows. */
    uint64_t began;    /* 0 if the reader chose the snapshot. */
    const struct row *rows;
    size_t row_count;
};

/* Set the total; the rest starts at zero. */
struct books {
    int64_t total; /* Of all balances, once there are accounts. */
    uint64_t moment;
    VEC(struct deal *) deals;
    VEC(struct statement) statements;
    struct arena arena;
};

static inline uint64_t books_next_moment(struct books *books) {
    return ++books->moment;
}

struct deal *books_begin_deal(struct books *books, enum deal_kind kind);
/* Copies the rows, which are all that the statement covers. With ANY_KEY, that is every shard. */
void books_add(struct books *books, struct statement statement);
/* Also gives, for each table, the timestamp of its last change. */
MUST_USE struct error *books_check(const struct books *books, uint64_t changed[BANK_TABLES]);
void books_release(struct books *books);
