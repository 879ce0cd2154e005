/* hold.h: keeps a table's history back to where its export has got.
 *
 * A hold is a length of history, and reaches the tablets as an alter does. At rest it covers one
 * interval, which the table's own history mostly does anyway, so an export that keeps up sends
 * nothing through their logs. It doubles while the export falls behind, up to lake.max-hold. Past
 * that it is given up, and the tablets that have changed are exported afresh. */
#pragma once

#include "master/settings.h"

struct keeper;

uint64_t hold_at_rest_ms(struct lake_settings settings);
uint64_t hold_for_lag_ms(struct lake_settings settings, uint64_t lag_ms);
/* Brings the catalog's record up to date, beside any step. On the master's loop. */
void hold_review(struct keeper *keeper);
