#include "tests/simulation/export.h"

#include <inttypes.h>

#include "base/log.h"
#include "tests/simulation/warehouse.h"

#define WORK(name) PUKU__LAKE_REQUEST__WORK__##name

enum { STATUS_EVERY_MS = 300 };

/* Settings */

static void set(struct trial *trial, const char *key, const char *value) {
    CHECK(trial->definition.setting_count < COUNT_OF(trial->settings));
    trial->settings[trial->definition.setting_count++] = (struct client_setting){key, value};
    log_info("%s has %s=%s", trial->name, key, value);
}

static void draw_number(struct trial *trial, const char *key, uint64_t low, uint64_t high,
                        const char *unit) {
    uint64_t number = run_draw_scale(trial->run, low, high);
    set(trial, key, arena_format(&trial->history.arena, "%" PRIu64 "%s", number, unit));
}

void export_draw(struct trial *trial) {
    static const char *const modes[] = {"standalone", "inline", "background", "background"};
    static const char *const orders[] = {"count", "zorder(count,key)", "hilbert(serial,text)"};
    struct run *run = trial->run;
    bool is_tiered = seed_has_tiers(run->seed) && trial == run->trials.items[0];
    if (!run->warehouse || (!is_tiered && random_one_in(run->random, 8))) return;
    size_t mode = is_tiered + random_below(run->random, COUNT_OF(modes) - is_tiered);
    struct export *self = trial->export =
        NEW(struct export, .run = run, .trial = trial, .is_standalone = mode == 0,
            .unfinished = "its status is not known", .remedy = WORK(NONE));
    VEC_PUSH(&run->warehouse->exports, self);
    self->purges = random_one_in(run->random, 3);
    self->pause_ms = run_draw_scale(run, 300, 5000);

    bool is_hudi = !random_one_in(run->random, 2);
    set(trial, "lake.format", is_hudi ? "hudi" : "iceberg");
    set(trial, "lake.services", modes[mode]);
    draw_number(trial, "lake.interval", 100, 500, "ms");
    draw_number(trial, "lake.file-size", is_tiered ? 1 : 4, is_tiered ? 8 : 128, "K");
    draw_number(trial, "lake.compact-ratio", 10, 200, "%");
    draw_number(trial, "lake.keep", MAX(run->warehouse->lateness_ms, 50), 2000, "ms");
    if (random_one_in(run->random, 2)) draw_number(trial, "lake.max-hold", 1, 4, "s");
    if (random_one_in(run->random, 4)) draw_number(trial, "lake.io-limit", 64, 1024, "K");
    if (random_one_in(run->random, 3))
        set(trial, "lake.cluster-by", orders[random_below(run->random, COUNT_OF(orders))]);
    if (is_tiered) tiers_draw(&self->tiers, trial, is_hudi);
}

/* Commits */

void export_record(struct export *self, const struct sighting *commit, uint64_t timestamp) {
    struct history *history = self->trial ? &self->trial->history : &self->left;
    struct row *rows AUTO_FREE = xcalloc(commit->rows.count + 1, sizeof *rows);
    for (size_t i = 0; i < commit->rows.count; i++)
        for (size_t column = 0; column < COLUMNS; column++)
            if (!rows_from_cell(column, commit->rows.items[i][column], &rows[i].cells[column]))
                run_fail(self->run, "the lake has a value that nobody wrote");
    history_add_scan(history, &(struct scan){.span.began = history_next_moment(history),
                                             .snapshot = timestamp,
                                             .in_the_past = true,
                                             .is_of_lake = true,
                                             .rows = rows,
                                             .row_count = commit->rows.count});
    self->has_unchecked_commits = !self->trial || self->trial->step > TRIAL_LAST_SCAN;
}

void export_inherit(struct export *self) {
    self->left = self->trial->history;
    self->trial->history = (struct history){0};
    self->trial = self->tiers.trial = NULL;
}

void export_close(struct export *self) {
    struct error *err =
        self->has_unchecked_commits ? history_check(&self->left, &(struct verdict){0}) : NULL;
    if (err) run_fail(self->run, "the copy of a dropped table: %s", err->text);
    history_release(&self->left);
    arena_release(&self->arena);
    arena_release(&self->tiers.arena);
    free(self);
}

