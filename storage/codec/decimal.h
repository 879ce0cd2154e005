/* decimal.h: floats that were decimals once, after ALP (Afroozeh, Kuffo and Boncz, 2023). Most
 * stored floats, such as 12.34, are some digits over a power of ten, and digits pack well.
 *
 *     a value's bits = the bits of the float nearest to digits / 10^exponent, plus a correction
 *
 * Where ALP lists exceptions, here every row has a correction. They are nearly all zero, so as a
 * sequence of integers they cost little or nothing; a sum that is one ulp off costs a bit or two;
 * and NaN payloads, infinities and -0 come back exactly with no code of their own. IEEE 754 rounds
 * a division the same way everywhere, so a file reads the same on any machine.
 *
 * Here a float is passed as its bits, sign-extended to 64. Threads: any. */
#pragma once

#include "model/type.h"

enum { DECIMAL_MAX_EXPONENT = 18 };

double decimal_scale(unsigned exponent);

/* Between 2^52 and 2^53 doubles count in ones. So adding this number rounds, and adding to its bits
 * converts, for integers within 2^51 of zero; AVX2 has no instruction for either. */
#define DECIMAL_PIVOT 0x1.8p52

static inline double decimal_to_double(enum physical physical, int64_t bits) {
    float narrow;
    double wide;
    memcpy(&narrow, &bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return physical == PHYS_F32 ? narrow : wide;
}

static inline int64_t decimal_add(enum physical physical, int64_t digits, double scale,
                                  int64_t correction) {
    uint64_t pivoted = load_u64(&(double){DECIMAL_PIVOT}) + (uint64_t)digits;
    double wide = (decimal_to_double(PHYS_F64, (int64_t)pivoted) - DECIMAL_PIVOT) / scale;
    float narrow = (float)wide;
    uint64_t bits =
        physical == PHYS_F32 ? (uint64_t)(int64_t)(int32_t)load_u32(&narrow) : load_u64(&wide);
    return (int64_t)(bits + (uint64_t)correction);
}
