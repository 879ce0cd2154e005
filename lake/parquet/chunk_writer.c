#include "lake/parquet/chunk_writer.h"

enum { LONG_RUN = 32 };

void chunk_writer_init(struct chunk_writer *chunk, struct form form,
                       const struct chunk_rules *rules, struct page_tools *tools) {
    *chunk = (struct chunk_writer){
        .rules = rules, .tools = tools, .form = form, .is_numbering = form.type != STORED_BOOLEAN};
    vector_init(&chunk->values, form.physical, false);
    dictionary_init(&chunk->dictionary, form.physical, rules->dictionary_bytes);
}

void chunk_writer_release(struct chunk_writer *chunk) {
    vector_release(&chunk->values);
    buffer_release(&chunk->valid);
    dictionary_release(&chunk->dictionary);
    buffer_release(&chunk->dictionary_page);
    VEC_EACH (page, &chunk->pages) buffer_release(page);
    VEC_RELEASE(&chunk->pages);
}

/* A reader holds an index of two bytes for each. */
static size_t max_page_rows(const struct chunk_writer *chunk) {
    return MIN(chunk->rules->page_bytes / sizeof(uint16_t), PAGE_MAX_COUNT);
}

/* Text gains from longer pages, so it takes the room of a dictionary that it does without. */
static size_t max_page_bytes(const struct chunk_writer *chunk) {
    bool has_dictionary = chunk->is_numbering || chunk->dictionary_page.size;
    bool takes_more = chunk->form.type == STORED_BYTES && !has_dictionary;
    return chunk->rules->page_bytes + (takes_more ? chunk->rules->dictionary_bytes : 0);
}

static struct buffer store(struct chunk_writer *chunk, struct page_header header) {
    struct buffer page = {0};
    bool is_text = chunk->form.type == STORED_BYTES && header.encoding != ENCODED_DICTIONARY;
    chunk->uncompressed_bytes +=
        page_put(chunk->tools, header, is_text ? EFFORT_TEXT : EFFORT_NUMBERS, &page);
    chunk->survey.bytes += page.size;
    return page;
}

/* Stores the dictionary's first entries, which are those that pages refer to. */
static void end_numbering(struct chunk_writer *chunk, size_t used) {
    struct vector *entries = &chunk->dictionary.entries;
    if (used) {
        cells_truncate(entries, used);
        chunk->tools->body.size = 0;
        plain_put(&chunk->tools->body, &chunk->form, entries);
        chunk->dictionary_page =
            store(chunk, (struct page_header){.type = PAGE_DICTIONARY, .count = used});
    }
    dictionary_release(&chunk->dictionary);
    chunk->is_numbering = false;
}

/* A dictionary pays if the column draws on few enough values to fit, and to use each twice over.
 * Of n draws from d values about n * d / (d + n / 2) are distinct, so a page is enough to tell.
 * A run is one draw: zstd does better than a dictionary on short runs of values that never return.
 */
static bool dictionary_pays(const struct chunk_writer *chunk, bool is_last) {
    size_t distinct = chunk->dictionary.entries.count;
    if (distinct * LONG_RUN <= chunk->numbered) return distinct > 0;
    size_t expected = is_last ? chunk->numbered : chunk->rules->group_rows;
    size_t few = MIN(dictionary_capacity(&chunk->dictionary), expected / 2);
    return distinct <= few && distinct * (2 * few + chunk->runs) <= 2 * few * chunk->runs;
}

