/* rowset.h: the one interface through which writes, scans and merges reach rows.
 *
 * A rowset holds numbered versions of rows. A version has a key, cells and a birth, none of which
 * ever changes, and may gain a death. A snapshot at T sees it if birth < T and not death < T.
 * One that died at 0 may be *void*: then no period from 1 on has its birth, whenever that was.
 * Columns are named by id, and one that a rowset lacks shows its read default. Cells come
 * in the type that they are asked for, which may be wider than the one they were stored in. It may
 * be narrower too, for versions that were born before a widening, but not in a filter.
 *
 * Threads: any. A walk is for one thread at a time. Calls that can fail may block. */
#pragma once

#include "base/timestamp.h"
#include "model/batch.h"
#include "storage/codec/filter.h"
#include "storage/rowset/deaths.h"

#define NO_ROW UINT32_MAX

/* Ask for the kind that is meant: a rowset that is not a file need not be in memory. */
enum rowset_kind { ROWSET_MEMROWSET, ROWSET_PATCHSET, ROWSET_REAM, ROWSET_FILE, ROWSET_COLD };

struct rowset {
    const struct rowset_ops *ops;
    atomic_size_t refs;
    _Atomic uint32_t rows;
    atomic_size_t memory;  /* Bytes that its rows take from the budget. */
    struct key_range keys; /* Holds all its keys, now and later. */
    struct deaths deaths;
    uint64_t deaths_bytes; /* The task's: about how much of the deaths files is about it. */
};

/* Borrowed, with all that it points to, until the walk closes. */
struct walk_spec {
    struct key_range keys;
    /* The walk gives no version born at this time or later, and may leave out any that was dead by
     * then. With TIMESTAMP_NEVER, it gives every version. */
    uint64_t snapshot;
    /* If not 0, the walk gives every version that was born or died from this time until the
     * snapshot, whatever the filters say, and may leave out any other. */
    uint64_t since;
    bool ordered; /* By key. */
    const struct schema *schema;
    const size_t *columns;
    size_t column_count;
    const struct filter *filters;
    size_t filter_count;
};

/* Up to a block of rows: first, first + 1 and so on, or those in the list if there is one. */
struct span {
    size_t count; /* 0 at the end of the walk. */
    uint32_t first;
    const uint32_t *list;
    struct selection selection; /* Those still wanted. */
};

/* A pass over a rowset, a span at a time. It borrows the rowset. */
struct walk {
    const struct walk_ops *ops;
    struct rowset *rowset;
    const struct walk_spec *spec;
    struct span span;
};

/* Some rows of one rowset, ready to give one column after another. */
struct gathering {
    struct error *(*gather)(struct gathering *gathering, const struct column *column,
                            struct vector *out);
    void (*free)(struct gathering *gathering);
};

struct rowset_ops {
    enum rowset_kind kind;
    /* Sets rows[i] to the newest version of keys[i], dead or not, or to NO_ROW. The keys ascend. */
    struct error *(*find)(struct rowset *rowset, const struct slice *keys, size_t count,
                          uint32_t *rows);
    /* These two take rows in key order. The first appends a column's cells to out. */
    struct error *(*gather)(struct rowset *rowset, const struct column *column,
                            const uint32_t *rows, size_t count, struct vector *out);
    struct error *(*births)(struct rowset *rowset, const uint32_t *rows, size_t count,
                            uint64_t *out);
    /* As gather, for consecutive rows. NULL unless such rows are in key order. */
    struct error *(*gather_range)(struct rowset *rowset, const struct column *column,
                                  uint32_t first, size_t count, struct vector *out);
    /* Readies rows for the gathering of many columns, and borrows both them and the rowset. `once`
     * says that they will not be read again. May be NULL, or give NULL, if gather does as well. */
    struct gathering *(*prepare)(struct rowset *rowset, const uint32_t *rows, size_t count,
                                 bool once);
    /* No string that it has held so far in the column is longer. Does not block. */
    size_t (*longest)(struct rowset *rowset, const struct column *column);
    /* Leaves *out NULL if it can tell that there is nothing to walk. */
    struct error *(*walk)(struct rowset *rowset, const struct walk_spec *spec, struct walk **out);
    void (*free)(struct rowset *rowset);
};

