/* The docket's commands. format.c has the parts, and numbers are varints.
 *
 *     26 | 1 | charter | latest start         begin
 *          2 | id | overwrites                declare these
 *          3 | id | tablet id                 enlist
 *          4 | id                             start the commit
 *          5 | id | revision | prepared       decide it
 *          6 | id | cause (u8) | why (sized)  abort
 *          7 | id                             its tablets have finished it */
#include "master/catalog.h"
#include "master/transactions/records.h"

enum verb { BEGIN = 1, OVERWRITE = 2, ENLIST = 3, COMMIT = 4, DECIDE = 5, ABORT = 6, END = 7 };

static void put_verb(struct buffer *out, enum verb verb, int64_t id) {
    put_u8(out, DOCKET_COMMAND);
    put_u8(out, verb);
    if (verb != BEGIN) put_varint(out, (uint64_t)id);
}

void command_begin_transaction(const struct charter *charter, uint64_t latest_start,
                               struct buffer *out) {
    put_verb(out, BEGIN, 0);
    charter_encode(charter, out);
    put_varint(out, latest_start);
}

void command_overwrite(int64_t id, const struct overwrite *overwrites, size_t count,
                       struct buffer *out) {
    put_verb(out, OVERWRITE, id);
    overwrites_encode(overwrites, count, out);
}

void command_enlist(int64_t id, struct id tablet, struct buffer *out) {
    put_verb(out, ENLIST, id);
    put_id(out, tablet);
}

void command_commit_transaction(int64_t id, struct buffer *out) {
    put_verb(out, COMMIT, id);
}

void command_decide_transaction(int64_t id, uint32_t revision, uint64_t prepared,
                                struct buffer *out) {
    put_verb(out, DECIDE, id);
    put_varint(out, revision);
    put_varint(out, prepared);
}

void command_abort_transaction(int64_t id, Puku__Transaction__Cause cause, const char *why,
                               struct buffer *out) {
    put_verb(out, ABORT, id);
    put_u8(out, (uint8_t)cause);
    put_sized(out, slice_of_text(why));
}

void command_end_transaction(int64_t id, struct buffer *out) {
    put_verb(out, END, id);
}

/* Applying. Each reads the rest of its command, and is given NULL for a record that is gone. */

/* The next start or commit. It is the entry's own timestamp, unless a tablet's clock is ahead. */
static uint64_t tick(struct catalog *catalog, uint64_t above) {
    struct docket *docket = &catalog->docket;
    above = MAX(above, docket->clock);
    return docket->clock = MAX(catalog->now, above + 1);
}

static bool is_in(const struct transaction_record *record, enum docket_state state,
                  const struct reader *in) {
    return !in->overrun && record && record->state == state;
}

static struct error *begin(struct catalog *catalog, struct reader *in) {
    struct docket *docket = &catalog->docket;
    struct arena scratch CLEANUP(arena_release) = {0};
    struct charter charter = charter_decode(in, &scratch);
    uint64_t latest_start = read_varint(in);
    if (in->overrun || docket_find_label(docket, charter.owner, charter.label)) return NULL;
    TRY(docket_check_room(docket, charter.owner));
    struct transaction_record *record = record_new(++docket->last_id, &charter);
    record->begun = tick(catalog, 0);
    record->start = MIN(record->begun, latest_start);
    record_file(docket, record);
    record_shelve(docket, record);
    record_enter(catalog, record, DOCKET_OPEN);
    return NULL;
}

static bool has_overwrite(const struct transaction_record *record, const struct overwrite *wanted) {
    VEC_EACH (each, &record->overwrites)
        if (id_equal(each->table, wanted->table) && each->if_written == wanted->if_written &&
            slice_equal(each->span.lower, wanted->span.lower) &&
            slice_equal(each->span.upper, wanted->span.upper))
            return true;
    return false;
}

static struct error *overwrite(struct catalog *catalog, struct transaction_record *record,
                               struct reader *in) {
    struct arena scratch CLEANUP(arena_release) = {0};
    struct overwrite *overwrites;
    size_t count = overwrites_decode(in, &scratch, &overwrites);
    if (!is_in(record, DOCKET_OPEN, in)) return NULL;
    struct error *refusal = docket_check_overwrites(catalog, record, overwrites, count);
    if (error_is(refusal, ERR_INVALID)) refusal->code = ERR_BUSY; /* Another command came first. */
    TRY(refusal);
    for (size_t i = 0; i < count; i++) /* Each of a job's workers may declare the same. */
        if (!has_overwrite(record, &overwrites[i]))
            record_add_overwrite(&catalog->docket, record, &overwrites[i]);
    return NULL;
}

static void enlist(struct catalog *catalog, struct transaction_record *record, struct reader *in) {
    struct id tablet = read_id(in);
    if (is_in(record, DOCKET_OPEN, in)) participants_enlist(catalog, record, tablet);
}

static void commit(struct catalog *catalog, struct transaction_record *record, struct reader *in) {
    if (!is_in(record, DOCKET_OPEN, in)) return;
    participants_complete(catalog, record);
    if (!record->tablet_count) record->commit = tick(catalog, 0);
    record_enter(catalog, record, record->commit ? DOCKET_COMMITTED : DOCKET_COMMITTING);
}

static void decide(struct catalog *catalog, struct transaction_record *record, struct reader *in) {
    uint64_t revision = read_varint(in), prepared = read_varint(in);
    if (!is_in(record, DOCKET_COMMITTING, in) || record->revision != revision) return;
    record->commit = tick(catalog, prepared);
    record_enter(catalog, record, DOCKET_FINISHING);
}

static void give_up(struct catalog *catalog, struct transaction_record *record, struct reader *in) {
    uint8_t cause = read_u8(in);
    struct slice why = read_sized(in);
    in->overrun |= cause == 0 || cause >= DOCKET_CAUSES;
    if (is_in(record, DOCKET_OPEN, in) ||
        (is_in(record, DOCKET_COMMITTING, in) && cause != PUKU__TRANSACTION__CAUSE__EXPIRED))
        record_abort(catalog, record, cause, why);
}

static void end(struct catalog *catalog, struct transaction_record *record, struct reader *in) {
    if (is_in(record, DOCKET_FINISHING, in) || is_in(record, DOCKET_ABORTING, in))
        record_enter(catalog, record, record->commit ? DOCKET_COMMITTED : DOCKET_ABORTED);
}

struct error *docket_apply(struct catalog *catalog, struct reader *in) {
    records_forget_old(&catalog->docket, catalog->now);
    uint8_t verb = read_u8(in);
    if (verb == BEGIN) return begin(catalog, in);
    int64_t id = (int64_t)read_varint(in);
    struct transaction_record *record = map_get(&catalog->docket.all, record_key(&id));
    switch (verb) {
    case OVERWRITE: return overwrite(catalog, record, in);
    case ENLIST: enlist(catalog, record, in); return NULL;
    case COMMIT: commit(catalog, record, in); return NULL;
    case DECIDE: decide(catalog, record, in); return NULL;
    case ABORT: give_up(catalog, record, in); return NULL;
    case END: end(catalog, record, in); return NULL;
    default: return error_new(ERR_UNSUPPORTED, "transaction command %d is not known", verb);
    }
}
