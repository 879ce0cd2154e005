#include "tests/simulation/audit.h"

#include <inttypes.h>

#include "base/log.h"
#include "client/core/call.h"
#include "master/state.h"
#include "raft/log/state.h"
#include "tserver/replica.h"

/* A group as its leader sees it. */
struct view {
    struct id id;
    struct node *leader;
    struct raft_status status;
};

static struct raft_group *group_on(const struct node *node, struct id id) {
    return sim_is_up(node->machine) ? map_get(&node->groups, id_slice(&id)) : NULL;
}

struct id audit_id(const struct node *node) {
    if (node->master) return master_server(node->master)->id;
    return node->tserver ? tserver_server(node->tserver)->id : (struct id){0};
}

struct node *audit_find(struct run *run, struct id id) {
    NODE_EACH (node, run, SERVERS)
        if (id_equal(audit_id(node), id)) return node;
    return NULL;
}

struct node *audit_draw_leader(struct run *run) {
    struct node *drawn = NULL;
    size_t seen = 0;
    NODE_EACH (node, run, SERVERS) {
        if (!sim_is_up(node->machine)) continue;
        MAP_EACH (entry, &node->groups)
            if (raft_group_status(entry->value).role == RAFT_LEADER &&
                random_one_in(run->random, ++seen))
                drawn = node;
    }
    return drawn;
}

static struct error *amiss(struct id group, const char *what, const struct node *node) {
    return error_new(ERR_UNAVAILABLE, "group %s %s%s", id_format(group).text, what,
                     node ? node->name : "");
}

static struct error *view_group(struct run *run, struct id id, struct view *out) {
    *out = (struct view){.id = id};
    NODE_EACH (node, run, SERVERS) {
        struct raft_group *group = group_on(node, id);
        if (!group) continue;
        struct raft_status status = raft_group_status(group);
        if (status.ready && status.term > out->status.term) *out = (struct view){id, node, status};
    }
    return out->leader ? NULL : amiss(id, "has no leader", NULL);
}

static struct error *check_member(struct run *run, const struct view *view,
                                  const struct raft_member *member, bool settled) {
    const struct node *node = audit_find(run, member->server);
    if (!node) return amiss(view->id, "has a member that is gone", NULL);
    if (node->role == MASTER && !address_equal(&member->address, &node->address))
        return amiss(view->id, "has an old address of ", node);
    if (!member->voter) return amiss(view->id, "has a learner on ", node);
    struct raft_group *group = group_on(node, view->id);
    if (!group) return amiss(view->id, "does not run on ", node);
    struct raft_status status = raft_group_status(group);
    if (status.term != view->status.term || id_is_zero(status.leader) ||
        status.members->index != view->status.members->index)
        return amiss(view->id, "is not followed by ", node);
    if (settled && status.applied_index != view->status.last_index)
        return amiss(view->id, "lags on ", node);
    return NULL;
}

static struct error *check_group(struct run *run, struct id id, size_t voters, bool settled,
                                 struct view *view) {
    TRY(view_group(run, id, view));
    const struct raft_members *members = view->status.members;
    CHECK(members);
    if (members->index != view->status.committed->index)
        return amiss(id, "is changing its members", NULL);
    for (size_t i = 0; i < members->count; i++)
        TRY(check_member(run, view, &members->items[i], settled));
    if (members->count == voters) return NULL;
    return amiss(id, members->count < voters ? "has too few members" : "has too many members",
                 NULL);
}

static struct error *check_groups(struct run *run, bool settled, const struct catalog **out) {
    struct view view;
    TRY(check_group(run, CATALOG_GROUP_ID, cluster_count(run, MASTER), settled, &view));
    *out = &view.leader->master->group.catalog;
    MAP_EACH (entry, &(*out)->tablets) {
        const struct tablet_record *tablet = entry->value;
        if (settled && !id_is_zero(tablet->move.to)) return amiss(tablet->id, "is moving", NULL);
        TRY(check_group(run, tablet->id, tablet->table->traits.replication, settled, &view));
    }
    return NULL;
}

