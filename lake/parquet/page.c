#include "lake/parquet/page.h"

#include <zlib.h>

#include "base/courtesy.h"
#include "lake/parquet/thrift.h"

/* The fields of PageHeader, and of DataPageHeader and DictionaryPageHeader within it. */
enum { TYPE = 1, BODY_SIZE, STORED_SIZE, CRC, DATA_HEADER, DICTIONARY_HEADER = 7 };
enum { COUNT = 1, ENCODING, DEFINITION_ENCODING, REPETITION_ENCODING };

void page_tools_release(struct page_tools *tools) {
    ZSTD_freeCCtx(tools->compressor);
    ZSTD_freeDCtx(tools->decompressor);
    buffer_release(&tools->body);
    buffer_release(&tools->scratch);
}

static uint32_t crc_of(struct slice bytes) {
    return (uint32_t)crc32_z(0, bytes.data, bytes.size);
}

static struct slice compress_body(struct page_tools *tools, enum page_effort effort) {
    if (!tools->compressor) tools->compressor = ZSTD_createCCtx();
    CHECK(tools->compressor);
    size_t room = ZSTD_compressBound(tools->body.size);
    tools->scratch.size = 0;
    uint8_t *stored = buffer_reserve(&tools->scratch, room);
    size_t size = ZSTD_compressCCtx(tools->compressor, stored, room, tools->body.data,
                                    tools->body.size, effort);
    CHECK(!ZSTD_isError(size));
    return slice_of(stored, size);
}

size_t page_put(struct page_tools *tools, struct page_header header, enum page_effort effort,
                struct buffer *out) {
    CHECK(tools->body.size <= PAGE_MAX_BODY && header.count <= PAGE_MAX_COUNT);
    courtesy_pause();
    struct slice stored = compress_body(tools, effort);
    size_t start = out->size;
    buffer_reserve(out, PAGE_MAX_HEADER + stored.size);
    struct thrift_out page = {.out = out};
    thrift_put_i32(&page, TYPE, header.type);
    thrift_put_i32(&page, BODY_SIZE, (int32_t)tools->body.size);
    thrift_put_i32(&page, STORED_SIZE, (int32_t)stored.size);
    thrift_put_i32(&page, CRC, (int32_t)crc_of(stored));
    struct thrift_out inner =
        thrift_put_struct(&page, header.type == PAGE_DATA ? DATA_HEADER : DICTIONARY_HEADER);
    thrift_put_i32(&inner, COUNT, (int32_t)header.count);
    thrift_put_i32(&inner, ENCODING, header.encoding);
    if (header.type == PAGE_DATA) {
        thrift_put_i32(&inner, DEFINITION_ENCODING, ENCODED_RLE);
        thrift_put_i32(&inner, REPETITION_ENCODING, ENCODED_RLE);
    }
    thrift_end(&inner);
    thrift_end_sealed(&page, start);
    size_t header_size = out->size - start;
    put_bytes(out, stored);
    return header_size + tools->body.size;
}

static void read_inner_header(struct thrift_in field, struct page_header *out) {
    while (thrift_next(&field)) {
        if (field.id == COUNT) out->count = (uint32_t)thrift_i32(&field);
        if (field.id == ENCODING) out->encoding = thrift_i32(&field);
    }
}

struct error *page_read_header(struct reader *in, struct page_header *out) {
    struct slice whole = in->rest;
    *out = (struct page_header){0};
    for (struct thrift_in field = {.in = in}; thrift_next(&field);) {
        switch (field.id) {
        case TYPE: out->type = thrift_i32(&field); break;
        case BODY_SIZE: out->body_size = (uint32_t)thrift_i32(&field); break;
        case STORED_SIZE: out->stored_size = (uint32_t)thrift_i32(&field); break;
        case CRC: out->crc = (uint32_t)thrift_i32(&field); break;
        case DATA_HEADER:
        case DICTIONARY_HEADER: read_inner_header(thrift_struct(&field), out); break;
        default: break;
        }
    }
    whole.size -= in->rest.size;
    if (in->overrun || !thrift_is_sealed(whole) || out->count == 0 || out->count > PAGE_MAX_COUNT ||
        out->body_size > PAGE_MAX_BODY || out->stored_size > ZSTD_compressBound(out->body_size))
        return error_new(ERR_CORRUPT, "its header is damaged");
    return NULL;
}

struct error *page_check(const struct page_header *header, struct slice stored) {
    return crc_of(stored) == header->crc ? NULL : error_new(ERR_CORRUPT, "its checksum is wrong");
}

struct error *page_read_body(struct page_tools *tools, const struct page_header *header,
                             struct slice stored) {
    courtesy_pause();
    if (!tools->decompressor) tools->decompressor = ZSTD_createDCtx();
    CHECK(tools->decompressor);
    tools->body.size = 0;
    uint8_t *body = buffer_reserve(&tools->body, header->body_size + CELLS_PADDING);
    size_t size =
        ZSTD_decompressDCtx(tools->decompressor, body, header->body_size, stored.data, stored.size);
    if (size != header->body_size) return error_new(ERR_CORRUPT, "it does not decompress");
    memset(body + size, 0, CELLS_PADDING);
    tools->body.size = size;
    return NULL;
}
