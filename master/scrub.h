/* scrub.h: reads a master's catalog file and log against their checksums, so that what has rotted
 * is written again from memory before a restart needs it. A start reads both, so no place is saved.
 *
 * Owner: it lasts as long as the process. Threads: the master's loop. */
#pragma once

#include "master/catalog_group.h"

/* A zero interval is an hour. */
void catalog_scrub_start(struct catalog_group *group, uint64_t interval_ms);
