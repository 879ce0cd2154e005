/* asker.h: how a check reaches the servers. A command asks through its client, and a master through
 * its own channels. Threads: any but a loop, since every call blocks. */
#pragma once

#include "client/core/question.h"

struct asker {
    struct env *env; /* For the time. */
    /* Gives each question its reply, in arena, or its error. */
    void (*ask)(const void *arg, struct question *questions, size_t count, struct arena *arena);
    const void *arg;
    bool is_kudu; /* The masters are Apache Kudu's, and know none of these calls. */
    bool has_tls;
};

/* reply is NULL, or the address of a pointer to the method's reply, which is put in arena. */
MUST_USE struct error *asker_ask_one(struct asker asker, struct question question,
                                     struct arena *arena, void *reply);
