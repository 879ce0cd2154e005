/* encodings.h: what the body of a page is made of.
 *
 * Values come from a dense vector that is padded, and are read into an empty one. A reader's bytes
 * must be followed by CELLS_PADDING more, and whatever is malformed sets its overrun. */
#pragma once

#include "lake/parquet/cells.h"
#include "lake/parquet/form.h"

enum page_encoding { /* The numbers are Parquet's. */
                     ENCODED_PLAIN = 0,
                     ENCODED_RLE = 3,
                     ENCODED_DELTA_INTEGERS = 5,
                     ENCODED_DELTA_STRINGS = 7,
                     ENCODED_DICTIONARY = 8,
                     ENCODED_COUNT,
};

/* plain.c */
void plain_put(struct buffer *out, const struct form *form, const struct vector *values);
void plain_read(struct reader *in, const struct form *form, size_t count, struct vector *values);

/* runs.c: the hybrid of run lengths and bit-packing. */

/* Definition levels: which of a page's rows are not NULL. `valid` counts only if some are and some
 * are not. Reading replaces it, and returns how many are present. */
void levels_put(struct buffer *out, const uint8_t *valid, size_t rows, size_t present);
size_t levels_read(struct reader *in, size_t rows, struct buffer *valid);
/* Indices into a dictionary of `entries` values. Both arrays have room for eight more. */
void indices_put(struct buffer *out, uint16_t *indices, size_t count, size_t entries);
void indices_put_run(struct buffer *out, uint16_t index, size_t count, size_t entries);
void indices_read(struct reader *in, size_t count, size_t entries, uint16_t *indices);

/* deltas.c: DELTA_BINARY_PACKED and DELTA_BYTE_ARRAY, of at least one value. */

/* Whether integers within these bounds may be put. No difference then overflows, which readers
 * have handled in different ways. */
bool deltas_suit(const struct form *form, struct slice lowest, struct slice highest);
void deltas_put(struct buffer *out, const struct vector *values, struct buffer *scratch);
/* Strings that would take more than max_bytes are malformed. */
void deltas_read(struct reader *in, size_t count, size_t max_bytes, struct vector *values,
                 struct buffer *scratch);
