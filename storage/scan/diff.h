/* diff.h: the net effect of a period's writes on each key, in key order. It names versions and
 * reads no cells but for the filters, so a reader gathers whichever images it wants.
 *
 *     the key's versions       before   latest
 *     a ---|--- b -- c ---|--     a        c      changed
 *          |    b -- c ---|--              c      inserted
 *     a ---|--- b -- x    |       a        b      deleted
 *          |    b -- x    |                       no difference
 *        since         snapshot
 *
 * Threads: one at a time. */
#pragma once

#include "storage/rowset/rowset.h"

struct diff;

struct image {
    struct rowset *rowset; /* NULL if there is no such version. Good until the next pause. */
    size_t input;          /* Its index among the rowsets. */
    uint32_t row;
};

struct difference {
    struct slice key;
    struct image before; /* What the start of the period saw. */
    struct image latest; /* The last version born before the end. */
    bool is_deleted;     /* The latest died too. */
    bool matches;        /* The latest passes the filters. */
};

/* The spec is ordered and has `since`. Borrows what it points to, and takes references to the
 * rowsets. */
struct diff *diff_new(struct rowset *const *rowsets, size_t count, const struct walk_spec *spec);
/* Blocks. Takes in one version or reads one span, so it may give NULL and yet not be done. The
 * difference is good until the next call. */
MUST_USE struct error *diff_next(struct diff *diff, const struct difference **out);
bool diff_done(const struct diff *diff);
size_t diff_spans(const struct diff *diff); /* How many it has read so far. */
size_t diff_pause(struct diff *diff);       /* As merge_pause. */
void diff_free(struct diff *diff);          /* Lets NULL through. */
