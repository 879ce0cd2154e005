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
    if (count == 0) return;
    if (rowset != weave->last_rowset) weave_switch_strand(weave, rowset);
    VEC_RESERVE(&weave->stitches, count);
    struct stitch *stitches = weave->stitches.items + weave->stitches.count;
    weave->stitches.count += count;
    uint32_t strand = weave->last_strand;
    strand_extend(&weave->strands.items[strand], rows[0], rows[count - 1], count);
    for (size_t i = 0; i < count; i++) stitches[i] = (struct stitch){strand, rows[i]};
}

void weave_add_braid(struct weave *weave, const struct braided *braided) {
    struct source {
        const uint16_t *places;
        const uint32_t *list;
        uint32_t first, strand;
    } sources[BRAID_MAX_LISTS];
    for (size_t i = 0; i < braided->run_count; i++) {
        const struct run *run = &braided->runs[i];
        const struct span *span = &run->walk->span;
        if (run->count == 0) continue;
        weave_switch_strand(weave, run->walk->rowset);
        strand_extend(&weave->strands.items[weave->last_strand], span_row(span, run->places[0]),
                      span_row(span, run->places[run->count - 1]), run->count);
        sources[i] = (struct source){run->places, span->list, span->first, weave->last_strand};
    }
    weave->interleaved = true;
    size_t count = braided->count;
    VEC_RESERVE(&weave->stitches, count);
    struct stitch *stitches = weave->stitches.items + weave->stitches.count;
    weave->stitches.count += count;
    for (size_t i = 0; i < count; i++) {
        const struct source *source = &sources[braided->entries[i].list];
        uint32_t place = source->places[braided->entries[i].rank];
        stitches[i] = (struct stitch){source->strand,
                                      source->list ? source->list[place] : source->first + place};
    }
}

/* To decode a block whole takes one pass, and to pick most of its rows three. Interleaving picks
 * anyway. Gives whether all strands are ranges. */
static bool lay_out_strands(struct weave *weave) {
    uint32_t start = 0, listed = 0;
    bool are_ranges = true;
    VEC_EACH (strand, &weave->strands) {
        uint32_t extent = strand->last - strand->first + 1;
        strand->is_range = weave->reads_ranges && weave->interleaved &&
                           strand->rowset->ops->gather_range &&
                           extent <= strand->count + strand->count / 2;
        strand->start = start;
        strand->read = strand->is_range ? extent : strand->count;
        strand->listed = listed;
        start += strand->read;
        listed += strand->count;
        are_ranges &= strand->is_range;
    }
    return are_ranges;
}

static inline uint32_t place_in_range(const struct strand *strand, uint32_t row) {
    return strand->start + row - strand->first;
}

static void group_rows(struct weave *weave) {
    size_t count = weave->stitches.count;
    if (weave->places.count == count) return;
    CHECK(weave->places.count == 0);
    const struct stitch *stitches = weave->stitches.items;
    struct strand *strands = weave->strands.items;
    weave->interleaved &= weave->strands.count > 1;
    VEC_RESERVE(&weave->places, count);
    weave->places.count = count;
    uint32_t *places = weave->places.items;
    if (lay_out_strands(weave)) {
        for (size_t i = 0; i < count; i++)
            places[i] = place_in_range(&strands[stitches[i].strand], stitches[i].row);
        return;
    }

    VEC_RESERVE(&weave->rows, count);
    uint32_t *rows = weave->rows.items;
    if (!weave->interleaved) {
        for (size_t i = 0; i < count; i++) rows[i] = stitches[i].row;
        return;
    }
    VEC_EACH (strand, &weave->strands) strand->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct strand *strand = &strands[stitches[i].strand];
        uint32_t rank = strand->count++, row = stitches[i].row;
        rows[strand->listed + rank] = row;
        places[i] = strand->start + (strand->is_range ? row - strand->first : rank);
    }
}

static struct error *gather_strand(const struct weave *weave, struct strand *strand,
                                   const struct column *column, struct vector *out) {
    const struct rowset_ops *ops = strand->rowset->ops;
    if (strand->is_range)
        return ops->gather_range(strand->rowset, column, strand->first, strand->read, out);
    const uint32_t *rows = weave->rows.items + strand->listed;
    if (ops->prepare && !strand->gathering)
        strand->gathering = ops->prepare(strand->rowset, rows, strand->count, weave->reads_once);
    return strand->gathering ? strand->gathering->gather(strand->gathering, column, out)
                             : ops->gather(strand->rowset, column, rows, strand->count, out);
}

static struct error *gather_strands(struct weave *weave, const struct column *column,
                                    struct vector *out) {
    VEC_EACH (strand, &weave->strands) TRY(gather_strand(weave, strand, column, out));
    return NULL;
}

struct error *weave_gather(struct weave *weave, const struct column *column, struct vector *out) {
    group_rows(weave);
    if (!weave->interleaved) return gather_strands(weave, column, out);

    struct vector *grouped = &weave->grouped;
    vector_retype(grouped, column);
    size_t read = VEC_LAST(&weave->strands).start + VEC_LAST(&weave->strands).read;
    buffer_reserve(&grouped->values, read * MAX(column->width, sizeof(uint64_t)));
    if (column->physical == PHYS_BYTES) buffer_reserve(&grouped->bytes, read * STRING_SLACK);
    TRY(gather_strands(weave, column, grouped));
    vector_append_places(out, grouped, weave->places.items, weave->places.count);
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
    CHECK(!weave->reads_ranges);
    group_rows(weave);
    if (!weave->interleaved) return births_by_strand(weave, out);
    uint64_t *grouped AUTO_FREE = xmalloc(weave->places.count * sizeof *grouped);
    TRY(births_by_strand(weave, grouped));
    for (size_t i = 0; i < weave->places.count; i++) out[i] = grouped[weave->places.items[i]];
    return NULL;
}

void weave_clear(struct weave *weave) {
    VEC_EACH (strand, &weave->strands)
        if (strand->gathering) strand->gathering->free(strand->gathering);
    weave->strands.count = weave->stitches.count = weave->places.count = 0;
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
