/* The sealed file "scrub", beside the log. It is only a hint: without it, a pass begins.
 *
 *     when the pass began (u64) | it has ended (u8) | tablet id | file number (u64) | offset (u64)
 */
#include "tserver/scrub.h"

#include <inttypes.h>

#include "base/log.h"
#include "raft/inspect.h"
#include "server/formats.h"
#include "storage/integrity.h"
#include "tserver/damage.h"
#include "tserver/disks.h"

enum {
    DEFAULT_INTERVAL_MS = 7 * 24 * 3600 * 1000,
    DEFAULT_RATE = 128 << 20,
    MIN_RATE = 4 << 20,
    STEPS_PER_SECOND = 16,
    MAX_STEP_BYTES = 1 << 20,
    SEEK_BYTES = 16 << 10, /* The least that a read counts for. */
    START_MS = 1000,       /* Replicas open first. */
    WATCH_MS = 1000,
    MAX_SAVE_MS = 60000,
};

/* All before it has been read in this pass. The zero id stands for the log. */
struct place {
    uint64_t began_wall_us;
    bool ended;
    struct id tablet;
    uint64_t file, offset;
};

struct scrub {
    struct tserver *tserver;
    uint64_t interval_ms, max_rate;
    char *path;
    struct shard *shard; /* Where it runs. */
    struct timer timer;
    task_fn *then; /* After a pause. */

    struct place place;
    uint64_t started_ms, save_due_ms;

    VEC(struct id) ids; /* Those left in this pass, the next one last. */
    uint64_t total_bytes, rate;
    uint64_t step_bytes, owed_us;

    struct visit *visit;
};

/* The reading of one tablet. If its disk hangs, the scrub goes on and leaves this to its job. */
struct visit {
    struct scrub *scrub; /* NULL once it is left. */
    struct disk *disk;
    struct tablet *tablet; /* A reference. */
    uint64_t last_file;    /* Later ones were written since the scrub came to it. */
    struct tablet_image *image;
    const struct tablet_file *file;
    struct checked_file *reader;
    uint64_t offset, size; /* Of the read that is under way. */
};

static void await_pass(void *arg);
static void next_tablet(void *arg);
static void next_file(void *arg);

static void move_to(struct scrub *scrub, struct shard *shard, task_fn *then) {
    scrub->shard = shard;
    env_post(shard->env, then, scrub);
}

static void work(struct scrub *scrub, job_fn *job, done_fn *done) {
    env_work(scrub->shard->env, LANE_BACKGROUND, job, done, scrub);
}

/* The place */

static struct error *load_place(void *arg) {
    struct scrub *scrub = arg;
    struct buffer stored CLEANUP(buffer_release) = {0};
    TRY(files_read_sealed(scrub->shard->env, scrub->path, &scrub_format, &stored));
    struct reader in = {.rest = buffer_slice(&stored)};
    scrub->place.began_wall_us = read_u64le(&in);
    scrub->place.ended = read_u8(&in);
    scrub->place.tablet = read_id(&in);
    scrub->place.file = read_u64le(&in);
    scrub->place.offset = read_u64le(&in);
    return NULL;
}

static struct error *save_place(void *arg) {
    const struct scrub *scrub = arg;
    struct buffer stored CLEANUP(buffer_release) = {0};
    put_u64le(&stored, scrub->place.began_wall_us);
    put_u8(&stored, scrub->place.ended);
    put_id(&stored, scrub->place.tablet);
    put_u64le(&stored, scrub->place.file);
    put_u64le(&stored, scrub->place.offset);
    return files_write_sealed(scrub->shard->env, scrub->path, &scrub_format, buffer_slice(&stored));
}

static void rest(void *arg, struct error *err) {
    struct scrub *scrub = arg;
    log_failure(LOG_DEBUG, err, "the scrub has no saved place");
    uint64_t wait_ms = scrub->owed_us / 1000;
    scrub->owed_us %= 1000;
    env_timer_start(scrub->shard->env, &scrub->timer, wait_ms, scrub->then, scrub);
}

/* After each step. Saves are frequent in a young process, which is likelier to end soon. */
static void pause_before(struct scrub *scrub, task_fn *then) {
    uint64_t now_ms = env_now_ms(scrub->shard->env);
    scrub->then = then;
    scrub->owed_us += MAX(scrub->step_bytes, SEEK_BYTES) * 1000000 / scrub->rate;
    scrub->tserver->counts.scrubbed_bytes += scrub->step_bytes;
    scrub->step_bytes = 0;
    if (now_ms < scrub->save_due_ms && !scrub->place.ended) {
        rest(scrub, NULL);
        return;
    }
    scrub->save_due_ms = now_ms + MIN((now_ms - scrub->started_ms) / 4, MAX_SAVE_MS);
    work(scrub, save_place, rest);
}

static size_t step_size(const struct scrub *scrub) {
    return MAX(MIN(scrub->rate / STEPS_PER_SECOND, MAX_STEP_BYTES), SEEK_BYTES);
}

