#include "storage/lookup.h"

#include "base/nowait.h"
#include "storage/rowset/weave.h"
#include "storage/state.h"

enum { MAX_CELLS = 32 * BLOCK_ROWS }; /* Of one call. Each may be on a page of its own. */

/* Where a key's version is. */
struct place {
    struct rowset *rowset; /* NULL if it has none. */
    uint32_t row;
};

struct lookup {
    const struct lookup_spec *spec;
    struct view *view;
    struct hold hold; /* Its timestamp is the snapshot. */
    size_t count;     /* Of the keys that this call looks for. */
    struct place *places;
    struct buffer past_key;
};

/* The keys that one rowset is asked about, and its answers. */
struct question {
    size_t count;
    struct slice keys[BLOCK_ROWS];
    uint32_t indexes[BLOCK_ROWS], rows[BLOCK_ROWS];
};

static struct error *pin(struct lookup *lookup, struct tablet *tablet) {
    const struct lookup_spec *spec = lookup->spec;
    LOCK_SCOPE(&tablet->lock);
    const struct schema *current = tablet->definition.schema;
    for (size_t i = 0; spec->schema != current && i < spec->column_count; i++)
        TRY(check_column_remains(current, &spec->schema->columns[spec->columns[i]]));
    lookup->view = view_ref(tablet->view);
    lookup->hold.timestamp = tablet_settled(tablet) + 1;
    list_push(&tablet->holds, &lookup->hold.link);
    return NULL;
}

static void unpin(struct lookup *lookup, struct tablet *tablet) {
    mutex_lock(&tablet->lock);
    list_remove(&tablet->holds, &lookup->hold.link);
    mutex_unlock(&tablet->lock);
    view_unref(lookup->view);
}

/* Finding */

/* A rowset in memory may be taking versions that are later than the snapshot, and only a walk
 * passes those by. It gives a key's versions newest first. */
static struct error *find_in_memory(struct lookup *lookup, struct rowset *rowset, struct slice key,
                                    uint32_t *row) {
    lookup->past_key.size = 0;
    put_bytes(&lookup->past_key, key);
    put_u8(&lookup->past_key, 0);
    struct walk_spec spec = {.keys = {key, buffer_slice(&lookup->past_key)},
                             .snapshot = lookup->hold.timestamp,
                             .ordered = true,
                             .schema = lookup->spec->schema};
    struct walk *walk;
    TRY(rowset->ops->walk(rowset, &spec, &walk));
    struct error *err = walk ? walk->ops->next(walk) : NULL;
    *row = walk && !err && walk->span.count ? span_row(&walk->span, 0) : NO_ROW;
    walk_close(walk);
    return err;
}

/* Gives each key's last version that was born before the snapshot, as all of a file's were. */
static struct error *ask(struct lookup *lookup, struct rowset *rowset, struct question *question) {
    if (!rowset_is_in_memory(rowset))
        return rowset->ops->find(rowset, question->keys, question->count, question->rows);
    for (size_t i = 0; i < question->count; i++)
        TRY(find_in_memory(lookup, rowset, question->keys[i], &question->rows[i]));
    return NULL;
}

static void place_living(struct lookup *lookup, struct rowset *rowset, struct question *question) {
    size_t count = 0;
    for (size_t i = 0; i < question->count; i++) {
        question->rows[count] = question->rows[i];
        question->indexes[count] = question->indexes[i];
        count += question->rows[i] != NO_ROW;
    }
    struct dead_rows dead CLEANUP(dead_rows_release) = {.below = lookup->hold.timestamp};
    struct selection living;
    selection_set_range(&living, 0, count);
    deaths_hide_listed(&rowset->deaths, &dead, question->rows, count, &living);
    for (size_t i = 0; i < count; i++)
        if (selection_has(&living, i))
            lookup->places[question->indexes[i]] = (struct place){rowset, question->rows[i]};
}

static struct error *locate_in(struct lookup *lookup, struct rowset *rowset) {
    struct key_range range = rowset->keys;
    const struct slice *keys = lookup->spec->keys;
    size_t end = range.upper.size ? keys_below(keys, lookup->count, range.upper) : lookup->count;
    struct question question; /* One key should not pay to clear it. */
    question.count = 0;
    for (size_t i = keys_below(keys, lookup->count, range.lower); i < end; i++) {
        if (lookup->places[i].rowset) continue;
        question.keys[question.count] = keys[i];
        question.indexes[question.count++] = (uint32_t)i;
    }
    if (question.count == 0 || rowset_is_dead(rowset, lookup->hold.timestamp)) return NULL;
    TRY(ask(lookup, rowset, &question));
    place_living(lookup, rowset, &question);
    return NULL;
}

/* Reading */

/* Weaves the rows that surely fit, and gives the number of keys that this answers. */
static struct error *choose_rows(const struct lookup *lookup, struct weave *weave, uint8_t *found,
                                 size_t *answered) {
    const struct lookup_spec *spec = lookup->spec;
    size_t bytes = 0, widest = 0, i;
    for (i = 0; i < lookup->count; i++) {
        struct place place = lookup->places[i];
        if (!place.rowset) continue;
        if (place.rowset != weave->last_rowset)
            widest =
                rowset_widest_row(place.rowset, spec->schema, spec->columns, spec->column_count);
        bytes += widest;
        if (bytes > spec->max_bytes && weave->stitches.count > 0) break;
        TRY(nowait_spend(widest));
        weave_add(weave, place.rowset, place.row);
        bitmap_set(found, i);
    }
    *answered = i;
    return NULL;
}

static struct error *read_rows(struct lookup *lookup, struct batch *rows, uint8_t *found,
                               size_t *answered) {
    const struct lookup_spec *spec = lookup->spec;
    VEC_EACH (rowset, &lookup->view->rowsets) TRY(locate_in(lookup, *rowset));
    struct weave weave CLEANUP(weave_release) = {0};
    TRY(choose_rows(lookup, &weave, found, answered));
    if (weave.stitches.count == 0) return NULL;
    for (size_t i = 0; i < spec->column_count; i++)
        TRY(weave_gather(&weave, &spec->schema->columns[spec->columns[i]], &rows->columns[i]));
    rows->row_count += weave.stitches.count;
    return NULL;
}

struct error *tablet_lookup(struct tablet *tablet, const struct lookup_spec *spec,
                            struct batch *rows, uint8_t *found, size_t *answered) {
    size_t most = MIN(MAX_CELLS / (spec->column_count + 1), (size_t)BLOCK_ROWS);
    struct lookup lookup = {.spec = spec, .count = MIN(spec->key_count, most)};
    TRY(tablet_check_alive(tablet));
    TRY(pin(&lookup, tablet));
    CHECK(lookup.view);
    lookup.places = xcalloc(lookup.count, sizeof *lookup.places);
    struct error *err = read_rows(&lookup, rows, found, answered);
    buffer_release(&lookup.past_key);
    free(lookup.places);
    unpin(&lookup, tablet);
    /* What is read from a deleted tablet's folder may be of another tablet that took it over. */
    struct error *deleted = tablet_check_alive(tablet);
    if (!deleted) return err;
    error_free(err);
    return deleted;
}
