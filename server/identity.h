/* identity.h: which server a set of folders belongs to, and which cluster that server has joined.
 *
 * A server's votes are in its log. If it came back under the same id without that, it would have
 * forgotten promises that its peers rely on. So every folder names all the others, and a server
 * refuses to start without the log's, as a master does without any. With all of them empty it is a
 * new server, with a new id. A tablet server starts without a data folder that is gone or cannot be
 * read, since its log knows what was there, and formats a new one late if its disk is full.
 *
 * The folders have a level (levels.h), and a release that cannot run at it changes nothing in them.
 *
 * Owner: it lasts as long as the process. Threads: any. */
#pragma once

#include "base/env.h"
#include "base/id.h"
#include "base/mutex.h"
#include "server/level.h"

enum server_role { SERVER_MASTER = 1, SERVER_TSERVER = 2 }; /* Stored, and sent. */

struct identity {
    struct env *env;
    struct arena arena;
    enum server_role role;
    struct id server;
    const char **dirs;
    size_t dir_count;
    const char *log_dir;
    struct error **troubles; /* For each of dirs: why it cannot be used, or NULL. */
    struct draft *drafts;    /* For each of dirs: what identity_format_late has yet to write. */
    const char *missing;     /* A data folder that the last run had and this one lacks, or NULL. */
    struct level_range levels;
    _Atomic uint32_t pledged; /* The folders' level. */

    struct mutex lock; /* Guards cluster. */
    struct id cluster;
};

/* Blocks, and changes nothing. Where the log is if no folder is named for it: in the one of dirs
 * that has it, whatever their order, or else in the first. */
const char *identity_find_log(struct env *env, const char *const *dirs, size_t dir_count);
/* Blocks. Creates, locks and checks the folders, and formats those that are empty. */
MUST_USE struct error *identity_open(struct env *env, enum server_role role,
                                     struct level_range levels, const char *const *dirs,
                                     size_t dir_count, const char *log_dir, struct identity **out);
/* Blocks. Formats one of dirs if there was no room for that so far, and otherwise does nothing.
 * Store nothing there until it has succeeded. One call at a time for each. */
MUST_USE struct error *identity_format_late(struct identity *identity, size_t dir);
struct id identity_cluster(struct identity *identity); /* Zero until it has joined one. */
/* Blocks. Records the cluster for good. One call at a time. */
MUST_USE struct error *identity_join(struct identity *identity, struct id cluster);
/* Blocks. Raises the folders' level for good. One call at a time. */
MUST_USE struct error *identity_pledge(struct identity *identity, uint32_t level);
/* Blocks, and changes nothing. Whose log is in dir; each id is zero if it cannot be read. */
void identity_peek(struct env *env, const char *dir, struct id *server, struct id *cluster);
