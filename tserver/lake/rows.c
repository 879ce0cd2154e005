/* An export's rows. Its job has so low a priority that it may wait long for the CPU, and must not
 * do so with a lock that writes need. So each step of its scan is run on the background lane. */
#include "base/courtesy.h"
#include "tserver/lake/internal.h"

enum { MAX_BATCH_BYTES = 1 * MIB, BATCHES_IN_MEMORY = 32, BATCHES_PER_FILE = 8 };

struct step {
    struct errand *errand;
    struct batch *batch;
    bool more;
};

static struct error *scan(void *arg) {
    struct step *step = arg;
    const struct lake_task *task = &step->errand->task;
    uint64_t bytes =
        MIN(task->memory_bytes / BATCHES_IN_MEMORY, task->file_bytes / BATCHES_PER_FILE);
    TRY(scanner_next(step->errand->scanner, step->batch, MIN(bytes + 1, MAX_BATCH_BYTES),
                     &step->more));
    courtesy_pause();
    return NULL;
}

struct error *errand_next_rows(struct row_source *source, struct batch *batch, bool *more) {
    struct errand *errand = CONTAINER_OF(source, struct errand, rows);
    struct step step = {errand, .batch = batch};
    TRY(check_not_cancelled(&errand->cancelled));
    struct error *err = env_work_within(errand->shard->env, LANE_BACKGROUND, scan, &step);
    *more = step.more;
    if (!errand->scan_failure) errand->scan_failure = error_copy(err);
    return error_wrap(err, "could not read tablet %s", id_format(errand->task.tablet).text);
}
