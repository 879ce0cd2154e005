#include "storage/rowset/weave.h"

void weave_switch_strand(struct weave *weave, struct rowset *rowset) {
    size_t after = weave->strands.count;
    while (after > 0 && weave->strands.items[after - 1].rowset != rowset) after--;
    weave->interleaved |= after > 0;
    if (after == 0) {
        VEC_PUSH(&weave->strands, (struct strand){.rowset = rowset});
        after = weave->strands.count;
    }
    weave->last_rowset = rowset;
    weave->last_strand = (uint32_t)after - 1;
}

void weave_add_rows(struct weave *weave, struct rowset *rowset, const uint32_t *rows,
                    size_t count) {
    if (rowset != weave->last_rowset) weave_switch_strand(weave, rowset);
    VEC_RESERVE(&weave->stitches, count);
    struct stitch *stitches = weave->stitches.items + weave->stitches.count;
    weave->stitches.count += count;
    uint32_t strand = weave->last_strand;
    for (size_t i = 0; i < count; i++) stitches[i] = (struct stitch){strand, rows[i]};
}

void weave_add_braid(struct weave *weave, const struct braided *braided) {
    uint32_t strands[BRAID_MAX_LISTS];
    for (size_t i = 0; i < braided->run_count; i++) {
        weave_switch_strand(weave, braided->runs[i].walk->rowset);
        strands[i] = weave->last_strand;
    }
    weave->interleaved = true;
    VEC_RESERVE(&weave->stitches, braided->count);
    struct stitch *stitches = weave->stitches.items + weave->stitches.count;
    weave->stitches.count += braided->count;
    for (size_t i = 0; i < braided->count; i++) {
        struct braid_entry entry = braided->entries[i];
        const struct run *run = &braided->runs[entry.list];
        stitches[i] = (struct stitch){strands[entry.list],
                                      span_row(&run->walk->span, run->places[entry.rank])};
    }
}

static void group_rows(struct weave *weave) {
    size_t count = weave->stitches.count;
    if (weave->rows.count == count) return;
    CHECK(weave->rows.count == 0);
    const struct stitch *stitches = weave->stitches.items;
    struct strand *strands = weave->strands.items;
    VEC_RESERVE(&weave->rows, count);
    VEC_RESERVE(&weave->places, count);
    weave->rows.count = weave->places.count = count;
    uint32_t *rows = weave->rows.items, *places = weave->places.items;

    if (weave->strands.count == 1) {
        for (size_t i = 0; i < count; i++) rows[i] = stitches[i].row;
        strands[0].count = (uint32_t)count;
        weave->interleaved = false;
        return;
    }
    for (size_t i = 0; i < count; i++) places[i] = strands[stitches[i].strand].count++;
    for (size_t i = 1; i < weave->strands.count; i++)
        strands[i].start = strands[i - 1].start + strands[i - 1].count;
    for (size_t i = 0; i < count; i++) {
        places[i] += strands[stitches[i].strand].start;
        rows[places[i]] = stitches[i].row;
    }
}

static struct error *gather_strands(struct weave *weave, const struct column *column,
                                    struct vector *out) {
    VEC_EACH (strand, &weave->strands) {
        const uint32_t *rows = weave->rows.items + strand->start;
        const struct rowset_ops *ops = strand->rowset->ops;
        if (ops->prepare && !strand->gathering)
            strand->gathering =
                ops->prepare(strand->rowset, rows, strand->count, weave->reads_once);
        TRY(strand->gathering ? strand->gathering->gather(strand->gathering, column, out)
                              : ops->gather(strand->rowset, column, rows, strand->count, out));
    }
    return NULL;
}

struct error *weave_gather(struct weave *weave, const struct column *column, struct vector *out) {
    group_rows(weave);
    if (!weave->interleaved) return gather_strands(weave, column, out);

    struct vector *grouped = &weave->grouped;
    vector_retype(grouped, column);
    size_t count = weave->places.count;
    buffer_reserve(&grouped->values, count * MAX(column->width, sizeof(uint64_t)));
    if (column->physical == PHYS_BYTES) buffer_reserve(&grouped->bytes, count * STRING_SLACK);
    TRY(gather_strands(weave, column, grouped));
    vector_append_places(out, grouped, weave->places.items, count);
    return NULL;
}

static struct error *births_by_strand(struct weave *weave, uint64_t *out) {
    VEC_EACH (strand, &weave->strands) {
        const uint32_t *rows = weave->rows.items + strand->start;
        TRY(strand->rowset->ops->births(strand->rowset, rows, strand->count, out + strand->start));
    }
    return NULL;
}

struct error *weave_births(struct weave *weave, uint64_t *out) {
    group_rows(weave);
    if (!weave->interleaved) return births_by_strand(weave, out);
    uint64_t *grouped AUTO_FREE = xmalloc(weave->rows.count * sizeof *grouped);
    TRY(births_by_strand(weave, grouped));
    for (size_t i = 0; i < weave->places.count; i++) out[i] = grouped[weave->places.items[i]];
    return NULL;
}

void weave_clear(struct weave *weave) {
    VEC_EACH (strand, &weave->strands)
        if (strand->gathering) strand->gathering->free(strand->gathering);
    weave->strands.count = weave->stitches.count = weave->rows.count = weave->places.count = 0;
    weave->last_rowset = NULL;
    weave->interleaved = false;
}

void weave_release(struct weave *weave) {
    weave_clear(weave);
    VEC_RELEASE(&weave->strands);
    VEC_RELEASE(&weave->stitches);
    VEC_RELEASE(&weave->rows);
    VEC_RELEASE(&weave->places);
    vector_release(&weave->grouped);
}