/* Returns the indices of the open page's values, or NULL if the page is to do without. */
static uint16_t *number_values(struct chunk_writer *chunk, bool is_last) {
    if (!chunk->is_numbering) return NULL;
    const struct vector *values = &chunk->values, *entries = &chunk->dictionary.entries;
    size_t known = entries->count;
    struct buffer *scratch = &chunk->tools->scratch;
    scratch->size = 0;
    uint16_t *indices = (uint16_t *)buffer_reserve(scratch, (values->count + 8) * sizeof *indices);
    if (dictionary_number(&chunk->dictionary, values, indices)) {
        uint32_t changes = 0;
        for (size_t i = 1; i < values->count; i++) changes += indices[i] != indices[i - 1];
        chunk->runs += changes + (values->count > 0);
        chunk->numbered += chunk->is_run ? chunk->rows : values->count;
        if (chunk->is_run || (known && entries->count == known)) return indices;
        if (dictionary_pays(chunk, is_last)) return indices;
    }
    end_numbering(chunk, known);
    return NULL;
}

/* Returns the encoding. */
static enum page_encoding put_values(struct chunk_writer *chunk, const struct survey *survey) {
    struct page_tools *tools = chunk->tools;
    bool is_string = chunk->form.type == STORED_BYTES;
    if (chunk->rules->delta_encodings && chunk->values.count > 1 &&
        (is_string || deltas_suit(&chunk->form, extreme_value(&survey->least),
                                  extreme_value(&survey->greatest)))) {
        deltas_put(&tools->body, &chunk->values, &tools->scratch);
        return is_string ? ENCODED_DELTA_STRINGS : ENCODED_DELTA_INTEGERS;
    }
    plain_put(&tools->body, &chunk->form, &chunk->values);
    return ENCODED_PLAIN;
}

static void end_page(struct chunk_writer *chunk, bool is_last) {
    if (chunk->rows == 0) return;
    struct vector *values = &chunk->values, *entries = &chunk->dictionary.entries;
    size_t known = entries->count, present = chunk->is_run ? chunk->rows : values->count;
    cells_pad(values);
    uint16_t *indices = number_values(chunk, is_last);
    CHECK(indices || !chunk->is_run);

    bool may_have_nans = form_is_real(&chunk->form);
    struct survey survey =
        indices && !may_have_nans ? survey_of(entries, known) : survey_of(values, 0);
    survey.nulls = chunk->rows - present;
    if (chunk->is_run) survey.nans *= chunk->rows;
    survey_merge(&chunk->survey, chunk->form.physical, &survey);

    struct buffer *body = &chunk->tools->body;
    body->size = 0;
    if (chunk->form.optional) levels_put(body, chunk->valid.data, chunk->rows, present);
    struct page_header header = {.encoding = ENCODED_DICTIONARY, .count = chunk->rows};
    if (!indices)
        header.encoding = put_values(chunk, &survey);
    else if (chunk->is_run)
        indices_put_run(body, indices[0], present, entries->count);
    else
        indices_put(body, indices, present, entries->count);
    VEC_PUSH(&chunk->pages, store(chunk, header));
    chunk->page_counts[header.encoding]++;

    vector_clear(values);
    chunk->rows = chunk->valid.size = 0;
    chunk->is_run = false;
}

/* Takes rows into the open page as a run, if they and all that it has are one value. A run needs
 * the dictionary, so one is begun only for the chunk's first value. */
static bool extend_run(struct chunk_writer *chunk, const struct vector *vector, size_t first,
                       size_t count) {
    const struct vector *entries = &chunk->dictionary.entries;
    if (!chunk->is_run && (chunk->rows || !chunk->is_numbering || entries->count > 1)) return false;
    struct cell cell = vector_cell(vector, first);
    const struct vector *earlier = chunk->is_run ? &chunk->values : entries;
    if (cell.state != CELL_VALUE || (earlier->count && !cell_equal(cell, vector_cell(earlier, 0))))
        return false;
    if (vector->count > 1 && !cells_are_alike(vector, first, count)) return false;
    if (!chunk->is_run) cells_copy(&chunk->values, vector, first, 1);
    chunk->is_run = true;
    return true;
}

