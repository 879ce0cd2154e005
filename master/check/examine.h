/* examine.h: fills a view with what the servers say themselves, since a master's word may be stale.
 *
 * Leaders change and replicas start all the time in a sound cluster. So what looks wrong, but may
 * pass in a moment, is looked at again until it has passed or patience_ms has. */
#pragma once

#include "master/check/lookup.h"

enum { EXAMINE_PATIENCE_MS = 3000 };

struct examiner {
    struct asker asker;
    struct view *view;
    uint64_t patience_ms; /* Also how long a server has to answer. */
};

/* Asks the masters of that list, and all others that they name, and chooses the view's source. It
 * fails only for want of a grant, or if none answers and a certificate or token is the cause. */
MUST_USE struct error *examine_masters(const struct examiner *examiner,
                                       const struct address *masters, size_t count);
/* Looks the tablets up, calls every tablet server, and has each leader confirm a read. */
MUST_USE struct error *examine_tablets(const struct examiner *examiner,
                                       struct tablet_filter filter);
/* The same for the view's tablets that are in doubt. None is afterwards. */
MUST_USE struct error *examine_again(const struct examiner *examiner);
