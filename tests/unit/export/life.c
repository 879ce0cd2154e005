#include "tests/unit/export/life.h"

#include "base/timestamp.h"
#include "tests/unit/test.h"

#define LOCATION "s3://lake/t"

enum { KEEP_MS = 1, STEP_MS = 1000, MAX_ATTEMPTS = 4 };

/* The script */

struct step {
    enum { EXPORT, COMPACT, CLUSTER, CLEAN, PIN, UNPIN, RETIRE, PURGE } act;
    /* Before an export, with a bit for each key of every tablet. */
    uint16_t writes, deletes;
    bool replaces_range; /* The last is dropped and added again, and so has a new tablet. */
};

static const struct step script[] = {
    {EXPORT, .writes = 0x00ff},
    {EXPORT, .deletes = 0x0030},
    {.act = COMPACT},
    {EXPORT, .writes = 0x0f11},
    {.act = COMPACT}, /* Which merges, now that each tablet has two files. */
    {.act = PIN},
    {EXPORT, .writes = 0x3011, .deletes = 0x0104, .replaces_range = true},
    {.act = CLUSTER},
    {.act = CLEAN},
    {EXPORT, .writes = 0x0001, .deletes = 0x1000},
    {.act = CLEAN},
    {EXPORT, .writes = 0x0010}, /* Hudi archives commits whose files are still live. */
    {.act = CLEAN},
    {.act = UNPIN},
    {.act = RETIRE},
    {.act = PURGE},
};

static void change_table(struct life *life, const struct step *step) {
    size_t number = ++life->snapshot_count;
    struct snapshot *next = &life->snapshots[number];
    *next = next[-1];
    if (step->replaces_range) {
        next->tablets[TABLETS - 1].bytes[1]++;
        memset(next->values + KEYS - KEYS_PER_TABLET, 0, KEYS_PER_TABLET * sizeof(int64_t));
    }
    for (size_t key = 0; key < KEYS; key++) {
        if (step->writes >> key % KEYS_PER_TABLET & 1)
            next->values[key] = (int64_t)(number * 100 + key * 7 % KEYS);
        if (step->deletes >> key % KEYS_PER_TABLET & 1) next->values[key] = 0;
    }
}

/* The outsider */

static const struct snapshot *snapshot_at(const struct life *life, uint64_t timestamp) {
    assert_in_range(timestamp_to_us(timestamp), 0, life->snapshot_count);
    return &life->snapshots[timestamp_to_us(timestamp)];
}

static void require(const struct life *life, struct error *err) {
    if (err) FAIL("%s, step %zu: %s", life->name, life->step, err->text);
}

static struct error *look(struct life *life) {
    struct sighting sighting CLEANUP(sighting_release) = {0};
    TRY(outsider_look(&life->outsider, &sighting));
    if (!sighting.is_news) return NULL;
    int64_t values[KEYS] = {0};
    VEC_EACH (row, &sighting.rows) {
        size_t key = load_u64((*row)[0].data);
        if (key >= KEYS || values[key]) return error_new(ERR_MISMATCH, "key %zu is doubled", key);
        values[key] = (int64_t)load_u64((*row)[1].data);
    }
    if (memcmp(values, snapshot_at(life, life->outsider.timestamp)->values, sizeof values) == 0)
        return NULL;
    return error_new(ERR_MISMATCH, "the lake differs from its snapshot");
}

static void on_change(void *arg, const char *key) {
    struct life *life = arg;
    if (script[life->step].act == PURGE) return;
    VEC_EACH (pinned, &life->pinned)
        if (strcmp(key, *pinned) == 0)
            FAIL("%s, step %zu: %s was pinned", life->name, life->step, key);
    bool is_watchful = life->step <= life->watchful_until_step;
    if (outsider_is_commit(&life->outsider, key) || (is_watchful && !strstr(key, "/_puku/")))
        require(life, look(life));
}

/* Rounds */

struct changes {
    struct row_source source;
    const struct snapshot *from, *to; /* From NULL: all rows. */
    int64_t first_key;
};

static struct error *next_changes(struct row_source *source, struct batch *batch, bool *more) {
    const struct changes *self = CONTAINER_OF(source, struct changes, source);
    for (int64_t key = self->first_key; key < self->first_key + KEYS_PER_TABLET; key++) {
        int64_t value = self->to->values[key];
        bool is_deleted = !value;
        if (value == (self->from ? self->from->values[key] : 0)) continue;
        vector_append(&batch->columns[0], cell_of(slice_of(&key, sizeof key)));
        vector_append(&batch->columns[1], cell_of(slice_of(&value, sizeof value)));
        if (self->from) vector_append(&batch->columns[2], cell_of(slice_of(&is_deleted, 1)));
        batch->row_count++;
    }
    *more = false;
    return NULL;
}

