/* members.h: a leader takes one step that a master has planned for its tablet's members. The master
 * knows which servers there are, but only the leader how far each member's log has come.
 * Threads: the replica's loop. */
#pragma once

#include "tserver/replica.h"

/* Succeeds once the step has begun; the replica's report tells how it ended. ERR_BUSY if the
 * members are not those that it was planned from, or if it would stall the tablet's writes. */
MUST_USE struct error *members_move(struct replica *leader, const Puku__MoveMemberRequest *request);
