#include "storage/disk/extents.h"

#include "storage/disk/format.h"

static struct error *list_key_pages(struct disk_rowset *rowset, extent_list *out) {
    struct page *page CLEANUP(page_unpin) = NULL;
    TRY(page_pin(rowset->file, &rowset->key_index, ROLE_KEY_INDEX, key_index_parse, rowset, &page));
    const struct key_index *index = page_parsed(page);
    VEC_PUSH(out, rowset->key_index);
    for (size_t i = 0; i < DIV_CEIL(rowset->block_count, BLOOM_BLOCKS); i++)
        VEC_PUSH(out, index->blooms[i]);
    return NULL;
}

static struct error *list_column_pages(struct disk_rowset *rowset,
                                       const struct stored_column *column, extent_list *out) {
    struct page *page CLEANUP(page_unpin) = NULL;
    struct disk_cursor cursor = {.rowset = rowset, .column = column};
    TRY(page_pin(rowset->file, &column->index, role_in_column(&cursor, COLUMN_INDEX),
                 column_index_parse, &cursor, &page));
    const struct column_index *index = page_parsed(page);
    VEC_PUSH(out, column->index);
    for (size_t i = 0; i <= index->page_of[rowset->block_count - 1]; i++)
        VEC_PUSH(out, index->pages[i].extent);
    return NULL;
}

static int by_offset(const void *a, const void *b) {
    return COMPARE(((const struct extent *)a)->offset, ((const struct extent *)b)->offset);
}

static struct error *list_all(struct disk_rowset *rowset, extent_list *out) {
    VEC_PUSH(out, rowset->header);
    VEC_PUSH(out, rowset->end);
    VEC_EACH (extra, &rowset->extras) VEC_PUSH(out, *extra);
    TRY(list_key_pages(rowset, out));
    for (size_t i = 0; i < rowset->column_count; i++)
        TRY(list_column_pages(rowset, &rowset->columns[i], out));
    qsort(out->items, out->count, sizeof *out->items, by_offset);

    uint64_t covered = 0;
    VEC_EACH (extent, out) {
        if (extent->offset != covered) return error_new(ERR_CORRUPT, "its pages do not add up");
        covered += extent->size;
    }
    return NULL;
}

/* A rowset that is opened afresh shares no page with the one in use, and takes its own with it. */
struct error *rowset_extents(struct disk_cache *cache, const char *path, extent_list *out) {
    struct disk_rowset *rowset;
    TRY(disk_rowset_open(cache, path, &rowset));
    struct error *err = list_all(rowset, out);
    disk_rowset_close(rowset);
    return err;
}
