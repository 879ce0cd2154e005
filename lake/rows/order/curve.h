/* curve.h: byte strings that put rows in the order of a clustering. Ties go by primary key.
 *
 * A column ascends from NULL, and a NaN comes last. For Z-order and Hilbert order each value is
 * replaced by its rank in a sample of its column, so that every column divides the rows evenly,
 * whatever its type, scale and skew. Threads: one at a time. */
#pragma once

#include "lake/task.h"

struct curve_keys;

/* Borrows both. Batches begin with the schema's columns. A column that it lacks is ERR_MISMATCH. */
MUST_USE struct error *curve_keys_new(const struct clustering *clustering,
                                      const struct schema *schema, size_t memory_bytes,
                                      struct curve_keys **out);
void curve_keys_free(struct curve_keys *curve); /* Lets NULL through. */

/* If so, show it every row before asking for any key. */
bool curve_keys_need_sample(const struct curve_keys *curve);
void curve_keys_sample(struct curve_keys *curve, const struct batch *batch);
void curve_keys_append(struct curve_keys *curve, const struct batch *batch, struct vector *out);

/* Appends how far along a curve a point is, as a big-endian number of 2 * count bytes. */
void curve_place(enum curve curve, const uint16_t *point, size_t count, struct buffer *out);
