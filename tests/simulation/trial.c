#include "tests/simulation/trial.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "client/core/catalog.h"
#include "tests/simulation/warehouse.h"

void trial_start(struct trial *trial, struct run *run, size_t number, uint64_t work_ms) {
    *trial = (struct trial){
        .run = run, .owner = &run->nodes[number % STEADY_CLIENTS], .work_ms = work_ms};
    snprintf(trial->name, sizeof trial->name, "t%zu", number);
    trial->history.hot_keys = (int64_t)run_draw_scale(run, 2, 1000);
    trial->history_s = run_draw_scale(run, 2, 100);
    trial->settings[0] =
        (struct client_setting){"kudu.table.history_max_age_sec",
                                arena_format(&trial->history.arena, "%" PRIu64, trial->history_s)};
    struct schema *schema = rows_schema();
    trial->definition = (struct client_table_definition){
        .name = trial->name,
        .schema = schema,
        .partitioning =
            rows_draw_partitioning(run->random, schema, &trial->splits, &trial->history),
        .replicas = run->replicas,
        .settings = trial->settings,
        .setting_count = 1,
    };
    trial->history.is_ordered = random_one_in(run->random, 5);
    if (trial->history.is_ordered) {
        trial->settings[trial->definition.setting_count++] =
            (struct client_setting){"merge.order-by", "count"};
        trial->settings[trial->definition.setting_count++] =
            (struct client_setting){"merge.tombstones", "3650d"};
    }
    export_draw(trial);
}

static bool is_of_failed_read(const struct run *run, const struct error *err) {
    return run->warehouse && run->warehouse->has_failed_a_read && strstr(err->text, "s3://");
}

bool faults_explain(const struct run *run, const struct error *err) {
    return err->code == ERR_TIMEOUT || run->overdrawn || is_of_failed_read(run, err) ||
           (run->disks_failed && strstr(err->text, "failing disk")) ||
           (run->disks_filled && strstr(err->text, "is full"));
}

void trial_tolerate(const struct trial *trial, struct error *err, const char *doing) {
    trial->run->coverage->refusals_for_space += strstr(err->text, "is full") != NULL;
    trial->run->coverage->cold_reads_failed += is_of_failed_read(trial->run, err);
    if (!faults_explain(trial->run, err))
        run_fail(trial->run, "%s %s: error %d: %s", doing, trial->name, err->code, err->text);
    log_failure(LOG_DEBUG, err, "%s %s", doing, trial->name);
}

void trial_replace_worker(struct trial *trial, struct node *node) {
    worker_abandon(trial, node);
    if (trial->step == TRIAL_WORK) worker_start(trial, node);
}

bool trial_has_recovered(const struct trial *trial) {
    uint64_t moment = trial->calm_moment;
    for (size_t shard = 0; shard < SHARDS; shard++)
        if (trial->written_at[shard] <= moment || trial->snapshot_at[shard] <= moment) return false;
    return true;
}

/* Moves on after a success, or after the error that a retry gets from its own earlier success. */
static bool end_step(struct trial *trial, struct error *err, enum error_code done_already,
                     const char *doing) {
    trial->busy = false;
    if (err && err->code != done_already) {
        trial_tolerate(trial, err, doing);
        return false;
    }
    error_free(err);
    log_info("%s %s is done", doing, trial->name);
    trial->step++;
    return true;
}

static void on_created(void *arg, struct error *err) {
    /* A master that has only just started may not have heard from enough tablet servers. */
    if (error_is(err, ERR_INVALID) && strstr(err->text, "live")) err->code = ERR_TIMEOUT;
    end_step(arg, err, ERR_EXISTS, "creating");
}

static void on_opened(void *arg, struct error *err) {
    struct trial *trial = arg;
    struct run *run = trial->run;
    if (!end_step(trial, err, 0, "opening")) return;
    trial->table_id = arena_format(&trial->history.arena, "%s", trial->table->id);
    if (trial->export) CHECK(id_parse(slice_of_text(trial->table_id), &trial->export->table));
    trial->work_began_ms = run_now_ms(run);
    NODE_EACH (node, run, CLIENT) worker_start(trial, node);
    /* Most alters have an export start afresh, so fewer of those tables get any. */
    bool is_tiered = trial->export && trial->export->tiers.trial;
    if (random_below(run->random, 4) < (is_tiered ? 2 : trial->export ? 1 : 3))
        alterer_start(trial);
    if (random_one_in(run->random, is_tiered ? 2 : 3)) replayer_start(trial);
    if (run->bank) return;
    if (trial == run->trials.items[0] && random_one_in(run->random, 4)) churner_start(trial);
    if (trial == run->trials.items[0] && !run->warehouse && run->seed % 6 == 0) hourly_start(trial);
}

