#include "server/disks.h"

#include <inttypes.h>
#include <libgen.h>

#include "base/files.h"
#include "base/log.h"
#include "base/watch.h"

#define MAX_RESERVE (64 * MIB)
#define MIN_RESERVE (256 * KIB)

enum {
    DEFAULT_PROBE_MS = 1000,
    DEFAULT_HANG_MS = 10000,
    TICKS_PER_LOOK = 4,   /* At the free space. */
    TICKS_PER_WRITE = 20, /* Of a probe that nothing has set off. */
    FAILURES_FOR_BAD = 3,
    MEMORY_PER_RESERVE = 4, /* Twice the entries that can be on their way to the log. */
    DISK_PER_RESERVE = 16,
    SMALL_BALLAST = 8, /* The log has its own reserve, and the files beside it are small. */
};

/* A job's orders and findings. The loop leaves it alone while the job is out. */
struct probe {
    bool writes, spends;
    bool is_furnished, has_ballast;
    uint64_t free_bytes;
};

struct disk {
    struct disks *disks;
    const char *path, *subfolder; /* The latter may be NULL. */
    struct watch *watch;
    uint64_t size, reserve_bytes, ballast_bytes;
    _Atomic enum disk_state state;
    _Atomic uint64_t free_bytes;
    struct mutex mutex; /* Guards trouble. */
    struct error *trouble;

    struct probe probe;
    bool probing, is_suspect, wants_space, hangs, is_full;
    unsigned failures; /* Of probes, in a row. */
    struct error *failure;
};

struct disks {
    struct server *server;
    struct env *env;
    uint64_t tick_ms, hang_ms, ticks;
    struct timer timer;
    task_fn *changed;
    void *arg;
    size_t count; /* The last is the log's. */
    struct disk *items;
};

struct disk *disks_data(struct disks *disks, size_t dir) {
    CHECK(dir + 1 < disks->count);
    return &disks->items[dir];
}

struct disk *disks_log(struct disks *disks) {
    return &disks->items[disks->count - 1];
}

enum disk_state disk_state(const struct disk *disk) {
    return disk->state;
}

struct error *disk_trouble(struct disk *disk) {
    LOCK_SCOPE(&disk->mutex);
    return error_copy(disk->trouble);
}

uint64_t disk_free_bytes(const struct disk *disk) {
    return disk->free_bytes;
}

uint64_t disk_size(const struct disk *disk) {
    return disk->size;
}

uint64_t disk_reserve_bytes(const struct disk *disk) {
    return disk->reserve_bytes;
}

size_t disks_count(const struct disks *disks) {
    return disks->count;
}

struct disk *disks_at(struct disks *disks, size_t index) {
    CHECK(index < disks->count);
    return &disks->items[index];
}

const char *disk_path(const struct disk *disk) {
    return disk->path;
}

Puku__DiskReport *disk_report(struct disk *disk, struct arena *arena) {
    Puku__DiskReport *report = pb_new(arena, &puku__disk_report__descriptor);
    LOCK_SCOPE(&disk->mutex);
    report->path = (char *)disk->path;
    report->state = (Puku__DiskReport__State)disk->state;
    PB_SET(report, holds_log, disk == disks_log(disk->disks));
    PB_SET(report, free_bytes, disk->free_bytes);
    if (disk->trouble) report->trouble = arena_text(arena, slice_of_text(disk->trouble->text));
    return report;
}

void disks_report(struct disks *disks, Puku__HeartbeatRequest *request, struct arena *arena) {
    request->n_disks = disks->count;
    request->disks = ARENA_NEW(arena, Puku__DiskReport *, disks->count);
    for (size_t i = 0; i < disks->count; i++)
        request->disks[i] = disk_report(&disks->items[i], arena);
}

/* Probes, on a worker */

/* More than it takes to become full, so that a disk on the brink does not flap. The log stays
 * thrifty until a data folder on the same disk could take its ballast again too. */
static uint64_t free_to_recover(const struct disk *disk) {
    return disk->reserve_bytes * (disk == disks_log(disk->disks) ? 5 : 3) / 2;
}

