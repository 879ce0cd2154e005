#include "tests/simulation/tiers.h"

#include <inttypes.h>

#include "base/log.h"
#include "model/key.h"
#include "tests/simulation/warehouse.h"

#define PLACE(name) PUKU__LAKE_REQUEST__PLACE__##name
#define STATE(name) PUKU__LAKE_REPLY__RANGE__STATE__##name

enum { STATUS_EVERY_MS = 300, DAWDLE_MS = 12000 };

static struct run *run_of(const struct tiers *self) {
    return self->trial->run;
}

static Puku__LakeRequest__Place draw_place(struct run *run) {
    static const Puku__LakeRequest__Place places[] = {PLACE(COLD), PLACE(COLD), PLACE(COLD),
                                                      PLACE(HOT), PLACE(AUTO)};
    return places[random_below(run->random, COUNT_OF(places))];
}

void tiers_draw(struct tiers *self, struct trial *trial, bool is_hudi) {
    struct run *run = trial->run;
    *self = (struct tiers){trial, .table = {run, run->warehouse->s3, .is_hudi = is_hudi},
                           .unfinished = "its status is not known"};
    self->table.history_ms = run_draw_scale(run, 300, 1500);
    self->pause_ms = run_draw_scale(run, 3000, 8000);
    self->last_word = draw_place(run);
    self->has_setting = trial->definition.partitioning.range.count > 0;
    self->trusts_setting = self->has_setting && random_one_in(run->random, 2);
    trial->history_s = self->table.history_ms / 1000;
    trial->settings[0] = (struct client_setting){
        "history", arena_format(&trial->history.arena, "%" PRIu64 "ms", self->table.history_ms)};
    if (self->has_setting) /* The shards are days of 1970. */
        trial->settings[trial->definition.setting_count++] =
            (struct client_setting){"lake.tier-after", "30d"};
    cold_files_attach(&self->table);
}

/* Seasons */

static void begin_season(struct tiers *self) {
    struct run *run = run_of(self);
    struct trial *trial = self->trial;
    bool is_busy = trial->resting_shards == (1U << SHARDS) - 1 || self->seasons == 0;
    uint64_t resting_tablets = 0; /* Three in four, if any. */
    for (size_t i = 0; !is_busy && i < 2; i++) resting_tablets |= random_next(run->random);
    trial->resting_shards = 0;
    for (size_t shard = 0; shard < SHARDS; shard++)
        trial->resting_shards |= (resting_tablets >> trial->history.tablet_of_shard[shard] & 1)
                                 << shard;
    uint64_t ms = trial->resting_shards ? self->table.history_ms + run_draw_scale(run, 800, 3000)
                                        : run_draw_scale(run, 200, 1000);
    run->is_fair = self->seasons++ < 2 || (trial->resting_shards && random_one_in(run->random, 3));
    self->season_ends_ms = run_now_ms(run) + ms;
    log_info("the shards %#x of %s rest", trial->resting_shards, trial->name);
}

/* A scan that outlasts the files that it began on */

static void on_dawdled(void *arg, struct error *err) {
    struct tiers *self = arg;
    error_free(err);
    self->dawdles = false;
    self->trial->followers--;
}

static void dawdle(void *arg) {
    struct tiers *self = arg;
    reader_dawdle(self->trial, DAWDLE_MS, on_dawdled, self);
}

static void consider_dawdling(struct tiers *self) {
    struct trial *trial = self->trial;
    if (self->dawdles || self->seasons < 3 || trial->step != TRIAL_WORK ||
        !random_one_in(trial->run->random, 50))
        return;
    self->dawdles = true;
    trial->followers++;
    env_post(trial->owner->env, dawdle, self);
}

/* The operator */

static const char *fault_of(const struct tiers *self, const Puku__LakeReply *status, size_t index) {
    const Puku__LakeReply__Range *range = status->ranges[index];
    bool is_cold = range->state == STATE(COLD);
    if (range->is_stuck || (!is_cold && range->state != STATE(HOT)))
        return range->reason ?: "a range is on its way";
    bool is_old = self->has_setting && index == 0;
    if (self->last_word == PLACE(HOT) && is_cold) return "a range is still cold";
    bool is_bound = self->last_word == PLACE(COLD) || (self->last_word == PLACE(AUTO) && is_old);
    return is_bound && !is_cold ? "a range is still hot" : NULL;
}

