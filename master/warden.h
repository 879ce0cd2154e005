/* warden.h: makes the policy of server/access.h from the catalog, for this master and, if it leads,
 * for the tablet servers. It does nothing on a master without TLS.
 * Zero is a new one. Threads: the master's loop. */
#pragma once

#include "master/roster.h"
#include "server/access.h"

struct master;

struct warden {
    struct policy *policy;
    uint64_t changed_index; /* The catalog's, when the policy last became another. */
    struct timer renewal;
};

/* Call it whenever the catalog may have changed, and before judging a call. Once a leader is known,
 * it goes on renewing this master's lease by itself. */
void warden_review(struct master *master);
/* Notes which policy a tablet server has, and fills in the reply to its heartbeat. */
void warden_brief(struct master *master, struct tserver_entry *server,
                  const Puku__HeartbeatRequest *request, Puku__HeartbeatReply *reply);
