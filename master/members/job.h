/* job.h: what the mover remembers of a tablet that needs work, and how it judges that work.
 * Threads: the master's loop. */
#pragma once

#include "master/members/atlas.h"

struct job {
    struct id tablet;
    struct server_set holders;  /* Its goal, as last planned. */
    struct server_set admitted; /* The newcomers that it may fill. */
    bool queued, healing;

    /* What it has added to the atlas. */
    struct server_set receivers;
    struct id sender, heir;

    uint64_t progress, progress_ms; /* A digest of how far it has come, and when that changed. */
    struct server_set failed;       /* Where its latest setbacks were. */
    size_t setbacks;
    uint64_t resume_ms;
    uint64_t condemned; /* When the learner joined that was last given up. */
};

/* One look at a job. The atlas must outlast it, and hold a site for each member. */
struct view {
    struct master *master;
    struct job *job;
    const struct tablet_record *tablet;
    uint64_t now_ms;

    struct plan_state state;
    struct plan_goal goal;
    struct plan_goal newcomers;
    struct step step;
};

/* Fills in the rest of view, and counts the goal in the atlas. False if the tablet has a move that
 * cannot go on, and then there is no step. */
bool job_plan(struct view *view, struct atlas *atlas, int leader);
/* For a tablet that is not founded: the founders of another, if they have a better chance. */
bool job_plan_founders(struct view *view, struct atlas *atlas);

/* A digest of the tablet's members, and of how far its learners have come. */
uint64_t job_progress(const struct master *master, const struct tablet_record *tablet);
/* Whether it has made no progress for too long. The next call gives it as long again. */
bool job_is_overdue(const struct view *view);
/* The newcomer that it is waiting for, or SIZE_MAX. */
size_t job_laggard(const struct view *view);
/* Gives up the new replica on that server, and has the job pause. */
void job_set_back(const struct view *view, struct id server, const char *reason);
