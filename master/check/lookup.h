/* lookup.h: fills a view from what a master knows, and finds what an operator has named. It asks
 * the view's source if that has one, and else the leading master. */
#pragma once

#include "master/check/asker.h"
#include "master/check/view.h"

/* Which tablets. Zero is all of them. */
struct tablet_filter {
    struct names tables;
    const struct view_server *server; /* Those with a replica there. */
    const char *id_prefix;
    size_t limit; /* 0: none. */
};

/* Each of these brings all tablet servers up to date, and keeps what came of calling them. */

MUST_USE struct error *lookup_servers(struct asker asker, struct view *view);
/* Replaces the view's tablets. */
MUST_USE struct error *lookup_tablets(struct asker asker, struct tablet_filter filter,
                                      struct view *view);
/* Reads anew the tablets that are in doubt, which they stay, and removes those that are gone. */
MUST_USE struct error *lookup_again(struct asker asker, struct view *view);
/* Makes the one tablet whose id starts with name the view's only one. */
MUST_USE struct error *lookup_tablet(struct asker asker, const char *name, struct view *view);