/* The identity shows that the folder is still there, and not only an empty mount point. */
static struct error *open_ballast(const struct disk *disk, struct file **out) {
    struct env *env = disk->disks->env;
    char *identity AUTO_FREE = xformat("%s/identity", disk->path);
    char *path AUTO_FREE = xformat("%s/ballast", disk->path);
    struct file *file = NULL;
    TRY(env_open(env, identity, FILE_READ, &file));
    file_close(file);
    struct error *err = env_open(env, path, FILE_WRITE, out);
    if (!error_is(err, ERR_NOT_FOUND)) return err;
    error_free(err);
    return env_open(env, path, FILE_CREATE, out);
}

static struct error *use_ballast(struct disk *disk, struct file *file) {
    static const struct slice mark = {(const uint8_t *)"PUKUBLST", 8};
    struct probe *probe = &disk->probe;
    probe->has_ballast &= !probe->spends;
    if (probe->spends) TRY(file_truncate(file, mark.size));
    if (probe->has_ballast) {
        struct error *err = file_reserve(file, disk->ballast_bytes);
        probe->has_ballast = !error_is(err, ERR_NO_SPACE);
        TRY(err);
    }
    if (!probe->writes) return NULL;
    TRY(file_write(file, 0, mark));
    return file_sync(file);
}

static struct error *tend_ballast(struct disk *disk) {
    struct file *file = NULL;
    struct error *err = open_ballast(disk, &file);
    if (err) disk->probe.has_ballast &= err->code != ERR_NO_SPACE;
    if (!err) err = use_ballast(disk, file);
    file_close(file);
    return err;
}

/* Makes what a new folder needs, for which the start may have had no room. */
static struct error *furnish(struct disk *disk) {
    struct disks *disks = disk->disks;
    struct error *err = NULL;
    if (disk != disks_log(disks))
        err = identity_format_late(disks->server->identity, (size_t)(disk - disks->items));
    if (!err && disk->subfolder) err = files_make_dirs(disks->env, disk->subfolder);
    disk->probe.is_furnished = !err;
    disk->probe.has_ballast &= !err; /* So it counts as full, and takes its ballast afterwards. */
    return err;
}

static struct error *run_probe(void *arg) {
    struct disk *disk = arg;
    struct probe *probe = &disk->probe;
    if (!probe->is_furnished) TRY(furnish(disk));
    TRY(env_free_space(disk->disks->env, disk->path, &probe->free_bytes));
    bool retakes =
        !probe->has_ballast && probe->free_bytes >= disk->ballast_bytes + free_to_recover(disk);
    probe->has_ballast |= retakes;
    return retakes || probe->writes || probe->spends ? tend_ballast(disk) : NULL;
}

/* Verdicts, on the first loop */

static struct error *find_trouble(const struct disk *disk) {
    struct disks *disks = disk->disks;
    struct raft_host *raft = disks->server->raft;
    if (disk->failure) return error_copy(disk->failure);
    struct error *of_log = raft && disk == disks_log(disks) ? raft_host_log_trouble(raft) : NULL;
    if (error_is(of_log, ERR_TIMEOUT))
        return error_wrap(of_log, "the disk of %s hangs", disk->path);
    if (error_is(of_log, ERR_IO) || !(disk->hangs || disk->is_full)) return of_log;
    error_free(of_log);
    if (disk->hangs)
        return error_new(ERR_TIMEOUT,
                         "the disk of %s hangs: a call has waited for over %" PRIu64 " ms",
                         disk->path, disks->hang_ms);
    return error_new(ERR_NO_SPACE,
                     "the disk of %s is full: no space left, until %" PRIu64 " MiB are free there",
                     disk->path, DIV_CEIL(disk->ballast_bytes + free_to_recover(disk), MIB));
}

static enum disk_state state_of(const struct error *trouble) {
    if (!trouble) return DISK_SOUND;
    if (trouble->code == ERR_NO_SPACE) return DISK_FULL;
    return trouble->code == ERR_TIMEOUT ? DISK_HUNG : DISK_FAILED;
}