static struct error *run_task(struct life *life, struct reign *reign, struct lake_task task,
                              struct row_source *rows, struct task_outcome *outcome) {
    static const uint32_t key_column = 0;
    uint8_t bounds[2][sizeof(int64_t)];
    for (size_t i = 0; i < 2; i++)
        key_store_integer(bounds[i], (task.tablet.bytes[0] + i) * KEYS_PER_TABLET, sizeof *bounds);
    task.range_columns = (struct key_columns){&key_column, 1};
    task.range = (struct key_range){slice_of(bounds[0], sizeof *bounds),
                                    slice_of(bounds[1], sizeof *bounds)};
    life->kinds_run |= 1U << task.round.kind;
    return lake_task_run(reign->tserver_env, &task, rows, NULL, outcome);
}

static struct error *export(struct life *life, struct reign *reign) {
    struct ledger *ledger = &reign->ledger;
    uint64_t timestamp = timestamp_from_us(life->snapshot_count), since = ledger->state->timestamp;
    if (since == timestamp) return NULL;
    const struct snapshot *table = snapshot_at(life, timestamp);
    TRY(ledger_begin(ledger, ROUND_EXPORT, life->wall_ms, timestamp, "t", life->schema, 0));
    struct task_outcome outcome CLEANUP(task_outcome_release) = {0};
    VEC_EACH (group, &ledger->state->groups)
        if (!id_equal(group->tablet, table->tablets[group->tablet.bytes[0]]))
            VEC_PUSH(&outcome.removed, group->id);
    for (uint32_t i = 0; i < TABLETS; i++) {
        struct lake_task task = ledger_task(ledger, &life->policy, table->tablets[i], i);
        task.table_name = "t";
        task.schema = life->schema;
        task.since = task.group_count ? since : 0;
        struct changes changes = {{next_changes},
                                  task.since ? snapshot_at(life, since) : NULL,
                                  table,
                                  (int64_t)i * KEYS_PER_TABLET};
        TRY(run_task(life, reign, task, &changes.source, &outcome));
    }
    return ledger_commit(ledger, &(struct harvest){"t", life->schema, &outcome, 0}, &life->policy);
}

static struct error *run_plans_of_a_kind(struct life *life, struct reign *reign,
                                         const struct lake_policy *policy) {
    struct ledger *ledger = &reign->ledger;
    const struct lake_state *state = ledger->state;
    enum round_kind kind = state->plans.items->kind;
    uint32_t count = 0, number = 0;
    VEC_EACH (plan, &state->plans) count += plan->kind == kind;
    TRY(ledger_begin_service(ledger, kind, life->wall_ms, count));
    struct task_outcome outcome CLEANUP(task_outcome_release) = {0};
    VEC_EACH (plan, &state->plans)
        if (plan->kind == kind)
            TRY(run_task(life, reign,
                         ledger_plan_task(ledger, policy, plan, number++, &life->arena), NULL,
                         &outcome));
    return ledger_commit(ledger, &(struct harvest){"t", life->schema, &outcome, count}, policy);
}

static struct error *serve(struct life *life, struct reign *reign, enum effort effort) {
    struct lake_policy policy = life->policy;
    if (effort == EFFORT_CLUSTER) policy.clustering = (struct clustering){CURVE_SORT, {1}, 1};
    TRY(ledger_plan(&reign->ledger, &policy, effort, life->wall_ms));
    while (reign->ledger.state->plans.count && reign == life->reign)
        TRY(run_plans_of_a_kind(life, reign, &policy));
    return NULL;
}

static struct error *pin_all(struct life *life, struct ledger *ledger) {
    struct tier_change change CLEANUP(tier_change_release) = {0};
    for (size_t i = 0; life->has_pins && !ledger->state->pins.count && i < TABLETS; i++)
        VEC_PUSH(&change.pinned,
                 (struct pin){life->snapshots[life->snapshot_count].tablets[i], .generation = 1});
    return ledger_tier(ledger, &life->policy, &change, life->wall_ms);
}

static struct error *unpin_all(struct life *life, struct ledger *ledger) {
    struct tier_change change CLEANUP(tier_change_release) = {0};
    VEC_EACH (pin, &ledger->state->pins) VEC_PUSH(&change.unpinned, *pin);
    if (change.unpinned.count) assert_int_equal(ledger->state->held.count, TABLETS);
    life->pinned.count = 0;
    return ledger_tier(ledger, &life->policy, &change, life->wall_ms);
}

/* Steps */

