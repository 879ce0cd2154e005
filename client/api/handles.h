/* handles.h: the objects of puku.h that several files know, and the way from a program's thread to
 * the client's loop. Handles are counted, which is what lets callers close them in any order. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"
#include "client/api/error.h"
#include "client/core/table.h"

struct puku_client {
    atomic_size_t refs;
    struct env *env;
    struct client *core;
    pid_t process; /* The only one in which its loop runs. */
};

struct puku_column {
    struct column column;
    struct draft *draft; /* Of the spec or alter that it belongs to, if it does. */
    puku_value default_value;
};

struct puku_table {
    atomic_size_t refs;
    puku_client *client;
    struct client_table *core;
    const struct schema *schema;
    puku_column *columns;
    uint32_t order_column; /* As in struct ordering. */
};

/* A client that has not spoken to the masters yet, for what can be asked while none leads. */
MUST_USE struct error *client_open(const char *masters, const puku_options *options,
                                   puku_client **out);
puku_client *client_ref(puku_client *client);
puku_table *table_ref(puku_table *table);

/* Starts an operation of the core that ends in done(waiter, err). Runs on the loop. */
typedef void start_fn(void *arg, done_fn *done, void *waiter);

/* Has the loop run start, and blocks until done. Never call it on the loop. */
MUST_USE struct error *run_on_loop(const puku_client *client, start_fn *start, void *arg);
/* The same for an operation that cannot fail. */
void finish_on_loop(const puku_client *client, start_fn *start, void *arg);

/* A column's index in table, or ERR_NOT_FOUND. */
MUST_USE struct error *table_find_column(const puku_table *table, const char *name, size_t *index);

typedef VEC(size_t) column_list;

/* Replaces the list with the indexes of those columns, which must be distinct. */
MUST_USE struct error *table_select_columns(const puku_table *table, const char *const *names,
                                            size_t count, column_list *out);
