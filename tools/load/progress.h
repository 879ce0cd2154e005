/* progress.h: one line on standard error that is drawn over and over, if that is a terminal. */
#pragma once

#include "tools/load/source.h"

/* Zero draws nothing. */
struct progress {
    const char *label;
    bool enabled, visible;
    uint64_t rows, started_ms, drawn_ms;
};

struct progress progress_start(const char *label);
/* Counts a row of source. Draws at most ten times a second, with a bar if the size is known. */
void progress_step(struct progress *progress, const struct source *source);
void progress_clear(struct progress *progress); /* Before anything else is printed. */
double progress_seconds(const struct progress *progress);
