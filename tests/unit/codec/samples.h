/* samples.h: seeded columns and predicates, and what must hold of vectors read back. */
#pragma once

#include "base/random.h"
#include "model/batch.h"
#include "storage/codec/filter.h"
#include "storage/codec/selection.h"
#include "tests/unit/test.h"

/* Each suits a different encoding. Every shape means something for every type. */
enum shape {
    SHAPE_CONSTANT,
    SHAPE_FRAME,     /* Within a range of any width. */
    SHAPE_STEPPED,   /* The same, times a common factor. */
    SHAPE_ASCENDING, /* By small steps. */
    SHAPE_RUNS,
    SHAPE_FEW,      /* A few values, far apart. */
    SHAPE_NOISE,    /* Any bits. */
    SHAPE_LIMITS,   /* Extremes, NaNs and -0; empty strings, and ones of 64 KiB. */
    SHAPE_OUTLIERS, /* FRAME, with a few LIMITS. */
    SHAPE_COUNT,
};

/* Appends count rows. If out is nullable, none, few, most or all of them are NULL. */
void sample_column(struct random *random, enum shape shape, size_t count, struct vector *out);
/* Its values are mostly the column's own, or next to them. */
struct predicate sample_predicate(struct random *random, const struct vector *column,
                                  struct arena *arena);
/* Of any density. */
void sample_selection(struct random *random, size_t count, struct selection *out);

/* The buffers are byte for byte the same, so zeros under NULLs and spare bits count too. */
void assert_vectors_equal(const struct vector *got, const struct vector *wanted);
/* after is before, less the rows from first on that predicate_matches rejects. */
void assert_filtered(const struct vector *column, size_t first, const struct predicate *predicate,
                     const struct selection *before, const struct selection *after);
