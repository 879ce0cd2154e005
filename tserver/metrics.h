/* metrics.h: a tablet server's /metrics, /healthz and /readyz. No label names a tablet, a user or a
 * client, so the series grow only with the tables. */
#pragma once

#include "tserver/shard.h"

void tserver_metrics_add(struct tserver *tserver);