static void announce(const struct disk *disk, const struct error *trouble) {
    switch (state_of(trouble)) {
    case DISK_SOUND: log_info("the disk of %s is sound again", disk->path); break;
    case DISK_FULL:
        log_warn("%s; its replicas take no writes meanwhile, so free some space there",
                 trouble->text);
        break;
    case DISK_HUNG:
        log_warn("%s; its replicas give up leading meanwhile. Check the disk", trouble->text);
        break;
    case DISK_FAILED:
        log_error("%s; it is not used again before a restart, so mend or replace it",
                  trouble->text);
        break;
    }
}

/* Says whether the state has changed. */
static bool judge(struct disk *disk) {
    struct error *trouble = find_trouble(disk);
    if (state_of(trouble) == disk->state) {
        error_free(trouble);
        return false;
    }
    announce(disk, trouble);
    LOCK_SCOPE(&disk->mutex);
    error_free(disk->trouble);
    disk->trouble = trouble;
    disk->state = state_of(trouble);
    return true;
}

/* Every group depends on the log, and a master's only group on its first data folder too. */
static void tell_host(struct disks *disks) {
    struct disk *worst = disks_log(disks), *first = disks_data(disks, 0);
    if (disks->server->identity->role == SERVER_MASTER && first->state > worst->state)
        worst = first;
    raft_host_set_trouble(disks->server->raft, worst->trouble);
}

static void review(struct disk *disk) {
    struct disks *disks = disk->disks;
    if (!judge(disk)) return;
    tell_host(disks);
    if (disks->changed) disks->changed(disks->arg);
}

static void note_failure(struct disk *disk, struct error *cause) {
    disk->failure = error_wrap(cause, "the disk of %s has failed", disk->path);
    disk->failure->code = ERR_IO;
    watch_bar(disk->watch, error_copy(disk->failure));
}

/* A log that has little free space may well share the disk of a data folder that is full. */
static bool is_recovering(const struct disk *disk) {
    struct disks *disks = disk->disks;
    bool recovering = disk->is_full;
    for (size_t i = 0; disk == disks_log(disks) && i < disks->count; i++)
        recovering |= disks->items[i].is_full && !disks->items[i].failure;
    return recovering;
}

/* A lack of space, or of file descriptors, says nothing against a disk. */
static void take_findings(struct disk *disk, struct error *err) {
    const struct probe *probe = &disk->probe;
    uint64_t needed = is_recovering(disk) ? free_to_recover(disk) : disk->reserve_bytes;
    bool failed = err && err->code != ERR_NO_SPACE && err->code != ERR_BUSY;
    if (!failed) disk->is_full = !probe->has_ballast || probe->free_bytes < needed;
    disk->free_bytes = probe->free_bytes;
    disk->failures = failed ? disk->failures + 1 : 0;
    if (disk->failures >= FAILURES_FOR_BAD)
        note_failure(disk, err);
    else
        error_free(err);
}

static void on_probed(void *arg, struct error *err) {
    struct disk *disk = arg;
    disk->probing = false;
    take_findings(disk, err);
    review(disk);
}

/* The ballast goes only for a write that failed after the disk was known to be full. Before that,
 * it may have been a compaction or a copy, which can wait. */
static void tick_disk(struct disk *disk, uint64_t ticks) {
    struct disks *disks = disk->disks;
    struct watch_news news = watch_tick(disk->watch);
    disk->hangs = news.waiting_ticks * disks->tick_ms >= disks->hang_ms;
    disk->is_suspect |= news.met_error;
    disk->wants_space |= news.met_no_space && disk->is_full;
    review(disk);
    if (disk->probing || disk->failure) return;
    struct probe *probe = &disk->probe;
    probe->writes = disk->is_suspect || disk->failures || ticks % TICKS_PER_WRITE == 0;
    probe->spends = disk->wants_space && probe->has_ballast;
    disk->is_suspect = disk->wants_space = false;
    disk->probing =
        probe->writes || probe->spends || news.met_no_space || ticks % TICKS_PER_LOOK == 0;
    if (disk->probing) env_work(disks->env, LANE_BACKGROUND, run_probe, on_probed, disk);
}