struct error *audit_check_whole(struct run *run, enum role role) {
    const struct catalog *catalog = NULL;
    if (role == TSERVER) return check_groups(run, false, &catalog);
    return check_group(run, CATALOG_GROUP_ID, cluster_count(run, MASTER), false, &(struct view){0});
}

const struct catalog *audit_catalog(struct run *run) {
    struct view view;
    error_free(view_group(run, CATALOG_GROUP_ID, &view));
    return view.leader ? &view.leader->master->group.catalog : NULL;
}

bool audit_can_spare(struct node *node) {
    const struct catalog *catalog = audit_catalog(node->run);
    if (!catalog) return false;
    MAP_EACH (entry, &catalog->tablets) {
        const struct tablet_record *tablet = entry->value;
        size_t others = 0;
        for (size_t i = 0; i < tablet->replica_count; i++) {
            const struct replica_record *replica = &tablet->replicas[i];
            const struct node *holder = audit_find(node->run, replica->server);
            others += !replica->learner && holder && holder != node;
        }
        if (2 * others <= tablet_voters(tablet)) return false;
    }
    return true;
}

static bool knows_another(const struct client *client, const struct node *master) {
    NODE_EACH (other, master->run, MASTER) {
        if (other == master || other->in_doubt || other->errand != ERRAND_NONE) continue;
        VEC_EACH (known, &client->masters.replicas)
            if (address_equal(&known->address, &other->address)) return true;
    }
    return false;
}

bool audit_clients_know_another(const struct node *master) {
    NODE_EACH (node, master->run, CLIENT)
        if (!knows_another(node->client, master)) return false;
    return true;
}

/* Files */

enum file_kind audit_file_kind(const char *path) {
    const char *name = strrchr(path, '/');
    if (strstr(name, "ballast") || strstr(name, ".spare")) return FILE_UNREAD;
    if (strstr(name, "manifest")) return FILE_MANIFEST;
    if (strstr(path, "/tablets/")) return strstr(name, "deaths") ? FILE_DEATHS : FILE_ROWSET;
    if (strstr(name, "catalog")) return FILE_CATALOG;
    return strstr(name, ".wal") ? FILE_SEGMENT : FILE_SMALL;
}

bool audit_tablet_of(const char *path, struct id *tablet) {
    const char *name = strstr(path, "/tablets/");
    if (!name) return false;
    name += strlen("/tablets/");
    CHECK(id_parse(slice_of(name, strcspn(name, ".")), tablet));
    return true;
}

static bool is_on_failed_disk(const struct node *node, const char *path) {
    return node->failed_disks >> cluster_disk_of(node, path) & 1;
}

struct error *audit_check_files(struct node *node) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct sim_file *files = NULL;
    for (size_t i = sim_list_files(node->machine, &arena, &files); i-- > 0;)
        if (files[i].rotten && audit_file_kind(files[i].path) != FILE_UNREAD &&
            !is_on_failed_disk(node, files[i].path))
            return error_new(ERR_CORRUPT, "%s on %s is damaged", files[i].path, node->name);
    return NULL;
}

/* Failures */

static struct error *explain(const struct node *node, const struct error *failure) {
    if (!failure || node->had_flips || (node->had_errors && failure->code != ERR_CORRUPT))
        return NULL;
    return error_new(ERR_CORRUPT, "nothing explains this on %s: %s", node->name, failure->text);
}

static bool is_left_by_failed_creation(const struct node *node, const struct replica *replica) {
    return node->had_errors && map_get(&node->failed_creations, id_slice(&replica->id)) &&
           replica->failure && strstr(replica->failure->text, "log is missing");
}

/* A full or hung disk may defeat a creation, and a crash may leave half of a deletion. */
static bool must_not_fail(const struct node *node, const struct replica *replica) {
    if (!replica->on_disk && !error_is(replica->failure, ERR_CORRUPT)) return false;
    if (is_left_by_failed_creation(node, replica)) return false;
    const struct catalog *catalog = audit_catalog(node->run);
    const struct tablet_record *tablet =
        catalog ? map_get(&catalog->tablets, id_slice(&replica->id)) : NULL;
    return tablet && tablet_find_replica(tablet, audit_id(node), replica->folder.joined);
}

