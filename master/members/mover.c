#include "master/members/mover.h"

#include "base/log.h"
#include "master/members/job.h"
#include "master/members/steps.h"
#include "master/state.h"

/* A job's place in the queue, with enough to tell that it must go on waiting. */
struct applicant {
    size_t rank, setbacks, arrival;
    struct id tablet;
    const struct traffic *receiver, *sender;
    size_t limit;
};

static struct mover *mover_of(struct master *master) {
    return &master->reconciler.mover;
}

/* The atlas */

static struct server_set holders_of(const struct master *master,
                                    const struct tablet_record *tablet) {
    const struct job *job = map_get(&master->reconciler.mover.jobs, id_slice(&tablet->id));
    return job ? job->holders : servers_of(tablet);
}

/* Adds the job's copies and its heir to the atlas, or with -1 takes them out. */
static void charge(struct atlas *atlas, const struct job *job, int sign) {
    if (!atlas->sites) return;
    for (size_t i = 0; i < job->receivers.count; i++) {
        atlas->traffic[atlas_find(atlas, job->receivers.items[i])].receiving += sign;
        atlas->traffic[atlas_find(atlas, job->sender)].sending += sign;
    }
    if (!id_is_zero(job->heir)) atlas->sites[atlas_find(atlas, job->heir)].leaders += sign;
}

static void discharge(struct mover *mover, struct job *job) {
    charge(&mover->atlas, job, -1);
    mover->slot_freed |= job->receivers.count > 0;
    mover->healing -= job->healing;
    job->receivers.count = 0;
    job->heir = (struct id){0};
    job->healing = false;
}

static void take_atlas(struct master *master, uint64_t now_ms) {
    struct mover *mover = mover_of(master);
    mover->atlas = (struct atlas){.master = master, .holders = holders_of};
    atlas_take(&mover->atlas, now_ms);
    MAP_EACH (entry, &mover->jobs) charge(&mover->atlas, entry->value, +1);
}

/* A server that is new to the catalog is in the next sweep's. */
static bool is_in_atlas(const struct atlas *atlas, const struct tablet_record *tablet) {
    for (size_t i = 0; i < tablet->replica_count; i++)
        if (atlas_find(atlas, tablet->replicas[i].server) == SIZE_MAX) return false;
    return !tablet_is_moving(tablet) || atlas_find(atlas, tablet->move.to) != SIZE_MAX;
}

/* Jobs */

static bool needs_work(const struct master *master, const struct tablet_record *tablet,
                       uint64_t now_ms) {
    bool founded = tablet_is_founded(tablet);
    if (founded &&
        (tablet_is_moving(tablet) || tablet->replica_count != tablet->table->traits.replication))
        return true;
    for (size_t i = 0; i < tablet->replica_count; i++) {
        enum server_mode mode = catalog_mode(&master->group.catalog, tablet->replicas[i].server);
        if (replica_health(master, tablet, i, now_ms) >=
                (founded ? REPLICA_LOST : REPLICA_SILENT) ||
            tablet->replicas[i].learner || mode == MODE_DECOMMISSIONED ||
            (mode == MODE_MAINTENANCE && roster_leader(&master->roster, tablet) == (int)i))
            return true;
    }
    return false;
}

static void end_job(struct mover *mover, struct job *job) {
    discharge(mover, job);
    map_remove(&mover->jobs, id_slice(&job->tablet));
    free(job);
}

void mover_review(struct master *master, const struct tablet_record *tablet, uint64_t now_ms) {
    struct mover *mover = mover_of(master);
    struct job *job = map_get(&mover->jobs, id_slice(&tablet->id));
    if (!needs_work(master, tablet, now_ms)) {
        if (job) end_job(mover, job);
        return;
    }
    VEC_PUSH(&mover->due, tablet->id);
    if (job) return;
    job = NEW(struct job, tablet->id, servers_of(tablet), .progress_ms = now_ms);
    /* One that has too many is not counted until it is planned. Otherwise every server would look
     * full, and all of a table's tablets might shrink onto the same one. */
    if (!mover->atlas.sites && tablet_voters(tablet) > tablet->table->traits.replication)
        job->holders.count = 0;
    map_put(&mover->jobs, id_slice(&tablet->id), job);
}

void mover_sweep(struct master *master) {
    struct mover *mover = mover_of(master);
    atlas_release(&mover->atlas);
    VEC_RELEASE(&mover->queue);
    MAP_EACH (entry, &mover->jobs) {
        struct job *job = entry->value;
        job->queued = false;
        if (!map_get(&master->group.catalog.tablets, entry->key)) end_job(mover, job);
    }
}

uint64_t mover_healing_progress(struct master *master) {
    uint64_t digest = 0;
    MAP_EACH (entry, &mover_of(master)->jobs) {
        const struct job *job = entry->value;
        const struct tablet_record *tablet = map_get(&master->group.catalog.tablets, entry->key);
        if (job->healing && tablet) digest += job_progress(master, tablet);
    }
    return digest;
}

