#include "tserver/cold/rowset/cursor.h"

struct error *visit_outline(struct visit *visit, const struct outline **out) {
    if (!visit->outline) TRY(lake_file_pin_outline(visit->file, &visit->outline));
    *out = page_parsed(visit->outline);
    return NULL;
}

void visit_pause(struct visit *visit) {
    page_unpin(&visit->outline);
}

struct error *lake_cursor_open(struct lake_cursor *cursor, struct visit *visit,
                               const struct column *column, const struct company *company) {
    const struct outline *outline;
    TRY(visit_outline(visit, &outline));
    size_t field = outline_field_of(outline, column);
    *cursor = (struct lake_cursor){visit, column, company, .field = field};
    return field == NO_FIELD ? NULL : lake_file_check_field(visit->file, outline, field, column);
}

void lake_cursor_pause(struct lake_cursor *cursor) {
    page_unpin(&cursor->cells);
    page_unpin(&cursor->dictionary);
    page_unpin(&cursor->chunk);
    cursor->group_first = cursor->group_end = cursor->first = cursor->end = 0;
}

static void leave(const struct lake_cursor *cursor, struct page **decoded) {
    if (*decoded) (cursor->visit->in_passing ? page_leave_behind : page_unpin)(decoded);
}

void lake_cursor_close(struct lake_cursor *cursor) {
    leave(cursor, &cursor->cells);
    leave(cursor, &cursor->dictionary);
    lake_cursor_pause(cursor);
}

/* Moving */

static struct error *enter_group(struct lake_cursor *cursor, uint32_t row) {
    struct visit *visit = cursor->visit;
    const struct outline *outline;
    lake_cursor_close(cursor);
    TRY(visit_outline(visit, &outline));
    CHECK(row < outline->footer.rows);
    cursor->group = footer_group_of(&outline->footer, row);
    TRY(lake_file_pin_chunk(visit->file, (struct chunk_name){outline, cursor->group, cursor->field},
                            cursor->company, visit->in_passing, &cursor->chunk));
    const struct parquet_group *group = &outline->footer.groups.items[cursor->group];
    cursor->group_first = (uint32_t)group->first_row;
    cursor->group_end = (uint32_t)(group->first_row + group->row_count);
    return NULL;
}

struct error *lake_cursor_seek(struct lake_cursor *cursor, uint32_t row) {
    if (row >= cursor->first && row < cursor->end) return NULL;
    if (row < cursor->group_first || row >= cursor->group_end) TRY(enter_group(cursor, row));
    leave(cursor, &cursor->cells);
    cursor->stored = held_chunk_page_of(page_parsed(cursor->chunk), row - cursor->group_first);
    cursor->first = cursor->group_first + (uint32_t)cursor->stored->first_row;
    cursor->end = cursor->first + (uint32_t)cursor->stored->header.count;
    return NULL;
}

static struct error *pin_decoded(struct lake_cursor *cursor, const struct stored_page *page,
                                 struct page **pin, const struct vector **out) {
    struct visit *visit = cursor->visit;
    if (!*pin) {
        struct chunk_name name = {page_parsed(visit->outline), cursor->group, cursor->field};
        TRY(lake_file_pin_cells(visit->file, name, page_parsed(cursor->chunk), page,
                                cursor->column->physical, visit->in_passing, pin));
    }
    *out = page_parsed(*pin);
    return NULL;
}

struct error *lake_cursor_cells(struct lake_cursor *cursor, const struct vector **out) {
    return pin_decoded(cursor, cursor->stored, &cursor->cells, out);
}

struct error *lake_cursor_dictionary(struct lake_cursor *cursor, const struct vector **out) {
    const struct held_chunk *chunk = page_parsed(cursor->chunk);
    return pin_decoded(cursor, &chunk->dictionary, &cursor->dictionary, out);
}

/* Reading */

/* A page, and its dictionary if it is indexed. */
struct decoded {
    const struct vector *cells, *dictionary;
};

static struct error *decode_at(struct lake_cursor *cursor, uint32_t row, struct decoded *out) {
    TRY(lake_cursor_seek(cursor, row));
    out->dictionary = NULL;
    if (stored_page_is_indexed(cursor->stored))
        TRY(lake_cursor_dictionary(cursor, &out->dictionary));
    return lake_cursor_cells(cursor, &out->cells);
}

static const uint16_t *indices_of(struct decoded page) {
    return (const uint16_t *)page.cells->values.data;
}

struct error *lake_cursor_cell(struct lake_cursor *cursor, uint32_t row, struct cell *out) {
    struct decoded page;
    TRY(decode_at(cursor, row, &page));
    size_t place = row - cursor->first;
    *out = page.dictionary ? vector_cell(page.dictionary, indices_of(page)[place])
                           : vector_cell(page.cells, place);
    return NULL;
}

static void append_range(struct decoded page, size_t place, size_t count, struct vector *out) {
    if (out->nullable && page.cells->nullable)
        bits_copy(&out->valid, out->count, page.cells->valid.data, place, count);
    else if (out->nullable)
        bits_repeat(&out->valid, out->count, true, count);
    if (page.dictionary)
        cells_gather(out, page.dictionary, indices_of(page) + place, count);
    else
        cells_copy(out, page.cells, place, count);
}

/* Takes up to a block of places, and spoils them. */
static void append_places(struct decoded page, uint16_t *places, size_t count, struct vector *out) {
    if (out->nullable && page.cells->nullable) {
        uint8_t valid[BLOCK_ROWS / 8] = {0};
        for (size_t i = 0; i < count; i++)
            valid[i / 8] |= (uint8_t)(bitmap_get(page.cells->valid.data, places[i]) << (i % 8));
        bits_copy(&out->valid, out->count, valid, 0, count);
    } else if (out->nullable) {
        bits_repeat(&out->valid, out->count, true, count);
    }
    if (page.dictionary)
        for (size_t i = 0; i < count; i++) places[i] = indices_of(page)[places[i]];
    cells_gather(out, page.dictionary ?: page.cells, places, count);
}

struct error *lake_cursor_read_range(struct lake_cursor *cursor, uint32_t first, size_t count,
                                     struct vector *out) {
    CHECK(out->physical == cursor->column->physical);
    if (cursor->field == NO_FIELD) {
        vector_append_repeated(out, absent_cell(cursor->column), count);
        return NULL;
    }
    for (size_t step; count > 0; first += step, count -= step) {
        struct decoded page;
        TRY(decode_at(cursor, first, &page));
        step = MIN(count, (size_t)(cursor->end - first));
        append_range(page, first - cursor->first, step, out);
    }
    return NULL;
}

struct error *lake_cursor_read_rows(struct lake_cursor *cursor, const uint32_t *rows, size_t count,
                                    struct vector *out) {
    CHECK(out->physical == cursor->column->physical);
    if (cursor->field == NO_FIELD) return lake_cursor_read_range(cursor, 0, count, out);
    for (size_t step; count > 0; rows += step, count -= step) {
        struct decoded page;
        uint16_t places[BLOCK_ROWS];
        TRY(decode_at(cursor, rows[0], &page));
        uint32_t first = cursor->first, size = cursor->end - first;
        size_t most = MIN(count, (size_t)BLOCK_ROWS);
        for (step = 0; step < most && rows[step] - first < size; step++)
            places[step] = (uint16_t)(rows[step] - first);
        append_places(page, places, step, out);
    }
    return NULL;
}
