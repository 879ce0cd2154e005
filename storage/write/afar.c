/* Errands own all that they use, since one may still run when its write has been given up. */
#include "storage/write/afar.h"

#include "storage/rowset/cells.h"
#include "storage/rowset/cold_rowset.h"

enum { MAX_FETCHED_FILES = 64 };

struct hit {
    uint32_t change, row;
};

struct errand {
    struct rowset *rowset; /* With a reference. */
    size_t first, end;     /* Of the keys to find, or of the columns to fetch. */
    VEC(struct hit) hits;
};

struct outing {
    struct cold_errands base;
    VEC(struct errand) errands;
    struct schema *schema;
    struct slice *keys;
    uint32_t *changes; /* Of each key. */
    struct arena arena;
};

static struct outing *outing_of(struct cold_errands *errands) {
    return CONTAINER_OF(errands, struct outing, base);
}

static void outing_free(struct cold_errands *errands) {
    struct outing *self = outing_of(errands);
    VEC_EACH (errand, &self->errands) {
        rowset_unref(errand->rowset);
        VEC_RELEASE(&errand->hits);
    }
    VEC_RELEASE(&self->errands);
    schema_unref(self->schema);
    arena_release(&self->arena);
    free(self);
}

static void outing_unref(struct outing **self) {
    cold_errands_unref(&(*self)->base);
}

static struct outing *outing_new(cold_errand_fn *run) {
    return NEW(struct outing, .base = {.refs = 1, .run = run, .free = outing_free});
}

static struct error *outing_run(struct outing *self) {
    self->base.count = self->errands.count;
    if (self->errands.count == 0) return NULL;
    return cold_errands_run(&self->base, as_cold_rowset(self->errands.items[0].rowset)->crew);
}

/* Locating */

static struct error *find(struct cold_errands *errands, size_t index) {
    struct outing *self = outing_of(errands);
    struct errand *errand = &self->errands.items[index];
    for (size_t first = errand->first; first < errand->end; first += BLOCK_ROWS) {
        uint32_t rows[BLOCK_ROWS];
        size_t count = MIN(errand->end - first, (size_t)BLOCK_ROWS);
        TRY(errand->rowset->ops->find(errand->rowset, self->keys + first, count, rows));
        for (size_t i = 0; i < count; i++)
            if (rows[i] != NO_ROW)
                VEC_PUSH(&errand->hits, (struct hit){self->changes[first + i], rows[i]});
    }
    return NULL;
}

/* Gives their number. */
static size_t copy_missing_keys(struct outing *self, const struct changes *changes) {
    size_t count = 0;
    self->keys = ARENA_NEW(&self->arena, struct slice, changes->count);
    self->changes = ARENA_NEW(&self->arena, uint32_t, changes->count);
    for (uint32_t i = 0; i < changes->count; i++) {
        if (changes->items[i].old) continue;
        self->keys[count] = arena_copy(&self->arena, changes->keys[i]);
        self->changes[count++] = i;
    }
    return count;
}

static void take_hits(struct changes *changes, const struct errand *errand, group_vec *groups) {
    struct group group = {errand->rowset, ARENA_NEW(&changes->arena, uint32_t, errand->hits.count),
                          0};
    VEC_EACH (hit, &errand->hits) {
        if (deaths_has(&errand->rowset->deaths, hit->row)) continue;
        changes->items[hit->change].old = errand->rowset;
        changes->items[hit->change].old_row = hit->row;
        group.members[group.count++] = hit->change;
    }
    if (group.count) VEC_PUSH(groups, group);
}

struct error *afar_locate(struct changes *changes, const struct view *view, group_vec *groups) {
    struct outing *self CLEANUP(outing_unref) = outing_new(find);
    size_t count = copy_missing_keys(self, changes);
    VEC_EACH (each, &view->rowsets) {
        struct rowset *rowset = *each;
        if (!as_cold_rowset(rowset)) continue;
        size_t first = keys_below(self->keys, count, rowset->keys.lower);
        size_t end = keys_below(self->keys, count, rowset->keys.upper);
        if (first < end && !rowset_is_dead(rowset, TIMESTAMP_NEVER))
            VEC_PUSH(&self->errands, (struct errand){rowset_ref(rowset), first, .end = end});
    }
    TRY(outing_run(self));
    VEC_EACH (errand, &self->errands) take_hits(changes, errand, groups);
    return NULL;
}

/* Fetching */

static struct error *fetch(struct cold_errands *errands, size_t index) {
    struct outing *self = outing_of(errands);
    const struct errand *errand = &self->errands.items[index];
    uint32_t *rows AUTO_FREE = xcalloc(errand->hits.count, sizeof *rows);
    for (size_t i = 0; i < errand->hits.count; i++) rows[i] = errand->hits.items[i].row;
    struct vector cells CLEANUP(vector_release) = {0};
    for (size_t i = errand->first; i < errand->end; i++) {
        const struct column *column = &self->schema->columns[i];
        for (size_t done = 0; done < errand->hits.count; done += BLOCK_ROWS) {
            vector_retype(&cells, column);
            TRY(errand->rowset->ops->gather(errand->rowset, column, rows + done,
                                            MIN(errand->hits.count - done, (size_t)BLOCK_ROWS),
                                            &cells));
        }
    }
    return NULL;
}

/* It borrows the rowset, and has no hits if there is nothing to read. */
static struct errand errand_for(const struct changes *changes, struct group group, size_t likely) {
    const struct schema *schema = changes->schema;
    size_t column =
        likely < schema->column_count ? MAX(likely, schema->key_count) : schema->key_count;
    struct errand errand = {group.rowset, column, .end = MIN(column + 1, schema->column_count)};
    for (size_t i = 0; i < group.count; i++) {
        const struct change *change = &changes->items[group.members[i]];
        if (!change->old || change->fields.count == 0) continue;
        VEC_PUSH(&errand.hits, (struct hit){group.members[i], change->old_row});
        if (!change_inherits(changes, change)) continue;
        errand.first = 0;
        errand.end = schema->column_count;
    }
    return errand;
}

/* About how much of its file it reads. */
static uint64_t weigh(const struct errand *errand, const struct schema *schema) {
    const struct cold_rowset *cold = as_cold_rowset(errand->rowset);
    double rows = (double)MIN(errand->hits.count * cold->crew->rows_per_read, cold->file.rows);
    double columns = (double)(errand->end - errand->first) / (double)schema->column_count;
    return (uint64_t)((double)cold->file.bytes * rows / (double)cold->file.rows * columns);
}

struct error *afar_fetch(const struct changes *changes, const struct group *groups, size_t count,
                         size_t likely_column, size_t *fetched) {
    const struct cold_crew *crew = as_cold_rowset(groups[0].rowset)->crew;
    struct outing *self CLEANUP(outing_unref) = outing_new(fetch);
    self->schema = schema_ref((struct schema *)changes->schema);
    uint64_t bytes = 0;
    for (*fetched = 0; *fetched < MIN(count, (size_t)MAX_FETCHED_FILES); ++*fetched) {
        struct errand errand = errand_for(changes, groups[*fetched], likely_column);
        if (errand.hits.count == 0) continue;
        bytes += weigh(&errand, changes->schema);
        if (self->errands.count && bytes > crew->cached_bytes) {
            VEC_RELEASE(&errand.hits);
            break;
        }
        rowset_ref(errand.rowset);
        VEC_PUSH(&self->errands, errand);
    }
    return self->errands.count > 1 ? outing_run(self) : NULL;
}
