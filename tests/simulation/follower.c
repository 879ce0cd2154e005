#include "tests/simulation/follower.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/timestamp.h"

enum { WAIT_MS = 200, CLOCK_SLACK_US = 1000000 };

static void open_reader(void *arg);
static void ask_for_event(void *arg);

static struct run *run_of(const struct follower *follower) {
    return follower->trial->run;
}

static const char *name_of(const struct follower *follower) {
    return follower->table->definition.name;
}

/* Where the next reader starts */

static void start_from_snapshot(struct follower *follower) {
    mirror_release(&follower->mirror);
    follower->base = follower->watermark = 0;
    follower->spec.start = CHANGES_FROM_SNAPSHOT;
    follower->needed_us = env_wall_us(follower->trial->owner->env);
}

static void start_from_position(struct follower *follower) {
    free(follower->position);
    follower->spec.start = CHANGES_FROM_POSITION;
    follower->spec.position = follower->position = change_reader_position(follower->reader);
}

static void start_from_timestamp(struct follower *follower, uint64_t timestamp) {
    mirror_rewind(&follower->mirror, timestamp);
    follower->spec.start = CHANGES_FROM_TIMESTAMP;
    follower->spec.timestamp = follower->watermark = timestamp;
    follower->needed_us = timestamp_to_us(timestamp);
}

uint64_t follower_draw_snapshot(const struct follower *follower) {
    struct run *run = run_of(follower);
    size_t count = follower->mirror.times.count;
    if (count == 0 || random_one_in(run->random, 4)) return follower->watermark;
    uint64_t timestamp = follower->mirror.times.items[count - run_draw_scale(run, 1, count)];
    timestamp += random_below(run->random, 2);
    return MIN(MAX(timestamp, follower->base), follower->watermark);
}

/* Readers */

static void on_closed(void *arg, struct error *err) {
    struct follower *follower = arg;
    if (err) run_fail(run_of(follower), "could not close a feed: %s", err->text);
    follower->reader = NULL;
    if (!follower->has_had_enough) {
        env_timer_start(follower->trial->owner->env, &follower->timer, 1 + follower->pause_ms,
                        open_reader, follower);
        return;
    }
    mirror_release(&follower->mirror);
    free(follower->position);
    follower->done(follower->arg);
}

static void close_reader(struct follower *follower) {
    if (follower->reader)
        change_reader_close(follower->reader, on_closed, follower);
    else
        on_closed(follower, NULL);
}

/* History is counted by the servers' clocks, which a restart may put half a second ahead, and
 * damage to the log some more. */
static bool may_have_expired(const struct follower *follower) {
    const struct trial *trial = follower->trial;
    return trial->run->clocks_jumped || trial->run->bits_flipped ||
           env_wall_us(trial->owner->env) + CLOCK_SLACK_US >
               follower->needed_us + trial->history_s * 1000000;
}

static void recover(struct follower *follower, struct error *err) {
    struct run *run = run_of(follower);
    bool expired = err->code == ERR_EXPIRED && may_have_expired(follower);
    if (expired || (run->clocks_jumped && strstr(err->text, "ahead of this server"))) {
        log_failure(LOG_DEBUG, err, "following %s", name_of(follower));
        run->coverage->feeds_expired += expired;
        start_from_snapshot(follower);
    } else {
        trial_tolerate(follower->trial, err, "following a feed beside");
        if (follower->reader) start_from_position(follower);
    }
    follower->has_had_enough = follower->observe(follower->arg);
    close_reader(follower);
}

static void take_rows(struct follower *follower) {
    struct run *run = run_of(follower);
    const struct change_batch *rows = follower->event.rows;
    uint64_t first = change_batch_timestamp(rows, 0);
    log_debug("the feed of %s gives %zu changes from %" PRIu64, name_of(follower), rows->count,
              first);
    if (first < follower->watermark)
        run_fail(run, "the feed of %s has a change below its watermark", name_of(follower));
    struct error *err = mirror_apply(&follower->mirror, follower->event.schema, rows);
    if (err) run_fail(run, "the feed of %s: %s", name_of(follower), err->text);
    *(rows->snapshot_timestamp ? &run->coverage->feed_snapshot_rows
                               : &run->coverage->feed_changes) += rows->count;
    run->coverage->feed_batches_after_alters += follower->event.schema->column_count > COLUMNS;
}

static void take_watermark(struct follower *follower) {
    follower->watermark = MAX(follower->watermark, follower->event.watermark);
    follower->base = follower->base ?: follower->watermark;
    follower->needed_us = MAX(follower->needed_us, timestamp_to_us(follower->watermark));
}

/* Returns whether it is to have another reader. */
static bool draw_new_start(struct follower *follower) {
    struct run *run = run_of(follower);
    bool is_watermark = follower->event.kind == EVENT_WATERMARK;
    if (run->calm || !random_one_in(run->random, is_watermark ? 4 : 60)) return false;
    if (!is_watermark) {
        start_from_position(follower);
        run->coverage->feeds_resumed++;
    } else if (random_one_in(run->random, 3)) {
        start_from_snapshot(follower);
    } else {
        start_from_timestamp(follower, follower_draw_snapshot(follower));
        run->coverage->feeds_rewound++;
    }
    return true;
}

static void on_event(void *arg, struct error *err) {
    struct follower *follower = arg;
    if (err) {
        recover(follower, err);
        return;
    }
    if (follower->event.kind == EVENT_ROWS) take_rows(follower);
    if (follower->event.kind == EVENT_WATERMARK) take_watermark(follower);
    follower->has_had_enough = follower->observe(follower->arg);
    struct run *run = run_of(follower);
    uint64_t pause_ms = !run->calm && random_one_in(run->random, 16) ? follower->pause_ms : 0;
    if (follower->has_had_enough || draw_new_start(follower))
        close_reader(follower);
    else
        env_timer_start(follower->trial->owner->env, &follower->timer, pause_ms, ask_for_event,
                        follower);
}

static void ask_for_event(void *arg) {
    struct follower *follower = arg;
    change_reader_next(follower->reader, WAIT_MS, &follower->event, on_event, follower);
}

static void on_opened(void *arg, struct error *err) {
    if (err)
        recover(arg, err);
    else
        ask_for_event(arg);
}

static void open_reader(void *arg) {
    struct follower *follower = arg;
    struct run *run = run_of(follower);
    log_debug("a reader of the feed of %s starts as %d", name_of(follower), follower->spec.start);
    follower->spec.batch_bytes =
        (uint32_t)run_draw_scale(run, run->calm ? 16 * KIB : 256, 64 * KIB);
    change_reader_open(follower->table, &follower->spec, &follower->reader, on_opened, follower);
}

void follower_start(struct follower *follower) {
    struct run *run = run_of(follower);
    follower->pause_ms = run_draw_scale(run, 1, 500);
    start_from_snapshot(follower);
    if (random_one_in(run->random, 2)) start_from_timestamp(follower, follower->base = 1);
    env_timer_start(follower->trial->owner->env, &follower->timer, run_draw_scale(run, 1, 2000),
                    open_reader, follower);
}
