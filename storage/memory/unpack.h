/* unpack.h: from the columns of a sheet to vectors, on the kernels that decode files.
 * Threads: any. */
#pragma once

#include "model/batch.h"
#include "model/sheet.h"
#include "storage/codec/selection.h"

enum { UNPACK_GROUP = 8 }; /* So many numbers fill whole bytes. */

/* Appends the picked rows, of which there is at least one. They count from first, a multiple of
 * UNPACK_GROUP. The column's numbers and strings need CODEC_PADDING. */
void vector_append_sheet(struct vector *out, const struct sheet_column *column, uint32_t first,
                         const struct picks *picks);
