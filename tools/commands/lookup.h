/* lookup.h: fills a view from what a master knows, and finds what an operator has named. It asks
 * the view's source if that has one, and else the leading master. */
#pragma once

#include "tools/cluster/view.h"
#include "tools/commands/ask.h"

/* Which tablets. Zero is all of them. */
struct tablet_filter {
    struct words tables;
    const struct view_server *server; /* Those with a replica there. */
    const char *id_prefix;
    size_t limit; /* 0: none. */
};

/* Each of these brings all tablet servers up to date, and keeps what came of calling them. */

MUST_USE struct error *lookup_servers(const struct remote *remote, struct view *view);
/* Replaces the view's tablets. */
MUST_USE struct error *lookup_tablets(const struct remote *remote, struct tablet_filter filter,
                                      struct view *view);
/* Reads anew the tablets that are in doubt, which they stay, and removes those that are gone. */
MUST_USE struct error *lookup_again(const struct remote *remote, struct view *view);
/* Makes the one tablet whose id starts with name the view's only one. */
MUST_USE struct error *lookup_tablet(const struct remote *remote, const char *name,
                                     struct view *view);

/* A usage error unless name could be the start of a tablet's id. */
MUST_USE struct error *check_tablet_name(struct args *args, const char *name);
