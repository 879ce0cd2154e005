/* entry.h: what a tablet's log entries hold.
 *
 *     payload:  kind (u8) | size of the body (varint) | body, LZ4-compressed if the kind says so
 *     a write:  has id (u8) | [client id | sequence | first incomplete] | schema | rows | indirect
 *
 * The schema and rows are the client's bytes as they came. The leader compresses them once, and
 * they stay so on the wire and in each replica's log. Threads: any. */
#pragma once

#include "base/blob.h"
#include "storage/tablet.h"

struct entry {
    bool is_write; /* Otherwise it only lets time pass, so that history expires. */
    bool has_id;
    struct request_id id;
    struct slice schema;
    struct row_ops ops;
};

struct blob *entry_pack(const struct entry *entry);
/* The entry points into payload, or into scratch, whose contents are replaced. */
MUST_USE struct error *entry_unpack(struct slice payload, struct buffer *scratch,
                                    struct entry *out);

/* A client sends the same schema with every write, so the last one is kept decoded. */
struct layout {
    struct buffer bytes;
    struct schema *schema;
};

/* Makes layout->schema the one that bytes encode. Zero is an empty layout. */
MUST_USE struct error *layout_update(struct layout *layout, struct slice bytes);
void layout_release(struct layout *layout);
