/* watch.h: how a command waits for work that the masters do. It tells of the progress on standard
 * error, and notices when there is none. */
#pragma once

#include "master/check/findings.h"
#include "master/check/lookup.h"
#include "tools/commands/ask.h"

struct watch {
    const struct remote *remote;
    uint64_t started_ms, moved_ms, told_ms;
    uint64_t state; /* A hash of the tablets as last seen. */
    char told[128];
};

struct watch watch_start(const struct remote *remote);
/* Prints status with the progress of the copies in view, if that is news and the last was a while
 * ago. Gives how long the view's tablets have stood still. */
uint64_t watch_note(struct watch *watch, const struct view *view, const char *status);
void watch_pause(const struct watch *watch); /* Until the next look. */

/* Both print on standard error: findings, or what is wrong with the view's tablets. */
void watch_print(const struct findings *findings);
void watch_explain(const struct view *view);