/* Every write adds a marker, so each is a change. */
static uint64_t last_written(const struct history *history) {
    uint64_t timestamp = 0;
    VEC_EACH (write, &history->writes)
        if ((*write)->fate == WRITE_ACKNOWLEDGED) timestamp = MAX(timestamp, (*write)->timestamp);
    return timestamp;
}

static bool lake_has(const struct export *self, uint64_t written) {
    return warehouse_timestamp_of(self->run->warehouse, self) > written;
}

struct error *export_check_rest(const struct export *self) {
    const struct trial *trial = self->trial;
    TRY(tiers_check_rest(&self->tiers));
    if (self->asking && !trial) return error_new(ERR_BUSY, "the operator has no answer");
    if (!trial) return NULL;
    if (!lake_has(self, last_written(&trial->history)))
        return error_new(ERR_BUSY, "the export of %s is behind", trial->name);
    if (!self->unfinished) return NULL;
    return error_new(ERR_BUSY, "the export of %s is not done: %s", trial->name, self->unfinished);
}

/* The operator */

static void review_status(struct export *self, const Puku__LakeReply *status) {
    self->unfinished = status->last_error      ? "it has an error"
                       : status->pending_plans ? "plans are pending"
                       : status->n_commits > 1 ? "commits have not expired"
                                               : NULL;
    if (self->is_standalone && self->unfinished)
        self->remedy = status->pending_plans ? WORK(COMPACT) : WORK(CLEAN);
}

/* The store's faults, and the table's drop, can defeat any request. */
static void on_answer(void *arg, struct error *err) {
    struct export *self = arg;
    CHECK(!err);
    Puku__LakeRequest__Work work = self->request.work;
    const Puku__LakeReply *reply = self->question.reply;
    bool is_at_stake = self->trial && self->trial->step < TRIAL_DROP;
    if (reply && is_at_stake && (work == WORK(SYNC) || work == WORK(EXPORT_AFRESH))) {
        self->run->coverage->lake_syncs++;
        if (!lake_has(self, self->written))
            run_fail(self->run, "a sync of %s lacks an earlier write", self->trial->name);
    }
    if (reply && self->run->calm) review_status(self, reply);
    log_failure(LOG_INFO, self->question.err, "the operator's request to the lake fails");
    self->asking = false;
}

static void ask(struct export *self, Puku__LakeRequest__Work work, done_fn *done) {
    const struct trial *trial = self->trial;
    arena_release(&self->arena);
    self->asking = true;
    self->written = last_written(&trial->history);
    self->request = (Puku__LakeRequest)PUKU__LAKE_REQUEST__INIT;
    self->request.table_name = arena_text(&self->arena, slice_of_text(trial->name));
    self->request.work = work;
    self->question = (struct question){
        .method = &RPC_LAKE, .request = &self->request, .timeout_ms = 3 * self->run->silence_ms};
    if (work != WORK(NONE)) log_info("the operator asks for lake work %d on %s", work, trial->name);
    client_ask(trial->owner->client, &self->question, 1, &self->arena, done, self);
}

void export_tick(struct export *self) {
    static const Puku__LakeRequest__Work works[] = {
        WORK(SYNC),    WORK(SYNC),    WORK(SYNC),  WORK(COMPACT),
        WORK(COMPACT), WORK(CLUSTER), WORK(CLEAN), WORK(EXPORT_AFRESH)};
    struct run *run = self->run;
    const struct trial *trial = self->trial;
    tiers_tick(&self->tiers);
    if (!trial || trial->step < TRIAL_WORK || trial->step >= TRIAL_DROP || self->asking ||
        run_now_ms(run) < self->next_ms)
        return;
    self->next_ms =
        run_now_ms(run) + (run->calm ? STATUS_EVERY_MS : random_below(run->random, self->pause_ms));
    ask(self, run->calm ? self->remedy : works[random_below(run->random, COUNT_OF(works))],
        on_answer);
    self->remedy = WORK(NONE);
}

/* A purge that the store defeats goes on, and the next try finds the table gone. */
static void on_purged(void *arg, struct error *err) {
    struct export *self = arg;
    CHECK(!err);
    err = self->question.err;
    self->asking = false;
    self->run->coverage->lake_purges += !err;
    if (error_is(err, ERR_IO)) err->code = ERR_TIMEOUT;
    trial_end_drop(self->trial, err);
}

void export_purge(struct export *self) {
    ask(self, WORK(PURGE), on_purged);
}
