#include "tests/simulation/books.h"

#include <inttypes.h>

struct slot {
    bool is_there;
    struct row row; /* Zero unless it is there. */
    uint64_t changed;
};

struct model {
    struct slot slots[BANK_TABLES][SHARDS][BANK_KEYS];
};

/* A statement that the replay has yet to explain. */
struct claim {
    const struct statement *statement;
    uint64_t least; /* It must hold the deals up to this timestamp. */
    bool is_met;
};

struct deal *books_begin_deal(struct books *books, enum deal_kind kind) {
    struct deal *deal =
        NEW(struct deal, books->deals.count, kind, .began = books_next_moment(books));
    VEC_PUSH(&books->deals, deal);
    return deal;
}

static int by_key(const void *a, const void *b) {
    const int64_t *first = ((const struct row *)a)->cells, *second = ((const struct row *)b)->cells;
    size_t column = first[COLUMN_SHARD] == second[COLUMN_SHARD] ? COLUMN_KEY : COLUMN_SHARD;
    return (first[column] > second[column]) - (first[column] < second[column]);
}

void books_add(struct books *books, struct statement statement) {
    size_t count = statement.row_count;
    struct row *rows = ARENA_NEW(&books->arena, struct row, count + 1), *end = rows + count;
    copy_bytes(rows, statement.rows, count * sizeof *rows);
    qsort(rows, count, sizeof *rows, by_key);
    statement.rows = rows;
    if (statement.key != ANY_KEY) {
        VEC_PUSH(&books->statements, statement);
        return;
    }
    for (statement.shard = 0; statement.shard < SHARDS; statement.shard++) {
        statement.rows = rows;
        bool is_last = statement.shard == SHARDS - 1;
        while (rows < end && (is_last || rows->cells[COLUMN_SHARD] <= statement.shard)) rows++;
        statement.row_count = (size_t)(rows - statement.rows);
        VEC_PUSH(&books->statements, statement);
    }
}

void books_release(struct books *books) {
    VEC_EACH (deal, &books->deals) {
        VEC_RELEASE(&(*deal)->postings);
        free(*deal);
    }
    VEC_RELEASE(&books->deals);
    VEC_RELEASE(&books->statements);
    arena_release(&books->arena);
}

/* Deals */

static struct slot *slot_of(struct model *model, const struct posting *posting) {
    const int64_t *cells = posting->change.row.cells;
    return &model->slots[posting->table][cells[COLUMN_SHARD]][cells[COLUMN_KEY]];
}

/* False if it should have had a row error. */
static bool post(struct slot *slot, const struct change *change) {
    enum op_type op = change->op;
    bool needs_row = op == OP_UPDATE || op == OP_UPDATE_IGNORE || op == OP_DELETE;
    if (slot->is_there ? op == OP_INSERT || op == OP_INSERT_IGNORE : needs_row)
        return op == OP_INSERT_IGNORE || op == OP_UPDATE_IGNORE;
    if (op == OP_DELETE || op == OP_DELETE_IGNORE) {
        *slot = (struct slot){.changed = slot->changed};
        return true;
    }
    if (!slot->is_there) slot->row = (struct row){{0, 0, DEFAULT_COUNT, VALUE_NULL, VALUE_NULL}};
    slot->is_there = true;
    for (size_t i = 0; i < COLUMNS; i++)
        if (change->row.cells[i] != VALUE_UNSET) slot->row.cells[i] = change->row.cells[i];
    return true;
}

static struct error *check_is_first(const struct deal *deal, const struct slot *slot) {
    if (deal->kind != DEAL_SNAPSHOT || slot->changed < deal->start) return NULL;
    return error_new(ERR_CORRUPT, "it has overwritten a change at %" PRIu64 ", after its start",
                     slot->changed);
}

static struct error *empty_shards(struct model *model, const struct deal *deal, size_t table) {
    for (size_t shard = 0; shard < SHARDS; shard++) {
        for (size_t key = 0; deal->overwritten[table] >> shard & 1 && key < BANK_KEYS; key++) {
            struct slot *slot = &model->slots[table][shard][key];
            TRY(check_is_first(deal, slot));
            *slot = (struct slot){.changed = slot->changed};
        }
    }
    return NULL;
}

/* Notes the net changes, and checks the total. */
static struct error *settle(const struct books *books, struct model *model,
                            const struct model *before, uint64_t timestamp, uint64_t *changed) {
    int64_t total = 0, accounts = 0;
    for (size_t table = 0; table < BANK_TABLES; table++) {
        for (size_t shard = 0; shard < SHARDS; shard++) {
            for (size_t key = 0; key < BANK_KEYS; key++) {
                struct slot *slot = &model->slots[table][shard][key];
                const struct slot *old = &before->slots[table][shard][key];
                if (!slot->is_there && !old->is_there) continue;
                if (slot->is_there != old->is_there ||
                    memcmp(&slot->row, &old->row, sizeof old->row) != 0)
                    changed[table] = slot->changed = timestamp;
                accounts += shard < ACCOUNT_SHARDS;
                total += shard < ACCOUNT_SHARDS ? slot->row.cells[COLUMN_SERIAL] : 0;
            }
        }
    }
    if (accounts == 0 || total == books->total) return NULL;
    return error_new(ERR_CORRUPT, "it leaves a total of %" PRId64, total);
}

