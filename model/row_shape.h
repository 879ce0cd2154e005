/* row_shape.h: a fast way through the usual write, whose rows all have one operation and set the
 * same columns. Once such a record has passed row_check, most of what could be wrong with the next
 * is known not to be, and its cells can be listed in one pass. Threads: one at a time. */
#pragma once

#include "model/row_ops.h"

/* One cell that is set. A row is a list of them, by ascending column of the table. */
struct field {
    const uint8_t *data;
    uint32_t size;
    uint16_t column;
    uint16_t state; /* CELL_VALUE or CELL_NULL. */
};

static inline struct field field_of(size_t column, struct cell cell) {
    return (struct field){cell.data, cell.size, (uint16_t)column, (uint16_t)cell.state};
}

static inline struct cell field_cell(const struct field *field) {
    return (struct cell){field->data, field->size, (enum cell_state)field->state};
}

/* Zero matches no record. */
struct row_shape {
    struct slice header; /* The type and the set bitmap, in the record that it was learnt from. */
    struct shape_step *steps;
    size_t count;       /* Of the cells that are set. */
    size_t record_size; /* If none is NULL. */
};

/* Takes the shape of the record that starts there, which the cursor has read and row_check has
 * passed. It borrows the record. */
void row_shape_learn(struct row_shape *shape, const struct row_cursor *cursor,
                     const uint8_t *record);
/* If the next record surely has the shape and would pass row_check, reads it into shape->count
 * fields. Otherwise returns false, and leaves it for row_cursor_next. */
MUST_USE bool row_shape_read(const struct row_shape *shape, struct row_cursor *cursor,
                             struct field *out);
void row_shape_release(struct row_shape *shape);
