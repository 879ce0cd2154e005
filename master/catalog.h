/* catalog.h: what the masters agree on, as a state machine. Applying a command depends on nothing
 * but its entry and the catalog, and maps keep their order, so all masters hold the same bytes.
 * Zero is an empty catalog. Threads: one at a time. */
#pragma once

#include "master/grants.h"
#include "master/lake/record.h"
#include "master/table.h"
#include "master/transactions/docket.h"
#include "raft/types.h"
#include "server/level.h"

/* Only the newest this many are remembered. A replica of an older one is left alone. */
enum { CATALOG_MAX_DROPPED = 1 << 18 };

struct catalog {
    struct map tables;         /* struct table, by id. Owns them. */
    struct map tables_by_name; /* The same. */
    struct map tablets;        /* struct tablet_record, by id. Also those of dropped ranges. */
    struct map servers;        /* struct server_record, by id. Owns them. */
    struct map dropped;        /* The ids of the tablets of dropped tables and forgotten ranges. */
    struct map modes;          /* enum server_mode, by server id, unless in service. Owns them. */
    struct map lakes;          /* struct lake_record, by its key. Owns them. */
    uint32_t level;            /* The cluster's, once it has been raised. */
    struct grants grants;
    struct docket docket;
    bool is_policy_made; /* Not stored. Cleared when the grants or the tables' names may change. */
    /* Not stored. It counts the commands that may concern many tablets at once. */
    uint64_t upheavals;
    uint64_t now; /* Not stored. Set it to each command's timestamp before that is applied. */
};

/* Where a tablet server was last known to be. */
struct server_record {
    struct id id;
    struct address address;
};

enum server_mode { MODE_IN_SERVICE, MODE_MAINTENANCE, MODE_DECOMMISSIONED }; /* Stored, and sent. */

/* Commands. Each appends one to out. Those of transactions are in docket.h. */

void command_create_table(const struct table *table, const struct server_record *servers,
                          size_t server_count, struct buffer *out);
/* Its outcome is ERR_BUSY if the table has been altered by then. */
void command_alter_table(const struct table *table, const struct table_change *change,
                         const struct server_record *servers, size_t server_count,
                         struct buffer *out);
void command_drop_table(struct id table, struct buffer *out);
void command_set_mode(const struct server_record *server, enum server_mode mode,
                      struct buffer *out);
/* Its outcome is ERR_BUSY if by then the tablet has another move, from does not vote, or to is a
 * member. It pins the tablet too, unless pinned_wall_us is 0. */
void command_start_move(struct id tablet, struct id from, const struct server_record *to,
                        uint64_t pinned_wall_us, struct buffer *out);
void command_pin_tablet(struct id tablet, uint64_t pinned_wall_us, struct buffer *out);
void command_raise_level(uint32_t level, struct buffer *out); /* It never falls. */

/* Puts the record in the place of any with its key and id, but for its flags. It adds none
 * for a table that is gone. */
void command_keep_lake(const struct lake_record *record, struct buffer *out);
void command_forget_lake(const struct lake_record *record, struct buffer *out);
void command_drop_table_and_lakes(struct id table, struct buffer *out);

/* Its outcome is that of holds_check_commit, with ERR_BUSY in the place of ERR_INVALID. */
void command_commit_consumer(struct id table, const struct commit *commit, struct buffer *out);
/* Makes one at the present, which that user owns. Its outcome is ERR_BUSY if it exists by then. */
void command_claim_consumer(struct id table, const char *name, const char *user,
                            struct buffer *out);
void command_drop_consumer(struct id table, struct slice name, struct buffer *out);

void command_set_grant(const Puku__Grant *grant, struct buffer *out); /* See grants_apply. */

/* Several commands of one of these kinds may share out, and then apply as one. */

void command_note_replica(struct id tablet, struct id server, struct buffer *out); /* It exists. */
/* Its leader has committed these, which are in their stored form and known to decode. */
void command_note_members(struct id tablet, struct slice members, struct buffer *out);
/* That process, and no other, may make the server's replica, if replica_can_be_licensed. */
void command_license_replica(struct id tablet, struct id server, uint64_t boot_id,
                             struct buffer *out);
void command_give_up_move(const struct tablet_record *tablet, struct buffer *out);
/* Drops the tablet, and puts a new one with as many founders in its place. It does nothing if the
 * tablet is founded by then. */
void command_replace_tablet(const struct tablet_record *tablet, struct id successor,
                            const struct server_record *founders, struct buffer *out);
void command_note_server(const struct server_record *server, struct buffer *out); /* It is there. */
void command_move_hold(struct id table, struct buffer *out); /* To what its consumers need. */
void command_end_range(const struct range_record *dropped, struct buffer *out);
void command_forget_range(const struct range_record *dropped, struct buffer *out);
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

/* Whether any tablet has a member on the server. It reads them all. */
bool catalog_has_member(const struct catalog *catalog, struct id server);

/* What the table's tablets are to keep: its setting, or what the lake holds back. */
uint64_t catalog_history_ms(const struct catalog *catalog, const struct table *table);
/* The most that one of its named consumers may lag and lose nothing. */
uint64_t catalog_max_hold_ms(const struct catalog *catalog, const struct table *table);

void catalog_encode(const struct catalog *catalog, struct buffer *out);
/* Consumes all of in. Fills an empty catalog, which the caller releases either way. */
MUST_USE struct error *catalog_decode(struct reader *in, struct catalog *catalog);
void catalog_release(struct catalog *catalog);

static inline uint32_t catalog_level(const struct catalog *catalog) {
    return catalog->level ?: LEVEL_FIRST;
}

static inline enum server_mode catalog_mode(const struct catalog *catalog, struct id server) {
    const enum server_mode *mode = map_get(&catalog->modes, id_slice(&server));
    return mode ? *mode : MODE_IN_SERVICE;
}

/* NULL if there is none, or its range has been dropped. */
static inline const struct tablet_record *catalog_live_tablet(const struct catalog *catalog,
                                                              struct id id) {
    const struct tablet_record *tablet = map_get(&catalog->tablets, id_slice(&id));
    return tablet && !tablet->range->is_dropped ? tablet : NULL;
}

static inline bool catalog_is_dropped(const struct catalog *catalog, struct id tablet) {
    return map_get(&catalog->dropped, id_slice(&tablet)) != NULL;
}
