#include "storage/disk/writer.h"

#include "base/checksum.h"
#include "storage/codec/fill.h"
#include "storage/disk/bloom.h"
#include "storage/disk/format.h"
#include "storage/encode/encoder.h"
#include "storage/key_order.h"

enum { WRITE_SIZE = 256 * 1024 }; /* Pages wait until there is this much to write. */

struct column_writer {
    struct disk_column column;
    struct vector block; /* The rows that are not encoded yet. */
    struct encoder encoder;
    size_t page_count;
    struct buffer pages, bounds; /* The two parts of its index. */
};

struct disk_writer {
    struct file *file;
    char *path;
    uint64_t written, header_checksum;
    struct buffer unwritten;

    uint32_t rows;
    uint64_t raw_size;
    size_t key_count, column_count;
    struct column_writer *columns;
    size_t next_column; /* 0 between runs. */

    struct vector keys; /* Of the last run. */
    struct buffer first_key, last_key;
    struct buffer first_keys, blooms; /* The two parts of the key index. */
    uint64_t hashes[BLOOM_BLOCKS * BLOCK_ROWS];
    size_t hash_count;
};

struct error *disk_writer_open(struct env *env, const char *path, const struct disk_column *columns,
                               size_t column_count, size_t key_count, struct disk_writer **out) {
    CHECK(key_count > 0 && key_count <= column_count && column_count <= UINT16_MAX);
    struct file *file;
    TRY(error_wrap(env_open(env, path, FILE_CREATE, &file), "could not create a rowset"));
    struct disk_writer *writer = *out = xcalloc(1, sizeof *writer);
    writer->file = file;
    writer->path = xstrdup(path);
    writer->key_count = key_count;
    writer->column_count = column_count;
    writer->columns = xcalloc(column_count, sizeof *writer->columns);
    for (size_t i = 0; i < column_count; i++) {
        CHECK(i >= key_count || !columns[i].nullable);
        writer->columns[i].column = columns[i];
        vector_init(&writer->columns[i].block, columns[i].physical, columns[i].nullable);
    }
    vector_init(&writer->keys, PHYS_BYTES, false);

    put_bytes(&writer->unwritten, slice_of_text(FORMAT_MAGIC));
    put_u32le(&writer->unwritten, FORMAT_VERSION);
    writer->header_checksum = checksum(buffer_slice(&writer->unwritten));
    return NULL;
}

void disk_writer_close(struct disk_writer *writer) {
    if (!writer) return;
    file_close(writer->file);
    for (size_t i = 0; i < writer->column_count; i++) {
        encoder_release(&writer->columns[i].encoder);
        buffer_release(&writer->columns[i].pages);
        buffer_release(&writer->columns[i].bounds);
        vector_release(&writer->columns[i].block);
    }
    vector_release(&writer->keys);
    buffer_release(&writer->unwritten);
    buffer_release(&writer->first_key);
    buffer_release(&writer->last_key);
    buffer_release(&writer->first_keys);
    buffer_release(&writer->blooms);
    free(writer->columns);
    free(writer->path);
    free(writer);
}

uint64_t disk_writer_size(const struct disk_writer *writer) {
    uint64_t size = writer->written + writer->unwritten.size;
    for (size_t i = 0; i < writer->column_count; i++)
        size += writer->columns[i].encoder.blocks.size;
    return size;
}

size_t disk_writer_pending(const struct disk_writer *writer) {
    size_t size = 0;
    for (size_t i = 0; i < writer->column_count; i++)
        size += vector_size(&writer->columns[i].block);
    return size;
}

size_t disk_writer_footprint(const struct disk_writer *writer) {
    size_t size = sizeof *writer + writer->unwritten.capacity + writer->first_keys.capacity +
                  vector_footprint(&writer->keys);
    for (size_t i = 0; i < writer->column_count; i++)
        size += vector_footprint(&writer->columns[i].block) +
                writer->columns[i].encoder.blocks.capacity + writer->columns[i].bounds.capacity;
    return size;
}

/* Pages */

