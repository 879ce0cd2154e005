/* io.h: where a Parquet file's bytes go, and where they come from. Both are values that borrow
 * what they point to. */
#pragma once

#include "lake/store/objects.h"

struct parquet_sink {
    struct error *(*write)(void *arg, struct slice bytes);
    void *arg;
};

struct parquet_sink parquet_sink_of_upload(struct upload *upload); /* Does not finish it. */
struct parquet_sink parquet_sink_of_buffer(struct buffer *buffer); /* Appends. */

/* The file is `size` bytes from `start` of something that may be larger. */
struct parquet_source {
    /* Reads exactly size bytes. The offset includes start. */
    struct error *(*read)(const struct parquet_source *source, uint64_t offset, void *out,
                          size_t size);
    void *arg;
    const char *name; /* Errors mention it. */
    uint64_t start, size;
};

struct parquet_source parquet_source_of_object(struct objects *objects, const char *path,
                                               uint64_t start, uint64_t size);
struct parquet_source parquet_source_of_bytes(const char *name, struct slice bytes);
