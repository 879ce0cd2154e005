/* versions.h: what the kinds of rowset in memory have in common: the keys and births of versions
 * that are numbered as they arrive. A B-tree leads from a key to its newest version, and each
 * version to the one before. A ream finds its keys itself, and leaves the tree empty.
 *
 * A version's cells are written before versions_add and never again. A reader learns of its number
 * under the lock, so it needs none to read the cells.
 *
 * Threads: one at a time adds, and only that one may find; any number read meanwhile. */
#pragma once

#include "model/row_shape.h"
#include "model/widening.h"
#include "storage/memory/btree.h"
#include "storage/rowset/rowset.h"

struct fields {
    const struct field *items;
    size_t count;
};

/* A field's state in place of CELL_VALUE, when it is appended to the rowset that holds its bytes
 * already. They are then not copied. Only for strings longer than any value of a fixed type. */
enum { FIELD_SHARED = CELL_VALUE + 1, MIN_SHARED_SIZE = 17 };

static inline size_t field_size_to_copy(const struct field *field) {
    return field->state == FIELD_SHARED ? 0 : field->size;
}

const struct field *fields_find(struct fields fields, size_t column); /* NULL if it is not set. */

/* An array of pointers that others may read while it grows: outgrown copies stay in the arena. */
struct directory {
    void **_Atomic items;
    size_t count, capacity;
};

void directory_push(struct directory *directory, void *item, struct arena *arena);

static inline void **directory_items(const struct directory *directory) {
    return atomic_load_explicit(&directory->items, memory_order_acquire);
}

/* The versions that one write added. */
struct __attribute__((packed)) brood {
    uint64_t birth;
    uint32_t first_row;
};

/* Outgrown arrays stay in the arena, so a copy of this can be read without the lock. */
struct broods {
    struct brood *items;
    size_t count, capacity;
};

struct versions {
    struct rowset rowset;
    struct schema *schema;
    bool holds_edits;   /* And not versions of rows: see staging/edits.h. */
    struct arena cells; /* These two are for the rowset that embeds this. */
    struct directory directory;
    atomic_size_t *longest; /* By column. */
    struct mutex lock;      /* Guards the rest. */
    struct btree newest;
    struct broods broods;
    VEC(uint32_t) previous; /* By row. It may end early, where no later version has one. */
    struct slice lowest_key, highest_key;
};

void versions_init(struct versions *versions, const struct rowset_ops *ops, struct schema *schema,
                   struct budget *budget);
void versions_release(struct versions *versions);
/* Publishes the next versions. Their keys ascend, and births never fall. */
void versions_add(struct versions *versions, const struct slice *keys, size_t count,
                  uint64_t birth);
/* The same without the tree, for keys that are above all others. It borrows the last of them. */
void versions_add_above(struct versions *versions, size_t count, struct slice last_key,
                        uint64_t birth);
/* For the one that adds. */
static inline bool versions_are_below(const struct versions *versions, struct slice key) {
    return versions->rowset.rows == 0 || slice_compare(versions->highest_key, key) < 0;
}

/* How many versions were born below the spec's snapshot; or false, if some keys are out of range.
 */
bool versions_all_in_range(struct versions *versions, const struct walk_spec *spec, uint32_t *born);
/* These three need the lock. The first takes a key that is there, and its copy lasts as the rowset.
 */
struct slice versions_stored_key(const struct versions *versions, struct slice key);
uint32_t versions_born_below(const struct versions *versions, uint64_t timestamp);

static inline uint32_t versions_previous(const struct versions *versions, uint32_t row) {
    return row < versions->previous.count ? versions->previous.items[row] : NO_ROW;
}

/* The column's index in this rowset's schema, or -1. */
int versions_column(const struct versions *versions, const struct column *column);
/* Whether it holds some column of the schema in another type. */
bool versions_need_converting(const struct versions *versions, const struct schema *schema);
/* For a gather that is asked for another type than that of its column at this index. */
MUST_USE struct error *versions_gather_converted(struct rowset *rowset, size_t index,
                                                 const uint32_t *rows, size_t count,
                                                 struct vector *out);

static inline struct versions *versions_of(struct rowset *rowset) {
    return CONTAINER_OF(rowset, struct versions, rowset);
}

/* Notes the size of a string, before the version that shows it is added. */
static inline void versions_note_size(struct versions *versions, size_t column, size_t size) {
    if (size > atomic_load_explicit(&versions->longest[column], memory_order_relaxed))
        versions->longest[column] = size;
}

/* Ready for struct rowset_ops. The walk goes in key order, and reads cells with gather. */
struct error *versions_find(struct rowset *rowset, const struct slice *keys, size_t count,
                            uint32_t *rows);
struct error *versions_births(struct rowset *rowset, const uint32_t *rows, size_t count,
                              uint64_t *out);
size_t versions_longest(struct rowset *rowset, const struct column *column);
struct error *versions_walk(struct rowset *rowset, const struct walk_spec *spec, struct walk **out);