static void review_status(struct tiers *self, const Puku__LakeReply *status) {
    self->unfinished = status->held_files ? "files are still held" : NULL;
    for (size_t i = 0; i < status->n_ranges; i++)
        self->unfinished = fault_of(self, status, i) ?: self->unfinished;
}

/* The store's faults can defeat any request. One of the storm may also come after the last word,
 * which is why that is said until all is as it should be. */
static void on_answer(void *arg, struct error *err) {
    struct tiers *self = arg;
    CHECK(!err);
    const Puku__LakeReply *reply = self->question.reply;
    self->asking = false;
    self->unfinished = "its status is not known";
    if (reply && self->has_said_it) review_status(self, reply);
    log_failure(LOG_INFO, self->question.err, "the operator's request to move ranges fails");
}

static void name_a_range(struct tiers *self) {
    int32_t day = (int32_t)random_below(run_of(self)->random, SHARDS);
    struct buffer key CLEANUP(buffer_release) = {0};
    key_append(&key, PHYS_I32, slice_of(&day, sizeof day), true);
    self->request.range_keys = ARENA_NEW(&self->arena, ProtobufCBinaryData, 1);
    self->request.range_keys[self->request.n_range_keys++] =
        pb_bytes(arena_copy(&self->arena, buffer_slice(&key)));
}

static void ask(struct tiers *self) {
    struct run *run = run_of(self);
    Puku__LakeRequest *request = &self->request;
    bool is_off = !self->has_said_it || (self->unfinished && strstr(self->unfinished, "is still"));
    self->unfinished = self->unfinished ? "the operator has no answer yet" : NULL;
    arena_release(&self->arena);
    *request = (Puku__LakeRequest)PUKU__LAKE_REQUEST__INIT;
    request->table_name = arena_text(&self->arena, slice_of_text(self->trial->name));
    request->work = is_off ? PUKU__LAKE_REQUEST__WORK__TIER : PUKU__LAKE_REQUEST__WORK__NONE;
    PB_SET(request, wants_ranges, true);
    if (run->calm) {
        if (is_off) PB_SET(request, to, self->last_word);
        self->has_said_it = true;
    } else {
        if (!random_one_in(run->random, 5)) PB_SET(request, to, draw_place(run));
        if (self->seasons < 2) PB_SET(request, to, PLACE(COLD));
        if (self->trusts_setting && request->to == PLACE(COLD)) request->to = PLACE(AUTO);
        if (self->has_setting && random_one_in(run->random, 3)) name_a_range(self);
        if (request->has_to && random_one_in(run->random, 3))
            PB_SET(request, bytes_per_second, run_draw_scale(run, 4 * KIB, 64 * KIB));
    }
    self->table.was_sent_by_hand |= request->has_to && request->to == PLACE(COLD);
    if (is_off)
        log_info("the operator sends %s of %s to place %d",
                 request->n_range_keys ? "a range" : "all", self->trial->name,
                 request->has_to ? (int)request->to : 0);
    self->asking = true;
    self->question = (struct question){
        .method = &RPC_LAKE, .request = request, .timeout_ms = 3 * run->silence_ms};
    client_ask(self->trial->owner->client, &self->question, 1, &self->arena, on_answer, self);
}

void tiers_tick(struct tiers *self) {
    struct trial *trial = self->trial;
    if (!trial || trial->step < TRIAL_WORK) return;
    struct run *run = trial->run;
    self->table.id = trial->export->table;
    self->table.is_being_dropped = trial->step > TRIAL_LAST_SCAN;
    if (run->calm)
        trial->resting_shards = 0;
    else if (run_now_ms(run) >= self->season_ends_ms)
        begin_season(self);
    consider_dawdling(self);
    if (trial->step > TRIAL_HELD || self->asking || run_now_ms(run) < self->next_ms) return;
    self->next_ms =
        run_now_ms(run) +
        (run->calm ? STATUS_EVERY_MS : 1000 + random_below(run->random, self->pause_ms));
    ask(self);
}

/* At rest */

bool tiers_may_stay_unsettled(const struct tiers *self) {
    return self->trial && run_of(self)->clocks_jumped && self->last_word != PLACE(HOT);
}

struct error *tiers_check_rest(const struct tiers *self) {
    if (self->asking && !self->trial) return error_new(ERR_BUSY, "the operator has no answer");
    if (!self->trial || tiers_may_stay_unsettled(self)) return NULL;
    if (self->unfinished) return error_new(ERR_BUSY, "tiering is not done: %s", self->unfinished);
    return cold_check_rest(&self->table);
}
