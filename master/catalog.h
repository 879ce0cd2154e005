/* catalog.h: what the masters agree on, as a state machine. Applying a command depends on nothing
 * but the command and the catalog, and maps keep their order, so all masters hold the same bytes.
 * Zero is an empty catalog. Threads: one at a time. */
#pragma once

#include "master/table.h"
#include "raft/types.h"

/* Only the newest this many are remembered. A replica of an older one is left alone. */
enum { CATALOG_MAX_DROPPED = 1 << 18 };

struct catalog {
    struct map tables;         /* struct table, by id. Owns them. */
    struct map tables_by_name; /* The same. */
    struct map tablets;        /* struct tablet_record, by id. */
    struct map servers;        /* struct server_record, by id. Owns them. */
    struct map dropped;        /* The ids of the tablets of dropped tables and ranges. */
};

/* Where a tablet server was when it was last given a replica. */
struct server_record {
    struct id id;
    struct address address;
};

/* Commands. Each appends one to out. */

void command_create_table(const struct table *table, const struct server_record *servers,
                          size_t server_count, struct buffer *out);
/* Its outcome is ERR_BUSY if the table has been altered by then. */
void command_alter_table(const struct table *table, const struct table_change *change,
                         const struct server_record *servers, size_t server_count,
                         struct buffer *out);
void command_drop_table(struct id table, struct buffer *out);

/* Several commands of one of these kinds may share out, and then apply as one. */

void command_note_replica(struct id tablet, struct id server, struct buffer *out); /* It exists. */
/* Its leader has committed these, which are in their stored form and known to decode. */
void command_note_members(struct id tablet, struct slice members, struct buffer *out);
/* These two do nothing if the table has been altered by then. */
void command_settle_table(const struct table *table, struct buffer *out);
void command_purge_table(const struct table *table, struct buffer *out);

/* After an error that is no outcome, the command was not understood, and the catalog must not be
 * used. */
MUST_USE struct error *catalog_apply(struct catalog *catalog, struct slice command);

/* Outcomes are the same on every master, and change nothing. */
static inline bool catalog_is_outcome(const struct error *err) {
    return !err || err->code == ERR_EXISTS || err->code == ERR_NOT_FOUND || err->code == ERR_BUSY;
}

/* ERR_EXISTS if a table has the name, even a soft-deleted one. */
MUST_USE struct error *catalog_check_name_is_free(const struct catalog *catalog, struct slice name);

void catalog_encode(const struct catalog *catalog, struct buffer *out);
/* Fills an empty catalog, which the caller releases either way. */
MUST_USE struct error *catalog_decode(struct reader *in, struct catalog *catalog);
void catalog_release(struct catalog *catalog);

static inline bool catalog_is_dropped(const struct catalog *catalog, struct id tablet) {
    return map_get(&catalog->dropped, id_slice(&tablet)) != NULL;
}
