#include "master/scrub.h"

#include "base/log.h"
#include "raft/inspect.h"

enum { DEFAULT_INTERVAL_MS = 3600 * 1000, STEP_BYTES = 1 << 20, PAUSE_MS = 100 };

struct catalog_scrub {
    struct catalog_group *group;
    uint64_t interval_ms;
    struct timer timer;
    char *path; /* A copy, since the group's may change during a read. */
    uint64_t log_place;
};

static void begin_pass(void *arg);
static void continue_log(void *arg);

static struct error *read_log(void *arg) {
    struct catalog_scrub *scrub = arg;
    raft_check_log(scrub->group->server->raft, &scrub->log_place, STEP_BYTES);
    return NULL;
}

static void on_log_read(void *arg, struct error *err UNUSED) {
    struct catalog_scrub *scrub = arg;
    if (scrub->log_place)
        env_timer_start(scrub->group->env, &scrub->timer, PAUSE_MS, continue_log, scrub);
    else
        env_timer_start(scrub->group->env, &scrub->timer, scrub->interval_ms, begin_pass, scrub);
}

static void continue_log(void *arg) {
    struct catalog_scrub *scrub = arg;
    env_work(scrub->group->env, LANE_BACKGROUND, read_log, on_log_read, scrub);
}

static struct error *read_catalog(void *arg) {
    struct catalog_scrub *scrub = arg;
    return catalog_file_check(scrub->group->env, scrub->path);
}

static void on_catalog_read(void *arg, struct error *err) {
    struct catalog_scrub *scrub = arg;
    free(scrub->path);
    scrub->path = NULL;
    if (err) catalog_group_save(scrub->group);
    log_failure(
        LOG_WARN, err,
        "the scrub could not read the catalog's file, so it is written anew; check the disk");
    continue_log(scrub);
}

static void begin_pass(void *arg) {
    struct catalog_scrub *scrub = arg;
    if (!scrub->group->raft) {
        continue_log(scrub);
        return;
    }
    scrub->path = xstrdup(scrub->group->path);
    env_work(scrub->group->env, LANE_BACKGROUND, read_catalog, on_catalog_read, scrub);
}

void catalog_scrub_start(struct catalog_group *group, uint64_t interval_ms) {
    struct catalog_scrub *scrub =
        NEW(struct catalog_scrub, group, .interval_ms = interval_ms ?: DEFAULT_INTERVAL_MS);
    env_timer_start(group->env, &scrub->timer, scrub->interval_ms, begin_pass, scrub);
}