static struct error *check_failures(struct node *node) {
    if (node->master) {
        const struct catalog_group *group = &node->master->group;
        if (group->failed && !node->had_errors && !node->had_flips)
            return error_new(ERR_IO, "nothing explains that the catalog of %s has failed",
                             node->name);
        if (group->raft) node->is_between_catalogs = false;
        if (error_is(group->vacancy, ERR_NOT_FOUND) && !node->is_between_catalogs)
            return error_new(ERR_CORRUPT, "%s has lost its catalog", node->name);
        return error_is(group->vacancy, ERR_CORRUPT) ? explain(node, group->vacancy) : NULL;
    }
    for (size_t i = 0; node->tserver && i < node->env->loop_count; i++) {
        MAP_EACH (entry, &node->tserver->shards[i].replicas) {
            const struct replica *replica = entry->value;
            const struct error *failure = replica->failure ?: replica->damage;
            if (failure && must_not_fail(node, replica)) TRY(explain(node, failure));
        }
    }
    return NULL;
}

struct error *audit_check_failures(struct run *run) {
    NODE_EACH (node, run, SERVERS)
        if (sim_is_up(node->machine)) TRY(check_failures(node));
    return NULL;
}

/* Leftovers */

static bool belongs_on(struct node *node, const struct catalog *catalog, struct id tablet) {
    const struct tablet_record *record = map_get(&catalog->tablets, id_slice(&tablet));
    for (size_t i = 0; record && i < record->replica_count; i++)
        if (id_equal(record->replicas[i].server, audit_id(node))) return group_on(node, tablet);
    return false;
}

static struct error *check_log(struct node *node, const struct catalog *catalog) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct id *groups = NULL;
    size_t count = wal_list(node->wal, &arena, &groups);
    for (size_t i = 0; i < count; i++)
        if (!belongs_on(node, catalog, groups[i]))
            return amiss(groups[i], "is left over in the log of ", node);
    return NULL;
}

/* A replica is one folder, whose name starts with its tablet's id. */
static struct error *check_folders(struct node *node, const struct catalog *catalog) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct map folders CLEANUP(map_release) = {0};
    struct sim_file *files = NULL;
    size_t count = sim_list_files(node->machine, &arena, &files);
    for (struct sim_file *file = files; file < files + count; file++) {
        struct id tablet;
        if (!audit_tablet_of(file->path, &tablet) || is_on_failed_disk(node, file->path)) continue;
        const struct sim_file *other = map_put(&folders, id_slice(&tablet), file);
        size_t folder_size = (size_t)(strrchr(file->path, '/') - file->path) + 1;
        if (!belongs_on(node, catalog, tablet) ||
            (other && strncmp(other->path, file->path, folder_size) != 0))
            return error_new(ERR_EXISTS, "%s is left over on %s", file->path, node->name);
    }
    return NULL;
}

static const struct segment *find_segment(struct wal *wal, const char *path) {
    VEC_EACH (segment, &wal->segments) {
        char *own_path AUTO_FREE = wal_segment_path(wal, segment);
        if (strcmp(own_path, path) == 0) return segment;
    }
    return NULL;
}

bool audit_may_be_in_last_batch(const struct node *node, const char *path, uint64_t offset) {
    struct wal *wal = node->wal;
    if (!wal) return true;
    const struct segment *segment = find_segment(wal, path);
    if (segment && segment != &VEC_LAST(&wal->segments)) return false;
    return !segment || wal->writing || wal->failure || node->disks_sound_at_ms ||
           place_at(segment->number, (uint32_t)offset) >= wal->anchor.synced;
}

/* The rest of a segment is its header, its last mark, and space that is held for later. */
static bool is_in_a_record(struct wal *wal, const struct sim_file *file) {
    const struct segment *segment = find_segment(wal, file->path);
    return segment && file->rot_offset >= FILE_HEADER_SIZE &&
           file->rot_offset + RECORD_HEADER_SIZE < segment->size;
}