struct walk_ops {
    /* Moves to the next span. It may skip rows that fail the filters, and ignores deaths. */
    struct error *(*next)(struct walk *walk);
    /* Removes from the span's selection the rows that fail the spec's filters. */
    struct error *(*filter)(struct walk *walk);
    /* Appends the spec's columns of some of the span's rows to out, a vector each. */
    struct error *(*read)(struct walk *walk, const struct picks *picks, struct vector *out);
    /* In an ordered walk: the keys of some of the span's rows, good until it moves or is asked
     * again. */
    struct error *(*keys)(struct walk *walk, const struct picks *picks, const struct slice **out);
    void (*pause)(struct walk *walk); /* Lets go of cached data until the next call. May be NULL. */
    void (*close)(struct walk *walk);
};

/* For implementations: starts a zeroed rowset with one reference, and keeps its charge current. */
void rowset_init(struct rowset *rowset, const struct rowset_ops *ops, struct budget *budget);
void rowset_set_memory(struct rowset *rowset, size_t bytes);

struct rowset *rowset_ref(struct rowset *rowset);
void rowset_unref(struct rowset *rowset); /* Lets NULL through. */
/* Whether every version died below the timestamp, so that nothing from then on sees any. */
bool rowset_is_dead(struct rowset *rowset, uint64_t timestamp);
/* The most that one of its rows so far adds to vectors of these columns, or of all if NULL. */
size_t rowset_widest_row(struct rowset *rowset, const struct schema *schema, const size_t *columns,
                         size_t count);
/* Appends the encoded keys of rows to out: PHYS_BYTES, not nullable. In a file they must ascend. */
MUST_USE struct error *rowset_gather_keys(struct rowset *rowset, const struct schema *schema,
                                          const uint32_t *rows, size_t count, struct vector *out);

/* Removes from selection the rows of the walk's span that died below dead's timestamp. */
void walk_hide_dead(const struct walk *walk, struct dead_rows *dead, struct selection *selection);
void walk_pause(struct walk *walk);
void walk_close(struct walk *walk); /* Lets NULL through. */

static inline enum rowset_kind rowset_kind(const struct rowset *rowset) {
    return rowset->ops->kind;
}

/* Whether its rows wait for a flush. */
static inline bool rowset_is_in_memory(const struct rowset *rowset) {
    enum rowset_kind kind = rowset_kind(rowset);
    return kind == ROWSET_MEMROWSET || kind == ROWSET_PATCHSET || kind == ROWSET_REAM;
}

static inline bool key_range_is_one_key(struct key_range range) {
    return range.upper.size == range.lower.size + 1 && range.upper.data[range.lower.size] == 0 &&
           slice_equal(range.lower, slice_of(range.upper.data, range.lower.size));
}

static inline uint32_t span_row(const struct span *span, size_t i) {
    return span->list ? span->list[i] : span->first + (uint32_t)i;
}

/* What a rowset shows for a column that it lacks. */
static inline struct cell absent_cell(const struct column *column) {
    return column->read_default.state == CELL_VALUE ? column->read_default : cell_null();
}

static inline bool absent_matches(const struct column *column, const struct filter *filter) {
    return predicate_matches(&filter->predicate, column->physical, absent_cell(column));
}

/* A tablet's rowsets at one moment. It holds a reference to each, and never changes once shared. */
struct view {
    atomic_size_t refs;
    VEC(struct rowset *) rowsets;
};

struct view *view_new(void);
void view_add(struct view *view, struct rowset *rowset); /* Takes a reference of its own. */
bool view_has(const struct view *view, const struct rowset *rowset);
struct view *view_ref(struct view *view);
void view_unref(struct view *view);           /* Lets NULL through. */
void view_unref_indirect(struct view **view); /* For CLEANUP. */
/* A new view, of its rowsets that are not among the old, and then of the new. */
struct view *view_replace(const struct view *view, const struct view *old, const struct view *new);

/* How many of some ascending keys are below a bound. */
size_t keys_below(const struct slice *keys, size_t count, struct slice bound);
