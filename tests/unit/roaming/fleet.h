/* fleet.h: real masters, tablet servers and a client in the simulator, for tests in which servers
 * come, go and move. Master i starts at "m<i>:7051", and tablet server i at "t<i>:7051". */
#pragma once

#include "base/sim/sim.h"
#include "client/core/session.h"
#include "master/state.h"
#include "tests/unit/test.h"
#include "tserver/tserver.h"

enum { MAX_MASTERS = 7, MAX_TSERVERS = 5, PORT = 7051 };

struct node {
    struct sim_machine *machine;
    struct address address;
    const char *dir, *list;    /* For its next start. An empty list is none. */
    const char *first_dir;     /* One more, to be given before dir, or NULL. */
    struct level_range levels; /* What its next start claims. */
    struct master *master;
    const struct server *server;
    char refusal[512]; /* Why it exited, if it did. */
};

struct fleet {
    struct sim *sim;
    struct node masters[MAX_MASTERS], tservers[MAX_TSERVERS];
    struct arena arena;
    struct env *env;
    struct client *client;
    struct schema *schema;
    const char *lake; /* For the masters' next starts, or NULL. */

    struct client_table *table;
    struct session *session;
    int64_t rows;       /* Added so far. */
    uint64_t timestamp; /* Of the last that was written. */
    struct timer load;

    bool done;
    struct error *err;
};

/* Starts that many of each, all of which list those masters, as the client does. */
struct fleet *fleet_new(uint64_t seed, size_t masters, size_t tservers);
void fleet_free(struct fleet *fleet); /* Fails if a server that still runs was refused. */

/* list may be NULL, for the one that it had. */
void fleet_boot(struct fleet *fleet, struct node *node, const char *list);
MUST_USE struct error *fleet_try_boot(struct fleet *fleet,
                                      struct node *node); /* Or it stays down. */
void fleet_wipe(struct fleet *fleet, struct node *node);  /* Kills it, and gives it a new folder. */
void fleet_move(struct node *node, const char *host);     /* Kills it too. */

/* A done_fn whose arg is the fleet, and the wait for it. */
void fleet_on_done(void *arg, struct error *err);
MUST_USE struct error *fleet_await(struct fleet *fleet);

/* Asks the leading master through the client. reply may be NULL. */
MUST_USE struct error *fleet_ask(struct fleet *fleet, const struct rpc_method *method,
                                 const void *request, void *reply);
MUST_USE struct error *fleet_add_master(struct fleet *fleet, const char *address);
MUST_USE struct error *fleet_remove_master(struct fleet *fleet, const char *name);
struct node *fleet_leader(struct fleet *fleet); /* Waits for one. */

void fleet_create(struct fleet *fleet, const char *name, int replicas); /* With four tablets. */
/* Creates the table "t" and opens a session on it. */
void fleet_open(struct fleet *fleet, int replicas);
void fleet_write(struct fleet *fleet);      /* A row to every tablet, and waits. None may fail. */
void fleet_start_load(struct fleet *fleet); /* Writes so in the background, until the end. */

/* Waits until the masters are exactly these voters, "m0,m1", each of which runs at that address,
 * has the leader's catalog, and is reported to by every tablet server of its cluster that is up. */
void fleet_await_masters(struct fleet *fleet, const char *list);
