/* findings.h: what is wrong with a cluster, as a list of bounded length: tablets with one cause
 * make one finding, and of each kind only the first few are told one by one.
 * Zero is an empty list. Threads: one at a time. */
#pragma once

#include "master/check/view.h"

enum level {
    LEVEL_CRITICAL, /* Rows cannot be read or written, or are wrong. */
    LEVEL_WARNING,  /* All is served, but with less to spare than there should be. */
    LEVEL_NOTE,     /* No fault. */
};

enum { FINDINGS_PER_KIND = 20, FINDING_NAMES = 3 };

struct finding {
    enum level level;
    const char *kind; /* A constant, for programs: "no-leader". */
    const char *subject, *problem;
    const char *remedy, *command; /* Either may be NULL. */

    /* If it is about tablets: how many, and the first few of them and of their tables. */
    size_t tablets;
    struct id ids[FINDING_NAMES];
    const char *tables[FINDING_NAMES + 1];
    uint64_t copied_bytes, copy_bytes; /* Summed, and told after the problem. */
    size_t untold;                     /* If it stands for all that were too many. */
};

struct findings {
    struct arena arena;
    VEC(struct finding *) all;
    struct map groups, tallies;
};

/* Both copy the texts. The second makes the subject itself, and adds to an earlier finding if that
 * has the same kind and cause, which is the problem and remedy unless it is given. */
void findings_add(struct findings *findings, struct finding finding);
void findings_add_tablet(struct findings *findings, const struct view_tablet *tablet,
                         const char *cause, struct finding finding);
/* Completes their texts, and puts the worst first. Nothing may be added afterwards. */
void findings_finish(struct findings *findings);
size_t findings_fault_count(const struct findings *findings);
void findings_print(const struct findings *findings, struct buffer *out); /* For people. */
void findings_release(struct findings *findings);

const char *level_name(enum level level);

struct amount_text {
    char text[32];
};

struct amount_text span_text(uint64_t ms);    /* "4m 48s" */
struct amount_text size_text(uint64_t bytes); /* "1.5 GiB" */
