/* operations.h: a write's rows, decoded, checked and put in key order. They borrow the request's
 * bytes. Threads: one at a time. */
#pragma once

#include "storage/memory/ream.h"
#include "storage/tablet.h"

/* In place of a fault: the table has something newer, so it is passed over, and succeeds. */
enum { ROW_STALE = ROW_FAULT_LIMIT };

/* Only the cells that are set are listed, so memory follows the request's size and not the table's
 * width. */
struct operation {
    uint32_t first_field, key_offset;
    uint16_t field_count, key_size;
    uint16_t fault, fault_column; /* As in struct row_error. */
    uint8_t type;                 /* An enum op_type. */
    /* It set an immutable column, which is then the fault's column. An update has lost those cells
     * already, and an upsert loses them if its row exists. */
    bool sets_immutable;
    bool is_trimmed; /* It was applied without them. */
    bool meets_row;  /* Its key had one when its turn came. */
};

struct ranked {
    uint64_t head; /* Of the key. */
    uint32_t operation;
};

struct operations {
    VEC(struct operation) all; /* As they came. */
    VEC(struct ranked) sorted; /* Those without a fault of their own: by key, then as they came. */
    VEC(struct field) fields;
    struct buffer keys;
    /* If not NULL, the table's columns. Operation i is then their row i, and has no fields. */
    const struct sheet_column *columns;
    enum op_type sheet_type;
    /* Has those rows if they are fit for a ream. The lists are then empty until operations_list. */
    struct sorted_sheet sorted_sheet;
    struct row_writer records; /* Of a sheet that could not be taken so. */
    struct arena arena;
    const struct ordering *ordering; /* NULL unless the table has a column to order by. */
    uint64_t unspent_weight; /* What a loop must yet spend on them, unless they are an append. */
    int64_t last_number;     /* Of the auto-incrementing column: see struct counters. */
};

/* Fills out, which is zero but for the last three. An error refuses the whole request, though the
 * numbers that earlier rows drew stay used. Release out either way. */
MUST_USE struct error *operations_decode(const struct tablet_spec *spec,
                                         const struct schema *schema,
                                         const struct write_request *request,
                                         struct operations *out);
/* A part of that, for a sheet whose layout fits. It leaves the operations unsorted; or gives false
 * and leaves none, if the rows have to be read one by one. */
MUST_USE bool operations_take_sheet(const struct tablet_spec *spec, const struct schema *schema,
                                    const struct sheet *sheet, struct operations *out);
void operations_list(struct operations *operations);
/* Adds one that has passed its checks, to operations that were not decoded. Keys must not fall. It
 * copies the key and the list of fields, and borrows their cells. */
void operations_append(struct operations *operations, struct slice key, enum op_type type,
                       struct fields fields, bool sets_immutable);
/* Whether a write that leaves the column out differs from one that sets it to its default. */
bool absence_matters(const struct ordering *ordering, const struct column *column, size_t index);
/* About how many bytes it takes to decode and store the rows, which their own size does not tell.
 */
uint64_t operations_weight(const struct schema *schema, const struct write_request *request);
void operations_release(struct operations *operations);
/* Fills in the result's errors and counts, once every fault is known. */
void operations_report(const struct operations *operations, struct write_result *result);

static inline struct operation *operation_at(const struct operations *operations, size_t rank) {
    return &operations->all.items[operations->sorted.items[rank].operation];
}

static inline struct slice operation_key(const struct operations *operations,
                                         const struct operation *operation) {
    return slice_of(operations->keys.data + operation->key_offset, operation->key_size);
}

static inline struct fields operation_fields(const struct operations *operations,
                                             const struct operation *operation) {
    return (struct fields){operations->fields.items + operation->first_field,
                           operation->field_count};
}

/* Appends the cells of row that are set to out, and returns how many. */
static inline size_t fields_from_cells(const struct cell *row, size_t columns, struct field *out) {
    size_t count = 0;
    for (size_t i = 0; i < columns; i++)
        if (row[i].state != CELL_UNSET) out[count++] = field_of(i, row[i]);
    return count;
}
