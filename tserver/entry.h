/* entry.h: what a tablet's log entries hold.
 *
 *     payload:   kind (u8) | size of the body (varint) | body, LZ4-compressed if the kind says so
 *     a write:   flags (u8) | [client id | sequence | first incomplete] | [most row weight] |
 *                [transaction] | schema | rows and indirect, or if the kind says so their size
 *                (varint) and a sheet
 *     an alter:  version | table name | history | schema, in its stored form |
 *                [held from | truncation | ordering]
 *     a move:    its order, to go cold or come back (storage/cold.h)
 *     a join, prepare, release or finish:
 *                transaction | start | mode (u8) | overwrites (u8) | attempt | commit
 *
 * A write's schema is the client's bytes as they came. So are its rows, unless the leader could
 * turn them into a sheet (model/sheet.h). It makes them small once, in that way, with LZ4 or both,
 * and they stay so on the wire and in each replica's log. Threads: any. */
#pragma once

#include "base/blob.h"
#include "storage/stage.h"

/* A tick only lets time pass, so that history expires. The numbers are stored. */
enum entry_kind {
    ENTRY_TICK = 1,
    ENTRY_WRITE = 2,
    ENTRY_ALTER = 4,
    ENTRY_SEAL = 7,
    ENTRY_JOIN = 8,
    ENTRY_PREPARE = 9,
    ENTRY_RELEASE = 10,
    ENTRY_FINISH = 11,
    ENTRY_MOVE = 16,
};

struct entry {
    enum entry_kind kind;
    struct slice schema;

    /* A write */
    bool has_id;
    struct request_id id;
    struct row_ops ops;
    struct slice sheet; /* Unless it is empty, it stands in for ops... */
    size_t ops_size;    /* ...which took so many bytes. */
    uint64_t max_row_weight;

    /* An alter */
    uint32_t version;
    struct slice table_name;
    uint64_t history_us, held_from;
    uint32_t truncation;
    struct ordering ordering;

    struct slice order; /* A move */

    /* A transaction's. Only a join and a prepare have more of the terms than the id. */
    struct stage_terms terms;
    uint64_t attempt;
    uint64_t commit; /* Of a finish: the rows' timestamp, or 0 for an abort. */
};

static inline bool entry_is_of_stage(enum entry_kind kind) {
    return kind >= ENTRY_JOIN && kind <= ENTRY_FINISH;
}

struct blob *entry_pack(const struct entry *entry);
uint64_t entry_body_size(struct slice payload); /* Once unpacked, by its own account. */
/* The entry points into payload, or into scratch, whose contents are replaced. */
MUST_USE struct error *entry_unpack(struct slice payload, struct buffer *scratch,
                                    struct entry *out);

/* What an alter carries. Release out either way. */
MUST_USE struct error *entry_definition(const struct entry *entry, struct tablet_definition *out);

/* A client sends the same schema with every write, so the last one is kept decoded. */
struct layout {
    struct buffer bytes;
    struct schema *schema;
};

/* Makes layout->schema the one that bytes encode. Zero is an empty layout. */
MUST_USE struct error *layout_update(struct layout *layout, struct slice bytes);
void layout_release(struct layout *layout);
