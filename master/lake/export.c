/* An export: finds out whether the table has changed, and if so makes a round of it.
 *
 * The catalog is confirmed only after the timestamp has been chosen and the round begun. So the
 * schema and the tablets are those of that timestamp, and a master that takes over later is sure to
 * find the round. */
#include "base/timestamp.h"
#include "lake/format.h"
#include "lake/journal.h"
#include "master/lake/crew.h"
#include "rpc/lake.h"

enum {
    PROBE_TIMEOUT_MS = 5000,
    CONFIRM_TIMEOUT_MS = 5000,
    SETTLE_POLL_MS = 20,
    SETTLE_PATIENCE_MS = 10000
};

struct export {
    struct keeper *keeper;
    enum {
        EXPORT_PROBE,
        EXPORT_BEGIN,
        EXPORT_CONFIRM,
        EXPORT_WRITE,
        EXPORT_COMMIT,
        EXPORT_FINISH,
        EXPORT_NOTHING
    } next;
    bool afresh;
    struct timer timer;
    struct crew crew;

    /* The table, as it was found. */
    uint64_t revision;
    char *name;
    struct schema *schema;
    struct lake_policy policy;
    VEC(struct id) tablets;

    bool has_changed;
    uint64_t earliest, latest; /* Of the leaders' clocks. */
    uint64_t wall_ms, confirmed;
    struct task_outcome outcome;
};

static void export_resume(void *arg, struct error *err);

/* 0 if all of its rows are to be written. */
static uint64_t since_of(const struct export *self, struct id tablet) {
    size_t groups;
    lake_state_groups_of(self->keeper->state, tablet, &groups);
    return groups && !self->afresh ? self->keeper->current : 0;
}

/* Probing */

static const void *probe_request(void *arg, size_t index UNUSED, const struct tablet_record *tablet,
                                 struct arena *arena) {
    Puku__ProbeChangesRequest *request = pb_new(arena, &puku__probe_changes_request__descriptor);
    request->tablet_id = pb_id(&tablet->id);
    uint64_t since = since_of(arg, tablet->id);
    if (since) PB_SET(request, since, since);
    return request;
}

static struct error *take_probe(void *arg, size_t index, const void *reply) {
    struct export *self = arg;
    const Puku__ProbeChangesReply *probe = reply;
    self->has_changed |= probe->changed;
    if (probe->has_last_change)
        tiering_note_change(self->keeper, self->tablets.items[index], probe->last_change);
    self->earliest = MIN(self->earliest, probe->timestamp);
    self->latest = MAX(self->latest, probe->timestamp);
    return NULL;
}

static const struct crew_ops probing = {
    &RPC_PROBE_CHANGES, .needs_leader = true,           .is_harmless = true,
    .per_server = 64,   .timeout_ms = PROBE_TIMEOUT_MS, .request = probe_request,
    .take = take_probe};

static bool same_schema(const struct schema *a, const struct schema *b) {
    if (a == b) return true;
    struct buffer first CLEANUP(buffer_release) = {0}, second CLEANUP(buffer_release) = {0};
    schema_encode(a, &first);
    schema_encode(b, &second);
    return slice_equal(buffer_slice(&first), buffer_slice(&second));
}

static void take_table(struct export *self, const struct table *table) {
    const struct lake_state *state = self->keeper->state;
    self->revision = table->revision;
    self->name = xstrdup(table->traits.name);
    self->schema = schema_ref(table->traits.schema);
    self->policy = keeper_policy(table, self->schema);
    VEC_EACH (tablet, &table->tablets) VEC_PUSH(&self->tablets, (*tablet)->id);
    if (table->tablets.count == 0)
        self->earliest = self->latest = hybrid_clock_now(self->keeper->master->server->clock);
    VEC_EACH (group, &state->groups)
        if (!catalog_live_tablet(&self->keeper->master->group.catalog, group->tablet))
            VEC_PUSH(&self->outcome.removed, group->id);
    bool is_altered = state->schema && !same_schema(state->schema, self->schema);
    self->afresh |= is_altered && !lake_format_of(state->format)->can_follow(state, self->schema);
    self->has_changed = !state->timestamp || self->afresh || is_altered ||
                        self->outcome.removed.count || strcmp(state->table_name, self->name) != 0;
}

/* Until an alter is done, some tablets lack its schema, or take writes that it has dropped. */
static void probe_when_settled(void *arg) {
    struct export *self = arg;
    struct keeper *keeper = self->keeper;
    struct env *env = keeper->master->env;
    const struct table *table = keeper_table(keeper);
    if (!table) {
        env_post_done(env, export_resume, self, keeper_lost_table());
    } else if (table_is_settled(table)) {
        take_table(self, table);
        crew_start(&self->crew, keeper, &probing, self->tablets.items, self->tablets.count,
                   export_resume, self);
    } else if (env_now_ms(env) - keeper->step_began_ms < SETTLE_PATIENCE_MS) {
        env_timer_start(env, &self->timer, SETTLE_POLL_MS, probe_when_settled, self);
    } else {
        env_post_done(
            env, export_resume, self,
            error_new(ERR_UNAVAILABLE, "an alter waits for a tablet; see puku cluster check"));
    }
}

