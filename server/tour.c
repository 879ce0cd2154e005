#include "server/tour.h"

#include "base/alloc.h"

struct tour {
    struct env *home;
    visit_fn *visit;
    task_fn *done;
    void *arg;
    size_t next;
};

static void visit_next(void *arg) {
    struct tour *tour = arg;
    tour->visit(tour->arg, env_loop(tour->home, tour->next++));
    if (tour->next < tour->home->loop_count) {
        env_post(env_loop(tour->home, tour->next), visit_next, tour);
        return;
    }
    env_post(tour->home, tour->done, tour->arg);
    free(tour);
}

void tour_loops(struct env *home, visit_fn *visit, task_fn *done, void *arg) {
    env_post(env_loop(home, 0), visit_next, NEW(struct tour, home, visit, done, .arg = arg));
}
