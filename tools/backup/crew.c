#include "tools/backup/crew.h"

#include <semaphore.h>
#include <time.h>

#include "base/mutex.h"

struct shift {
    const struct crew *crew;
    crew_job_fn *job;
    void *arg;
    size_t count;
    atomic_size_t next;
    sem_t finished; /* Posted once by each thread. */

    struct mutex mutex;
    struct error *first_error;
};

static void *work(void *arg) {
    struct shift *shift = arg;
    for (size_t index; !*shift->crew->stopping && (index = shift->next++) < shift->count;) {
        struct error *err = shift->job(shift->arg, index);
        if (!err) continue;
        LOCK_SCOPE(&shift->mutex);
        if (shift->first_error)
            error_free(err);
        else
            shift->first_error = err;
        *shift->crew->stopping = true;
    }
    CHECK(sem_post(&shift->finished) == 0);
    return NULL;
}

static void await_one(struct shift *shift) {
    for (;;) {
        struct timespec due;
        CHECK(clock_gettime(CLOCK_REALTIME, &due) == 0);
        due.tv_sec++;
        if (sem_timedwait(&shift->finished, &due) == 0) return;
        if (shift->crew->tick) shift->crew->tick(shift->crew->tick_arg);
    }
}

struct error *crew_run(const struct crew *crew, size_t count, crew_job_fn *job, void *arg) {
    struct shift shift = {.crew = crew, .job = job, .arg = arg, .count = count};
    size_t wanted = MIN(crew->threads, count), started = 0;
    pthread_t *threads AUTO_FREE = xcalloc(wanted + 1, sizeof *threads);
    int refusal = 0;
    CHECK(sem_init(&shift.finished, 0, 0) == 0);
    while (started < wanted && !(refusal = pthread_create(&threads[started], NULL, work, &shift)))
        started++;
    for (size_t i = 0; i < started; i++) await_one(&shift);
    for (size_t i = 0; i < started; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    sem_destroy(&shift.finished);
    if (wanted && !started) return error_from_errno(refusal, "could not start a thread");
    if (crew->tick) crew->tick(crew->tick_arg);
    return shift.first_error ?: check_not_cancelled(crew->stopping);
}
