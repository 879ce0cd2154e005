/* page_values.h: what the body of a page says. */
#pragma once

#include "lake/parquet/page.h"

/* Of a data page: those of its values that are not NULL, or their indices in the dictionary. */
struct page_values {
    size_t present;
    struct buffer valid; /* Counts only if some rows are NULL and some are not. */
    bool is_indexed;
    struct vector values;
    struct buffer indices; /* Of two bytes each. Its size is not kept. */
};

void page_values_init(struct page_values *page, const struct form *form);
void page_values_release(struct page_values *page);

/* Both take tools->body, as page_read_body has left it. The first replaces what out has. The second
 * fills an empty dense vector, and pads it. */
MUST_USE struct error *page_values_read(struct page_tools *tools, const struct page_header *header,
                                        const struct form *form, size_t dictionary_count,
                                        struct page_values *out);
MUST_USE struct error *page_entries_read(struct page_tools *tools, const struct page_header *header,
                                         const struct form *form, struct vector *out);