static struct error *attempt(struct life *life, struct reign *reign, const struct step *step) {
    struct ledger *ledger = &reign->ledger;
    if (step->act != PURGE && ledger->is_in_doubt) TRY(ledger_recover(ledger));
    switch (step->act) {
    case EXPORT: return export(life, reign);
    case COMPACT: return serve(life, reign, EFFORT_COMPACT);
    case CLUSTER: return serve(life, reign, EFFORT_CLUSTER);
    case CLEAN: return ledger_clean(ledger, life->wall_ms - KEEP_MS, life->wall_ms);
    case PIN: return pin_all(life, ledger);
    case UNPIN: return unpin_all(life, ledger);
    case RETIRE: return ledger_settle(ledger, true, life->wall_ms);
    case PURGE: return objects_purge(ledger->objects);
    }
    UNREACHABLE();
}

static struct error *check_step(struct life *life, const struct step *step) {
    if (step->act == PURGE) {
        struct names left = sim_s3_keys(life->s3, "", &life->arena);
        return left.count ? error_new(ERR_MISMATCH, "%s is left", left.items[0]) : NULL;
    }
    if (step->act == PIN && life->has_pins)
        VEC_EACH (group, &life->reign->ledger.state->groups)
            VEC_PUSH(&life->pinned,
                     arena_format(&life->arena, "%s/%s", outsider_folder(&life->outsider),
                                  group->base.path));
    TRY(look(life));
    if (life->outsider.timestamp != timestamp_from_us(life->snapshot_count))
        return error_new(ERR_MISMATCH, "the lake is behind");
    return step->act == RETIRE ? outsider_account(&life->outsider, true) : NULL;
}

static struct sim_machine *add_machine(struct life *life, const char *role) {
    return sim_add_machine(life->sim, arena_format(&life->arena, "%s%zu", role, life->attempts), 1);
}

static void crown(struct life *life) {
    struct reign *reign = life->reign = ARENA_NEW(&life->arena, struct reign, 1);
    reign->master = add_machine(life, "master");
    reign->tserver = add_machine(life, "tserver");
    reign->tserver_env = sim_boot(reign->tserver);
    assert_ok(ledger_open(&reign->ledger, sim_boot(reign->master), (struct id){{1}},
                          life->outsider.format, LOCATION));
}

/* A master that has been succeeded meanwhile does nothing more, whatever its outcome. */
static void take_step(struct life *life) {
    const struct step *step = &script[life->step];
    if (life->prepared_steps == life->step && step->act == EXPORT) change_table(life, step);
    life->prepared_steps = life->step + 1;
    for (size_t tries = 1;; tries++) {
        struct reign *reign = life->reign;
        life->wall_ms += STEP_MS;
        struct error *err = attempt(life, reign, step);
        life->attempts++;
        if (tries == MAX_ATTEMPTS) require(life, err);
        error_free(err);
        if (reign != life->reign || !sim_is_up(reign->master)) ledger_close(&reign->ledger);
        if (reign != life->reign) return;
        if (!sim_is_up(reign->tserver)) reign->tserver_env = sim_boot(reign->tserver);
        if (!sim_is_up(reign->master))
            crown(life);
        else if (!err)
            break;
    }
    require(life, check_step(life, step));
    life->step++;
}

void life_advance(struct life *life, size_t steps) {
    for (; steps && script[life->step].act < RETIRE; steps--) take_step(life);
}

/* It retires the table only once the old master has had the time to end. */
void life_succeed(struct life *life, size_t steps) {
    life->attempts++;
    crown(life);
    life->reign->ledger.may_have_rival = true;
    if (script[life->step].act != PURGE) require(life, ledger_recover(&life->reign->ledger));
    life_advance(life, steps);
    life->reign->ledger.may_have_rival = false;
}

void life_begin(struct life *life, enum lake_format_kind format, const char *name) {
    *life = (struct life){.name = name, .sim = sim_new(1), .wall_ms = 1700000000000};
    life->s3 = sim_s3_new(life->sim, "lake");
    life->policy = (struct lake_policy){.file_bytes = MIB, .compact_percent = 1000};
    const struct column columns[] = {{.name = "k", .id = 0, .type = TYPE_INT64},
                                     {.name = "v", .id = 1, .type = TYPE_INT64}};
    assert_ok(schema_new(columns, COUNT_OF(columns), 1, &life->schema));
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        life->fields[i] = parquet_field_of(&life->schema->columns[i]);
    life->outsider = (struct outsider){life->s3, format, LOCATION, life->fields,
                                       .field_count = COUNT_OF(columns)};
    for (size_t i = 0; i < TABLETS; i++)
        life->snapshots[0].tablets[i] = (struct id){{(uint8_t)i, 1}};
    sim_s3_watch(life->s3, on_change, life);
    crown(life);
}

void life_end(struct life *life) {
    while (life->step < COUNT_OF(script)) take_step(life);
    assert_int_equal(sim_s3_counts(life->s3).open_uploads, 0);
    ledger_close(&life->reign->ledger);
    VEC_RELEASE(&life->pinned);
    outsider_release(&life->outsider);
    schema_unref(life->schema);
    sim_free(life->sim);
    sim_s3_free(life->s3);
    arena_release(&life->arena);
}
