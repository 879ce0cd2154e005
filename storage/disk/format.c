#include "storage/disk/format.h"

enum { BOUNDS_NULL = 1, BOUNDS_NAN = 2, BOUNDS_VALUE = 4, EXTENT_MIN_SIZE = 10 };

void put_extent(struct buffer *out, struct extent extent) {
    put_varint(out, extent.offset);
    put_varint(out, extent.size);
    put_u64le(out, extent.checksum);
}

static struct extent read_extent(struct reader *in, const struct disk_rowset *rowset) {
    struct extent extent;
    extent.offset = read_varint(in);
    extent.size = read_varint(in);
    extent.checksum = read_u64le(in);
    in->overrun |= extent.offset > rowset->size || extent.size > rowset->size - extent.offset;
    return extent;
}

void put_bounds(struct buffer *out, const struct bounds *bounds) {
    put_u8(out, (bounds->has_null ? BOUNDS_NULL : 0) | (bounds->has_nan ? BOUNDS_NAN : 0) |
                    (bounds->has_value ? BOUNDS_VALUE : 0));
    put_sized(out, bounds->min);
    put_sized(out, bounds->max);
}

static struct bounds read_bounds(struct reader *in, enum physical physical) {
    uint8_t flags = read_u8(in);
    struct bounds bounds = {.has_null = flags & BOUNDS_NULL,
                            .has_nan = flags & BOUNDS_NAN,
                            .has_value = flags & BOUNDS_VALUE};
    bounds.min = read_sized(in);
    bounds.max = read_sized(in);
    size_t width = physical_width(physical);
    if (width && bounds.has_value)
        in->overrun |= bounds.min.size != width || bounds.max.size != width;
    return bounds;
}

static struct error *check_end(const struct reader *in, const char *what) {
    if (in->overrun || in->rest.size) return error_new(ERR_CORRUPT, "%s is malformed", what);
    return NULL;
}

/* Ids mostly ascend already, so an insertion sort has little to do. */
static void read_columns(struct reader *in, struct disk_rowset *rowset) {
    struct stored_column *columns = rowset->columns;
    for (size_t i = 0; i < rowset->column_count; i++) {
        struct disk_column *column = &columns[i].column;
        column->id = (uint32_t)read_varint(in);
        column->physical = read_u8(in);
        column->nullable = read_u8(in);
        column->longest = (uint32_t)read_varint(in);
        columns[i].index = read_extent(in, rowset);
        in->overrun |= (size_t)column->physical >= PHYS_COUNT;
        if (i < rowset->key_count)
            in->overrun |=
                column->nullable || column->physical == PHYS_F32 || column->physical == PHYS_F64;

        size_t at = i;
        for (; at > 0 && columns[rowset->by_id[at - 1]].column.id > column->id; at--)
            rowset->by_id[at] = rowset->by_id[at - 1];
        rowset->by_id[at] = (uint16_t)i;
    }
}

static void read_extras(struct reader *in, struct disk_rowset *rowset) {
    for (size_t count = read_count(in, 1 + EXTENT_MIN_SIZE); count > 0; count--) {
        uint64_t kind = read_varint(in);
        struct extent extent = read_extent(in, rowset);
        VEC_PUSH(&rowset->extras, extent);
        if (kind != EXTRA_RAW_SIZE) continue;
        in->overrun |= extent.size != sizeof rowset->raw_size;
        rowset->raw_size_page = extent;
    }
}

struct error *footer_parse(struct slice footer, struct disk_rowset *rowset) {
    struct reader in = {.rest = footer};
    uint64_t rows = read_varint(&in);
    struct slice first = read_sized(&in);
    struct slice last = read_sized(&in);
    rowset->key_index = read_extent(&in, rowset);
    rowset->key_count = read_varint(&in);
    rowset->column_count = read_count(&in, EXTENT_MIN_SIZE);
    /* Each block takes some bytes, so the file's size bounds what its indexes allocate. */
    in.overrun |= rows == 0 || rows >= DISK_NO_ROW || rows / BLOCK_ROWS > rowset->size ||
                  rowset->key_count == 0 || rowset->key_count > rowset->column_count ||
                  rowset->column_count > UINT16_MAX;
    if (in.overrun) return check_end(&in, "the footer");

    rowset->rows = (uint32_t)rows;
    rowset->block_count = (uint32_t)DIV_CEIL(rows, BLOCK_ROWS);
    rowset->keys = xmalloc(first.size + last.size + 1);
    copy_bytes(rowset->keys, first.data, first.size);
    copy_bytes(rowset->keys + first.size, last.data, last.size);
    rowset->first_key = slice_of(rowset->keys, first.size);
    rowset->last_key = slice_of(rowset->keys + first.size, last.size);
    rowset->columns = xcalloc(rowset->column_count, sizeof *rowset->columns);
    rowset->by_id = xcalloc(rowset->column_count, sizeof *rowset->by_id);
    read_columns(&in, rowset);
    read_extras(&in, rowset);
    return check_end(&in, "the footer");
}

struct error *key_index_parse(const void *arg, struct slice page, struct parsed *out) {
    const struct disk_rowset *rowset = arg;
    struct reader in = {.rest = page};
    size_t blocks = rowset->block_count, blooms = DIV_CEIL(blocks, BLOOM_BLOCKS);
    out->size =
        sizeof(struct key_index) + blocks * sizeof(struct slice) + blooms * sizeof(struct extent);
    struct key_index *index = out->data = xmalloc(out->size);
    index->blooms = (struct extent *)(index->first_keys + blocks);
    for (size_t i = 0; i < blocks; i++) index->first_keys[i] = read_sized(&in);
    for (size_t i = 0; i < blooms; i++) index->blooms[i] = read_extent(&in, rowset);
    return check_end(&in, "the key index");
}

struct error *column_index_parse(const void *arg, struct slice page, struct parsed *out) {
    const struct disk_cursor *cursor = arg;
    struct reader in = {.rest = page};
    size_t blocks = cursor->rowset->block_count, pages = read_count(&in, EXTENT_MIN_SIZE);
    out->size = sizeof(struct column_index) + pages * sizeof(struct data_page) +
                blocks * (sizeof(struct bounds) + sizeof(uint32_t));
    struct column_index *index = out->data = xmalloc(out->size);
    index->pages = (struct data_page *)(index->bounds + blocks);
    index->page_of = (uint32_t *)(index->pages + pages);

    uint32_t block = 0;
    for (uint32_t i = 0; i < pages; i++) {
        uint64_t count = read_varint(&in);
        in.overrun |= count > blocks - block;
        if (in.overrun) break;
        index->pages[i] =
            (struct data_page){read_extent(&in, cursor->rowset), block, (uint32_t)count};
        for (; count; count--) index->page_of[block++] = i;
    }
    in.overrun |= block != blocks;
    for (size_t i = 0; i < blocks; i++)
        index->bounds[i] = read_bounds(&in, cursor->column->column.physical);
    return check_end(&in, "a column index");
}
