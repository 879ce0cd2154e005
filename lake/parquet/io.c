#include "lake/parquet/io.h"

static struct error *write_upload(void *upload, struct slice bytes) {
    return upload_append(upload, bytes);
}

struct parquet_sink parquet_sink_of_upload(struct upload *upload) {
    return (struct parquet_sink){write_upload, upload};
}

static struct error *read_object(const struct parquet_source *source, uint64_t offset, void *out,
                                 size_t size) {
    return objects_read(source->arg, source->name, offset, out, size);
}

struct parquet_source parquet_source_of_object(struct objects *objects, const char *path,
                                               uint64_t start, uint64_t size) {
    return (struct parquet_source){read_object, objects, path, start, size};
}
