/* metrics.h: how each export stands, at /metrics, in Prometheus's text format. Only the leading
 * master has any samples. docs/lake.md lists them. */
#pragma once

struct http_server;
struct master;

/* Before the server serves. Borrows master for good. */
void lake_metrics_add(struct http_server *server, struct master *master);