static void check(struct trial *trial) {
    struct coverage *coverage = trial->run->coverage;
    struct verdict verdict = {0};
    struct error *err = history_check(&trial->history, &verdict);
    if (err) run_fail(trial->run, "table %s: %s", trial->name, err->text);
    coverage->tables_checked++;
    coverage->stale_behind_rows += verdict.behind_rows;
    coverage->stale_behind_tombstones += verdict.behind_tombstones;
    coverage->unknown_writes_applied += verdict.unknown_applied;
    coverage->unknown_writes_lost += verdict.unknown_lost;
}

static void release(struct trial *trial) {
    schema_unref(trial->definition.schema);
    row_writer_release(&trial->splits);
    if (trial->export) export_inherit(trial->export);
    history_release(&trial->history);
    trial->table_id = NULL;
}

void trial_cut_short(struct trial *trial) {
    if (trial->step == TRIAL_OVER) return;
    NODE_EACH (node, trial->run, CLIENT) worker_abandon(trial, node);
    sim_keep(trial->owner->env, trial->table);
    trial->history.cut_short = true;
    check(trial);
    release(trial);
}

static void on_last_scan(void *arg, struct error *err) {
    struct trial *trial = arg;
    trial->busy = false;
    if (err) {
        error_free(err);
        return;
    }
    check(trial);
    client_table_close(trial->table);
    trial->step++;
}

void trial_end_drop(void *arg, struct error *err) {
    struct trial *trial = arg;
    if (end_step(trial, err, ERR_NOT_FOUND, "dropping") && !trial->run->calm)
        trial->run->coverage->tables_dropped_under_faults++;
}

/* A request to create it that was held up in the network may yet make another of the same name. */
static void on_reopened(void *arg, struct error *err) {
    struct trial *trial = arg;
    if (!err && strcmp(trial->table->id, trial->table_id) == 0)
        run_fail(trial->run, "table %s is back after it was dropped", trial->name);
    if (!err) client_table_close(trial->table);
    if (end_step(trial, err, ERR_NOT_FOUND, "looking for")) release(trial);
}

static bool purges(const struct trial *trial) {
    return trial->export && trial->export->purges;
}

static void start_step(void *arg) {
    struct trial *trial = arg;
    struct client *client = trial->owner->client;
    if (trial->step == TRIAL_CREATE)
        client_create_table(client, &trial->definition, row_writer_ops(&trial->splits), on_created,
                            trial);
    else if (trial->step == TRIAL_LAST_SCAN)
        reader_start(trial, trial->table, &(struct scan){0}, TABLE_SCAN_LATEST, on_last_scan,
                     trial);
    else if (trial->step == TRIAL_DROP && purges(trial))
        export_purge(trial->export);
    else if (trial->step == TRIAL_DROP)
        client_drop_table(client, trial->name, trial_end_drop, trial);
    else
        client_table_open(client, trial->name, &trial->table,
                          trial->step == TRIAL_OPEN ? on_opened : on_reopened, trial);
}

void trial_tick(struct trial *trial) {
    if (trial->step == TRIAL_WORK) {
        if (run_now_ms(trial->run) - trial->work_began_ms >= trial->work_ms) trial->step++;
    } else if (trial->step == TRIAL_WIND_DOWN) {
        if (trial->workers.count == 0 && !trial->altering && !trial->followers) trial->step++;
    } else if (trial->step == TRIAL_HELD) {
        trial->step++;
    } else if (trial->step != TRIAL_OVER && !trial->busy) {
        if (trial->step == TRIAL_DROP && purges(trial) && trial->export->asking) return;
        trial->busy = true;
        env_post(trial->owner->env, start_step, trial);
    }
}
