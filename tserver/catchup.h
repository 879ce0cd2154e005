/* catchup.h: both ends of the copy that a replica needs when it is behind the start of its leader's
 * log. The files arrive in the next generation's folder, and the manifest there commits them. What
 * a fetch leaves there is kept for the next, until the replica turns out to manage by the log.
 * Threads: the replica's loop, but for catchup_install. */
#pragma once

#include "server/copy.h"
#include "tserver/heartbeat.h"
#include "tserver/replica.h"

/* The machine's copy_needed. Once the files are there, the replica's goal becomes INSTALL. */
void catchup_begin(void *arg, const struct raft_member *leader);
/* For a replica that has opened beside the files of a copy that was under way before a restart. */
void catchup_adopt(struct replica *replica);
void catchup_report(const struct replica *replica, struct report *report);

/* Says whether the next generation's folder is still. If not, the replica advances once it is. */
bool catchup_stop(struct replica *replica);
/* A job for a replica whose group is closed. It leaves the tablet to be opened again. */
struct error *catchup_install(void *arg);
void catchup_end(struct replica *replica); /* Once stopped. Lets a replica without one through. */
/* Blocks. Removes the next generation's folder. */
MUST_USE struct error *catchup_discard(const struct replica *replica);

/* A copy_pin_fn, whose arg is the struct tserver. */
struct error *catchup_pin_image(void *arg, struct id id, struct arena *arena,
                                struct copy_image *image);
