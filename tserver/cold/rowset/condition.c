#include "tserver/cold/rowset/condition.h"

#include "base/nowait.h"
#include "model/widening.h"
#include "storage/codec/array.h"
#include "storage/codec/kernels.h"

enum { FEW_ROWS = BLOCK_ROWS / 8 }; /* To test so many one by one costs as much as a whole block. */

struct error *lake_condition_open(struct lake_condition *condition, struct visit *visit,
                                  const struct column *column, const struct filter *filter,
                                  const struct company *company) {
    CHECK(filter->physical == column->physical);
    *condition = (struct lake_condition){.filter = filter};
    TRY(lake_cursor_open(&condition->cursor, visit, column, company));
    if (condition->cursor.field != NO_FIELD) return NULL;
    condition->judged_end = visit->file->cold.rowset.rows;
    condition->verdict = absent_matches(column, filter) ? MATCHES_ALL : MATCHES_NONE;
    return NULL;
}

void lake_condition_pause(struct lake_condition *condition) {
    lake_cursor_pause(&condition->cursor);
    buffer_release(&condition->matches);
}

void lake_condition_close(struct lake_condition *condition) {
    lake_cursor_close(&condition->cursor);
    buffer_release(&condition->matches);
}

/* Bounds */

static enum verdict judge(const struct filter *filter, const struct parquet_statistics *known,
                          uint64_t rows) {
    struct bounds bounds = {.has_null = known->nulls > 0, .has_value = known->nulls < rows};
    if (!bounds.has_value || !filter_tests_values(filter)) return filter_judge(filter, &bounds);
    if (known->nans || known->lower.state != CELL_VALUE || known->upper.state != CELL_VALUE)
        return MATCHES_SOME;
    struct cell_space spaces[2];
    bounds.min = cell_value(cell_convert(known->lower, filter->physical, &spaces[0]));
    bounds.max = cell_value(cell_convert(known->upper, filter->physical, &spaces[1]));
    return filter_judge(filter, &bounds);
}

struct error *lake_condition_judge(struct lake_condition *condition, uint32_t row) {
    if (row >= condition->judged_first && row < condition->judged_end) return NULL;
    const struct outline *outline;
    TRY(visit_outline(condition->cursor.visit, &outline));
    const struct footer *footer = &outline->footer;
    const struct parquet_group *group = &footer->groups.items[footer_group_of(footer, row)];
    condition->judged_first = (uint32_t)group->first_row;
    condition->judged_end = (uint32_t)(group->first_row + group->row_count);
    condition->verdict =
        judge(condition->filter, &group->fields[condition->cursor.field], group->row_count);
    condition->matches.size = 0;
    return NULL;
}

/* Cells */

static void test_cells(const struct filter *filter, const struct vector *cells, size_t first,
                       size_t count, struct selection *selection) {
    struct slice strings[BLOCK_ROWS];
    uint8_t nulls[BLOCK_ROWS];
    struct array array = {cells->physical, strings, cells->nullable ? nulls : NULL};
    if (cells->physical != PHYS_BYTES)
        array.values = cells->values.data + first * physical_width(cells->physical);
    else
        for (size_t i = 0; i < count; i++) strings[i] = cells_string(cells, first + i);
    if (cells->nullable)
        for (size_t i = 0; i < count; i++) nulls[i] = !bitmap_get(cells->valid.data, first + i);
    array_filter(&array, count, filter, selection);
}

static struct error *test_dictionary(struct lake_condition *condition) {
    const struct vector *entries;
    TRY(lake_cursor_dictionary(&condition->cursor, &entries));
    if (nowait_is_running()) TRY(nowait_spend(vector_size(entries)));
    uint8_t *matches = buffer_extend(&condition->matches, entries->count);
    condition->has_match = false;
    for (size_t first = 0; first < entries->count; first += BLOCK_ROWS) {
        size_t count = MIN(entries->count - first, (size_t)BLOCK_ROWS);
        struct selection kept;
        selection_set_range(&kept, 0, count);
        test_cells(condition->filter, entries, first, count, &kept);
        for (size_t i = 0; i < count; i++) matches[first + i] = selection_has(&kept, i);
        condition->has_match |= !selection_is_empty(&kept);
    }
    return NULL;
}

static void test_indices(const uint8_t *matches, const uint16_t *indices, size_t count,
                         struct selection *selection) {
    if (selection_count(selection) > FEW_ROWS) {
        uint8_t flags[BLOCK_ROWS];
#pragma GCC unroll 8
        for (size_t i = 0; i < count; i++) flags[i] = matches[indices[i]];
        kernels->keep_flagged(flags, count, true, selection);
        return;
    }
    struct picks picks;
    selection_to_picks(selection, &picks);
    for (size_t i = 0; i < picks.count; i++) {
        size_t row = picks.rows[i];
        selection->words[row / 64] ^= (uint64_t)(matches[indices[row]] ^ 1) << (row % 64);
    }
}

/* The rows are all of the cursor's page. */
static struct error *test_page(struct lake_condition *condition, uint32_t first, size_t count,
                               struct selection *selection) {
    struct lake_cursor *cursor = &condition->cursor;
    bool is_indexed = stored_page_is_indexed(cursor->stored);
    if (is_indexed && condition->matches.size == 0) TRY(test_dictionary(condition));
    if (is_indexed && !condition->has_match) {
        *selection = (struct selection){0};
        return NULL;
    }
    const struct vector *cells;
    TRY(lake_cursor_cells(cursor, &cells));
    size_t place = first - cursor->first;
    if (is_indexed)
        test_indices(condition->matches.data, (const uint16_t *)cells->values.data + place, count,
                     selection);
    else
        test_cells(condition->filter, cells, place, count, selection);
    return NULL;
}

/* The same for those from begin to end of a selection that starts at first. */
static struct error *test_part(struct lake_condition *condition, uint32_t first, size_t begin,
                               size_t end, struct selection *selection) {
    struct selection part = {0};
    for (size_t i = begin; i < end; i++)
        if (selection_has(selection, i)) selection_add(&part, i - begin);
    TRY(test_page(condition, first + (uint32_t)begin, end - begin, &part));
    for (size_t i = begin; i < end; i++)
        if (!selection_has(&part, i - begin)) selection_remove(selection, i);
    return NULL;
}

static size_t next_selected(const struct selection *selection, size_t from) {
    for (size_t word = from / 64; word < SELECTION_WORDS; word++) {
        uint64_t rows = selection->words[word] & UINT64_MAX << (word == from / 64 ? from % 64 : 0);
        if (rows) return word * 64 + (size_t)__builtin_ctzll(rows);
    }
    return BLOCK_ROWS;
}

struct error *lake_condition_test(struct lake_condition *condition, uint32_t first, size_t count,
                                  struct selection *selection) {
    struct lake_cursor *cursor = &condition->cursor;
    for (size_t at = 0, end; (at = next_selected(selection, at)) < count; at = end) {
        uint32_t row = first + (uint32_t)at;
        TRY(lake_condition_judge(condition, row));
        end = MIN((size_t)(condition->judged_end - first), count);
        if (condition->verdict == MATCHES_NONE)
            for (size_t i = at; i < end; i++) selection_remove(selection, i);
        if (condition->verdict != MATCHES_SOME) continue;
        TRY(lake_cursor_seek(cursor, row));
        end = MIN((size_t)(cursor->end - first), count);
        TRY(cursor->first <= first && end == count
                ? test_page(condition, first, count, selection)
                : test_part(condition, first, at, end, selection));
    }
    return NULL;
}
