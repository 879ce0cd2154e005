/* thrift.h: Thrift's compact protocol, in which Parquet has its footer and its page headers.
 *
 * Parquet checksums the bodies of pages, but neither of those. So both end in a seal: the field
 * that Parquet reserves for extensions and that other readers skip, holding "PUKU" and a checksum
 * of the struct's earlier bytes. */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"

enum thrift_type {
    THRIFT_STOP = 0,
    THRIFT_TRUE = 1,
    THRIFT_FALSE = 2,
    THRIFT_I32 = 5,
    THRIFT_I64 = 6,
    THRIFT_BINARY = 8,
    THRIFT_LIST = 9,
    THRIFT_STRUCT = 12,
};

static inline void put_zigzag(struct buffer *out, int64_t value) {
    put_varint(out, ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0));
}

static inline int64_t read_zigzag(struct reader *in) {
    uint64_t value = read_varint(in);
    return (int64_t)((value >> 1) ^ -(value & 1));
}

/* A struct that is being written, in the order of its fields' ids. `{.out = out}` begins one that
 * is outermost or an item of a list. */
struct thrift_out {
    struct buffer *out;
    int last_id;
};

void thrift_put_bool(struct thrift_out *to, int id, bool value);
void thrift_put_i32(struct thrift_out *to, int id, int32_t value);
void thrift_put_i64(struct thrift_out *to, int id, uint64_t value);
void thrift_put_binary(struct thrift_out *to, int id, struct slice value);
/* The items follow: put_zigzag for a number, put_sized for bytes, or a struct. */
void thrift_put_list(struct thrift_out *to, int id, enum thrift_type items, size_t count);
struct thrift_out thrift_put_struct(struct thrift_out *to, int id);
void thrift_put_empty(struct thrift_out *to, int id); /* A struct without fields. */
void thrift_end(struct thrift_out *to);
void thrift_end_sealed(struct thrift_out *to, size_t start); /* Where in `out` it began. */

/* A struct that is being read, begun by `{.in = in}`. Whatever is malformed sets in->overrun.
 *
 *     for (struct thrift_in field = {.in = in}; thrift_next(&field);)
 *         if (field.id == 3) rows = thrift_count(&field);
 *
 * A field that is not taken is skipped. */
struct thrift_in {
    struct reader *in;
    int id;
    enum thrift_type pending; /* The type of a value that has not been taken. */
};

bool thrift_next(struct thrift_in *field);
int32_t thrift_i32(struct thrift_in *field);
uint64_t thrift_count(struct thrift_in *field); /* An i64 that may not be negative. */
struct slice thrift_binary(struct thrift_in *field);
struct thrift_in thrift_struct(struct thrift_in *field);
size_t thrift_structs(struct thrift_in *field); /* A list of them, which the caller then reads. */
bool thrift_is_sealed(struct slice whole);
