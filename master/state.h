/* state.h: a master's parts. Threads: after start-up, all of it belongs to one loop, env. */
#pragma once

#include "master/balance/balancer.h"
#include "master/calendar/ranger.h"
#include "master/catalog_group.h"
#include "master/lake/lakes.h"
#include "master/levelling.h"
#include "master/lookups.h"
#include "master/members/health.h"
#include "master/orders.h"
#include "master/reconciler.h"
#include "master/roster.h"
#include "master/seats.h"
#include "master/summons.h"
#include "master/transactions/coordinator.h"
#include "master/warden.h"

struct master {
    struct env *env;
    struct server *server;
    size_t max_columns;
    int32_t default_replicas;
    bool withholds_txn_manager;
    uint64_t formed_ms; /* Since when it has taken heartbeats. */

    struct search search;
    struct census census;
    struct seats seats;
    struct summons summons;
    struct warden warden;
    struct levelling levelling;
    struct catalog_group group;
    uint64_t scrub_interval_ms;
    struct roster roster;
    struct health health;
    struct reconciler reconciler;
    struct balancer balancer;
    struct ranger ranger;
    struct lakes lakes;
    struct coordinator coordinator;
    struct orders orders;
    struct lookups lookups;
    struct list changes; /* The requests that change a table. The first is running. */
    struct list waiters; /* The calls that ask whether a create or an alter is done. */
};

struct rpc_channel *master_channel(struct master *master, const struct address *address);
/* Where a tablet server that the roster or the catalog knows was last seen. */
const struct address *master_address_of(const struct master *master, struct id tserver);
/* Whether it started so recently that live tablet servers may not have been heard yet. */
bool master_is_settling(const struct master *master);
