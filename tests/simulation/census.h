/* census.h: the true state of the cluster, read out of its processes. Each check says what is amiss
 * for now, in an error that the caller owns. */
#pragma once

#include "master/catalog.h"
#include "tests/simulation/run.h"

enum file_kind {
    FILE_ROWSET,
    FILE_DEATHS,
    FILE_MANIFEST,
    FILE_SEGMENT,
    FILE_CATALOG,
    FILE_SMALL,
    FILE_UNREAD, /* It only holds space. */
    FILE_KINDS
};

enum file_kind census_file_kind(const char *path);
struct id census_id(const struct node *node);          /* Zero if its last start failed. */
const struct catalog *census_catalog(struct run *run); /* The leading master's, or NULL. */
struct node *census_draw_leader(struct run *run);      /* Of any group; NULL if there is none. */
/* Whether each tablet has a majority of voters on other servers, and they have been made. */
bool census_can_spare(struct node *node);
bool census_clients_know_another(const struct node *master); /* That is out of doubt. */

/* The catalog has a leader and all its voters, which run and follow it. For TSERVER, so has every
 * tablet. */
MUST_USE struct error *census_check_whole(struct run *run, enum role role);
MUST_USE struct error *census_check_files(struct node *node); /* None has a flipped bit. */
/* And each has applied all there is, no server holds anything else, and the scrub has left
 * nothing that it should find. */
MUST_USE struct error *census_check_settled(struct run *run);
/* On the servers in service, each table's leaders and replicas are within one of each other. With
 * racks, only that a tablet of three replicas is in as many as it can be. */
MUST_USE struct error *census_check_balance(struct run *run);
/* Changes with every election and every entry, in any group. */
uint64_t census_activity(struct run *run);
