/* audit.h: the true state of the cluster, read out of its processes. Each check says what is amiss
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

enum file_kind audit_file_kind(const char *path);
bool audit_tablet_of(const char *path, struct id *tablet); /* False outside a replica's folder. */
/* Of a segment: whether no later record on the disk says yet that this byte was synced. */
bool audit_may_be_in_last_batch(const struct node *node, const char *path, uint64_t offset);
struct id audit_id(const struct node *node);            /* Zero if its last start failed. */
struct node *audit_find(struct run *run, struct id id); /* NULL if it is gone, or wiped. */
const struct catalog *audit_catalog(struct run *run);   /* The leading master's, or NULL. */
struct node *audit_draw_leader(struct run *run);        /* Of any group; NULL if there is none. */
/* Whether each tablet has a majority of voters on other servers, be they made yet or not. */
bool audit_can_spare(struct node *node);
bool audit_clients_know_another(const struct node *master); /* That is out of doubt. */

/* Healing would hide a replica that the server itself has ruined. So each failure needs a cause:
 * a flipped bit for damage, and that or a disk's error for any other. This one is for good. */
MUST_USE struct error *audit_check_failures(struct run *run);
/* The catalog has a leader and all its voters, which run and follow it. For TSERVER, so has every
 * tablet. */
MUST_USE struct error *audit_check_whole(struct run *run, enum role role);
MUST_USE struct error *audit_check_files(struct node *node); /* None has a flipped bit. */
/* And each has applied all there is, no server holds anything else, and the scrub has left
 * nothing that it should find. */
MUST_USE struct error *audit_check_settled(struct run *run);
/* On the servers in service, each table's leaders and replicas are within one of each other. With
 * racks, only that a tablet of three replicas is in as many as it can be. */
MUST_USE struct error *audit_check_balance(struct run *run);
/* Changes with every election and every entry, in any group; but for the catalog's entries if there
 * is a lake, since they note now and then that an idle table is still as it was exported. */
uint64_t audit_activity(struct run *run);

void audit_show_tablets(struct run *run); /* Logs their members, to explain a failure. */
