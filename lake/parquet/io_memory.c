/* Apart from io.c, so that a program that keeps its files in memory links no store. */
#include "lake/parquet/io.h"

static struct error *write_buffer(void *buffer, struct slice bytes) {
    put_bytes(buffer, bytes);
    return NULL;
}

struct parquet_sink parquet_sink_of_buffer(struct buffer *buffer) {
    return (struct parquet_sink){write_buffer, buffer};
}

static struct error *read_memory(const struct parquet_source *source, uint64_t offset, void *out,
                                 size_t size) {
    CHECK(offset + size <= source->start + source->size);
    copy_bytes(out, (const uint8_t *)source->arg + offset, size);
    return NULL;
}

struct parquet_source parquet_source_of_bytes(const char *name, struct slice bytes) {
    return (struct parquet_source){read_memory, (void *)bytes.data, name, 0, bytes.size};
}