/* Files */

static bool is_readable(const struct replica *replica) {
    return replica && replica_is_running(replica) && !replica->damage &&
           replica_disk_state(replica) <= DISK_FULL;
}

static struct replica *replica_of(const struct scrub *scrub) {
    struct replica *replica =
        replica_holding(scrub->shard, scrub->place.tablet, scrub->visit->tablet);
    return is_readable(replica) ? replica : NULL;
}

static void visit_free(struct visit *visit) {
    checked_file_free(visit->reader);
    if (visit->image) tablet_image_release(visit->image);
    tablet_unref(visit->tablet);
    free(visit);
}

static void watch_read(void *arg) {
    struct scrub *scrub = arg;
    if (disk_state(scrub->visit->disk) < DISK_HUNG) {
        env_timer_start(scrub->shard->env, &scrub->timer, WATCH_MS, watch_read, scrub);
        return;
    }
    scrub->visit->scrub = NULL;
    scrub->visit = NULL;
    next_tablet(scrub);
}

static void begin_read(struct scrub *scrub, job_fn *job, done_fn *done) {
    env_work(scrub->shard->env, LANE_BACKGROUND, job, done, scrub->visit);
    env_timer_start(scrub->shard->env, &scrub->timer, WATCH_MS, watch_read, scrub);
}

/* If the scrub has gone on meanwhile, this frees both arguments and gives NULL. */
static struct scrub *end_read(struct visit *visit, struct error *err) {
    struct scrub *scrub = visit->scrub;
    if (scrub) {
        env_timer_stop(scrub->shard->env, &scrub->timer);
    } else {
        error_free(err);
        visit_free(visit);
    }
    return scrub;
}

static struct error *read_file(void *arg) {
    struct visit *visit = arg;
    struct slice bytes;
    return checked_file_read(visit->reader, visit->offset, visit->size, &bytes);
}

static void close_file(struct scrub *scrub) {
    struct visit *visit = scrub->visit;
    checked_file_free(visit->reader);
    tablet_image_release(visit->image);
    visit->reader = NULL;
    visit->image = NULL;
    scrub->place.file++;
    scrub->place.offset = 0;
}

static void continue_file(void *arg);

static void on_file_read(void *arg, struct error *err) {
    struct visit *visit = arg;
    struct scrub *scrub = end_read(visit, err);
    if (!scrub) return;
    damage_in_file(replica_of(scrub), visit->file->name, err);
    scrub->step_bytes = visit->size;
    scrub->place.offset += visit->size;
    if (err || scrub->place.offset == visit->file->size || !replica_of(scrub)) close_file(scrub);
    error_free(err);
    pause_before(scrub, visit->reader ? continue_file : next_file);
}

static void continue_file(void *arg) {
    struct scrub *scrub = arg;
    struct visit *visit = scrub->visit;
    visit->offset = scrub->place.offset;
    visit->size = MIN(visit->file->size - visit->offset, step_size(scrub));
    begin_read(scrub, read_file, on_file_read);
}

/* Pins an image for each file, so as to keep no compacted file from being deleted for long. */
static bool open_file(struct scrub *scrub) {
    struct visit *visit = scrub->visit;
    struct tablet_image *image = tablet_image_pin(visit->tablet);
    const struct tablet_file *next = NULL;
    uint64_t highest = 0;
    for (size_t i = 0; i < image->file_count; i++) {
        const struct tablet_file *file = &image->files[i];
        highest = MAX(highest, file->number);
        if (file->number >= scrub->place.file && (!next || file->number < next->number))
            next = file;
    }
    visit->last_file = MIN(visit->last_file, highest);
    if (!next || next->number > visit->last_file) {
        tablet_image_release(image);
        return false;
    }
    if (next->number != scrub->place.file || scrub->place.offset >= next->size)
        scrub->place.offset = 0;
    scrub->place.file = next->number;
    visit->image = image;
    visit->file = next;
    visit->reader = checked_file_new(scrub->tserver->store, image->folder, next);
    return true;
}

static void next_file(void *arg) {
    struct scrub *scrub = arg;
    if (replica_of(scrub) && open_file(scrub)) {
        continue_file(scrub);
        return;
    }
    visit_free(scrub->visit);
    scrub->visit = NULL;
    next_tablet(scrub);
}

/* Tablets */

static struct error *read_manifest(void *arg) {
    return tablet_check_manifest(((struct visit *)arg)->tablet);
}

static void on_manifest_read(void *arg, struct error *err) {
    struct scrub *scrub = end_read(arg, err);
    if (!scrub) return;
    damage_in_file(replica_of(scrub), "", err);
    error_free(err);
    pause_before(scrub, next_file);
}

