/* vetting.h: asks the listed masters about a server's folders before anything is opened, so that
 * folders that are refused stay as they are to the byte. They are refused if they hold a file of a
 * newer format (formats.h), or if
 *
 * 1. most of the list answer for another cluster (cluster.h), or their own is at a level that this
 *    server cannot read (levels.h), or
 * 2. a server with their id answers where a master last saw it. They are then a copy of its
 * folders, which no lock can show, and two processes would cast one member's votes.
 *
 * Silence counts for the folders, and each question is given a second. Threads: any. */
#pragma once

#include "server/server.h"

/* Borrows options until done, which runs on env. */
void vetting_run(struct env *env, const struct server_options *options, done_fn *done, void *arg);
