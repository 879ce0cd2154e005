/* A file is a series of LZ4 blocks. Each holds a row count and then the three buffers of each
 * vector. Their sizes and checksums stay in memory, so the file means nothing to anyone else. */
#include "lake/rows/order/scratch.h"

#include <lz4.h>

#include "base/checksum.h"

struct block {
    uint32_t plain_size, packed_size;
    uint64_t checksum;
};

struct spill {
    struct row_input input;
    struct scratch_space *space;
    char *path;
    VEC(struct block) blocks;
    size_t next;
    uint64_t offset; /* Of the next. */
};

void scratch_space_release(struct scratch_space *space) {
    buffer_release(&space->plain);
    buffer_release(&space->packed);
}

static struct error *write_block(struct spill *spill, struct upload *upload, struct batch *rows) {
    struct buffer *plain = &spill->space->plain, *packed = &spill->space->packed;
    if (rows->row_count == 0) return NULL;
    plain->size = packed->size = 0;
    put_varint(plain, rows->row_count);
    for (size_t i = 0; i < rows->column_count; i++) {
        put_sized(plain, buffer_slice(&rows->columns[i].values));
        put_sized(plain, buffer_slice(&rows->columns[i].bytes));
        put_sized(plain, buffer_slice(&rows->columns[i].valid));
    }
    batch_clear(rows);

    int room = LZ4_compressBound((int)plain->size);
    char *to = (char *)buffer_reserve(packed, (size_t)room);
    packed->size = (size_t)LZ4_compress_default((char *)plain->data, to, (int)plain->size, room);
    CHECK(packed->size > 0);
    VEC_PUSH(&spill->blocks, (struct block){(uint32_t)plain->size, (uint32_t)packed->size,
                                            checksum(buffer_slice(packed))});
    return upload_append(upload, buffer_slice(packed));
}

static struct error *write_blocks(struct spill *spill, struct upload *upload,
                                  struct row_source *source, const struct batch *model) {
    size_t block_bytes = spill->space->block_bytes;
    struct batch given CLEANUP(batch_release), block CLEANUP(batch_release);
    batch_init_like(&given, model, model->column_count, 0);
    batch_init_like(&block, model, model->column_count, 0);
    for (bool more = true; more; batch_clear(&given)) {
        TRY(source->next(source, &given, &more));
        for (size_t first = 0, count; first < given.row_count; first += count) {
            size_t used = batch_range_size(&block, 0, block.row_count);
            count = batch_rows_within(&given, first, block_bytes - MIN(used, block_bytes));
            batch_copy_range(&block, &given, first, count);
            if (first + count < given.row_count || batch_size(&block) >= block_bytes)
                TRY(write_block(spill, upload, &block));
        }
    }
    return write_block(spill, upload, &block);
}

static bool decode_block(struct slice plain, struct batch *rows) {
    struct reader in = {.rest = plain};
    rows->row_count = read_count(&in, 1);
    for (size_t i = 0; i < rows->column_count; i++) {
        struct vector *vector = &rows->columns[i];
        vector->values.size = 0;
        put_bytes(&vector->values, read_sized(&in));
        put_bytes(&vector->bytes, read_sized(&in));
        put_bytes(&vector->valid, read_sized(&in));
        vector->count = rows->row_count;
    }
    return !in.overrun;
}

static struct error *read_block(struct spill *spill, struct batch *rows) {
    struct scratch_space *space = spill->space;
    struct block block = spill->blocks.items[spill->next++];
    space->plain.size = space->packed.size = 0;
    char *packed = (char *)buffer_reserve(&space->packed, block.packed_size);
    char *plain = (char *)buffer_reserve(&space->plain, block.plain_size);
    TRY(objects_read(space->workshop->objects, spill->path, spill->offset, packed,
                     block.packed_size));
    spill->offset += block.packed_size;
    int plain_size = (int)block.plain_size;
    if (checksum(slice_of(packed, block.packed_size)) == block.checksum &&
        LZ4_decompress_safe(packed, plain, (int)block.packed_size, plain_size) == plain_size &&
        decode_block(slice_of(plain, block.plain_size), rows))
        return NULL;
    return error_new(ERR_CORRUPT, "the temporary file %s is not as it was written", spill->path);
}

static struct error *spill_next(struct row_source *source, struct batch *batch, bool *more) {
    struct spill *spill = CONTAINER_OF(source, struct spill, input.source);
    if (spill->next < spill->blocks.count) TRY(read_block(spill, batch));
    *more = spill->next < spill->blocks.count;
    if (*more) return NULL;
    VEC_RELEASE(&spill->blocks);
    return objects_remove(spill->space->workshop->objects, spill->path);
}

static void spill_free(struct row_input *input) {
    struct spill *spill = CONTAINER_OF(input, struct spill, input);
    VEC_RELEASE(&spill->blocks);
    free(spill->path);
    free(spill);
}

static struct error *write_file(struct spill *spill, struct row_source *source,
                                const struct batch *model) {
    struct upload *upload;
    TRY(workshop_upload(spill->space->workshop, spill->path, &upload));
    struct error *err = write_blocks(spill, upload, source, model);
    if (!err) return upload_finish(upload);
    upload_abandon(upload);
    return err;
}

struct error *scratch_spill(struct scratch_space *space, struct row_source *source,
                            const struct batch *model, struct row_input **out) {
    struct spill *spill = NEW(struct spill, {.source = {spill_next}, .free = spill_free}, space,
                              .path = xformat("%s%zu", space->prefix, space->file_count++));
    struct error *err = write_file(spill, source, model);
    if (err)
        spill_free(&spill->input);
    else
        *out = &spill->input;
    return err;
}
