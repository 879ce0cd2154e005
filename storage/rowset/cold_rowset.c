#include "storage/rowset/cold_rowset.h"

#include "base/nowait.h"

void cold_file_encode(const struct cold_file *file, struct buffer *out) {
    put_sized(out, file->place);
    put_varint(out, file->rows);
    put_varint(out, file->bytes);
    put_sized(out, file->first_key);
    put_sized(out, file->last_key);
    put_sized(out, file->longest);
}

struct cold_file cold_file_decode(struct reader *in) {
    struct cold_file file = {.place = read_sized(in)};
    file.rows = read_varint(in);
    file.bytes = read_varint(in);
    file.first_key = read_sized(in);
    file.last_key = read_sized(in);
    file.longest = read_sized(in);
    in->overrun |= file.rows == 0 || file.rows > COLD_FILE_MAX_ROWS;
    return file;
}

struct error *cold_errands_run(struct cold_errands *errands, struct cold_crew *crew) {
    if (crew->run && errands->count > 1 && !nowait_is_running()) return crew->run(crew, errands);
    for (size_t i = 0; i < errands->count; i++) TRY(errands->run(errands, i));
    return NULL;
}

void cold_errands_unref(struct cold_errands *errands) {
    if (errands->refs-- == 1) errands->free(errands);
}

void cold_rowset_init(struct cold_rowset *self, const struct rowset_ops *ops,
                      const struct cold_file *file, struct cold_crew *crew, struct budget *budget) {
    rowset_init(&self->rowset, ops, budget);
    self->crew = crew;
    cold_file_encode(file, &self->stored);
    put_bytes(&self->stored, file->last_key);
    put_u8(&self->stored, 0);
    struct reader in = {.rest = buffer_slice(&self->stored)};
    self->file = cold_file_decode(&in);
    CHECK(!in.overrun);
    self->rowset.rows = (uint32_t)file->rows;
    self->rowset.keys = (struct key_range){self->file.first_key, in.rest};
}

void cold_rowset_release(struct cold_rowset *self) {
    buffer_release(&self->stored);
}

struct error *cold_rowset_births(struct rowset *rowset UNUSED, const uint32_t *rows UNUSED,
                                 size_t count, uint64_t *out) {
    for (size_t i = 0; i < count; i++) out[i] = 0;
    return NULL;
}

size_t cold_rowset_longest(struct rowset *rowset, const struct column *column) {
    for (struct reader in = {.rest = as_cold_rowset(rowset)->file.longest};
         in.rest.size > 0 && !in.overrun;) {
        uint64_t id = read_varint(&in), size = read_varint(&in);
        if (id == column->id) return size;
    }
    return absent_cell(column).size;
}

struct cold_rowset *as_cold_rowset(struct rowset *rowset) {
    return rowset_kind(rowset) == ROWSET_COLD ? CONTAINER_OF(rowset, struct cold_rowset, rowset)
                                              : NULL;
}
