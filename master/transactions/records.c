#include "master/transactions/records.h"

#include "base/timestamp.h"
#include "master/catalog.h"

#define KEEP_US (DOCKET_KEEP_DAYS * 86400ULL * 1000 * 1000)

/* Indexes */

static struct slice label_key(const char *owner, const char *label, struct buffer *key) {
    put_sized(key, slice_of_text(owner));
    put_bytes(key, slice_of_text(label));
    return buffer_slice(key);
}

const struct transaction_record *docket_find(const struct docket *docket, int64_t id) {
    return map_get(&docket->all, record_key(&id));
}

const struct transaction_record *docket_find_label(const struct docket *docket, const char *owner,
                                                   const char *label) {
    struct buffer key CLEANUP(buffer_release) = {0};
    return map_get(&docket->labelled, label_key(owner, label, &key));
}

void record_file(struct docket *docket, struct transaction_record *record) {
    const struct charter *charter = &record->charter;
    struct buffer key CLEANUP(buffer_release) = {0};
    map_put(&docket->all, record_key(&record->id), record);
    if (charter->label[0])
        map_put(&docket->labelled, label_key(charter->owner, charter->label, &key), record);
}

static size_t text_bytes(const struct transaction_record *record) {
    return strlen(record->charter.owner) + strlen(record->charter.label) +
           strlen(record->why ?: "");
}

void record_shelve(struct docket *docket, struct transaction_record *record) {
    if (docket_has_ended(record->state)) {
        struct outcomes *outcomes = &docket->outcomes[record->charter.label[0] != '\0'];
        list_push(&outcomes->records, &record->link);
        outcomes->text_bytes += text_bytes(record);
        return;
    }
    list_push(&docket->unfinished, &record->link);
    struct slice owner = slice_of_text(record->charter.owner);
    size_t *load = map_get(&docket->loads, owner) ?: xcalloc(1, sizeof *load);
    ++*load;
    map_put(&docket->loads, owner, load);
}

struct error *docket_check_room(const struct docket *docket, const char *owner) {
    const size_t *load = map_get(&docket->loads, slice_of_text(owner));
    if (load && *load >= DOCKET_MAX_UNFINISHED_OF_USER)
        return error_new(ERR_BUSY, "user \"%s\" has %d unfinished transactions, which is the limit",
                         owner, DOCKET_MAX_UNFINISHED_OF_USER);
    if (docket->unfinished.count >= DOCKET_MAX_UNFINISHED)
        return error_new(ERR_BUSY, "the cluster has %d unfinished transactions, which is the limit",
                         DOCKET_MAX_UNFINISHED);
    return NULL;
}

/* A record's life */

struct transaction_record *record_new(int64_t id, const struct charter *charter) {
    size_t owner_size = strlen(charter->owner) + 1, label_size = strlen(charter->label) + 1;
    struct transaction_record *record = xcalloc(1, sizeof *record + owner_size + label_size);
    char *text = (char *)(record + 1);
    *record = (struct transaction_record){id, *charter, DOCKET_OPEN, .start = 0};
    record->charter.owner = memcpy(text, charter->owner, owner_size);
    record->charter.label = memcpy(text + owner_size, charter->label, label_size);
    return record;
}

struct participant *record_add_participant(struct transaction_record *record, struct id tablet) {
    struct participant *participant = ARENA_NEW(&record->arena, struct participant, 1);
    participant->tablet = tablet;
    map_put(&record->participants, id_slice(&tablet), participant);
    record->tablet_count = (uint32_t)map_count(&record->participants);
    return participant;
}

size_t overwrite_bytes(const struct overwrite *overwrite) {
    return 64 + overwrite->span.lower.size + overwrite->span.upper.size;
}

void record_add_overwrite(struct docket *docket, struct transaction_record *record,
                          const struct overwrite *overwrite) {
    struct overwrite copy = *overwrite;
    copy.span.lower = arena_copy(&record->arena, copy.span.lower);
    copy.span.upper = arena_copy(&record->arena, copy.span.upper);
    VEC_PUSH(&record->overwrites, copy);
    record->span_bytes += overwrite_bytes(overwrite);
    docket->span_bytes += overwrite_bytes(overwrite);
}

static void strip(struct transaction_record *record) {
    map_release(&record->participants);
    VEC_RELEASE(&record->overwrites);
    arena_release(&record->arena);
    record->span_bytes = 0;
}

void record_enter(struct catalog *catalog, struct transaction_record *record,
                  enum docket_state state) {
    struct docket *docket = &catalog->docket;
    CHECK(!docket_has_ended(record->state));
    record->state = state;
    record->since = catalog->now;
    VEC_PUSH(&docket->news, record->id);
    if (!docket_has_ended(state)) return;
    struct slice owner = slice_of_text(record->charter.owner);
    size_t *load = map_get(&docket->loads, owner);
    if (--*load == 0) free(map_remove(&docket->loads, owner));
    list_remove(&docket->unfinished, &record->link);
    docket->span_bytes -= record->span_bytes;
    strip(record);
    record_shelve(docket, record);
}

/* Never within a character. */
static struct slice shorten(struct slice text, size_t most) {
    if (text.size <= most) return text;
    while (most && (text.data[most] & 0xc0) == 0x80) most--;
    return slice_of(text.data, most);
}

void record_abort(struct catalog *catalog, struct transaction_record *record,
                  Puku__Transaction__Cause cause, struct slice why) {
    CHECK(docket_is_undecided(record->state));
    why = shorten(why, DOCKET_MAX_WHY);
    record->cause = cause;
    record->why = xformat("%.*s", SLICE_ARGS(why));
    record_enter(catalog, record, record->tablet_count ? DOCKET_ABORTING : DOCKET_ABORTED);
}

static void record_free(struct transaction_record *record) {
    strip(record);
    free(record->why);
    free(record);
}

static void trim(struct docket *docket, struct outcomes *outcomes, size_t most, uint64_t oldest) {
    LIST_EACH (record, &outcomes->records, struct transaction_record, link) {
        if (outcomes->records.count <= most && outcomes->text_bytes <= DOCKET_KEEP_TEXT_BYTES &&
            record->since >= oldest)
            return;
        struct buffer key CLEANUP(buffer_release) = {0};
        list_remove(&outcomes->records, &record->link);
        outcomes->text_bytes -= text_bytes(record);
        map_remove(&docket->labelled,
                   label_key(record->charter.owner, record->charter.label, &key));
        record_free(map_remove(&docket->all, record_key(&record->id)));
    }
}

void records_forget_old(struct docket *docket, uint64_t now) {
    uint64_t oldest = now - MIN(now, timestamp_from_us(KEEP_US));
    trim(docket, &docket->outcomes[false], DOCKET_KEEP_UNLABELLED, oldest);
    trim(docket, &docket->outcomes[true], DOCKET_KEEP_LABELLED, oldest);
}

void docket_release(struct docket *docket) {
    MAP_EACH (entry, &docket->all) record_free(entry->value);
    MAP_EACH (entry, &docket->loads) free(entry->value);
    map_release(&docket->all);
    map_release(&docket->labelled);
    map_release(&docket->loads);
    VEC_RELEASE(&docket->news);
    *docket = (struct docket){0};
}
