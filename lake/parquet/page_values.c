#include "lake/parquet/page_values.h"

void page_values_init(struct page_values *page, const struct form *form) {
    *page = (struct page_values){0};
    vector_init(&page->values, form->physical, false);
}

void page_values_release(struct page_values *page) {
    buffer_release(&page->valid);
    vector_release(&page->values);
    buffer_release(&page->indices);
}

static struct error *check_used_up(const struct reader *in) {
    return in->overrun || in->rest.size ? error_new(ERR_CORRUPT, "its values are malformed") : NULL;
}

static bool takes_deltas(const struct form *form, enum page_encoding encoding) {
    if (form->type == STORED_BYTES) return encoding == ENCODED_DELTA_STRINGS;
    return encoding == ENCODED_DELTA_INTEGERS &&
           (form->type == STORED_INT32 || form->type == STORED_INT64);
}

struct error *page_values_read(struct page_tools *tools, const struct page_header *header,
                               const struct form *form, size_t dictionary_count,
                               struct page_values *out) {
    struct reader in = {.rest = buffer_slice(&tools->body)};
    size_t count = form->optional ? levels_read(&in, header->count, &out->valid) : header->count;
    out->present = count;
    out->is_indexed = header->encoding == ENCODED_DICTIONARY;
    vector_clear(&out->values);
    if (out->is_indexed) {
        void *indices = buffer_reserve(&out->indices, (count + 8) * sizeof(uint16_t));
        indices_read(&in, count, dictionary_count, indices);
    } else if (header->encoding == ENCODED_PLAIN) {
        plain_read(&in, form, count, &out->values);
    } else if (count && takes_deltas(form, header->encoding)) {
        deltas_read(&in, count, PAGE_MAX_BODY, &out->values, &tools->scratch);
    } else {
        in.overrun = true;
    }
    return check_used_up(&in);
}

struct error *page_entries_read(struct page_tools *tools, const struct page_header *header,
                                const struct form *form, struct vector *out) {
    struct reader in = {.rest = buffer_slice(&tools->body)};
    in.overrun = header->encoding != ENCODED_PLAIN || out->count > 0;
    if (!in.overrun) plain_read(&in, form, header->count, out);
    cells_pad(out);
    return check_used_up(&in);
}
