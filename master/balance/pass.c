#include "master/balance/pass.h"

#include "base/log.h"
#include "master/balance/attempts.h"
#include "master/members/moves.h"
#include "master/state.h"

enum { MAX_HAND_OVERS = 32 }; /* Under way. Each holds its tablet's writes up for a moment. */

enum stage {
    SURVEY,
    PLAN_REPLICAS,
    START_MOVES,
    PLAN_LEADERS,
    START_HAND_OVERS,
    FINISH,
};

static void resume(void *arg, struct error *err);

/* Obstacles */

static bool wants_obstacles(const struct pass *pass) {
    return pass->survey.asked && pass->obstacle_count < PASS_MAX_OBSTACLES;
}

static void add_obstacle(struct pass *pass, const char *text) {
    for (size_t i = 0; i < pass->obstacle_count; i++)
        if (strcmp(pass->obstacles[i], text) == 0) return;
    if (wants_obstacles(pass)) pass->obstacles[pass->obstacle_count++] = text;
}

/* These two say whether there is a reason. */

static bool server_hinders(struct pass *pass, uint32_t index, const char *reason) {
    struct surveyed_server *server = &pass->survey.servers[index];
    if (reason && wants_obstacles(pass) && !server->blamed) {
        add_obstacle(pass,
                     arena_format(&pass->survey.arena, "server %s %s", server->address, reason));
        server->blamed = true;
    }
    return reason != NULL;
}

static bool tablet_hinders(struct pass *pass, uint32_t index, const char *reason) {
    const struct surveyed_tablet *tablet = &pass->survey.tablets.items[index];
    if (reason && wants_obstacles(pass))
        add_obstacle(pass, arena_format(&pass->survey.arena, "tablet %s of table \"%s\" %s",
                                        id_format(tablet->id).text, tablet->table, reason));
    return reason != NULL;
}

static bool was_refused(struct pass *pass, uint32_t tablet, struct error *err) {
    if (!err) return false;
    tablet_hinders(pass, tablet, arena_format(&pass->survey.arena, "must wait: %s", err->text));
    error_free(err);
    return true;
}

/* Those that stand whatever the plan is. */
static void find_standing_obstacles(struct pass *pass) {
    struct survey *survey = &pass->survey;
    if (survey->board.server_count == 0 && survey->tablets.count > 0)
        add_obstacle(pass, "no tablet server is in service");
    for (uint32_t i = 0; i < survey->board.server_count; i++)
        if (survey->servers[i].missed) server_hinders(pass, i, "is down");
    if (survey->healing > 0)
        add_obstacle(pass, arena_format(&survey->arena, "%zu tablet%s being healed",
                                        survey->healing, survey->healing == 1 ? " is" : "s are"));
    for (uint32_t i = 0; i < survey->tablets.count; i++)
        if (survey->tablets.items[i].chosen)
            tablet_hinders(pass, i, survey->tablets.items[i].ailment);
}

/* Planning */

static struct error *plan_some(void *arg) {
    struct pass *pass = arg;
    if (!pass->planner)
        pass->planner = planner_new(&pass->survey.board, pass->subject, &pass->planner_arena);
    struct board_moves moves;
    pass->planned = planner_step(pass->planner, &moves);
    if (!pass->planned) return NULL;
    struct board_move *items = ARENA_NEW(&pass->survey.arena, struct board_move, moves.count);
    pass->moves[pass->subject] =
        (struct board_moves){memcpy(items, moves.items, moves.count * sizeof *items), moves.count};
    arena_release(&pass->planner_arena);
    pass->planner = NULL;
    return NULL;
}

static void on_planned_some(void *arg, struct error *err) {
    struct pass *pass = arg;
    struct budget *budget = &pass->master->server->calls;
    budget_refund(budget, pass->charged);
    budget_charge(budget, pass->charged = pass->planner_arena.footprint);
    if (pass->planned)
        resume(pass, err);
    else
        env_work(pass->master->env, LANE_BACKGROUND, plan_some, on_planned_some, pass);
}

static void plan(struct pass *pass, enum subject subject) {
    struct survey *survey = &pass->survey;
    pass->subject = subject;
    for (size_t i = 0; i < survey->tablets.count; i++)
        survey->board.tablets[i].fixed = survey->tablets.items[i].stays[subject];
    env_work(pass->master->env, LANE_BACKGROUND, plan_some, on_planned_some, pass);
}

/* Starting */

/* NULL if it has changed since the survey, or has been given something to do. */
static const struct tablet_record *find_unchanged(const struct pass *pass, uint32_t index) {
    const struct surveyed_tablet *about = &pass->survey.tablets.items[index];
    const struct master *master = pass->master;
    const struct tablet_record *tablet =
        map_get(&master->group.catalog.tablets, id_slice(&about->id));
    const struct attempt *attempt = attempt_on(master, about->id);
    bool unchanged = tablet && tablet->members_index == about->members_index &&
                     !tablet_is_moving(tablet) && (!attempt || attempt->ended) &&
                     (pass->survey.asked || !tablet_is_pinned(master, tablet));
    return unchanged ? tablet : NULL;
}

static void note_started(struct pass *pass, const struct tablet_record *tablet, struct id from,
                         struct id to) {
    struct master *master = pass->master;
    attempt_begin(
        master, (struct attempt){tablet->id, from, to, pass->subject, .asked = pass->survey.asked});
    pass->started++;
    log_info("balancing: the %s of tablet %s goes from %s to %s",
             pass->subject == SUBJECT_LEADERS ? "leadership" : "replica",
             id_format(tablet->id).text, address_format(master_address_of(master, from)).text,
             address_format(master_address_of(master, to)).text);
}

