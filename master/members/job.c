#include "master/members/job.h"

#include "base/checksum.h"
#include "base/log.h"
#include "master/state.h"

enum {
    FIRST_PAUSE_SHARE = 60, /* Of the patience. */
    MAX_PAUSE_DOUBLINGS = 8,
    MAX_PATIENCE_DOUBLINGS = 4,
};

/* Setbacks */

void job_set_back(const struct view *view, struct id server, const char *reason) {
    struct job *job = view->job;
    const struct tablet_record *tablet = view->tablet;
    log_warn("giving up the new replica of tablet %s on %s: %s", id_format(tablet->id).text,
             address_format(master_address_of(view->master, server)).text, reason);
    int index = tablet_index_of(tablet, server);
    if (index >= 0 && tablet->replicas[index].learner)
        job->condemned = tablet->replicas[index].joined;
    job->failed.items[job->setbacks % RAFT_MAX_MEMBERS] = server;
    job->failed.count = MIN(job->setbacks + 1, RAFT_MAX_MEMBERS);
    job->resume_ms = view->now_ms +
                     (view->master->health.patience_ms << MIN(job->setbacks, MAX_PAUSE_DOUBLINGS)) /
                         FIRST_PAUSE_SHARE;
    job->setbacks++;
    job->admitted.count = 0;
}

uint64_t job_progress(const struct master *master, const struct tablet_record *tablet) {
    uint64_t digest = tablet->members_index;
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct report *report = roster_replica(&master->roster, tablet, i);
        if (!report || !tablet->replicas[i].learner) continue;
        uint64_t signs[] = {report->state, report->copied_bytes, report->rows, report->bytes};
        digest = checksum_seeded(slice_of(signs, sizeof signs), digest);
    }
    return digest;
}

bool job_is_overdue(const struct view *view) {
    struct job *job = view->job;
    uint64_t progress = job_progress(view->master, view->tablet);
    uint64_t patience_ms = view->master->health.patience_ms
                           << MIN(job->setbacks, MAX_PATIENCE_DOUBLINGS);
    bool overdue = progress == job->progress && view->now_ms - job->progress_ms >= patience_ms;
    if (overdue || progress != job->progress) job->progress_ms = view->now_ms;
    job->progress = progress;
    return overdue;
}

size_t job_laggard(const struct view *view) {
    if (view->step.kind == STEP_PROMOTE) return view->step.site;
    size_t laggard = SIZE_MAX;
    for (size_t i = view->newcomers.count; i-- > 0;) {
        const struct plan_member *member = plan_member_at(&view->state, view->newcomers.sites[i]);
        if (member && member->voter && laggard != SIZE_MAX) continue; /* Its turn is yet to come. */
        if (!member || member->health != REPLICA_RUNNING) laggard = view->newcomers.sites[i];
    }
    return laggard;
}

/* Plans */

static enum replica_health judge(const struct view *view, size_t index) {
    const struct replica_record *replica = &view->tablet->replicas[index];
    enum replica_health health = replica_health(view->master, view->tablet, index, view->now_ms);
    if (!replica->learner) return health;
    if (health >= REPLICA_LOST && replica->joined != view->job->condemned) {
        const struct report *report = roster_replica(&view->master->roster, view->tablet, index);
        job_set_back(view, replica->server,
                     report && report->failure[0] ? report->failure : "it is lost");
    }
    return replica->joined == view->job->condemned ? REPLICA_BROKEN : health;
}

static void describe(struct view *view, struct atlas *atlas, int leader) {
    const struct tablet_record *tablet = view->tablet;
    view->state =
        (struct plan_state){atlas->sites, atlas->site_count, .member_count = tablet->replica_count};
    for (size_t i = 0; i < tablet->replica_count; i++)
        view->state.members[i] =
            (struct plan_member){atlas_find(atlas, tablet->replicas[i].server),
                                 !tablet->replicas[i].learner, (int)i == leader, judge(view, i)};
    atlas_lift(atlas, tablet);
    for (struct site *site = atlas->sites; site < atlas->sites + atlas->site_count; site++) {
        site->chosen = server_set_count(&view->job->admitted, site->server);
        site->setbacks = server_set_count(&view->job->failed, site->server);
    }
}

static void find_newcomers(struct view *view) {
    view->newcomers.count = 0;
    for (size_t i = 0; i < view->goal.count; i++)
        if (plan_is_newcomer(&view->state, view->goal.sites[i]))
            view->newcomers.sites[view->newcomers.count++] = view->goal.sites[i];
}

static void count_goal(const struct view *view, struct atlas *atlas) {
    struct server_set *holders = &view->job->holders;
    holders->count = view->goal.count;
    for (size_t i = 0; i < holders->count; i++)
        holders->items[i] = atlas->sites[view->goal.sites[i]].server;
    atlas_put_back(atlas, view->tablet);
}

/* A move is a drain of one replica, to a server that is chosen already. It goes on for as long as
 * the planner, told so, wants nothing else. */
static bool plan_move(struct view *view, struct atlas *atlas) {
    size_t from = atlas_find(atlas, view->tablet->move.from);
    size_t to = atlas_find(atlas, view->tablet->move.to);
    struct site before = atlas->sites[from];
    atlas->sites[from].leaving = atlas->sites[to].chosen = true;
    atlas->sites[from].open = false;
    view->goal = plan_for_count(&view->state, view->tablet->table->traits.replication);
    view->step = plan_next_step(&view->state, &view->goal);
    find_newcomers(view);
    atlas->sites[from] = before;

    const struct plan_member *target = plan_member_at(&view->state, to);
    return plan_goal_has(&view->goal, to) && !plan_goal_has(&view->goal, from) &&
           view->newcomers.count == plan_is_newcomer(&view->state, to) &&
           !(target && target->health >= REPLICA_SILENT);
}

bool job_plan(struct view *view, struct atlas *atlas, int leader) {
    describe(view, atlas, leader);
    bool goes_on = true;
    if (tablet_is_moving(view->tablet)) {
        goes_on = plan_move(view, atlas);
    } else {
        view->goal = plan_for_count(&view->state, view->tablet->table->traits.replication);
        view->step = plan_next_step(&view->state, &view->goal);
        find_newcomers(view);
    }
    if (!goes_on) view->step = (struct step){0};
    count_goal(view, atlas);
    return goes_on;
}

/* Every old founder is shown as lost, so that it stays only to make up the number, unless its
 * server is as good as any other. */
bool job_plan_founders(struct view *view, struct atlas *atlas) {
    size_t count = view->tablet->replica_count, hopeful = 0, open = 0;
    describe(view, atlas, -1);
    view->state.member_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct plan_member founder = view->state.members[i];
        hopeful += founder.health <= REPLICA_PENDING;
        if (!atlas->sites[founder.site].open)
            view->state.members[view->state.member_count++] =
                (struct plan_member){founder.site, .voter = true, .health = REPLICA_LOST};
        else if (founder.health == REPLICA_BROKEN)
            atlas->sites[founder.site].setbacks++;
    }
    for (size_t i = 0; i < atlas->site_count; i++) atlas->sites[i].has_leftover = false;
    view->goal = plan_for_count(&view->state, count);
    for (size_t i = 0; i < view->goal.count; i++) open += atlas->sites[view->goal.sites[i]].open;
    count_goal(view, atlas);
    return hopeful <= count / 2 && open > count / 2 && view->goal.count == count;
}
