#include "tests/simulation/search.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/map.h"
#include "tests/simulation/run.h"

enum {
    REPLAY_EVERY = 16,
    CPU_LIMIT_S = 30, /* For one seed: this only ends a hang. */
    MAX_COMPLAINT = 16 * 1024,
    MAX_CAUSE = 140,
    SEEDS_SHOWN = 10,
};

/* Where one child at a time runs, in memory that it shares with the search. */
struct slot {
    pid_t child; /* 0 while it is free. */
    uint64_t seed;
    int complaints; /* The file that stands in for the child's stderr. */
    struct coverage coverage;
};

struct cause {
    VEC(uint64_t) seeds;
};

struct search {
    const struct search_plan *plan;
    struct slot *slots;
    size_t running;
    uint64_t runs, failures;
    struct coverage events, seeds_with; /* How often each happened, and in how many seeds. */
    struct map causes;
};

/* A replay in the same process meets other addresses and any state that the first run left. */
static int run_and_replay(uint64_t seed, enum log_level level, struct coverage *coverage) {
    setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_LIMIT_S, CPU_LIMIT_S + 1});
    log_set_level(level);
    uint64_t trace = run_seed(seed, coverage);
    if (level != LOG_NONE) printf("seed %" PRIu64 " has trace %016" PRIx64 "\n", seed, trace);
    log_set_level(LOG_NONE);
    if (seed % REPLAY_EVERY || run_seed(seed, &(struct coverage){0}) == trace) return EXIT_SUCCESS;
    fprintf(stderr, "seed %" PRIu64 " took another course when it was replayed\n", seed);
    return EXIT_FAILURE;
}

static void start(struct search *search, struct slot *slot, uint64_t seed) {
    *slot = (struct slot){.seed = seed, .complaints = memfd_create("stderr", 0)};
    CHECK(slot->complaints >= 0);
    fflush(stdout);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        if (search->plan->level == LOG_NONE) dup2(slot->complaints, STDERR_FILENO);
        exit(run_and_replay(seed, search->plan->level, &slot->coverage));
    }
    slot->child = child;
    search->running++;
}

/* The line that says what went wrong, with a # for each word that has a digit and so would tell one
 * seed from another. A place in the code stays as it is. */
static void put_cause(struct buffer *out, const char *complaint) {
    const char *at = strstr(complaint, "SUMMARY: ") ?: complaint;
    if (strncmp(at, "seed ", 5) == 0) at = strstr(at, ": ") ? strstr(at, ": ") + 2 : at;
    while (*at && *at != '\n' && out->size < MAX_CAUSE) {
        struct slice word = slice_of(at, MAX(strcspn(at, " \n"), 1));
        bool varies = false;
        for (size_t i = 0; i < word.size; i++) varies |= isdigit(word.data[i]) != 0;
        put_bytes(out, varies && !memmem(at, word.size, ".c:", 3) ? slice_of_text("#") : word);
        at += word.size;
    }
}

static void note_failure(struct search *search, const struct slot *slot, int status) {
    char complaint[MAX_COMPLAINT] = "";
    if (pread(slot->complaints, complaint, sizeof complaint - 1, 0) <= 0)
        snprintf(complaint, sizeof complaint, "%s\n",
                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "see above");
    printf("%sFAILED: see it again with puku-sim -v %" PRIu64 "\n", complaint, slot->seed);
    struct buffer text CLEANUP(buffer_release) = {0};
    put_cause(&text, complaint);
    struct cause *cause = map_get(&search->causes, buffer_slice(&text));
    if (!cause) map_put(&search->causes, buffer_slice(&text), cause = xcalloc(1, sizeof *cause));
    VEC_PUSH(&cause->seeds, slot->seed);
    search->failures++;
}

static void await_one(struct search *search) {
    int status = 0;
    pid_t child = wait(&status);
    CHECK(child > 0);
    struct slot *slot = search->slots;
    while (slot->child != child) slot++;
    if (status != 0) note_failure(search, slot, status);
#define ADD(event)                                                                                 \
    search->events.event += slot->coverage.event;                                                  \
    search->seeds_with.event += slot->coverage.event > 0;
    COVERAGE_EVENTS(ADD)
#undef ADD
    close(slot->complaints);
    slot->child = 0;
    search->running--;
    search->runs++;
}

static struct slot *await_slot(struct search *search) {
    if (search->running == search->plan->jobs) await_one(search);
    struct slot *slot = search->slots;
    while (slot->child) slot++;
    return slot;
}

static bool report_event(const char *name, uint64_t times, uint64_t seeds) {
    printf("%12" PRIu64 " %7" PRIu64 "  %s%s\n", times, seeds, name, times ? "" : "  NEVER");
    return times > 0;
}

static bool report_coverage(const struct search *search) {
    bool complete = true;
    printf("%12s %7s\n", "times", "seeds");
#define REPORT(event)                                                                              \
    complete &= report_event(#event, search->events.event, search->seeds_with.event);
    COVERAGE_EVENTS(REPORT)
#undef REPORT
    return complete;
}

static void report_causes(struct search *search) {
    MAP_EACH (entry, &search->causes) {
        struct cause *cause = entry->value;
        printf("%6zu x %.*s\n         seeds", cause->seeds.count, SLICE_ARGS(entry->key));
        for (size_t i = 0; i < MIN(cause->seeds.count, SEEDS_SHOWN); i++)
            printf(" %" PRIu64, cause->seeds.items[i]);
        puts(cause->seeds.count > SEEDS_SHOWN ? " ..." : "");
        VEC_RELEASE(&cause->seeds);
        free(cause);
    }
    map_release(&search->causes);
}

static double children_cpu_s(void) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

bool search_seeds(const struct search_plan *plan) {
    struct search search = {.plan = plan};
    size_t size = plan->jobs * sizeof *search.slots;
    search.slots = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(search.slots != MAP_FAILED);
    VEC_EACH (seeds, &plan->ranges)
        for (uint64_t seed = seeds->first; seed <= seeds->last; seed++)
            start(&search, await_slot(&search), seed);
    while (search.running) await_one(&search);
    munmap(search.slots, size);

    bool covered = !plan->wants_coverage || report_coverage(&search);
    report_causes(&search);
    printf("%" PRIu64 " of %" PRIu64 " seeds passed, in %.1f s of CPU\n",
           search.runs - search.failures, search.runs, children_cpu_s());
    return search.failures == 0 && covered;
}
