/* avro.h: Avro's binary encoding, and its container files. There is no schema compiler: a caller
 * keeps a schema's text beside the code that puts its fields in that order.
 *
 *     null                nothing             boolean, fixed   put_u8, put_bytes
 *     int, long, enum     avro_put_long       float, double    put_bytes of the value
 *     string, bytes       avro_put_bytes      record           its fields
 *     union               avro_put_long of the branch's index, then the value
 *     array, map          avro_put_count, the items (a map's each after a string), avro_put_end
 *
 * A container is a header and then blocks. Those written here are not compressed.
 *
 *     header   "Obj" 1, a map of bytes that holds the schema, a marker of 16 bytes
 *     block    long count of records, long size, the records, the marker
 *
 * Threads: any. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/reader.h"

static inline void avro_put_long(struct buffer *out, int64_t value) {
    put_varint(out, ((uint64_t)value << 1) ^ (uint64_t)(value >> 63));
}

static inline void avro_put_bytes(struct buffer *out, struct slice bytes) {
    avro_put_long(out, (int64_t)bytes.size);
    put_bytes(out, bytes);
}

static inline void avro_put_text(struct buffer *out, const char *text) {
    avro_put_bytes(out, slice_of_text(text));
}

/* The branch of a union ["null", T]. */
static inline void avro_put_present(struct buffer *out, bool present) {
    avro_put_long(out, present);
}

static inline void avro_put_count(struct buffer *out, size_t count) {
    if (count) avro_put_long(out, (int64_t)count);
}

static inline void avro_put_end(struct buffer *out) {
    avro_put_long(out, 0);
}

static inline int64_t avro_read_long(struct reader *in) {
    uint64_t zigzag = read_varint(in);
    return (int64_t)((zigzag >> 1) ^ -(zigzag & 1));
}

static inline struct slice avro_read_bytes(struct reader *in) {
    return read_bytes(in, (size_t)avro_read_long(in));
}

static inline bool avro_read_present(struct reader *in) {
    uint64_t branch = (uint64_t)avro_read_long(in);
    in->overrun |= branch > 1;
    return branch == 1;
}

/* Steps through an array or a map whose items are not empty:
 *
 *     for (size_t left = 0; avro_read_more(in, &left);) read_item(in); */
bool avro_read_more(struct reader *in, size_t *left);

struct avro_property {
    const char *key;
    struct slice value;
};

/* Appends a container of count records, which lie end to end. The same arguments give the same
 * bytes. */
void avro_container_write(struct buffer *out, const char *schema,
                          const struct avro_property *properties, size_t property_count,
                          struct slice records, size_t count);

/* A container that is being read. It borrows the file's bytes. */
struct avro_container {
    struct reader record; /* At the record that avro_container_next has moved to. */
    struct reader blocks;
    struct slice properties, marker;
    uint64_t left; /* Records in this block. */
};

/* A compressed file is ERR_UNSUPPORTED, and a malformed one ERR_CORRUPT. */
MUST_USE struct error *avro_container_open(struct slice file, struct avro_container *out);
/* Empty if it is not there. The schema is "avro.schema". */
struct slice avro_container_property(const struct avro_container *container, const char *key);
/* False after the last record, and once any damage is met. Read all of each record. */
MUST_USE bool avro_container_next(struct avro_container *container);
/* Once there is no next record: ERR_CORRUPT unless all of the file was read, and was sound. */
MUST_USE struct error *avro_container_check(const struct avro_container *container);
