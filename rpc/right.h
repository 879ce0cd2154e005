/* right.h: what a call or an HTTP route asks of its caller. server/access.h decides who has it. */
#pragma once

#include <stdbool.h>

enum right {
    RIGHT_FELLOW, /* A server of this cluster. It is zero, so what states no right is closed. */
    RIGHT_OPEN,   /* Nothing at all. */
    RIGHT_USER,   /* Any user. The answer shows only the tables that the user may see. */

    /* The levels of a grant, which are stored and sent. Each includes those before it. As a call's
     * right they are needed on the table that it concerns, which only its handler can tell. */
    RIGHT_MONITOR = 3, /* Its schema, settings, size and whereabouts, but no row. */
    RIGHT_READ = 4,
    RIGHT_WRITE = 5,
    RIGHT_ADMIN = 6,

    /* Those two levels on the pattern "*", for what concerns the whole cluster. */
    RIGHT_MONITOR_ALL,
    RIGHT_ADMIN_ALL,
};

static inline bool right_is_level(enum right right) {
    return right >= RIGHT_MONITOR && right <= RIGHT_ADMIN;
}
