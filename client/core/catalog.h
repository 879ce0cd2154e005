/* catalog.h: creating, dropping and listing tables. The protocol gives these calls no request id,
 * so a retry after a lost reply may meet its own work, as ERR_EXISTS or ERR_NOT_FOUND; the text
 * then says so. Threads: the client's loop. */
#pragma once

#include "client/core/table.h"

/* bounds holds range bounds and split rows, laid out by the definition's schema. Ends once every
 * tablet is ready. */
void client_create_table(struct client *client, const struct client_table_definition *definition,
                         struct row_ops bounds, done_fn *done, void *arg);
void client_drop_table(struct client *client, const char *name, done_fn *done, void *arg);
/* Sorted, in arena. */
void client_list_tables(struct client *client, struct arena *arena, struct names *out,
                        done_fn *done, void *arg);
