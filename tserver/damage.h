/* damage.h: a replica that has found some of its rows unreadable.
 *
 * Its log and its vote are still good, and so are its other rows. So it tells the masters that it
 * has failed, which has it replaced, but until then it goes on as far as it can:
 *
 * 1. It votes and takes entries. Two damaged replicas of three therefore cost no majority.
 * 2. It leads only if no sound voter will. It then serves the scans that miss the damage, and
 *    takes no write, since one that could not be applied would stop it for good.
 * 3. It gives no copy, and does not compact.
 *
 * A note in its folder outlasts the process. The next start reads all its rows before it takes
 * part, and so finds the damage again, or that the file has been put back.
 *
 * A replica that cannot apply or flush has no way on, and stops: see replica_fail.
 * Threads: the replica's loop. */
#pragma once

#include "tserver/replica.h"

/* Both borrow err, heed it only if it is damage, and let a NULL replica through. */
void damage_in_rows(struct replica *replica, const struct error *err);
void damage_in_file(struct replica *replica, const char *name, const struct error *err);
void damage_end(struct replica *replica); /* Its group is closed, and it has other files now. */

/* Starts the step that writes the note or heeds it, if one is due, and says so. */
bool damage_start_step(struct replica *replica);

/* Whether a client that this replica has failed may hope for another leader. */
bool damage_can_be_passed_by(const struct replica *replica);
MUST_USE struct error *damage_admit_write(const struct replica *replica);
