/* lakes.h: on the leading master, one keeper for each lake table that the catalog has or asks for.
 * lake/README.md argues the whole. Threads: the master's loop. */
#pragma once

#include "base/env.h"
#include "master/lake/record.h"
#include "master/master.h"

struct keeper;

struct lakes {
    char *root;         /* NULL if this master was given none. */
    uint64_t linger_ms; /* As in the options. */
    struct map keepers; /* By lake_key. */
    struct timer timer;
    uint64_t upheavals; /* The catalog's count when keepers were last made; UINT64_MAX for never. */
};

struct lakes lakes_with(const struct master_options *options);
void lakes_wake(struct master *master); /* The catalog, or this master's role, may have changed. */
MUST_USE struct error *lakes_check_root(const struct lakes *lakes);
struct keeper *lakes_keeper(struct master *master, struct lake_key key); /* Made if need be. */

/* Shows each exported table's present name, and the state of its last commit. Returns false if some
 * are missing, since their states have yet to be read. */
typedef void lake_visit_fn(void *arg, const char *table_name, struct lake_state *state);
bool lakes_each(struct master *master, lake_visit_fn *visit, void *arg);