static void on_proposed(void *arg, struct error *err) {
    struct pass *pass = arg;
    log_failure(LOG_DEBUG, err, "could not start a move");
    if (--pass->proposals == 0) resume(pass, NULL);
}

static void start_move(struct pass *pass, struct board_move move) {
    const struct tablet_record *tablet = find_unchanged(pass, move.tablet);
    struct surveyed_server *from = &pass->survey.servers[move.from];
    struct surveyed_server *to = &pass->survey.servers[move.to];
    if (!tablet || to->arriving >= pass->max_moves_each ||
        was_refused(pass, move.tablet,
                    move_replica(pass->master, tablet, (struct move){from->id, to->id}, false,
                                 on_proposed, pass)))
        return;
    pass->proposals++;
    to->arriving++;
    note_started(pass, tablet, from->id, to->id);
}

static bool may_move_replicas(const struct pass *pass) {
    const struct survey *survey = &pass->survey;
    return !pass->leaders_only && !survey->healing && !survey->unheard &&
           survey->under_way_counts[SUBJECT_REPLICAS] + pass->started < pass->max_moves;
}

static void start_moves(struct pass *pass) {
    struct survey *survey = &pass->survey;
    const struct board_moves *moves = &pass->moves[SUBJECT_REPLICAS];
    if (moves->count > 0 && survey->unheard)
        add_obstacle(pass, arena_format(&survey->arena,
                                        "server %s has not been heard, so its rack is not known",
                                        survey->unheard));
    pass->proposals = 1;
    for (size_t i = 0; i < moves->count; i++) {
        struct board_move move = moves->items[i];
        const char *waits = survey->tablets.items[move.tablet].waits[SUBJECT_REPLICAS];
        if (move.from == NOWHERE || move.to == NOWHERE ||
            server_hinders(pass, move.from, survey->servers[move.from].away) ||
            server_hinders(pass, move.to, survey->servers[move.to].closed))
            continue;
        if (survey->asked) board_apply(&survey->board, SUBJECT_REPLICAS, move);
        if (!tablet_hinders(pass, move.tablet, waits) && !pass->dry_run && may_move_replicas(pass))
            start_move(pass, move);
    }
    on_proposed(pass, NULL);
}

static void start_hand_over(struct pass *pass, struct board_move move) {
    const struct tablet_record *tablet = find_unchanged(pass, move.tablet);
    int leader = tablet ? roster_leader(&pass->master->roster, tablet) : -1;
    if (leader < 0) return;
    struct id from = tablet->replicas[leader].server, to = pass->survey.servers[move.to].id;
    if (!id_equal(from, to) &&
        !was_refused(pass, move.tablet, move_leader(pass->master, tablet, to)))
        note_started(pass, tablet, from, to);
}

static void start_hand_overs(struct pass *pass) {
    struct survey *survey = &pass->survey;
    const struct board_moves *moves = &pass->moves[SUBJECT_LEADERS];
    /* A replica's move may displace a leader, so an operator's hand-overs wait for the last. */
    bool deferred = survey->asked && pass->started + survey->under_way_counts[SUBJECT_REPLICAS] > 0;
    size_t most = pass->started + MAX_HAND_OVERS - survey->under_way_counts[SUBJECT_LEADERS];
    for (size_t i = 0; i < moves->count; i++) {
        struct board_move move = moves->items[i];
        board_apply(&survey->board, SUBJECT_LEADERS, move);
        const char *waits = survey->tablets.items[move.tablet].waits[SUBJECT_LEADERS];
        if (!deferred && !server_hinders(pass, move.to, survey->servers[move.to].leads_late) &&
            !tablet_hinders(pass, move.tablet, waits) && !pass->dry_run && pass->started < most)
            start_hand_over(pass, move);
    }
}

/* The whole */

static void survey_some(struct pass *pass) {
    if (!survey_step(&pass->survey, pass->master)) {
        pass->next = SURVEY;
    } else if (pass->survey.asked) {
        skews_measure(&pass->skews, &pass->survey, BEFORE);
        find_standing_obstacles(pass);
    } else if (!may_move_replicas(pass)) {
        pass->next = PLAN_LEADERS;
    }
    env_post_done(pass->master->env, resume, pass, NULL);
}

static void resume(void *arg, struct error *err) {
    struct pass *pass = arg;
    if (!err && !catalog_group_leads(&pass->master->group))
        err = error_new(ERR_NOT_LEADER, "this master does not lead any more");
    if (err) pass->next = FINISH;
    switch ((enum stage)pass->next++) {
    case SURVEY: survey_some(pass); break;
    case PLAN_REPLICAS: plan(pass, SUBJECT_REPLICAS); break;
    case START_MOVES: start_moves(pass); break;
    case PLAN_LEADERS: plan(pass, SUBJECT_LEADERS); break;
    case START_HAND_OVERS:
        start_hand_overs(pass);
        if (pass->survey.asked) skews_measure(&pass->skews, &pass->survey, AFTER);
        /* fall through */
    case FINISH: pass->ended(pass, err); break;
    }
}

void pass_run(struct pass *pass, struct master *master, done_fn *ended) {
    pass->master = master;
    pass->ended = ended;
    bool late = env_now_ms(master->env) >= pass->deadline_ms;
    env_post_done(master->env, resume, pass,
                  late ? error_new(ERR_BUSY, "other plans took all the time") : NULL);
}

void pass_release(struct pass *pass) {
    survey_release(&pass->survey);
    VEC_RELEASE(&pass->skews);
}
