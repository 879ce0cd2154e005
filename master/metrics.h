/* metrics.h: a master's /metrics, /healthz and /readyz. Only the leading master tells of tables,
 * tablets and tablet servers, so a sum over masters counts them once. Threads: the master's loop.
 */
#pragma once

struct master;

void master_metrics_add(struct master *master);
