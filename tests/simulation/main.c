/* main.c: puku-sim. Each seed runs in a process of its own, because crashed servers are never freed
 * and so that one seed's failure, even a sanitizer's, does not end the search. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "tests/simulation/run.h"

enum {
    EXIT_USAGE = 2,
    REPLAY_EVERY = 8,
    CPU_LIMIT_S = 120, /* For one seed, which needs about one: this only ends a hang. */
};

static const char usage[] =
    "Usage: puku-sim [-v | -vv] [--coverage] SEED | FIRST-LAST ...\n"
    "Runs a whole cluster under faults, once for each seed, and checks what its clients saw.\n"
    "\n"
    "  -v           show the faults and the servers' logs\n"
    "  -vv          show each write and scan as well\n"
    "  --coverage   count the events that the runs cause, and fail if one never happens\n"
    "\n"
    "Examples:\n"
    "  puku-sim --coverage 1-1000\n"
    "  puku-sim -v 42\n";

struct seeds {
    uint64_t first, last;
};

struct plan {
    VEC(struct seeds) ranges;
    enum log_level level;
    bool wants_coverage;
};

static bool parse_seeds(const char *text, struct seeds *out) {
    char *rest = NULL;
    if (!strchr("0123456789", *text) || !*text) return false;
    out->first = out->last = strtoull(text, &rest, 10);
    if (*rest == '-' && rest[1] >= '0' && rest[1] <= '9') out->last = strtoull(rest + 1, &rest, 10);
    return !*rest && out->first <= out->last && out->last < UINT64_MAX;
}

static bool parse_plan(int argc, char **argv, struct plan *plan) {
    for (int i = 1; i < argc; i++) {
        struct seeds seeds;
        if (strcmp(argv[i], "-v") == 0)
            plan->level = LOG_INFO;
        else if (strcmp(argv[i], "-vv") == 0)
            plan->level = LOG_DEBUG;
        else if (strcmp(argv[i], "--coverage") == 0)
            plan->wants_coverage = true;
        else if (parse_seeds(argv[i], &seeds))
            VEC_PUSH(&plan->ranges, seeds);
        else
            return false;
    }
    return plan->ranges.count > 0;
}

/* A replay in the same process meets other addresses and any state that the first run left. */
static int run_and_replay(uint64_t seed, enum log_level level, struct coverage *coverage) {
    setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_LIMIT_S, CPU_LIMIT_S});
    log_set_level(level);
    uint64_t trace = run_seed(seed, coverage);
    if (level != LOG_NONE) printf("seed %" PRIu64 " has trace %016" PRIx64 "\n", seed, trace);
    log_set_level(LOG_NONE);
    if (seed % REPLAY_EVERY || run_seed(seed, &(struct coverage){0}) == trace) return EXIT_SUCCESS;
    fprintf(stderr, "seed %" PRIu64 " took another course when it was replayed\n", seed);
    return EXIT_FAILURE;
}

static bool passes(uint64_t seed, enum log_level level, struct coverage *coverage) {
    fflush(stdout);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) exit(run_and_replay(seed, level, coverage));
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    if (status != 0) printf("FAILED: see it again with puku-sim -v %" PRIu64 "\n", seed);
    return status == 0;
}

static bool report_coverage(const struct coverage *coverage) {
    bool complete = true;
#define REPORT(event)                                                                              \
    printf("%10" PRIu64 " %s%s\n", coverage->event, #event, coverage->event ? "" : "  NEVER");     \
    complete &= coverage->event > 0;
    COVERAGE_EVENTS(REPORT)
#undef REPORT
    return complete;
}

int main(int argc, char **argv) {
    static struct plan plan = {.level = LOG_NONE};
    bool wants_help = argc == 2 && strcmp(argv[1], "--help") == 0;
    if (wants_help || !parse_plan(argc, argv, &plan)) {
        fputs(usage, wants_help ? stdout : stderr);
        return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    struct coverage *coverage =
        mmap(NULL, sizeof *coverage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(coverage != MAP_FAILED);

    uint64_t runs = 0, failures = 0;
    VEC_EACH (seeds, &plan.ranges)
        for (uint64_t seed = seeds->first; seed <= seeds->last; seed++, runs++)
            failures += !passes(seed, plan.level, coverage);
    bool covered = !plan.wants_coverage || report_coverage(coverage);
    printf("%" PRIu64 " of %" PRIu64 " seeds passed\n", runs - failures, runs);
    return failures == 0 && covered ? EXIT_SUCCESS : EXIT_FAILURE;
}
