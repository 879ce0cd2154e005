/* pass.h: one pass of the balancer. It surveys the cluster, plans on a worker, and starts as many
 * of the moves as it may. Threads: the master's loop. */
#pragma once

#include "base/env.h"
#include "master/balance/planner.h"
#include "master/balance/skews.h"

enum { PASS_MAX_OBSTACLES = 8 };

struct pass {
    /* Set these, and survey's chosen tables; the rest starts at zero. */
    bool leaders_only, dry_run;
    size_t max_moves, max_moves_each; /* Of replicas under way: in all, and into one server. */
    uint64_t deadline_ms;             /* For starting. */
    void (*done)(struct pass *pass, struct error *err);

    /* What it found. An operator's plan of leaders starts from where the replicas will be. */
    struct survey survey;
    struct board_moves moves[2]; /* For each subject, besides those that were under way. */
    size_t started;
    skew_list skews;                           /* For an operator. */
    const char *obstacles[PASS_MAX_OBSTACLES]; /* For an operator: the first that it met. */
    size_t obstacle_count;

    struct link link; /* In the balancer's queue. */
    struct master *master;
    done_fn *ended;
    int next;
    enum subject subject;
    struct planner *planner;
    struct arena planner_arena;
    size_t charged, proposals;
    bool planned;
};

void pass_run(struct pass *pass, struct master *master, done_fn *ended); /* Its arg is pass. */
void pass_release(struct pass *pass);
