#include "storage/codec/array.h"

#include "storage/codec/fill.h"
#include "storage/codec/kernels.h"

static void filter_strings(const struct slice *strings, const struct filter *filter,
                           struct selection *selection) {
    struct picks picks;
    selection_to_picks(selection, &picks);
    for (size_t i = 0; i < picks.count; i++)
        if (!filter_matches_string(filter, strings[picks.rows[i]]))
            selection_remove(selection, picks.rows[i]);
}

void array_filter(const struct array *array, size_t count, const struct filter *filter,
                  struct selection *selection) {
    CHECK(array->physical == filter->physical && count <= BLOCK_ROWS);
    bool wants_null = filter->predicate.kind == PREDICATE_IS_NULL;
    if (array->nulls)
        kernels->keep_flagged(array->nulls, count, wants_null, selection);
    else if (wants_null)
        *selection = (struct selection){0};

    if (!filter_tests_values(filter)) return;
    if (array->physical == PHYS_BYTES)
        filter_strings(array->values, filter, selection);
    else
        kernels->filter[array->physical](array->values, count, filter, selection);
}

static void read_strings(const struct slice *strings, const struct picks *picks, uint32_t *ends,
                         struct buffer *bytes) {
    for (size_t i = 0; i < picks->count; i++) {
        put_bytes(bytes, strings[picks->rows[i]]);
        ends[i] = (uint32_t)bytes->size;
    }
    CHECK(bytes->size <= UINT32_MAX);
}

void array_read(const struct array *array, const struct picks *picks, struct vector *out) {
    CHECK(array->physical == out->physical && (out->nullable || !array->nulls));
    size_t first = out->count;
    void *values = vector_extend(out, picks->count);
    if (array->physical == PHYS_BYTES)
        read_strings(array->values, picks, values, &out->bytes);
    else
        kernels->pick[array->physical](array->values, picks, values);
    if (!array->nulls) return;
    for (size_t i = 0, row = first; i < picks->count; i++, row++)
        out->valid.data[row / 8] ^= (uint8_t)(array->nulls[picks->rows[i]] << (row % 8));
}