static void tick(void *arg) {
    struct disks *disks = arg;
    env_timer_start(disks->env, &disks->timer, disks->tick_ms, tick, disks);
    disks->ticks++;
    for (size_t i = 0; i < disks->count; i++) tick_disk(&disks->items[i], disks->ticks);
}

/* Start-up */

void disk_give_up(struct disk *disk, struct error *cause) {
    if (disk->failure) {
        error_free(cause);
        return;
    }
    note_failure(disk, cause);
    judge(disk);
}

struct error *disk_make_subfolder(struct disk *disk, const char *path) {
    disk->subfolder = xstrdup(path);
    struct error *err = furnish(disk);
    if (!error_is(err, ERR_NO_SPACE)) return err;
    take_findings(disk, err);
    judge(disk);
    return NULL;
}

/* A folder that is yet to be made will be on its parent's disk. 0 after any other error, which the
 * first probe will meet too. */
static uint64_t measure_disk(struct env *env, const char *folder) {
    char *copy AUTO_FREE = xstrdup(folder);
    for (char *path = copy;; path = dirname(path)) {
        uint64_t size = 0;
        struct error *err AUTO_FREE = env_disk_size(env, path, &size);
        if (!error_is(err, ERR_NOT_FOUND) || !strcmp(path, "/") || !strcmp(path, ".")) return size;
    }
}

static void open_disk(struct disk *disk, const struct server_options *options) {
    struct env *env = disk->disks->env;
    disk->state = DISK_SOUND;
    disk->watch = watch_new(env, disk->path);
    disk->size = measure_disk(env, disk->path);
    uint64_t for_memory = (options->memory_bytes ?: SERVER_DEFAULT_MEMORY) / MEMORY_PER_RESERVE;
    uint64_t for_disk = MAX(disk->size / DISK_PER_RESERVE, MIN_RESERVE);
    disk->reserve_bytes = options->reserve_bytes ?: MIN(MIN(for_memory, for_disk), MAX_RESERVE);
    disk->ballast_bytes =
        disk->reserve_bytes / (disk == disks_log(disk->disks) ? SMALL_BALLAST : 1);
}

struct disks *disks_open(struct server *server, const struct server_options *options) {
    const struct identity *identity = server->identity;
    struct disks *disks =
        NEW(struct disks, server, env_loop(server->env, 0),
            .tick_ms = DIV_CEIL(options->probe_ms ?: DEFAULT_PROBE_MS, TICKS_PER_LOOK),
            .hang_ms = options->hang_ms ?: DEFAULT_HANG_MS, .count = identity->dir_count + 1,
            .items = xcalloc(identity->dir_count + 1, sizeof(struct disk)));
    for (size_t i = 0; i < disks->count; i++) {
        struct disk *disk = &disks->items[i];
        bool is_data = i < identity->dir_count;
        disk->disks = disks;
        disk->path = is_data ? identity->dirs[i] : identity->log_dir;
        open_disk(disk, options);
        if (is_data && identity->troubles[i]) disk_give_up(disk, error_copy(identity->troubles[i]));
    }
    return disks;
}

void disks_take_ballast(struct disks *disks) {
    for (size_t i = 0; i < disks->count; i++) {
        struct disk *disk = &disks->items[i];
        if (disk->failure) continue;
        disk->probe.has_ballast = true; /* It may be there from the last run. */
        log_failure(LOG_DEBUG, tend_ballast(disk), "no ballast");
        take_findings(disk, run_probe(disk));
        judge(disk);
    }
    tell_host(disks);
}

static void start_ticking(void *arg) {
    struct disks *disks = arg;
    env_timer_start(disks->env, &disks->timer, disks->tick_ms, tick, disks);
}

void disks_observe(struct disks *disks, task_fn *changed, void *arg) {
    disks->changed = changed;
    disks->arg = arg;
    env_post(disks->env, start_ticking, disks);
}
