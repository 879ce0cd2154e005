/* progress.h: one line on standard error that is drawn over and over, if that is a terminal. */
#pragma once

#include "base/macros.h"

struct progress {
    bool enabled, visible;
    uint64_t started_ms, drawn_ms;
};

struct progress progress_start(void);
/* Draws at most ten times a second. A total of 0 is unknown, and leaves the bar out. */
void progress_update(struct progress *progress, uint64_t rows, uint64_t bytes,
                     uint64_t total_bytes);
void progress_clear(struct progress *progress); /* Before anything else is printed. */
double progress_seconds(const struct progress *progress);
