#include "storage/rowset/weave.h"

struct strand {
    struct rowset *rowset;
    uint32_t count, start;
};

struct stitch {
    uint32_t strand, rank, row;
};

static void append_validity(struct vector *vector, const struct cell *cells, size_t count) {
    size_t missing = bitmap_size(vector->count + count) - vector->valid.size;
    put_zeros(&vector->valid, missing);
    uint8_t *valid = vector->valid.data;
    for (size_t i = 0, bit = vector->count; i < count; i++, bit++)
        valid[bit / 8] |= (uint8_t)((cells[i].state == CELL_VALUE) << (bit % 8));
}

static inline void copy_fixed(uint8_t *to, const struct cell *cells, size_t count, size_t width) {
    static const uint8_t zeros[16];
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * width, cells[i].state == CELL_VALUE ? cells[i].data : zeros, width);
}

static void append_strings(struct vector *vector, const struct cell *cells, size_t count) {
    size_t total = 0, end = vector->bytes.size;
    for (size_t i = 0; i < count; i++) total += cells[i].size;
    CHECK(end + total <= UINT32_MAX);
    buffer_extend(&vector->bytes, total);
    uint8_t *bytes = vector->bytes.data;
    uint8_t *offsets = buffer_extend(&vector->values, count * sizeof(uint32_t));
    for (size_t i = 0; i < count; i++) {
        copy_bytes(bytes + end, cells[i].data, cells[i].size);
        end += cells[i].size;
        store_u32(offsets + i * sizeof(uint32_t), (uint32_t)end);
    }
}

void vector_append_cells(struct vector *vector, const struct cell *cells, size_t count) {
    if (vector->nullable) append_validity(vector, cells, count);
    size_t width = physical_width(vector->physical);
    uint8_t *to = buffer_extend(&vector->values, count * width);
    switch (width) { /* A constant width makes each copy one move. */
    case 0: append_strings(vector, cells, count); break;
    case 1: copy_fixed(to, cells, count, 1); break;
    case 2: copy_fixed(to, cells, count, 2); break;
    case 4: copy_fixed(to, cells, count, 4); break;
    case 8: copy_fixed(to, cells, count, 8); break;
    default: copy_fixed(to, cells, count, 16); break;
    }
    vector->count += count;
}

void vector_retype(struct vector *vector, const struct column *column) {
    vector->physical = column->physical;
    vector->nullable = column->nullable;
    vector_clear(vector);
}

void weave_add(struct weave *weave, struct rowset *rowset, uint32_t row) {
    size_t after = weave->strands.count;
    while (after > 0 && weave->strands.items[after - 1].rowset != rowset) after--;
    if (after == 0) {
        VEC_PUSH(&weave->strands, (struct strand){.rowset = rowset});
        after = weave->strands.count;
    }
    uint32_t strand = (uint32_t)after - 1, rank = weave->strands.items[strand].count++;
    VEC_PUSH(&weave->stitches, (struct stitch){strand, rank, row});
}

static void group_rows(struct weave *weave) {
    size_t count = weave->stitches.count;
    if (weave->rows.count == count) return;
    uint32_t start = 0;
    VEC_EACH (strand, &weave->strands) {
        strand->start = start;
        start += strand->count;
    }
    weave->rows.count = weave->places.count = 0;
    VEC_RESERVE(&weave->rows, count);
    VEC_RESERVE(&weave->places, count);
    for (size_t i = 0; i < count; i++) {
        struct stitch stitch = weave->stitches.items[i];
        uint32_t place = weave->strands.items[stitch.strand].start + stitch.rank;
        weave->places.items[i] = place;
        weave->rows.items[place] = stitch.row;
    }
    weave->rows.count = weave->places.count = count;
}

static struct error *gather_strands(struct weave *weave, const struct column *column,
                                    struct vector *out) {
    VEC_EACH (strand, &weave->strands) {
        const uint32_t *rows = weave->rows.items + strand->start;
        TRY(strand->rowset->ops->gather(strand->rowset, column, rows, strand->count, out));
    }
    return NULL;
}

struct error *weave_gather(struct weave *weave, const struct column *column, struct vector *out) {
    group_rows(weave);
    if (weave->strands.count <= 1) return gather_strands(weave, column, out);

    struct vector *grouped = &weave->grouped;
    vector_retype(grouped, column);
    TRY(gather_strands(weave, column, grouped));
    for (size_t done = 0; done < weave->places.count; done += CELL_RUN) {
        struct cell cells[CELL_RUN];
        size_t count = MIN(weave->places.count - done, (size_t)CELL_RUN);
        for (size_t i = 0; i < count; i++)
            cells[i] = vector_cell(grouped, weave->places.items[done + i]);
        vector_append_cells(out, cells, count);
    }
    return NULL;
}

struct error *weave_births(struct weave *weave, uint64_t *out) {
    group_rows(weave);
    uint64_t *grouped AUTO_FREE = xcalloc(weave->rows.count, sizeof *grouped);
    VEC_EACH (strand, &weave->strands) {
        const uint32_t *rows = weave->rows.items + strand->start;
        TRY(strand->rowset->ops->births(strand->rowset, rows, strand->count,
                                        grouped + strand->start));
    }
    for (size_t i = 0; i < weave->places.count; i++) out[i] = grouped[weave->places.items[i]];
    return NULL;
}

void weave_clear(struct weave *weave) {
    weave->strands.count = weave->stitches.count = weave->rows.count = weave->places.count = 0;
}

void weave_release(struct weave *weave) {
    VEC_RELEASE(&weave->strands);
    VEC_RELEASE(&weave->stitches);
    VEC_RELEASE(&weave->rows);
    VEC_RELEASE(&weave->places);
    vector_release(&weave->grouped);
}
