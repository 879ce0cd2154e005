#include "tests/unit/hudi/fixture.h"

#include "tests/unit/test.h"

static void boot(struct fixture *fixture) {
    fixture->env = sim_boot(fixture->machine);
    assert_ok(ledger_open(&fixture->ledger, fixture->env, (struct id){{1}}, LAKE_HUDI, "/lake/t"));
}

int fixture_set_up(void **state) {
    struct fixture *fixture = *state = xcalloc(1, sizeof *fixture);
    fixture->sim = sim_new(1);
    fixture->machine = sim_add_machine(fixture->sim, "lake", 1);
    fixture->policy = (struct lake_policy){.file_bytes = MIB, .compact_percent = 30};
    fixture->memory_bytes = 64 * MIB;
    fixture->wall_ms = 1700000000000;
    fixture->key_bytes = 7;
    assert_ok(schema_new((struct column[]){{.name = "k", .id = 0, .type = TYPE_BINARY},
                                           {.name = "v", .id = 1, .type = TYPE_INT64}},
                         2, 1, &fixture->schema));
    boot(fixture);
    assert_ok(ledger_recover(&fixture->ledger));
    return 0;
}

int fixture_tear_down(void **state) {
    struct fixture *fixture = *state;
    ledger_close(&fixture->ledger);
    schema_unref(fixture->schema);
    sim_free(fixture->sim);
    free(fixture);
    return 0;
}

void fixture_reboot(struct fixture *fixture) {
    ledger_close(&fixture->ledger);
    if (sim_is_up(fixture->machine)) sim_crash(fixture->machine, SIM_KILL);
    boot(fixture);
}

void fixture_set(struct fixture *fixture, size_t first, size_t count, int64_t value) {
    for (size_t key = first; key < first + count; key++) {
        fixture->values[key] = value;
        fixture->changed[key] = true;
    }
}

struct changes {
    struct row_source source;
    struct fixture *fixture;
    size_t next, end;
    bool is_all;
};

static void append_row(const struct fixture *fixture, size_t key, struct batch *batch) {
    uint8_t bytes[SCHEMA_MAX_KEY];
    memset(bytes, 0xe9, fixture->key_bytes);
    store_u16(bytes, __builtin_bswap16((uint16_t)key));
    vector_append(&batch->columns[0], cell_of(slice_of(bytes, key ? fixture->key_bytes : 0)));
    vector_append(&batch->columns[1], cell_of(slice_of(&fixture->values[key], 8)));
    for (size_t i = 2; i < fixture->schema->column_count; i++)
        vector_append(&batch->columns[i], cell_null());
    batch->row_count++;
}

static struct error *next_changes(struct row_source *source, struct batch *batch, bool *more) {
    struct changes *self = CONTAINER_OF(source, struct changes, source);
    struct fixture *fixture = self->fixture;
    for (; self->next < self->end && batch->row_count < 50; self->next++) {
        size_t key = self->next;
        bool is_deleted = !fixture->values[key];
        if (!self->is_all && !fixture->changed[key]) continue;
        fixture->attempted.values[key] = fixture->values[key];
        fixture->attempted.commit_ms[key] = is_deleted ? 0 : fixture->ledger.round.wall_ms;
        if (self->is_all && is_deleted) continue;
        append_row(fixture, key, batch);
        if (!self->is_all)
            vector_append(&batch->columns[batch->column_count - 1],
                          cell_of(slice_of(&is_deleted, 1)));
    }
    *more = self->next < self->end;
    return NULL;
}

struct error *fixture_write(struct fixture *fixture, unsigned afresh,
                            struct task_outcome *outcome) {
    struct ledger *ledger = &fixture->ledger;
    fixture->attempted = fixture->exported;
    fixture->wall_ms += 1000;
    TRY(ledger_begin(ledger, ROUND_EXPORT, fixture->wall_ms, fixture->wall_ms * 1000 << 12, "t",
                     fixture->schema, 0));
    for (uint32_t i = 0; i < TABLETS; i++) {
        struct lake_task task =
            ledger_task(ledger, &fixture->policy, (struct id){{(uint8_t)i, 1}}, i);
        task.table_name = "t";
        task.schema = fixture->schema;
        task.since = afresh >> i & 1 ? 0 : ledger->state->timestamp;
        task.memory_bytes = fixture->memory_bytes;
        size_t first = (size_t)i * KEYS_PER_TABLET;
        struct changes rows = {
            {next_changes}, fixture, first, first + KEYS_PER_TABLET, !task.since};
        TRY(lake_task_run(fixture->env, &task, &rows.source, NULL, outcome));
    }
    return NULL;
}

void fixture_settle(struct fixture *fixture) {
    fixture->exported = fixture->attempted;
    memset(fixture->changed, 0, sizeof fixture->changed);
}

struct error *fixture_export(struct fixture *fixture, unsigned afresh) {
    struct task_outcome outcome CLEANUP(task_outcome_release) = {0};
    TRY(fixture_write(fixture, afresh, &outcome));
    TRY(ledger_commit(&fixture->ledger, &(struct harvest){"t", fixture->schema, &outcome, 0},
                      &fixture->policy));
    fixture_settle(fixture);
    return NULL;
}

static struct error *run_first_plan(struct fixture *fixture) {
    struct ledger *ledger = &fixture->ledger;
    const struct lake_state *state = ledger->state;
    const struct lake_plan *plan = state->plans.items;
    TRY(ledger_begin(ledger, plan->kind, fixture->wall_ms += 10, state->timestamp, "t",
                     state->schema, 1));
    struct file_group *groups AUTO_FREE = xcalloc(plan->group_count, sizeof *groups);
    for (size_t i = 0; i < plan->group_count; i++)
        groups[i] = *lake_state_find_group(state, plan->tablet, plan->groups[i]);
    struct lake_task task = ledger_task(ledger, &fixture->policy, plan->tablet, 0);
    task.groups = groups;
    task.group_count = plan->group_count;
    task.memory_bytes = fixture->memory_bytes;
    struct task_outcome outcome CLEANUP(task_outcome_release) = {0};
    TRY(lake_task_run(fixture->env, &task, NULL, NULL, &outcome));
    return ledger_commit(ledger, &(struct harvest){"t", state->schema, &outcome, 1},
                         &fixture->policy);
}

struct error *fixture_run_plans(struct fixture *fixture, enum effort effort) {
    TRY(ledger_plan(&fixture->ledger, &fixture->policy, effort, fixture->wall_ms += 10));
    while (fixture->ledger.state->plans.count) TRY(run_first_plan(fixture));
    return NULL;
}

void fixture_check(struct fixture *fixture) {
    struct rows seen;
    fixture_read(fixture, &seen);
    assert_memory_equal(seen.values, fixture->exported.values, sizeof seen.values);
    assert_memory_equal(seen.commit_ms, fixture->exported.commit_ms, sizeof seen.commit_ms);
}

size_t fixture_count_files(struct fixture *fixture, const char *folder, const char *part_of_name) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names paths;
    assert_ok(objects_list(fixture->ledger.objects, folder, LIST_SHALLOW, &arena, &paths));
    size_t count = 0;
    for (size_t i = 0; i < paths.count; i++) count += strstr(paths.items[i], part_of_name) != NULL;
    return count;
}
