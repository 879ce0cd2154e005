/* changes.h: the net effect of one write on each key that it names. Planning does all the reading
 * and changes nothing; committing cannot fail. Threads: the one that applies. */
#pragma once

#include "storage/write/operations.h"
#include "storage/write/tombstones.h"

struct change {
    struct rowset *old; /* Holds the key's live version, if it has one that is to die. */
    uint32_t old_row;
    uint32_t first_rank : 31; /* Where the key's operations start. */
    uint32_t is_reinsert : 1; /* The row was deleted on the way, so it inherits nothing. */
    /* The new version, if there is one. The cells that it leaves unset come from the old version,
     * or failing that from the defaults. */
    struct fields fields;
    uint32_t new_row; /* If the changes have columns, it is this row: fields only counts cells. */
};

/* Start with the schema, the tombstones if the operations have an ordering, and the rest zero. */
struct changes {
    const struct schema *schema;
    struct tombstones tombstones;       /* Only planning reads them. */
    const struct sheet_column *columns; /* Those of the operations. */
    /* Theirs too, if it has rows and each makes a new version. If all its keys lie beyond what the
     * view has, they are not listed below. */
    const struct sorted_sheet *sheet;
    size_t count;
    struct slice *keys; /* Distinct and ascending. */
    struct change *items;
    struct {
        struct slice *keys; /* Likewise. */
        struct cell *values;
        size_t count;
    } buried; /* The tombstones that the write leaves, which are for the caller to store. */
    struct arena arena;
};

/* What one write tells the next. It only orders the work, and never changes a result. */
struct write_hints {
    size_t likely_column; /* Where the new versions differed. */
    bool files_first;     /* Most old versions were in files. */
    bool appended;        /* It was a sorted sheet, in a vacant range of keys. */
};

/* The rowsets of a view that take new versions. */
struct intake {
    struct rowset *memrowset, *patchset;
    struct rowset *ream;       /* NULL until a write has been fit for one. */
    struct rowset *tombstones; /* NULL until a write has left some. It is in their own view. */
};

/* How many versions a write added and ended. */
struct effect {
    size_t births, deaths;
};

/* Also marks the operations that fail, afresh each time. The changes borrow them and the view. */
MUST_USE struct error *changes_plan(struct changes *changes, struct operations *operations,
                                    const struct view *view, struct write_hints *hints);
/* Parts of that. The first lists the keys of operations that have been listed. The second finds
 * the old versions of the keys that are listed. The third does both, and marks the operations. */
void changes_list(struct changes *changes, const struct operations *operations);
MUST_USE struct error *changes_locate(struct changes *changes, const struct view *view);
MUST_USE struct error *changes_judge(struct changes *changes, struct operations *operations,
                                     const struct view *view);
/* Whether the sheet's range meets no file, and lies above all keys in memory. */
bool view_is_vacant(const struct view *view, const struct sorted_sheet *sheet);
/* The intake is of the view that was planned on. If the ream is made now, the caller must add it to
 * that view, and owns its reference. It uses the changes up. */
struct effect changes_commit(struct changes *changes, struct intake *intake, uint64_t timestamp);
void changes_release(struct changes *changes);

/* Whether its new version takes cells from its old one. */
static inline bool change_inherits(const struct changes *changes, const struct change *change) {
    return change->old && !change->is_reinsert && change->fields.count > 0 &&
           change->fields.count < changes->schema->column_count;
}

/* What an insert stores in a column that it leaves unset. */
static inline struct cell default_cell(const struct schema *schema, size_t column) {
    struct cell value = schema->columns[column].write_default;
    return value.state == CELL_VALUE ? value : cell_null();
}
