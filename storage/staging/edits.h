/* edits.h: what a stage keeps for a key whose row it cannot tell yet: the operations themselves,
 * for the commit to apply in turn, each in its IGNORE form. An empty list changes nothing, and only
 * says that the transaction has written the key.
 *
 *     a list:   for each edit:  operation (u8) | count | its cells
 *     a cell:   column id | 0 for NULL, or else its size + 1 | bytes          (numbers are varints)
 *
 * Columns go by id, and a cell keeps the width that it came in, so an alter touches no list. Lists
 * are the rows of rowsets with the columns (encoded key, part, part...), since one may be longer
 * than a cell can be. Threads: any, but one at a time for each list. */
#pragma once

#include "storage/memory/versions.h"
#include "storage/tablet.h"

enum { EDITS_KEY, EDITS_FIRST_PART };
enum { EDITS_MAX_BYTES = (SCHEMA_MAX_COLUMNS - EDITS_FIRST_PART) * SCHEMA_MAX_CELL };

struct edit {
    enum op_type type;    /* Without its IGNORE. */
    struct fields fields; /* With the key's; but a delete has none, or only its order value. */
};

typedef VEC(struct edit) edit_list;

/* Appends the edit unless it cannot matter, and says so. It drops those before it that then cannot,
 * whatever row or tombstone the list may meet. So a key that is written often keeps a short one. */
bool edits_add(edit_list *list, struct edit edit, const struct tablet_definition *definition);

void edits_encode(const edit_list *list, const struct schema *schema, struct buffer *out);
/* Appends to the list, in the schema's columns and types. The edits point into bytes and arena. */
MUST_USE bool edits_decode(struct slice bytes, const struct schema *schema, struct arena *arena,
                           edit_list *list);

/* Their rowsets */

struct schema *edits_schema(size_t parts); /* The caller gets a reference. */
bool holds_edits(struct rowset *rowset);
size_t edits_parts(struct rowset *rowset);

static inline size_t edits_parts_needed(size_t bytes) {
    return bytes ? DIV_CEIL(bytes, (size_t)SCHEMA_MAX_CELL) : 1;
}

struct rowset *edits_memrowset_new(size_t parts, struct budget *budget);
/* Copies encoded lists into one that has enough parts. The keys are distinct, and ascend. */
void edits_append(struct rowset *memrowset, const struct slice *keys, const struct slice *lists,
                  size_t count, uint64_t birth);