static void visit_tablet(void *arg) {
    struct scrub *scrub = arg;
    struct replica *replica = map_get(&scrub->shard->replicas, id_slice(&scrub->place.tablet));
    bool is_opening = replica && replica->on_disk && replica->goal == GOAL_RUN && !replica->group;
    if (is_opening && replica_disk_state(replica) <= DISK_FULL) {
        env_timer_start(scrub->shard->env, &scrub->timer, START_MS, visit_tablet, scrub);
    } else if (is_readable(replica)) {
        scrub->visit = NEW(struct visit, scrub, replica_disk(replica), tablet_ref(replica->tablet),
                           .last_file = UINT64_MAX);
        begin_read(scrub, read_manifest, on_manifest_read);
    } else {
        next_tablet(scrub);
    }
}

static void next_tablet(void *arg) {
    struct scrub *scrub = arg;
    struct place *place = &scrub->place;
    if (!scrub->ids.items || scrub->ids.count == 0) {
        VEC_RELEASE(&scrub->ids);
        place->ended = true;
        scrub->tserver->counts.scrubs++;
        if (scrub->total_bytes)
            log_info("the scrub has ended a pass over %" PRIu64 " bytes", scrub->total_bytes);
        pause_before(scrub, await_pass);
        return;
    }
    struct id id = scrub->ids.items[--scrub->ids.count];
    if (!id_equal(id, place->tablet)) *place = (struct place){place->began_wall_us, .tablet = id};
    move_to(scrub, shard_of(scrub->tserver, id), visit_tablet);
}

/* The log */

static struct error *read_log(void *arg) {
    struct scrub *scrub = arg;
    scrub->step_bytes =
        raft_check_log(scrub->tserver->server->raft, &scrub->place.offset, step_size(scrub));
    return NULL;
}

static void continue_log(void *arg);

static void on_log_read(void *arg, struct error *err UNUSED) {
    struct scrub *scrub = arg;
    /* Before every tablet, but after the log, whose end would otherwise look like its start. */
    if (!scrub->place.offset) scrub->place.tablet.bytes[sizeof(struct id) - 1] = 1;
    pause_before(scrub, scrub->place.offset ? continue_log : next_tablet);
}

static void continue_log(void *arg) {
    work(arg, read_log, on_log_read);
}

/* Passes */

static int by_id_descending(const void *a, const void *b) {
    return slice_compare(id_slice(b), id_slice(a));
}

static void gather_tablets(void *arg) {
    struct scrub *scrub = arg;
    struct shard *shard = scrub->shard;
    MAP_EACH (entry, &shard->replicas) {
        const struct replica *replica = entry->value;
        if (replica_is_running(replica))
            scrub->total_bytes += tablet_stats(replica->tablet).disk_bytes;
        if (slice_compare(id_slice(&replica->id), id_slice(&scrub->place.tablet)) >= 0)
            VEC_PUSH(&scrub->ids, replica->id);
    }
    if (shard->env->loop_index + 1 < shard->env->loop_count) {
        move_to(scrub, shard + 1, gather_tablets);
        return;
    }
    if (scrub->ids.items)
        qsort(scrub->ids.items, scrub->ids.count, sizeof(struct id), by_id_descending);
    uint64_t needed = scrub->total_bytes * 2000 / scrub->interval_ms;
    scrub->rate = MIN(MAX(needed, MIN_RATE), scrub->max_rate);
    (id_is_zero(scrub->place.tablet) ? continue_log : next_tablet)(scrub);
}

static void begin_pass(void *arg) {
    struct scrub *scrub = arg;
    if (scrub->place.ended)
        scrub->place = (struct place){.began_wall_us = env_wall_us(scrub->shard->env)};
    scrub->total_bytes = 0;
    move_to(scrub, scrub->tserver->shards, gather_tablets);
}

/* A wall clock that has jumped either way can only bring a pass forward. */
static void await_pass(void *arg) {
    struct scrub *scrub = arg;
    uint64_t age_ms = (env_wall_us(scrub->shard->env) - scrub->place.began_wall_us) / 1000;
    uint64_t wait_ms =
        scrub->place.ended ? scrub->interval_ms - MIN(age_ms, scrub->interval_ms) : 0;
    env_timer_start(scrub->shard->env, &scrub->timer, wait_ms, begin_pass, scrub);
}

static void start(void *arg) {
    struct scrub *scrub = arg;
    scrub->then = await_pass;
    scrub->owed_us = MIN(START_MS, scrub->interval_ms) * 1000;
    work(scrub, load_place, rest);
}

struct scrub *scrub_start(struct tserver *tserver, const struct tserver_options *options) {
    struct scrub *scrub =
        NEW(struct scrub, tserver, options->scrub_interval_ms ?: DEFAULT_INTERVAL_MS,
            options->scrub_rate ?: DEFAULT_RATE,
            xformat("%s/scrub", tserver->server->identity->log_dir), .place.ended = true,
            .started_ms = env_now_ms(tserver->server->env));
    move_to(scrub, tserver->shards, start);
    return scrub;
}
