/* wounds.h: the faults that destroy what a server has stored, and their budget.
 *
 * Only one master and one tablet server are in doubt at a time. A server comes into doubt by a
 * wound, and out of it once the audit finds every group whole and its own files sound. So no group
 * loses a majority, and the cluster must mend everything.
 *
 * A reckless seed overdraws the budget. Tablets may then be lost, but must never be wrong. */
#pragma once

#include "tests/simulation/run.h"

/* Puts the node in doubt, or says that the budget forbids it. */
MUST_USE bool wounds_claim(struct node *node);
/* The same for a master that moves. No wound may follow until its address is known: a stranger at
 * a strange address would not be let in. */
MUST_USE bool wounds_claim_move(struct node *node);
bool wounds_are_open(struct run *run, enum role role);
void wounds_review(struct run *run); /* Lifts the doubts that have ended. */

/* Each does nothing if the budget forbids it. */
void wound_flip_bits(struct run *run);
void wound_rot_rowsets(struct run *run); /* A bit in each of one server's. */
void wound_fail_disk(struct run *run);
void wound_wipe_server(struct run *run);
void wound_lose_server(struct run *run);

void wounds_replace_disks(struct node *node); /* Its failed ones, with a restart. */
/* What the operator does about a server that did not start. Fails the run if it should have. */
void wounds_handle_refusal(struct node *node, const struct error *err);
void wounds_handle_start(struct node *node); /* Likewise, for a folder that it cannot use. */
