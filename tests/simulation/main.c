/* main.c: puku-sim's command line. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/simulation/search.h"

enum { EXIT_USAGE = 2, MAX_JOBS = 1024 };

/* jemalloc's options. A seed's process is short-lived, and page faults would be a sixth of it. */
__attribute__((visibility("default"))) const char *malloc_conf =
    "thp:always,dirty_decay_ms:-1,muzzy_decay_ms:-1,narenas:1,tcache_max:262144";

static const char usage[] =
    "Usage: puku-sim [-v | -vv] [-j[N]] [--coverage] SEED | FIRST-LAST ...\n"
    "Runs a whole cluster under faults, once for each seed, and checks what its clients saw.\n"
    "\n"
    "  -v           show the faults and the servers' logs\n"
    "  -vv          show each write and scan as well\n"
    "  -j, -jN      run a seed on every core, or N at once\n"
    "  --coverage   count the events that the runs cause, and fail if one never happens\n"
    "\n"
    "Examples:\n"
    "  puku-sim -j --coverage 1-1000\n"
    "  puku-sim -v 42\n";

static bool parse_seeds(const char *text, struct seeds *out) {
    char *rest = NULL;
    if (!strchr("0123456789", *text) || !*text) return false;
    out->first = out->last = strtoull(text, &rest, 10);
    if (*rest == '-' && rest[1] >= '0' && rest[1] <= '9') out->last = strtoull(rest + 1, &rest, 10);
    return !*rest && out->first <= out->last && out->last < UINT64_MAX;
}

static bool parse_jobs(const char *text, size_t *out) {
    char *rest = "";
    long jobs = *text ? strtol(text, &rest, 10) : sysconf(_SC_NPROCESSORS_ONLN);
    *out = (size_t)jobs;
    return !*rest && jobs >= 1 && jobs <= MAX_JOBS;
}

static bool parse_argument(const char *text, struct search_plan *plan) {
    struct seeds seeds;
    if (strcmp(text, "-v") == 0)
        plan->level = LOG_INFO;
    else if (strcmp(text, "-vv") == 0)
        plan->level = LOG_DEBUG;
    else if (strcmp(text, "--coverage") == 0)
        plan->wants_coverage = true;
    else if (parse_seeds(text, &seeds))
        VEC_PUSH(&plan->ranges, seeds);
    else
        return strncmp(text, "-j", 2) == 0 && parse_jobs(text + 2, &plan->jobs);
    return true;
}

int main(int argc, char **argv) {
    static struct search_plan plan = {.jobs = 1, .level = LOG_NONE};
    if (argc == 2 && strcmp(argv[1], "--help") == 0) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    bool understood = true;
    for (int i = 1; i < argc; i++) understood &= parse_argument(argv[i], &plan);
    if (!understood || plan.ranges.count == 0) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    return search_seeds(&plan) ? EXIT_SUCCESS : EXIT_FAILURE;
}
