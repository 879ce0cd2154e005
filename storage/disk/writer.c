#include "storage/disk/writer.h"

#include "base/checksum.h"
#include "storage/codec/fill.h"
#include "storage/disk/bloom.h"
#include "storage/disk/format.h"
#include "storage/encode/encoder.h"

enum { WRITE_SIZE = 256 * 1024 }; /* Pages wait until there is this much to write. */

struct column_writer {
    struct disk_column column;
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
    size_t key_count, column_count;
    struct column_writer *columns;
    struct vector *block; /* By column: the rows that are not encoded yet. */

    struct vector keys; /* Of the last block. */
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
    writer->block = xcalloc(column_count, sizeof *writer->block);
    for (size_t i = 0; i < column_count; i++) {
        CHECK(i >= key_count || !columns[i].nullable);
        writer->columns[i].column = columns[i];
        vector_init(&writer->block[i], columns[i].physical, columns[i].nullable);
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
        vector_release(&writer->block[i]);
    }
    vector_release(&writer->keys);
    buffer_release(&writer->unwritten);
    buffer_release(&writer->first_key);
    buffer_release(&writer->last_key);
    buffer_release(&writer->first_keys);
    buffer_release(&writer->blooms);
    free(writer->columns);
    free(writer->block);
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
    for (size_t i = 0; i < writer->column_count; i++) size += vector_size(&writer->block[i]);
    return size;
}

size_t disk_writer_footprint(const struct disk_writer *writer) {
    size_t size = sizeof *writer + writer->unwritten.capacity + writer->first_keys.capacity +
                  vector_footprint(&writer->keys);
    for (size_t i = 0; i < writer->column_count; i++)
        size += vector_footprint(&writer->block[i]) + writer->columns[i].encoder.blocks.capacity +
                writer->columns[i].bounds.capacity;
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

/* Blocks */

static struct error *index_keys(struct disk_writer *writer) {
    vector_clear(&writer->keys);
    keys_encode(writer->block, writer->key_count, &writer->keys);
    struct slice first = cell_value(vector_cell(&writer->keys, 0));
    if (writer->first_keys.size == 0) put_bytes(&writer->first_key, first);
    put_sized(&writer->first_keys, first);

    struct slice previous = buffer_slice(&writer->last_key);
    for (size_t row = 0; row < writer->keys.count; row++) {
        struct slice key = cell_value(vector_cell(&writer->keys, row));
        CHECK(slice_compare(previous, key) <= 0);
        writer->hashes[writer->hash_count++] = checksum(key);
        previous = key;
    }
    writer->last_key.size = 0;
    put_bytes(&writer->last_key, previous);
    return writer->hash_count == COUNT_OF(writer->hashes) ? write_bloom_page(writer) : NULL;
}

static struct error *write_block(struct disk_writer *writer) {
    TRY(index_keys(writer));
    for (size_t i = 0; i < writer->column_count; i++) {
        struct column_writer *column = &writer->columns[i];
        struct bounds bounds = encoder_add(&column->encoder, &writer->block[i], 0);
        put_bounds(&column->bounds, &bounds);
        vector_clear(&writer->block[i]);
        if (encoder_page_is_full(&column->encoder)) TRY(write_data_page(writer, column));
    }
    return NULL;
}

static void copy_rows(struct vector *to, const struct vector *from, size_t first, size_t count) {
    CHECK(to->physical == from->physical && to->nullable == from->nullable);
    size_t width = physical_width(to->physical), start = to->count;
    void *values = vector_extend(to, count);
    if (width) {
        memcpy(values, from->values.data + first * width, count * width);
    } else {
        const uint32_t *offsets = (const uint32_t *)from->values.data + first;
        uint32_t *ends = values, shift = (uint32_t)to->bytes.size - offsets[0];
        for (size_t i = 0; i < count; i++) ends[i] = offsets[i + 1] + shift;
        size_t size = offsets[count] - offsets[0];
        if (size) put_bytes(&to->bytes, slice_of(from->bytes.data + offsets[0], size));
    }
    if (!to->nullable) return;
    size_t whole = start % 8 == 0 && first % 8 == 0 ? count / 8 : 0;
    memcpy(to->valid.data + start / 8, from->valid.data + first / 8, whole);
    for (size_t i = whole * 8, row = start + i; i < count; i++, row++)
        to->valid.data[row / 8] ^= (uint8_t)(!bitmap_get(from->valid.data, first + i) << (row % 8));
}

struct error *disk_writer_append(struct disk_writer *writer, const struct vector *columns) {
    size_t count = columns[0].count;
    CHECK(count < DISK_NO_ROW - writer->rows);
    for (size_t done = 0; done < count;) {
        size_t taken = MIN(count - done, BLOCK_ROWS - writer->block[0].count);
        for (size_t i = 0; i < writer->column_count; i++) {
            CHECK(columns[i].count == count);
            copy_rows(&writer->block[i], &columns[i], done, taken);
        }
        done += taken;
        writer->rows += (uint32_t)taken;
        if (writer->block[0].count == BLOCK_ROWS)
            TRY(error_wrap(write_block(writer), "could not write rowset %s", writer->path));
    }
    return NULL;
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

static struct error *write_end(struct disk_writer *writer) {
    if (writer->block[0].count) TRY(write_block(writer));
    struct buffer footer CLEANUP(buffer_release) = {0};
    put_varint(&footer, writer->rows);
    put_sized(&footer, buffer_slice(&writer->first_key));
    put_sized(&footer, buffer_slice(&writer->last_key));
    TRY(write_key_index(writer, &footer));
    put_varint(&footer, writer->key_count);
    put_varint(&footer, writer->column_count);
    for (size_t i = 0; i < writer->column_count; i++)
        TRY(write_column_index(writer, &writer->columns[i], &footer));
    put_varint(&footer, 0); /* No extras. */
    CHECK(footer.size <= FOOTER_MAX_SIZE);

    put_bytes(&writer->unwritten, buffer_slice(&footer));
    put_u32le(&writer->unwritten, (uint32_t)footer.size);
    put_u64le(&writer->unwritten, checksum_seeded(buffer_slice(&footer), writer->header_checksum));
    TRY(write_if_over(writer, 0));
    return file_sync(writer->file);
}

struct error *disk_writer_finish(struct disk_writer *writer) {
    CHECK(writer->rows > 0);
    return error_wrap(write_end(writer), "could not write rowset %s", writer->path);
}
