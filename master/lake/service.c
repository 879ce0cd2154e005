/* A round of a service: runs the first few plans of one kind on whichever tablet servers.
 *
 * The next export waits for it, while each round stores the whole state. So a round starts at one
 * plan for each server, or a few small ones, and doubles while it takes under a quarter of the
 * interval. After a failure it is one plan, which tells a bad plan from the rest. */
#include "master/lake/crew.h"
#include "rpc/lake.h"

enum { BYTES_PER_SERVER = 16 << 20, PLANS_PER_SERVER = 32, MAX_DOUBLINGS = 8 };

struct service {
    struct keeper *keeper;
    enum { SERVICE_BEGIN, SERVICE_REWRITE, SERVICE_COMMIT, SERVICE_FINISH } next;
    enum round_kind kind;
    struct lake_policy policy;
    uint64_t wall_ms;
    size_t plan_count; /* With those of dropped tablets, which are passed over. */
    VEC(const struct lake_plan *) plans;
    VEC(struct id) tablets;
    struct crew crew;
    struct task_outcome outcome;
};

static uint64_t bytes_of(const struct lake_state *state, const struct lake_plan *plan) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->group_count; i++)
        bytes += file_group_bytes(lake_state_find_group(state, plan->tablet, plan->groups[i]));
    return bytes;
}

static void choose_plans(struct service *self) {
    const struct master *master = self->keeper->master;
    const struct lake_state *state = self->keeper->state;
    size_t servers = volunteer_is_present(&self->keeper->volunteer) ? 1 : crew_live_servers(master);
    size_t shares = servers << self->keeper->round_doublings;
    size_t most = self->keeper->troubles[DUTY_SERVICE].error ? 1 : shares * PLANS_PER_SERVER;
    uint64_t bytes = 0, limit = shares * MIN(self->policy.file_bytes, BYTES_PER_SERVER);
    VEC_EACH (plan, &state->plans) {
        if ((bytes >= limit && self->plans.count >= servers) || self->plans.count == most) break;
        if (plan->kind != self->kind) continue;
        self->plan_count++;
        if (!catalog_live_tablet(&master->group.catalog, plan->tablet)) continue;
        bytes += bytes_of(state, plan);
        VEC_PUSH(&self->plans, plan);
        VEC_PUSH(&self->tablets, plan->tablet);
    }
}

static struct error *begin_round(void *arg) {
    struct service *self = arg;
    return ledger_begin_service(&self->keeper->ledger, self->kind, self->wall_ms, self->plan_count);
}

static const void *task_request(void *arg, size_t index, const struct tablet_record *tablet,
                                struct arena *arena) {
    struct service *self = arg;
    struct lake_task task = ledger_plan_task(&self->keeper->ledger, &self->policy,
                                             self->plans.items[index], (uint32_t)index, arena);
    return crew_task_request(task, tablet, arena);
}

static struct error *take_outcome(void *arg, size_t index UNUSED, const void *reply) {
    return crew_take_outcome(reply, &((struct service *)arg)->outcome);
}

static const struct crew_ops rewriting = {&RPC_RUN_LAKE_TASK, .per_server = 1,
                                          .request = task_request, .take = take_outcome};

static struct error *commit_round(void *arg) {
    struct service *self = arg;
    struct ledger *ledger = &self->keeper->ledger;
    struct harvest harvest = {ledger->state->table_name, ledger->state->schema, &self->outcome,
                              self->plan_count};
    return ledger_commit(ledger, &harvest, &self->policy);
}

static void size_next_round(struct keeper *keeper, size_t plans_left) {
    const struct table *table = keeper_table(keeper);
    uint64_t interval_ms = table ? settings_lake(table->traits.settings).interval_ms : 0;
    uint64_t took_ms = env_now_ms(keeper->master->env) - keeper->step_began_ms;
    if (plans_left == 0 || took_ms > interval_ms)
        keeper->round_doublings = 0;
    else if (took_ms < interval_ms / 4 && keeper->round_doublings < MAX_DOUBLINGS)
        keeper->round_doublings++;
}

static void finish(struct service *self, struct error *err) {
    size_next_round(self->keeper, err ? 0 : self->keeper->ledger.state->plans.count);
    keeper_step_done(self->keeper,
                     error_wrap(err, "could not run a %s", round_kind_name(self->kind)));
    task_outcome_release(&self->outcome);
    VEC_RELEASE(&self->tablets);
    VEC_RELEASE(&self->plans);
    free(self);
}

static void service_resume(void *arg, struct error *err) {
    struct service *self = arg;
    struct env *env = self->keeper->master->env;
    if (err) self->next = SERVICE_FINISH;
    switch (self->next++) {
    case SERVICE_BEGIN: env_work(env, LANE_LAKE, begin_round, service_resume, self); break;
    case SERVICE_REWRITE:
        crew_start(&self->crew, self->keeper, &rewriting, self->tablets.items, self->tablets.count,
                   service_resume, self);
        break;
    case SERVICE_COMMIT: env_work(env, LANE_LAKE, commit_round, service_resume, self); break;
    case SERVICE_FINISH: finish(self, err); break;
    }
}

void service_start(struct keeper *keeper) {
    const struct lake_state *state = keeper->state;
    struct service *self = NEW(struct service, keeper, .kind = state->plans.items[0].kind,
                               .policy = keeper_policy(keeper_table(keeper), state->schema),
                               .wall_ms = keeper_wall_ms(keeper));
    choose_plans(self);
    service_resume(self, NULL);
}
