/* value.h: the types and values of puku.h, to and from the model's. Threads: any. */
#pragma once

#include "client/include/puku.h"
#include "model/schema.h"

/* Room for a value of any fixed type. */
struct value_room {
    uint8_t bytes[16];
};

/* A decimal's type depends on its precision. False if type is not one of puku_type. */
MUST_USE bool type_import(puku_type type, int precision, enum type *out);
puku_type type_export(enum type type);

/* Where a value lies among those that a column can hold. */
enum fit {
    FIT_EXACT,
    FIT_BETWEEN, /* Above the cell, and below the next. */
    FIT_BELOW,   /* Below them all; the cell is unset. */
    FIT_ABOVE,
};

/* For comparing. Fails only if the value is of the wrong kind, which a null is. The cell points
 * into room, or at the value's bytes. */
MUST_USE struct error *value_place(const struct column *column, puku_value value,
                                   struct value_room *room, struct cell *cell, enum fit *fit);
/* For storing: the same, but whatever the column cannot hold is ERR_INVALID. */
MUST_USE struct error *value_import(const struct column *column, puku_value value,
                                    struct value_room *room, struct cell *cell);
/* Borrows the cell's bytes. */
puku_value value_export(enum type type, int scale, struct cell cell);
