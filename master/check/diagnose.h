/* diagnose.h: what is wrong with a cluster and what to do about it, as a pure function of a view.
 * Threads: any. */
#pragma once

#include "master/check/findings.h"

/* Adds all that there is to say, and finishes the findings. */
void diagnose(const struct view *view, struct findings *findings);
/* The same for the view's tablets alone. */
void diagnose_tablets(const struct view *view, struct findings *findings);

/* Tells of the tablets that stopping a server would cost their majority, and counts them. */
size_t diagnose_stop(const struct view *view, const struct view_server *server,
                     struct findings *findings);

/* "puku cluster <words>", for the cluster that the view is of. */
PRINTF(3, 4)
const char *cluster_command(const struct view *view, struct arena *arena, const char *format, ...);
const char *tserver_command_for(const struct view *view, struct arena *arena); /* For a new one. */
