#include "master/balance/balancer.h"

#include "base/log.h"
#include "master/balance/attempts.h"
#include "master/balance/pass.h"
#include "master/balance/standings.h"
#include "master/state.h"

enum {
    DEFAULT_CALM_MS = 10000,
    TICK_MS = 1000,
    BUSY_TICK_MS = 200,      /* While something is under way. */
    OPERATOR_TURN_MS = 3000, /* An operator's limit on moves holds for this long after each call. */
    IDLE_PARTS = 3,          /* Of time, for each that unasked passes take. */
    GENTLE_MOVES = 2,        /* At a time into one server, and in a small cluster in all. */
    SERVERS_PER_MOVE = 5,    /* In a large one. */
};

struct balancer balancer_with(const struct master_options *options) {
    return (struct balancer){.mode = options->balance,
                             .calm_ms = options->calm_ms ?: DEFAULT_CALM_MS};
}

static void review(struct master *master) {
    uint64_t now_ms = env_now_ms(master->env);
    bool changed = standings_review(master, now_ms);
    if (attempts_review(master, now_ms) || changed) master->balancer.due_ms = 0;
}

/* Passes */

static void on_pass_ended(void *arg, struct error *err);

static void run_first(struct master *master) {
    review(master);
    pass_run(LIST_PEEK(&master->balancer.passes, struct pass, link), master, on_pass_ended);
}

static void on_pass_ended(void *arg, struct error *err) {
    struct pass *pass = arg;
    struct master *master = pass->master;
    struct balancer *balancer = &master->balancer;
    if (pass->survey.asked && !pass->dry_run)
        balancer->quiet_until_ms = env_now_ms(master->env) + OPERATOR_TURN_MS;
    list_remove(&balancer->passes, &pass->link);
    pass->done(pass, err);
    if (balancer->passes.count > 0) run_first(master);
}

static void enqueue(struct master *master, struct pass *pass) {
    list_push(&master->balancer.passes, &pass->link);
    if (master->balancer.passes.count == 1) run_first(master);
}

void balancer_ask(struct master *master, struct pass *pass) {
    pass->survey.asked = true;
    enqueue(master, pass);
}

/* Unasked */

static void on_own_pass_done(struct pass *pass, struct error *err) {
    struct balancer *balancer = &pass->master->balancer;
    uint64_t now_ms = env_now_ms(pass->master->env);
    /* A pass that took longer than a calm was held up, and did not work all that time. */
    uint64_t worked_ms = MIN(now_ms - pass->survey.now_ms, balancer->calm_ms);
    balancer->quiet_until_ms = now_ms + IDLE_PARTS * worked_ms;
    /* What holds a move up may end without any news, as a pin does. */
    if (err || pass->survey.any_pinned || pass->moves[SUBJECT_REPLICAS].count > 0 ||
        pass->moves[SUBJECT_LEADERS].count > 0)
        balancer->due_ms = MIN(balancer->due_ms, now_ms + balancer->calm_ms);
    log_failure(LOG_DEBUG, err, "could not balance the cluster");
    pass_release(pass);
    free(pass);
}

static void start_own_pass(struct master *master) {
    size_t servers = map_count(&master->balancer.standings);
    enqueue(master, NEW(struct pass, .leaders_only = master->balancer.mode == BALANCE_LEADERS,
                        .max_moves = MAX(GENTLE_MOVES, servers / SERVERS_PER_MOVE),
                        .max_moves_each = GENTLE_MOVES, .deadline_ms = UINT64_MAX,
                        .done = on_own_pass_done));
    master->balancer.due_ms = UINT64_MAX;
}

static void tick(void *arg) {
    struct master *master = arg;
    struct balancer *balancer = &master->balancer;
    uint64_t now_ms = env_now_ms(master->env);
    if (balancer->passes.count == 0) {
        if (!catalog_group_leads(&master->group)) {
            standings_forget(master);
            attempts_forget(master);
            return;
        }
        review(master);
        if (balancer->mode != BALANCE_OFF && !master_is_settling(master) &&
            now_ms >= MAX(balancer->due_ms, balancer->quiet_until_ms))
            start_own_pass(master);
    }
    bool busy = map_count(&balancer->attempts) > 0;
    env_timer_start(master->env, &balancer->timer, busy ? BUSY_TICK_MS : TICK_MS, tick, master);
}

void balancer_wake(struct master *master) {
    struct balancer *balancer = &master->balancer;
    balancer->due_ms = 0;
    if (!timer_pending(&balancer->timer))
        env_timer_start(master->env, &balancer->timer, 0, tick, master);
}