/* With nothing to write, nothing else would show that the lake has gone. */
static struct error *look_at_lake(void *arg) {
    const struct ledger *ledger = &((struct export *)arg)->keeper->ledger;
    return journal_check_present(ledger->objects, ledger->state->last.number);
}

/* The round */

static struct error *begin_round(void *arg) {
    struct export *self = arg;
    return ledger_begin(&self->keeper->ledger, ROUND_EXPORT, self->wall_ms, self->latest,
                        self->name, self->schema, 0);
}

/* The snapshot is at a whole microsecond, so that a time of day names it. */
static void begin(struct export *self) {
    struct keeper *keeper = self->keeper;
    struct master *master = keeper->master;
    self->latest = timestamp_from_us(timestamp_to_us(MAX(self->latest, keeper->current)) + 1);
    self->wall_ms = keeper_wall_ms(keeper);
    keeper->exporting = self->latest;
    env_work(master->env, LANE_LAKE, begin_round, export_resume, self);
}

static void confirm(struct export *self) {
    struct master *master = self->keeper->master;
    self->confirmed = RAFT_READ_NOW;
    catalog_group_read(&master->group, &self->confirmed,
                       env_now_ms(master->env) + CONFIRM_TIMEOUT_MS, export_resume, self);
}

static struct error *check_unaltered(const struct export *self) {
    const struct table *table = keeper_table(self->keeper);
    if (!table) return keeper_lost_table();
    bool is_same =
        table->traits.schema == self->schema && table->tablets.count == self->tablets.count;
    for (size_t i = 0; is_same && i < self->tablets.count; i++)
        is_same = id_equal(table->tablets.items[i]->id, self->tablets.items[i]);
    return is_same ? NULL : error_new(ERR_BUSY, "the table was altered meanwhile");
}

static const void *task_request(void *arg, size_t index, const struct tablet_record *tablet,
                                struct arena *arena) {
    struct export *self = arg;
    struct lake_task task =
        ledger_task(&self->keeper->ledger, &self->policy, tablet->id, (uint32_t)index);
    task.table_name = self->name;
    task.schema = self->schema;
    task.since = since_of(self, tablet->id);
    return crew_task_request(task, tablet, arena);
}

static struct error *take_outcome(void *arg, size_t index UNUSED, const void *reply) {
    return crew_take_outcome(reply, &((struct export *)arg)->outcome);
}

static const struct crew_ops writing = {&RPC_RUN_LAKE_TASK, .needs_leader = true, .per_server = 4,
                                        .request = task_request, .take = take_outcome};

static struct error *commit_round(void *arg) {
    struct export *self = arg;
    struct harvest harvest = {self->name, self->schema, .outcome = &self->outcome};
    return ledger_commit(&self->keeper->ledger, &harvest, &self->policy);
}

static void finish(struct export *self, struct error *err) {
    struct keeper *keeper = self->keeper;
    keeper->exporting = 0;
    if (!err && self->has_changed) keeper->planned_revision = self->revision + 1;
    if (!err && !self->has_changed) keeper->current = MAX(keeper->current, self->earliest);
    task_outcome_release(&self->outcome);
    VEC_RELEASE(&self->tablets);
    schema_unref(self->schema);
    free(self->name);
    free(self);
    keeper_step_done(keeper, error_wrap(err, "could not export"));
}

static void export_resume(void *arg, struct error *err) {
    struct export *self = arg;
    struct keeper *keeper = self->keeper;
    if (self->next == EXPORT_BEGIN && !self->has_changed) self->next = EXPORT_NOTHING;
    if (!err && (self->next == EXPORT_BEGIN || self->next == EXPORT_WRITE))
        err = check_unaltered(self);
    if (err) self->next = EXPORT_FINISH;
    switch (self->next++) {
    case EXPORT_PROBE: probe_when_settled(self); break;
    case EXPORT_BEGIN: begin(self); break;
    case EXPORT_CONFIRM: confirm(self); break;
    case EXPORT_WRITE:
        crew_start(&self->crew, keeper, &writing, self->tablets.items, self->tablets.count,
                   export_resume, self);
        break;
    case EXPORT_COMMIT:
        env_work(keeper->master->env, LANE_LAKE, commit_round, export_resume, self);
        break;
    case EXPORT_FINISH: finish(self, err); break;
    case EXPORT_NOTHING:
        self->next = EXPORT_FINISH;
        env_work(keeper->master->env, LANE_LAKE, look_at_lake, export_resume, self);
        break;
    }
}

void export_start(struct keeper *keeper, bool afresh) {
    export_resume(NEW(struct export, keeper, .afresh = afresh, .earliest = TIMESTAMP_NEVER), NULL);
}
