/* id.h: the 128-bit name of a server, table, tablet or scanner. People and Kudu's clients see it
 * as 32 hex digits. */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"

struct env;

struct id {
    uint8_t bytes[16];
};

struct id_text {
    char text[33];
};

struct id id_random(struct env *env);
struct id_text id_format(struct id id); /* printf("%s", id_format(id).text) */
MUST_USE bool id_parse(struct slice text, struct id *id);

static inline struct slice id_slice(const struct id *id) {
    return slice_of(id->bytes, sizeof id->bytes);
}

static inline bool id_equal(struct id a, struct id b) {
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

static inline bool id_is_zero(struct id id) {
    return id_equal(id, (struct id){{0}});
}

static inline void put_id(struct buffer *out, struct id id) {
    put_bytes(out, id_slice(&id));
}

static inline struct id read_id(struct reader *in) {
    struct id id = {{0}};
    struct slice bytes = read_bytes(in, sizeof id.bytes);
    copy_bytes(id.bytes, bytes.data, bytes.size);
    return id;
}