/* Makes the open page an ordinary one, or ends it if it would be too large for that. */
static void end_run(struct chunk_writer *chunk) {
    if (cells_size(&chunk->values, 0, 1) * chunk->rows > chunk->rules->page_bytes) {
        end_page(chunk, false);
        return;
    }
    struct vector run CLEANUP(vector_release) = chunk->values;
    vector_init(&chunk->values, run.physical, false);
    cells_repeat(&chunk->values, cell_value(vector_cell(&run, 0)), chunk->rows);
    if (chunk->form.optional) bits_repeat(&chunk->valid, 0, true, chunk->rows);
    chunk->is_run = false;
}

/* How many of the rows the open page has room for. An empty page has room for one. */
static size_t rows_that_fit(const struct chunk_writer *chunk, const struct vector *vector,
                            size_t first, size_t count) {
    size_t used = vector_size(&chunk->values), limit = max_page_bytes(chunk);
    size_t room = used < limit ? limit - used : 0;
    if (vector->count == 1 || vector->physical != PHYS_BYTES) {
        size_t size = cells_size(vector, first, 1);
        count = MIN(count, room / size);
    } else {
        while (cells_size(vector, first, count) > room) count /= 2;
    }
    return chunk->rows ? count : MAX(count, 1);
}

static void copy_rows(struct chunk_writer *chunk, const struct vector *vector, size_t first,
                      size_t count) {
    size_t present = count;
    if (vector->count == 1) {
        struct cell cell = vector_cell(vector, 0);
        if (cell.state != CELL_VALUE) present = 0;
        cells_repeat(&chunk->values, cell_value(cell), present);
    } else {
        if (vector->nullable) present = bits_count(vector->valid.data, first, count);
        if (present == count)
            cells_copy(&chunk->values, vector, first, count);
        else if (present)
            cells_copy_present(&chunk->values, vector, first, count);
    }
    if (!chunk->form.optional) return;
    if (present == 0 || present == count)
        bits_repeat(&chunk->valid, chunk->rows, present > 0, count);
    else
        bits_copy(&chunk->valid, chunk->rows, vector->valid.data, first, count);
}

void chunk_writer_append(struct chunk_writer *chunk, const struct vector *vector, size_t first,
                         size_t count) {
    bool is_constant = vector->count == 1;
    CHECK(vector->physical == chunk->form.physical && vector->nullable <= chunk->form.optional);
    for (size_t end = first + count; first < end;) {
        size_t from = is_constant ? 0 : first;
        size_t step = MIN(end - first, max_page_rows(chunk) - chunk->rows);
        if (step && !extend_run(chunk, vector, from, step)) {
            if (chunk->is_run) end_run(chunk);
            step = rows_that_fit(chunk, vector, from, step);
            copy_rows(chunk, vector, from, step);
        }
        if (step == 0) end_page(chunk, false);
        chunk->rows += step;
        first += step;
    }
}

void chunk_writer_finish(struct chunk_writer *chunk) {
    /* A short run is smaller without a page of its own for the dictionary. */
    if (chunk->is_run && chunk->rows < LONG_RUN) end_run(chunk);
    end_page(chunk, true);
    if (chunk->is_numbering) end_numbering(chunk, chunk->dictionary.entries.count);
}

static size_t vector_footprint(const struct vector *vector) {
    return vector->values.capacity + vector->bytes.capacity;
}

size_t chunk_writer_footprint(const struct chunk_writer *chunk) {
    const struct dictionary *dictionary = &chunk->dictionary;
    size_t page_overhead = chunk->pages.capacity * (sizeof(struct buffer) + PAGE_MAX_HEADER);
    return sizeof *chunk + chunk->survey.bytes + page_overhead + vector_footprint(&chunk->values) +
           chunk->valid.capacity + vector_footprint(&dictionary->entries) +
           dictionary->slot_count * sizeof *dictionary->slots;
}

size_t chunk_writer_estimate(const struct chunk_writer *chunk) {
    enum { USUAL_RATIO = 3 };
    size_t open = vector_size(&chunk->values) + vector_size(&chunk->dictionary.entries);
    return chunk->survey.bytes + open / USUAL_RATIO;
}