static struct error *write_if_over(struct disk_writer *writer, size_t threshold) {
    if (writer->unwritten.size <= threshold) return NULL;
    TRY(file_write(writer->file, writer->written, buffer_slice(&writer->unwritten)));
    writer->written += writer->unwritten.size;
    writer->unwritten.size = 0;
    return NULL;
}

/* Makes a page of the unwritten bytes from start on, and appends its extent to referrer. */
static struct error *seal_page(struct disk_writer *writer, size_t start, struct buffer *referrer) {
    struct slice page = slice_of(writer->unwritten.data + start, writer->unwritten.size - start);
    put_extent(referrer, (struct extent){writer->written + start, page.size, checksum(page)});
    return write_if_over(writer, WRITE_SIZE);
}

static struct error *write_data_page(struct disk_writer *writer, struct column_writer *column) {
    if (column->encoder.block_count == 0) return NULL;
    size_t start = writer->unwritten.size;
    column->page_count++;
    put_varint(&column->pages, column->encoder.block_count);
    encoder_take_page(&column->encoder, &writer->unwritten);
    return seal_page(writer, start, &column->pages);
}

static struct error *write_bloom_page(struct disk_writer *writer) {
    if (writer->hash_count == 0) return NULL;
    size_t start = writer->unwritten.size, size = bloom_size(writer->hash_count);
    put_zeros(&writer->unwritten, size);
    uint8_t *filter = writer->unwritten.data + start;
    for (size_t i = 0; i < writer->hash_count; i++) bloom_add(filter, size, writer->hashes[i]);
    writer->hash_count = 0;
    return seal_page(writer, start, &writer->blooms);
}

/* Runs */

/* Takes the run's keys up to the end of a block at most. */
static struct error *index_keys(struct disk_writer *writer, size_t first, size_t count) {
    const uint32_t *offsets = (const uint32_t *)writer->keys.values.data + first;
    struct strings keys = {writer->keys.bytes.data, offsets, count};
    if (writer->rows == 0) put_bytes(&writer->first_key, string_at(keys, 0));
    if (writer->rows % BLOCK_ROWS == 0) put_sized(&writer->first_keys, string_at(keys, 0));

    struct slice previous = buffer_slice(&writer->last_key);
    uint64_t *hashes = writer->hashes + writer->hash_count;
    for (size_t row = 0; row < count; row++) {
        struct slice key = string_at(keys, row);
        /* A compaction takes the order on trust from the files that it reads. */
        if (key_order(previous, key) > 0)
            return error_new(ERR_CORRUPT, "the rows that it was given are out of key order");
        hashes[row] = checksum(key);
        previous = key;
    }
    writer->last_key.size = 0;
    put_bytes(&writer->last_key, previous);
    writer->rows += (uint32_t)count;
    writer->hash_count += count;
    return writer->hash_count == COUNT_OF(writer->hashes) ? write_bloom_page(writer) : NULL;
}

static struct error *write_block(struct disk_writer *writer, struct column_writer *column,
                                 struct vector *cells, size_t first) {
    struct bounds bounds = encoder_add(&column->encoder, cells, first);
    put_bounds(&column->bounds, &bounds);
    return encoder_page_is_full(&column->encoder) ? write_data_page(writer, column) : NULL;
}

/* Whole blocks are encoded where they lie. Only the rows around them are copied, to wait. */
static struct error *add_cells(struct disk_writer *writer, struct vector *cells) {
    struct column_writer *column = &writer->columns[writer->next_column];
    struct vector *block = &column->block;
    CHECK(cells->count == writer->keys.count);
    writer->next_column = (writer->next_column + 1) % writer->column_count;
    size_t width = physical_width(cells->physical);
    writer->raw_size += width ? cells->count * width : cells->bytes.size;

    size_t done = block->count ? MIN(cells->count, BLOCK_ROWS - block->count) : 0;
    vector_append_range(block, cells, 0, done);
    if (block->count == BLOCK_ROWS) {
        TRY(write_block(writer, column, block, 0));
        vector_clear(block);
    }
    for (; done + BLOCK_ROWS <= cells->count; done += BLOCK_ROWS)
        TRY(write_block(writer, column, cells, done));
    vector_append_range(block, cells, done, cells->count - done);
    return NULL;
}

