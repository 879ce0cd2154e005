/* catchup.h: both ends of the copy that a replica needs when it is behind the start of its leader's
 * log. The files arrive in the next generation's folder, and the manifest there commits them.
 * Threads: the replica's loop, but for catchup_install. */
#pragma once

#include "server/copy.h"
#include "tserver/replica.h"

/* The machine's copy_needed. Once the files are there, the replica's goal becomes INSTALL. */
void catchup_begin(void *arg, const struct raft_member *leader);
/* Says whether no fetch is under way. Otherwise the replica is advanced once it has ended. */
bool catchup_stop(struct replica *replica);
/* A job for a replica whose group is closed. It leaves the tablet to be opened again. */
struct error *catchup_install(void *arg);
void catchup_end(struct replica *replica); /* Once stopped. Lets a replica without one through. */
