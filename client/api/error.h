/* error.h: the project's errors as libpuku's callers see them. Threads: any. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "client/include/puku.h"

struct puku_error {
    struct link link; /* In a session's queue of errors. */
    puku_code code;
    bool outcome_unknown;
    uint64_t tag;
    char message[];
};

/* Both let NULL through. The first consumes err. */
MUST_USE puku_error *error_publish(struct error *err);
MUST_USE puku_error *error_publish_copy(const struct error *err);
/* Keeps err in *first unless that holds one already. Consumes err, and returns whether it was NULL.
 */
bool keep_first_error(struct error **first, struct error *err);
