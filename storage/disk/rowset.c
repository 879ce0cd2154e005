/* rowset.c: opening a file. keys.c has the calls that concern keys. */
#include "base/checksum.h"
#include "storage/disk/format.h"

static struct error *read_footer(struct disk_rowset *rowset) {
    uint8_t header[HEADER_SIZE], trailer[TRAILER_SIZE];
    TRY(cached_file_size(rowset->file, &rowset->size));
    if (rowset->size < HEADER_SIZE + TRAILER_SIZE)
        return error_new(ERR_CORRUPT, "it is too short to be one");
    TRY(cached_file_read(rowset->file, 0, header, sizeof header));
    if (memcmp(header, FORMAT_MAGIC, strlen(FORMAT_MAGIC)) != 0)
        return error_new(ERR_CORRUPT, "it does not start with %s", FORMAT_MAGIC);

    uint64_t footer_end = rowset->size - TRAILER_SIZE;
    TRY(cached_file_read(rowset->file, footer_end, trailer, sizeof trailer));
    size_t size = load_u32(trailer);
    if (size == 0 || size > MIN(footer_end - HEADER_SIZE, FOOTER_MAX_SIZE))
        return error_new(ERR_CORRUPT, "its end is damaged or missing");
    uint8_t *footer AUTO_FREE = xmalloc(size + sizeof trailer);
    TRY(cached_file_read(rowset->file, footer_end - size, footer, size));
    uint64_t seed = checksum(slice_of(header, sizeof header));
    if (checksum_seeded(slice_of(footer, size), seed) != load_u64(trailer + sizeof(uint32_t)))
        return error_new(ERR_CORRUPT, "the checksum of its footer does not match");

    memcpy(footer + size, trailer, sizeof trailer);
    rowset->header = (struct extent){0, sizeof header, seed};
    rowset->end = (struct extent){footer_end - size, size + sizeof trailer,
                                  checksum(slice_of(footer, size + sizeof trailer))};

    /* Only now is the version known to be as it was written. */
    uint32_t version = load_u32(header + strlen(FORMAT_MAGIC));
    if (version != FORMAT_VERSION)
        return error_new(ERR_UNSUPPORTED, "its format is version %u, and this program reads %d",
                         version, FORMAT_VERSION);
    return footer_parse(slice_of(footer, size), rowset);
}

static struct error *read_raw_size(struct disk_rowset *rowset) {
    const struct extent *page = &rowset->raw_size_page;
    if (!page->size) return NULL;
    TRY(cached_file_read(rowset->file, page->offset, &rowset->raw_size, sizeof rowset->raw_size));
    if (checksum(slice_of(&rowset->raw_size, sizeof rowset->raw_size)) != page->checksum)
        return error_new(ERR_CORRUPT, "the checksum of its raw size does not match");
    return NULL;
}

struct error *disk_rowset_open(struct disk_cache *cache, const char *path,
                               struct disk_rowset **out) {
    struct disk_rowset *rowset = NEW(struct disk_rowset, .file = cached_file_new(cache, path));
    struct error *err = read_footer(rowset) ?: read_raw_size(rowset);
    if (err)
        disk_rowset_close(rowset);
    else
        *out = rowset;
    return error_wrap(err, "could not open rowset %s", path);
}

struct error *disk_rowset_keep_open(struct disk_rowset *rowset) {
    return cached_file_keep_open(rowset->file);
}

struct disk_rowset *disk_rowset_share(struct disk_rowset *rowset) {
    atomic_fetch_add(&rowset->sharers, 1);
    return rowset;
}

void disk_rowset_close(struct disk_rowset *rowset) {
    if (!rowset || atomic_fetch_sub(&rowset->sharers, 1) > 0) return;
    cached_file_free(rowset->file);
    free(rowset->keys);
    free(rowset->columns);
    free(rowset->by_id);
    VEC_RELEASE(&rowset->extras);
    free(rowset);
}

uint32_t disk_rowset_rows(const struct disk_rowset *rowset) {
    return rowset->rows;
}

uint64_t disk_rowset_size(const struct disk_rowset *rowset) {
    return rowset->size;
}

uint64_t disk_rowset_raw_size(const struct disk_rowset *rowset) {
    return rowset->raw_size;
}

struct slice disk_rowset_first_key(const struct disk_rowset *rowset) {
    return rowset->first_key;
}

struct slice disk_rowset_last_key(const struct disk_rowset *rowset) {
    return rowset->last_key;
}

const struct stored_column *rowset_find_column(const struct disk_rowset *rowset, uint32_t id) {
    /* Until a column is dropped, ids are likely to be indexes. */
    if (id < rowset->column_count && rowset->columns[id].column.id == id)
        return &rowset->columns[id];
    const uint16_t *at = rowset->by_id;
    for (size_t n = rowset->column_count; n > 1; n -= n / 2)
        at += rowset->columns[at[n / 2]].column.id <= id ? n / 2 : 0;
    return rowset->columns[*at].column.id == id ? &rowset->columns[*at] : NULL;
}

const struct disk_column *disk_rowset_column(const struct disk_rowset *rowset, uint32_t id) {
    const struct stored_column *stored = rowset_find_column(rowset, id);
    return stored ? &stored->column : NULL;
}

const struct disk_column *disk_rowset_column_at(const struct disk_rowset *rowset, size_t index) {
    return index < rowset->column_count ? &rowset->columns[index].column : NULL;
}