void mover_release(struct mover *mover) {
    MAP_EACH (entry, &mover->jobs) free(entry->value);
    map_release(&mover->jobs);
    atlas_release(&mover->atlas);
    VEC_RELEASE(&mover->queue);
    VEC_RELEASE(&mover->due);
    mover->healing = 0;
}

/* Giving up */

static void give_up_move(const struct view *view, const char *reason) {
    struct buffer *command = reconciler_room_for(view->master, FOUND_FAILED_MOVES);
    reconciler_watch(view->master, view->tablet->id);
    if (!command) return;
    log_warn("giving up the move of tablet %s to %s: %s", id_format(view->tablet->id).text,
             address_format(master_address_of(view->master, view->tablet->move.to)).text, reason);
    command_give_up_move(view->tablet, command);
}

static void found_anew(struct view *view) {
    struct master *master = view->master;
    struct atlas *atlas = &mover_of(master)->atlas;
    struct buffer *command = reconciler_room_for(master, FOUND_STILLBORN);
    if (!command || !job_plan_founders(view, atlas)) return;
    struct server_record founders[RAFT_MAX_MEMBERS];
    for (size_t i = 0; i < view->goal.count; i++) {
        struct id server = atlas->sites[view->goal.sites[i]].server;
        founders[i] = (struct server_record){server, *master_address_of(master, server)};
    }
    struct id successor = id_random(master->env);
    log_warn("too few founders of tablet %s of \"%s\" have come up, so tablet %s takes its place",
             id_format(view->tablet->id).text, view->tablet->table->traits.name,
             id_format(successor).text);
    command_replace_tablet(view->tablet, successor, founders, command);
}

/* It has no leader, or is between two steps. It keeps its turn unless that lasts. */
static void wait_for_leader(const struct view *view) {
    if (!job_is_overdue(view)) return;
    discharge(mover_of(view->master), view->job);
    view->job->admitted.count = 0;
    view->job->progress = ~view->job->progress; /* A leader's return counts as progress. */
    if (tablet_is_moving(view->tablet)) give_up_move(view, "the tablet has no leader");
}

/* Turns */

static size_t count_admitted(const struct view *view) {
    size_t count = 0;
    for (size_t i = 0; i < view->newcomers.count; i++) {
        const struct plan_member *member = plan_member_at(&view->state, view->newcomers.sites[i]);
        struct id server = view->state.sites[view->newcomers.sites[i]].server;
        count += (member && !member->voter && member->health < REPLICA_LOST) ||
                 server_set_count(&view->job->admitted, server);
    }
    return count;
}

/* Whether the step would start on a newcomer that it has not been granted. */
static bool needs_turn(const struct view *view) {
    const struct plan_member *member = plan_member_at(&view->state, view->step.site);
    bool in_place = view->step.kind == STEP_EVICT && member->voter &&
                    plan_goal_has(&view->newcomers, view->step.site);
    return (view->step.kind == STEP_ADD || in_place) &&
           count_admitted(view) < view->newcomers.count;
}

static struct server_set newcomers_of(const struct view *view) {
    struct server_set set = {.count = view->newcomers.count};
    for (size_t i = 0; i < set.count; i++)
        set.items[i] = view->state.sites[view->newcomers.sites[i]].server;
    return set;
}

static struct applicant applicant_of(const struct view *view, const struct mover *mover,
                                     int leader) {
    const struct traffic *traffic = mover->atlas.traffic;
    bool moves = tablet_is_moving(view->tablet);
    size_t busiest = view->newcomers.sites[0];
    for (size_t i = 1; i < view->newcomers.count; i++)
        if (traffic[view->newcomers.sites[i]].receiving > traffic[busiest].receiving)
            busiest = view->newcomers.sites[i];
    return (struct applicant){
        .rank = moves ? SIZE_MAX : plan_rank(&view->state, view->tablet->table->traits.replication),
        .setbacks = view->job->setbacks,
        .arrival = mover->queue.count,
        .tablet = view->tablet->id,
        .receiver = &traffic[busiest],
        .sender = &traffic[view->state.members[leader].site],
        .limit = moves ? MOVER_MAX_COPIES / 2 : MOVER_MAX_COPIES,
    };
}

static bool has_slots(const struct applicant *applicant) {
    return applicant->receiver->receiving < applicant->limit &&
           applicant->sender->sending < applicant->limit;
}

/* Says whether the job may start. Unless it is pausing, one that may not is in the queue. */
static bool take_turn(const struct view *view, int leader, bool called) {
    struct mover *mover = mover_of(view->master);
    struct job *job = view->job;
    job->progress_ms = view->now_ms;
    if (view->now_ms < job->resume_ms) return false;
    struct applicant applicant = applicant_of(view, mover, leader);
    if (called && has_slots(&applicant)) {
        job->admitted = newcomers_of(view);
        return true;
    }
    if (!job->queued) VEC_PUSH(&mover->queue, applicant);
    mover->queue_grew |= !job->queued;
    job->queued = true;
    return false;
}

