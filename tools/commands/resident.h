/* resident.h: keeps a tablet server's resident memory near --memory.
 *
 * Its budgets count what it asks for. The kernel also counts the pages that the allocator keeps for
 * reuse, thread stacks, the program, and whatever is too small to be worth a budget. So this goes
 * by the kernel's figure: above --memory it has the allocator give its spare pages back, and
 * withholds what is still too much from the server, until there is room again. It also has an
 * idle server return its spare pages.
 *
 * Threads: one, which is not env's. */
#pragma once

#include "tserver/tserver.h"

/* Set the first two; the rest starts at zero. */
struct resident {
    struct tserver *tserver;
    size_t limit;

    size_t withheld;
    size_t last_bytes; /* At the last look. */
    unsigned wait_ms, unpurged_ms;
};

/* Takes a look, acts on it, and says in how many milliseconds to look again. */
unsigned resident_govern(struct resident *resident);
