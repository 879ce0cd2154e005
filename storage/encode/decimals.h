/* decimals.h: finds the decimals in floats. codec/decimal.h has the scheme, and says how a float is
 * passed. Threads: any. */
#pragma once

#include "storage/codec/decimal.h"

/* Tries the exponents on a sample. False if the floats' own bits would pack as well. */
bool decimal_choose(enum physical physical, const int64_t *bits, size_t count, unsigned *exponent);
void decimal_split(enum physical physical, const int64_t *bits, size_t count, unsigned exponent,
                   int64_t *digits, int64_t *corrections);