/* Steps */

/* A server fetches only so many copies at a time, also for voters that have fallen behind. */
static bool is_behind_other_copies(const struct view *view, size_t site) {
    const struct tserver_entry *server =
        roster_find(&view->master->roster, view->state.sites[site].server);
    if (!tserver_is_live(server, view->now_ms)) return false;
    size_t copies = 0;
    MAP_EACH (entry, &server->reports) {
        const struct report *report = entry->value;
        copies += report->copy_bytes && !id_equal(report->tablet, view->tablet->id);
    }
    return copies >= MOVER_MAX_COPIES;
}

/* Says whether the job goes on. Healing that waits for something other than a newcomer, such as a
 * voter's return, has all the time that it needs. */
static bool keep_time(const struct view *view, size_t laggard) {
    bool moves = tablet_is_moving(view->tablet);
    if (!moves && laggard == SIZE_MAX) view->job->progress_ms = view->now_ms;
    if (!job_is_overdue(view) || (laggard != SIZE_MAX && is_behind_other_copies(view, laggard)))
        return true;
    if (moves)
        give_up_move(view, "it makes no progress");
    else
        job_set_back(view, view->state.sites[laggard].server, "it makes no progress");
    reconciler_watch(view->master, view->tablet->id);
    return false;
}

static void take_step(const struct view *view, int leader, bool called) {
    struct mover *mover = mover_of(view->master);
    struct job *job = view->job;
    bool waits = needs_turn(view) && !take_turn(view, leader, called);
    size_t laggard = count_admitted(view) ? job_laggard(view) : SIZE_MAX;
    job->healing = !tablet_is_moving(view->tablet) &&
                   (waits ? job->queued : view->step.kind || laggard != SIZE_MAX);
    mover->healing += job->healing;
    if (waits || !keep_time(view, laggard)) return;

    struct id server = view->state.sites[view->step.site].server;
    if (laggard != SIZE_MAX) job->receivers = newcomers_of(view);
    if (view->step.kind == STEP_HAND_OVER) job->heir = server;
    job->sender = view->tablet->replicas[leader].server;
    charge(&mover->atlas, job, +1);
    if (view->newcomers.count == 0) job->admitted.count = 0;
    if (!view->step.kind) return;
    const struct plan_member *absentee = view->step.absentee;
    step_order(view->master, view->tablet, view->step.kind, server,
               absentee ? &view->state.sites[absentee->site].server : NULL);
}

/* called: its place in the queue has come up. */
static void advance(struct master *master, struct id id, uint64_t now_ms, bool called) {
    struct mover *mover = mover_of(master);
    struct view view = {master, map_get(&mover->jobs, id_slice(&id)),
                        map_get(&master->group.catalog.tablets, id_slice(&id)), .now_ms = now_ms};
    if (!view.job) return;
    if (called) view.job->queued = false;
    if (!mover->atlas.sites) take_atlas(master, now_ms);
    if (!is_in_atlas(&mover->atlas, view.tablet)) return;
    int leader = step_taker(master, view.tablet);
    if (!tablet_is_founded(view.tablet)) {
        found_anew(&view);
    } else if (leader < 0) {
        wait_for_leader(&view);
    } else {
        discharge(mover, view.job);
        if (job_plan(&view, &mover->atlas, leader))
            take_step(&view, leader, called);
        else
            give_up_move(&view, "its target cannot take it, or the tablet needs other work");
    }
}

static int compare_applicants(const void *a, const void *b) {
    const struct applicant *x = a, *y = b;
    return COMPARE(x->rank, y->rank)
               ?: COMPARE(x->setbacks, y->setbacks) ?: COMPARE(x->arrival, y->arrival);
}

/* One that is called and finds no room after all joins the queue again at its end. */
static void call_applicants(struct master *master, uint64_t now_ms) {
    struct mover *mover = mover_of(master);
    if (mover->queue_grew)
        qsort(mover->queue.items, mover->queue.count, sizeof(struct applicant), compare_applicants);
    mover->queue_grew = false;
    size_t count = mover->queue.count, kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct applicant applicant = mover->queue.items[i];
        if (has_slots(&applicant)) {
            advance(master, applicant.tablet, now_ms, true);
            continue;
        }
        applicant.arrival = kept;
        mover->queue.items[kept++] = applicant;
    }
    VEC_ERASE(&mover->queue, kept, count - kept);
    mover->slot_freed = false;
}

void mover_act(struct master *master, uint64_t now_ms) {
    struct mover *mover = mover_of(master);
    if (!master_is_settling(master)) /* Until then, live servers may look closed. */
        VEC_EACH (id, &mover->due) advance(master, *id, now_ms, false);
    VEC_RELEASE(&mover->due);
    if (mover->queue.count && (mover->queue_grew || mover->slot_freed))
        call_applicants(master, now_ms);
}
