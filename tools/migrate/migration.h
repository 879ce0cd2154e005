/* migration.h: what all the tables of one `puku migrate` share. The folder reaches both clusters
 * through puku.h alone, so either may be Kudu's or Puku's.
 *
 *     move.c      one table's course: catch up, copy, verify
 *     blockers.c  why the target could not take a table
 *     ownership.c whether the target holds the work of others
 *     mirror.c    makes the target's columns, ranges and settings those of the source
 *     rows.c      reads, compares and writes the rows of one tablet
 *     journal.c   what a later run needs to go on
 *
 * Threads: one. */
#pragma once

#include <signal.h>

#include "base/env.h"
#include "base/map.h"
#include "tools/commands/remote.h"

/* One of the two clusters, with those of its settings that matter here. Zero is no limit. */
struct site {
    puku_client *client;
    const char *kind; /* "Kudu" or "Puku". */
    int64_t live_servers, max_columns, max_new_replicas_per_server;
    int64_t history_s; /* Of a Kudu table that does not say. */
};

/* Borrows client. Where Kudu does not tell a flag, this says so and takes Kudu's default. */
MUST_USE struct error *site_survey(struct site *site, puku_client *client);

struct migration {
    struct site source, target;
    struct env *env;
    const char *journal_dir;
    struct map *owners; /* By the id of a target table, the one move that may write to it. */
    bool overwrite;     /* Rows that the migration did not write may be changed and deleted. */
    bool diff_altered;  /* The user vouches that no Kudu table has lost its newest column. */
    int replicas;       /* Zero: as many as the source has. */
    const volatile sig_atomic_t *interrupted;
};

bool site_has_table(const struct site *site, const char *name); /* False if it cannot tell. */

/* A table as it was just now, on one side. Zero is closed. */
struct side {
    puku_table *table;
    puku_layout *layout;
    puku_parts *parts; /* One for each of the layout's tablets. */
};

/* Closes what side held. If now is given, it gets an instant after every acknowledged write, and
 * before the layout was read. */
MUST_USE struct error *side_open(struct side *side, const struct site *site, const char *table_id,
                                 puku_instant *now);
void side_close(struct side *side);

int migration_replicas(const struct migration *migration, const puku_table *source);
int64_t migration_history_s(const struct migration *migration, const puku_table *source);

/* A value as bytes that are equal only for equal values, and back. Reading borrows the bytes. */
void put_value(struct buffer *out, puku_value value);
puku_value read_value(struct reader *in);
