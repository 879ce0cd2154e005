#include "tools/migrate/ownership.h"

#include "tools/migrate/mirror.h"

static struct error *has_rows(puku_table *table, bool *any) {
    uint64_t count;
    puku_scanner *scanner = puku_scanner_new(table);
    puku_scanner_set_limit(scanner, 1);
    struct error *err = error_from_puku(puku_scanner_count(scanner, &count));
    puku_scanner_free(scanner);
    *any = count > 0;
    return err;
}

static struct error *meet_others_work(struct move *move, const char *what) {
    if (move->migration->overwrite) {
        journal_forget_tablets(&move->journal);
        return NULL;
    }
    return error_new(ERR_EXISTS,
                     "%s's table of that name %s (--overwrite makes it equal to the source, and so "
                     "deletes what only it has)",
                     move->migration->target.kind, what);
}

struct error *ownership_check_unaltered(struct move *move) {
    uint64_t left = move->journal.fingerprint;
    if (!left || left == mirror_fingerprint(&move->target)) return NULL;
    return meet_others_work(move, "has been altered by someone else");
}

struct error *ownership_check_not_dropped(const struct move *move) {
    bool dropped;
    TRY(table_is_dropped(move->migration->target.client, puku_names_id,
                         puku_table_id(move->target.table), &dropped));
    if (!dropped) return NULL;
    return error_new(ERR_EXISTS,
                     "%s's table of that name has been dropped, and is only kept for a while "
                     "(recall it, or drop it for good)",
                     move->migration->target.kind);
}

static struct error *check_stranger(struct move *move) {
    bool any;
    TRY(has_rows(move->target.table, &any));
    if (any) return meet_others_work(move, "has rows in it");
    mirror_link_columns(move->source.table, move->target.table, &move->journal);
    if (mirror_columns_are_linked(move->source.table, move->target.table, &move->journal))
        return NULL;
    return meet_others_work(move, "has other columns");
}

struct error *ownership_check(struct move *move) {
    TRY(ownership_check_not_dropped(move));
    if (id_is_zero(move->journal.target)) return check_stranger(move);
    TRY(ownership_check_unaltered(move));
    if (!move->journal.handed_over) {
        move->unproven = move->journal.was_level && !move->migration->overwrite;
        return NULL;
    }
    uint64_t digest = 0;
    TRY(rows_digest(&move->target, &digest));
    return digest == move->journal.digest
               ? NULL
               : meet_others_work(move, "does not hold the rows that the last migration verified");
}

struct error *ownership_doubt(struct move *move) {
    return meet_others_work(move,
                            "may have been written to since the last migration was cut short");
}
