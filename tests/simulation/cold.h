/* cold.h: the inside view of a run's tiered table, in every process. */
#pragma once

#include "base/sim/s3.h"
#include "tests/simulation/run.h"

struct cold_table {
    struct run *run;
    struct sim_s3 *s3;
    struct id id; /* Zero until it has been opened. */
    uint64_t history_ms;
    bool is_hudi, was_sent_by_hand, is_being_dropped;
};

/* cold_files.c: knows each lake file that a process has open as a rowset, and counts what happens
 * to cold tablets. It borrows one table at a time, or with NULL none. */
void cold_files_attach(const struct cold_table *table);
bool cold_files_are_open(const struct node *node);
void cold_files_check(void); /* Fails the run if one that is needed is gone. */

/* cold_rest.c: each replica is wholly hot or cold, and no pin is left but for the files in use. */
MUST_USE struct error *cold_check_rest(const struct cold_table *table);
