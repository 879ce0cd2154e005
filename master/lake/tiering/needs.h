/* needs.h: whether a pin may go. rpc/proto/cold.proto has the rule. Threads: the master's loop. */
#pragma once

#include "lake/state.h"
#include "master/roster.h"

/* By the latest reports. tablet is the catalog's record of the pin's, or NULL if it has none. */
bool pin_is_needed(const struct roster *roster, const struct tablet_record *tablet,
                   const struct pin *pin, uint64_t now_ms);
/* Whether each of its members has made a report that is clearly later than that. */
bool members_reported_since(const struct roster *roster, const struct tablet_record *tablet,
                            uint64_t since_ms);
