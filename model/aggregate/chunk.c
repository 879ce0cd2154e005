#include "model/aggregate/chunk.h"

#include <math.h>

bool chunk_has_nulls(struct chunk chunk, const struct vector *vector) {
    if (!vector->nullable) return false;
    const uint8_t *valid = vector->valid.data + chunk.first / 8;
    uint8_t all = 0xff;
    for (size_t i = 0; i < chunk.count / 8; i++) all &= valid[i];
    if (chunk.count % 8) all &= valid[chunk.count / 8] | (uint8_t)(0xff << chunk.count % 8);
    return all != 0xff;
}

void runs_drop_nulls(const struct runs *runs, struct chunk chunk, const struct vector *vector,
                     struct runs *out) {
    const uint8_t *valid = vector->valid.data + chunk.first / 8;
    size_t run_count = runs->count, kept_runs = 0, kept = 0, at = 0;
    for (size_t run = 0; run < run_count; run++) {
        size_t start = kept;
        for (size_t end = runs->starts[run + 1]; at < end; at++) {
            uint16_t row = runs->rows[at];
            out->rows[kept] = row;
            kept += bitmap_get(valid, row);
        }
        out->groups[kept_runs] = runs->groups[run];
        out->starts[kept_runs] = (uint16_t)start;
        kept_runs += kept > start;
    }
    out->starts[kept_runs] = (uint16_t)kept;
    out->count = kept_runs;
}

/* Numbers */

/* Among negative floats, higher bits mean a lower value. This is its own inverse. */
static int64_t flip_if_negative(uint64_t bits) {
    return (int64_t)(bits >> 63 ? bits ^ INT64_MAX : bits);
}

static int64_t narrow_of_real(double real) {
    const int64_t quiet_nan = 0x7ff8000000000000;
    return isnan(real) ? quiet_nan : flip_if_negative(load_u64(&real));
}

#define CONVERT(type, to, conversion)                                                              \
    for (size_t i = 0; i < chunk.count; i++) (to)[i] = conversion(((const type *)values)[i])

static const void *values_of(struct chunk chunk, const struct vector *vector) {
    return vector->values.data + chunk.first * physical_width(vector->physical);
}

const int64_t *chunk_narrow(struct chunk chunk, const struct vector *vector,
                            union chunk_room *room) {
    const void *values = values_of(chunk, vector);
    switch (vector->physical) {
    case PHYS_I8: CONVERT(int8_t, room->narrow, (int64_t)); break;
    case PHYS_I16: CONVERT(int16_t, room->narrow, (int64_t)); break;
    case PHYS_I32: CONVERT(int32_t, room->narrow, (int64_t)); break;
    case PHYS_I64: return values;
    case PHYS_F32: CONVERT(float, room->narrow, narrow_of_real); break;
    case PHYS_F64: CONVERT(double, room->narrow, narrow_of_real); break;
    case PHYS_I128:
    case PHYS_BYTES: UNREACHABLE();
    }
    return room->narrow;
}

const __int128 *chunk_wide(struct chunk chunk, const struct vector *vector,
                           union chunk_room *room) {
    const void *values = values_of(chunk, vector);
    switch (vector->physical) {
    case PHYS_I8: CONVERT(int8_t, room->wide, (__int128)); break;
    case PHYS_I16: CONVERT(int16_t, room->wide, (__int128)); break;
    case PHYS_I32: CONVERT(int32_t, room->wide, (__int128)); break;
    case PHYS_I64: CONVERT(int64_t, room->wide, (__int128)); break;
    case PHYS_I128: return values;
    case PHYS_F32:
    case PHYS_F64:
    case PHYS_BYTES: UNREACHABLE();
    }
    return room->wide;
}

const double *chunk_real(struct chunk chunk, const struct vector *vector, int scale,
                         union chunk_room *room) {
    const void *values = values_of(chunk, vector);
    switch (vector->physical) {
    case PHYS_I8: CONVERT(int8_t, room->real, (double)); break;
    case PHYS_I16: CONVERT(int16_t, room->real, (double)); break;
    case PHYS_I32: CONVERT(int32_t, room->real, (double)); break;
    case PHYS_I64: CONVERT(int64_t, room->real, (double)); break;
    case PHYS_I128: CONVERT(__int128, room->real, (double)); break;
    case PHYS_F32: CONVERT(float, room->real, (double)); break;
    case PHYS_F64: return values;
    case PHYS_BYTES: UNREACHABLE();
    }
    double divisor = (double)power_of_ten(scale);
    for (size_t i = 0; scale && i < chunk.count; i++) room->real[i] /= divisor;
    return room->real;
}

void vector_append_number(struct vector *vector, __int128 number) {
    double real;
    store_u64(&real, (uint64_t)flip_if_negative((uint64_t)number));
    if (vector->physical == PHYS_F64)
        vector_append(vector, cell_of(slice_of(&real, sizeof real)));
    else if (vector->physical == PHYS_F32)
        vector_append(vector, cell_of(slice_of(&(float){(float)real}, sizeof(float))));
    else
        vector_append(vector, cell_of(slice_of(&number, physical_width(vector->physical))));
}