static struct error *replay(const struct books *books, struct model *model, const struct deal *deal,
                            uint64_t *changed) {
    if (!deal->may_commit || deal->is_aborted)
        return error_new(ERR_CORRUPT, "it has taken effect, though it was %s",
                         deal->is_aborted ? "aborted" : "never committed");
    struct model *before AUTO_FREE = xmemdup(model, sizeof *model);
    for (size_t table = 0; table < BANK_TABLES; table++) TRY(empty_shards(model, deal, table));
    VEC_EACH (posting, &deal->postings) {
        if (posting->change.refused) continue;
        TRY(check_is_first(deal, slot_of(model, posting)));
        if (!post(slot_of(model, posting), &posting->change))
            return error_new(ERR_CORRUPT, "its row %td lacks an error",
                             posting - deal->postings.items);
    }
    return settle(books, model, before, deal->timestamp, changed);
}

static bool touches(const struct deal *deal, size_t table, int64_t shard) {
    VEC_EACH (posting, &deal->postings)
        if (posting->table == table && !posting->change.refused &&
            posting->change.row.cells[COLUMN_SHARD] == shard)
            return true;
    return deal->overwritten[table] >> shard & 1;
}

/* A start lies above the commits that were acknowledged before it, and a conflict has a cause. */
static struct error *check_start(const struct books *books, struct model *model,
                                 const struct deal *deal) {
    if (deal->kind != DEAL_SNAPSHOT || !deal->start) return NULL;
    VEC_EACH (each, &books->deals) {
        const struct deal *other = *each;
        if (other->kind != DEAL_PLAIN && other->acknowledged && other->acknowledged < deal->began &&
            other->timestamp >= deal->start)
            return error_new(ERR_CORRUPT, "it starts before deal %zu, which had ended",
                             other->number);
    }
    if (!deal->met_change) return NULL;
    VEC_EACH (posting, &deal->postings)
        if (slot_of(model, posting)->changed >= deal->start) return NULL;
    for (size_t table = 0; table < BANK_TABLES; table++)
        for (size_t shard = 0; shard < SHARDS; shard++)
            for (size_t key = 0; deal->overwritten[table] >> shard & 1 && key < BANK_KEYS; key++)
                if (model->slots[table][shard][key].changed >= deal->start) return NULL;
    return error_new(ERR_CORRUPT, "it had a conflict with nothing");
}

/* Statements */

static struct claim claim_of(const struct books *books, const struct statement *statement) {
    struct claim claim = {.statement = statement};
    VEC_EACH (each, &books->deals) {
        const struct deal *deal = *each;
        uint64_t since = statement->snapshot ? deal->acknowledged : deal->shown;
        if (since && since < statement->began && deal->timestamp > claim.least &&
            touches(deal, statement->table, statement->shard))
            claim.least = deal->timestamp;
    }
    return claim;
}

/* The first key in which it differs from the model, or ANY_KEY. */
static int64_t first_difference(const struct model *model, const struct statement *statement) {
    const struct slot *slots = model->slots[statement->table][statement->shard];
    const struct row *row = statement->rows, *end = row + statement->row_count;
    for (int64_t key = 0; key < BANK_KEYS; key++) {
        if (!slots[key].is_there || (statement->key != ANY_KEY && statement->key != key)) continue;
        if (row == end) return key;
        if (memcmp(row, &slots[key].row, sizeof *row) != 0) return MIN(key, row->cells[COLUMN_KEY]);
        row++;
    }
    return row == end ? ANY_KEY : row->cells[COLUMN_KEY];
}

/* The model holds the deals up to reached, and no other comes before next. */
static struct error *try_claim(struct claim *claim, const struct model *model, uint64_t reached,
                               uint64_t next) {
    const struct statement *statement = claim->statement;
    uint64_t snapshot = statement->snapshot;
    if (claim->is_met || snapshot > next || (!snapshot && reached < claim->least)) return NULL;
    int64_t key = first_difference(model, statement);
    claim->is_met = key == ANY_KEY && reached >= claim->least;
    if (claim->is_met || (!snapshot && next != UINT64_MAX)) return NULL;
    return error_new(ERR_CORRUPT,
                     "%s of table %zu %s: shard %" PRId64 ", key %" PRId64 ", snapshot %" PRIu64
                     ", moment %" PRIu64,
                     statement->source, statement->table,
                     key == ANY_KEY ? "misses an acknowledged deal" : "fits no state of the books",
                     statement->shard, key, snapshot, statement->began);
}

static int by_timestamp(const void *a, const void *b) {
    const struct deal *first = *(struct deal *const *)a, *second = *(struct deal *const *)b;
    return (first->timestamp > second->timestamp) - (first->timestamp < second->timestamp);
}

struct error *books_check(const struct books *books, uint64_t changed[BANK_TABLES]) {
    struct model *model AUTO_FREE = xcalloc(1, sizeof *model);
    struct claim *claims AUTO_FREE = xcalloc(books->statements.count + 1, sizeof *claims);
    for (size_t i = 0; i < books->statements.count; i++)
        claims[i] = claim_of(books, &books->statements.items[i]);
    const struct deal **order AUTO_FREE = xcalloc(books->deals.count + 1, sizeof(void *));
    size_t count = 0;
    VEC_EACH (deal, &books->deals)
        if ((*deal)->timestamp) order[count++] = *deal;
    qsort(order, count, sizeof(void *), by_timestamp);

    for (size_t done = 0; done <= count; done++) {
        const struct deal *next = order[done];
        for (size_t i = 0; i < books->statements.count; i++)
            TRY(try_claim(&claims[i], model, done ? order[done - 1]->timestamp : 0,
                          next ? next->timestamp : UINT64_MAX));
        if (next) TRY(error_wrap(replay(books, model, next, changed), "deal %zu", next->number));
    }
    VEC_EACH (deal, &books->deals)
        TRY(error_wrap(check_start(books, model, *deal), "deal %zu", (*deal)->number));
    return NULL;
}
