/* cells.h: appending cells that lie scattered in memory to a vector. Threads: any. */
#pragma once

#include "storage/codec/array.h"
#include "storage/codec/fill.h"

enum { CELL_RUN = 256 }; /* The most slots that a caller may line up at a time. */

/* Empties a vector, which may be zero, and readies it for the column. It keeps its memory. */
void vector_retype(struct vector *vector, const struct column *column);
/* Each slot is the address of a value, or for strings of a struct slice; zero or empty where NULL.
 * nulls has a byte for each, and is read only if out is nullable. Strings need STRING_SLACK. */
void vector_append_slots(struct vector *out, const void *const *slots, const uint8_t *nulls,
                         size_t count);
/* Appends count rows of an array, from first on. Strings need STRING_SLACK. */
void vector_append_array(struct vector *out, const struct array *array, size_t first, size_t count);
/* Appends those rows of a vector of the same type, whose memory may move. */
void vector_append_places(struct vector *out, struct vector *from, const uint32_t *places,
                          size_t count);
