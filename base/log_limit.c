#include "base/log_limit.h"

/* Warnings are rare, or are about to be made so, and a program has a hundred or so. */
static struct log_site *find_site(struct log_limit *limit, const void *site, uint64_t now_ms) {
    for (struct log_site *each = limit->sites; each < limit->sites + LOG_LIMIT_SITES; each++) {
        if (!each->site) *each = (struct log_site){site, .began_ms = now_ms};
        if (each->site == site) return each;
    }
    return NULL;
}

struct log_verdict log_limit_judge(struct log_limit *limit, const void *site, uint64_t now_ms) {
    LOCK_SCOPE(&limit->mutex);
    struct log_site *known = find_site(limit, site, now_ms);
    if (!known) return (struct log_verdict){.writes = true};
    uint64_t left_out = 0;
    if (now_ms >= known->began_ms + LOG_LIMIT_MS) {
        left_out = MAX(known->lines, LOG_LIMIT_LINES) - LOG_LIMIT_LINES;
        *known = (struct log_site){site, .began_ms = now_ms};
    }
    known->lines++;
    return (struct log_verdict){known->lines <= LOG_LIMIT_LINES, known->lines == LOG_LIMIT_LINES,
                                left_out};
}
