/* catalog.h: creating, dropping, recalling and listing tables. These calls have no request id,
 * so a retry after a lost reply may meet its own work, as ERR_EXISTS or ERR_NOT_FOUND; the text
 * then says so. Threads: the client's loop. */
#pragma once

#include "client/core/table.h"

/* bounds holds range bounds and split rows, laid out by the definition's schema. Ends once every
 * tablet is ready. */
void client_create_table(struct client *client, const struct client_table_definition *definition,
                         struct row_ops bounds, done_fn *done, void *arg);
void client_drop_table(struct client *client, const char *name, done_fn *done, void *arg);
/* Keeps the table, hidden, for that long. With 0 it is client_drop_table. */
void client_soft_drop_table(struct client *client, const char *name, uint32_t keep_s, done_fn *done,
                            void *arg);
/* new_name may be NULL. */
void client_recall_table(struct client *client, const char *id, const char *new_name, done_fn *done,
                         void *arg);

struct listed_table {
    const char *name, *id;
};

struct table_list {
    struct listed_table *items;
    size_t count;
};

/* The live tables or the soft-dropped ones, sorted by name, in arena. */
void client_list_tables(struct client *client, bool dropped, struct arena *arena,
                        struct table_list *out, done_fn *done, void *arg);