static struct error *add_keys(struct disk_writer *writer, struct vector *keys) {
    size_t count = keys[0].count;
    CHECK(writer->next_column == 0 && count < DISK_NO_ROW - writer->rows);
    vector_clear(&writer->keys);
    keys_encode(keys, writer->key_count, &writer->keys);
    for (size_t done = 0, taken; done < count; done += taken) {
        taken = MIN(count - done, BLOCK_ROWS - writer->rows % BLOCK_ROWS);
        TRY(index_keys(writer, done, taken));
    }
    for (size_t i = 0; i < writer->key_count; i++) TRY(add_cells(writer, &keys[i]));
    return NULL;
}

struct error *disk_writer_add_keys(struct disk_writer *writer, struct vector *keys) {
    return error_wrap(add_keys(writer, keys), "could not write rowset %s", writer->path);
}

struct error *disk_writer_add_column(struct disk_writer *writer, struct vector *cells) {
    CHECK(writer->next_column >= writer->key_count);
    return error_wrap(add_cells(writer, cells), "could not write rowset %s", writer->path);
}

/* The end of the file */

static struct error *write_key_index(struct disk_writer *writer, struct buffer *footer) {
    TRY(write_bloom_page(writer));
    size_t start = writer->unwritten.size;
    put_bytes(&writer->unwritten, buffer_slice(&writer->first_keys));
    put_bytes(&writer->unwritten, buffer_slice(&writer->blooms));
    return seal_page(writer, start, footer);
}

static struct error *write_column_index(struct disk_writer *writer, struct column_writer *column,
                                        struct buffer *footer) {
    if (column->block.count) TRY(write_block(writer, column, &column->block, 0));
    TRY(write_data_page(writer, column));
    put_varint(footer, column->column.id);
    put_u8(footer, (uint8_t)column->column.physical);
    put_u8(footer, column->column.nullable);
    put_varint(footer, column->encoder.strings.longest);
    size_t start = writer->unwritten.size;
    put_varint(&writer->unwritten, column->page_count);
    put_bytes(&writer->unwritten, buffer_slice(&column->pages));
    put_bytes(&writer->unwritten, buffer_slice(&column->bounds));
    return seal_page(writer, start, footer);
}

static struct error *write_extras(struct disk_writer *writer, struct buffer *footer) {
    put_varint(footer, 1);
    put_varint(footer, EXTRA_RAW_SIZE);
    size_t start = writer->unwritten.size;
    put_u64le(&writer->unwritten, writer->raw_size);
    return seal_page(writer, start, footer);
}

static struct error *write_end(struct disk_writer *writer) {
    struct buffer footer CLEANUP(buffer_release) = {0};
    put_varint(&footer, writer->rows);
    put_sized(&footer, buffer_slice(&writer->first_key));
    put_sized(&footer, buffer_slice(&writer->last_key));
    TRY(write_key_index(writer, &footer));
    put_varint(&footer, writer->key_count);
    put_varint(&footer, writer->column_count);
    for (size_t i = 0; i < writer->column_count; i++)
        TRY(write_column_index(writer, &writer->columns[i], &footer));
    TRY(write_extras(writer, &footer));
    CHECK(footer.size <= FOOTER_MAX_SIZE);

    put_bytes(&writer->unwritten, buffer_slice(&footer));
    put_u32le(&writer->unwritten, (uint32_t)footer.size);
    put_u64le(&writer->unwritten, checksum_seeded(buffer_slice(&footer), writer->header_checksum));
    TRY(write_if_over(writer, 0));
    return file_sync(writer->file);
}

struct error *disk_writer_finish(struct disk_writer *writer) {
    CHECK(writer->rows > 0 && writer->next_column == 0);
    return error_wrap(write_end(writer), "could not write rowset %s", writer->path);
}
