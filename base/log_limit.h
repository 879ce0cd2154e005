/* log_limit.h: keeps one place in the code from drowning the rest of the log. Each may write a few
 * lines in a minute, and its next line says how many it was denied. Threads: any. */
#pragma once

#include "base/mutex.h"

enum { LOG_LIMIT_LINES = 20, LOG_LIMIT_MS = 60000, LOG_LIMIT_SITES = 512 };

/* Zero is ready. Sites beyond its room are not limited. */
struct log_limit {
    struct mutex mutex;
    struct log_site {
        const void *site;
        uint64_t began_ms, lines; /* Of its present minute, written or not. */
    } sites[LOG_LIMIT_SITES];
};

struct log_verdict {
    bool writes;
    bool is_last;      /* Those that follow in this minute will be left out. */
    uint64_t left_out; /* Since its last line. */
};

struct log_verdict log_limit_judge(struct log_limit *limit, const void *site, uint64_t now_ms);
