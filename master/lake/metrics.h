/* metrics.h: how each export stands, for master/metrics.h. */
#pragma once

#include "base/metrics.h"

struct lakes;

void lake_metrics_put(struct metrics *out, const struct lakes *lakes);
