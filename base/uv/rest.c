#include "base/uv/rest.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/courtesy.h"

enum {
    STRETCH_NS = 1000 * 1000, /* The least work between two looks at the scheduler's accounts. */
    REST_PER_WAIT = 4,
    MAX_REST_PER_RUN = 8,
    MAX_REST_NS = 250 * 1000 * 1000, /* So that a job that is cancelled soon notices. */
};

/* This thread's totals at its last look. */
static _Thread_local struct accounts { uint64_t ran_ns, waited_ns; } last;

static uint64_t total_ran_ns(void) {
    struct timespec time;
    CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) == 0);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* The second number in the file. Where it cannot be read, the thread seems to have waited no more.
 */
static uint64_t total_waited_ns(void) {
    char text[80] = {0}, *second;
    int fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return last.waited_ns;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    if (size <= 0 || !(second = strchr(text, ' '))) return last.waited_ns;
    return MAX((uint64_t)strtoull(second, NULL, 10), last.waited_ns);
}

uint64_t rest_earned_ns(uint64_t ran_ns, uint64_t waited_ns) {
    return MIN(MIN(REST_PER_WAIT * waited_ns, MAX_REST_PER_RUN * ran_ns), (uint64_t)MAX_REST_NS);
}

static void rest(void) {
    struct accounts now = {.ran_ns = total_ran_ns()};
    if (now.ran_ns - last.ran_ns < STRETCH_NS) return;
    now.waited_ns = total_waited_ns();
    uint64_t rest_ns = rest_earned_ns(now.ran_ns - last.ran_ns, now.waited_ns - last.waited_ns);
    last = now;
    if (rest_ns) nanosleep(&(struct timespec){.tv_nsec = (long)rest_ns}, NULL);
}

struct error *rest_run(job_fn *job, void *arg) {
    last = (struct accounts){total_ran_ns(), total_waited_ns()};
    courtesy_set(rest);
    struct error *err = job(arg);
    courtesy_set(NULL);
    return err;
}