static struct error *check_scrubbed(struct node *node) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct sim_file *files = NULL;
    size_t count = sim_list_files(node->machine, &arena, &files);
    for (const struct sim_file *file = files; file < files + count; file++) {
        if (!file->rotten || is_on_failed_disk(node, file->path)) continue;
        if (strstr(file->path, "/tablets/") || is_in_a_record(node->wal, file))
            return error_new(ERR_CORRUPT, "the scrub has left %s on %s", file->path, node->name);
    }
    return NULL;
}

struct error *audit_check_settled(struct run *run) {
    const struct catalog *catalog = NULL;
    TRY(check_groups(run, true, &catalog));
    NODE_EACH (node, run, TSERVER) {
        if (!sim_is_up(node->machine)) return error_new(ERR_UNAVAILABLE, "%s is down", node->name);
        if (catalog_mode(catalog, audit_id(node)) != MODE_IN_SERVICE && map_count(&node->groups))
            return error_new(ERR_EXISTS, "%s is out of service, and has replicas", node->name);
        TRY(check_log(node, catalog));
        TRY(check_folders(node, catalog));
        TRY(check_scrubbed(node));
    }
    return NULL;
}

/* Balance */

static bool is_in_service(const struct catalog *catalog, const struct node *node) {
    return catalog_mode(catalog, audit_id(node)) == MODE_IN_SERVICE;
}

static struct error *check_counts(struct run *run, const struct catalog *catalog,
                                  const struct table *table, bool of_leaders) {
    size_t least = SIZE_MAX, most = 0;
    NODE_EACH (node, run, TSERVER) {
        if (!is_in_service(catalog, node)) continue;
        size_t count = 0;
        VEC_EACH (tablet, &table->tablets) {
            struct raft_group *group = group_on(node, (*tablet)->id);
            count += group && (!of_leaders || raft_group_status(group).role == RAFT_LEADER);
        }
        least = MIN(least, count);
        most = MAX(most, count);
    }
    if (most - least <= 1) return NULL;
    return error_new(ERR_UNAVAILABLE, "servers have from %zu to %zu %s of table %s", least, most,
                     of_leaders ? "leaders" : "replicas", table->traits.name);
}

static struct error *check_racks(struct run *run, const struct catalog *catalog,
                                 const struct tablet_record *tablet) {
    unsigned in_service = 0, used = 0;
    NODE_EACH (node, run, TSERVER) {
        if (is_in_service(catalog, node)) in_service |= 1U << node->rack;
        if (group_on(node, tablet->id)) used |= 1U << node->rack;
    }
    int wanted = MIN(__builtin_popcount(in_service), 3);
    if (tablet->replica_count != 3 || __builtin_popcount(used) >= wanted) return NULL;
    return amiss(tablet->id, "is in too few racks", NULL);
}

struct error *audit_check_balance(struct run *run) {
    const struct catalog *catalog = audit_catalog(run);
    if (!catalog) return amiss(CATALOG_GROUP_ID, "has no leader", NULL);
    MAP_EACH (entry, &catalog->tablets) TRY(check_racks(run, catalog, entry->value));
    if (run->racks) return NULL;
    MAP_EACH (entry, &catalog->tables) {
        TRY(check_counts(run, catalog, entry->value, false));
        TRY(check_counts(run, catalog, entry->value, true));
    }
    return NULL;
}

uint64_t audit_activity(struct run *run) {
    uint64_t activity = 0;
    NODE_EACH (node, run, SERVERS) {
        MAP_EACH (entry, &node->groups) {
            struct raft_status status = raft_group_status(entry->value);
            bool notes_progress = run->warehouse && node->role == MASTER;
            activity += status.term + (notes_progress ? 0 : status.last_index);
        }
    }
    return activity;
}

void audit_show_tablets(struct run *run) {
    const struct catalog *catalog = audit_catalog(run);
    if (!catalog) return;
    MAP_EACH (entry, &catalog->tablets) {
        const struct tablet_record *tablet = entry->value;
        for (size_t i = 0; i < tablet->replica_count; i++) {
            const struct replica_record *replica = &tablet->replicas[i];
            log_info("tablet %s has a %s on server %s since entry %" PRIu64 "%s",
                     id_format(tablet->id).text, replica->learner ? "learner" : "voter",
                     id_format(replica->server).text, replica->joined,
                     replica->existed ? "" : ", never seen");
        }
    }
}
