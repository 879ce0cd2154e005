/* catalog_rest.h: the reading half of Iceberg's REST catalog, so that a reader needs only a URL.
 * Every table with an Iceberg commit is in one namespace, under the name that it has now. Only the
 * leading master answers. docs/iceberg.md lists the calls. */
#pragma once

struct http_server;
struct master;

/* Before the server serves. Borrows master for good. */
void catalog_rest_add(struct http_server *server, struct master *master);
