/* news.h: whether a tablet has changed, without a read.
 * Threads: any. Does not block. */
#pragma once

#include "storage/tablet.h"

/* Whether a version of a row was born or died at `since` or later, even beyond its history. */
bool tablet_has_news(struct tablet *tablet, uint64_t since);
uint64_t tablet_last_change(struct tablet *tablet); /* The latest such time; 0 if there is none. */
