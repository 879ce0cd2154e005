/* chores.h: the steps of a keeper that need no tablet server. Each ends in keeper_step_done. */
#pragma once

#include "master/lake/keeper.h"

void chore_register(struct keeper *keeper); /* Chooses a location, and records it in the catalog. */
void chore_unregister(struct keeper *keeper); /* Leaves the lake table to itself. */
void chore_recover(struct keeper *keeper);
void chore_settle(struct keeper *keeper, bool is_final); /* See ledger_settle. */
void chore_plan(struct keeper *keeper, enum effort effort);
void chore_clean(struct keeper *keeper);
void chore_tier(struct keeper *keeper, struct tier_change change); /* Takes the change over. */
void chore_purge(struct keeper *keeper);
