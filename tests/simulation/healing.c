/* healing.c: counts the ways in which the cluster mends itself, so that the suite fails if one of
 * them is no longer taken. It checks nothing else. */
#include "master/catalog_group.h"
#include "raft/log/wal.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/probes.h"
#include "tserver/damage.h"

WRAP(raft_group_change_members);
WRAP(raft_group_quiesce);
WRAP(command_start_move);
WRAP(command_give_up_move);
WRAP(command_replace_tablet);
WRAP(command_license_replica);
WRAP(damage_in_file);
WRAP(catalog_file_check);
WRAP(wal_pins);

static void count_eviction(struct run *run, const struct raft_member *member,
                           const struct raft_members *rest) {
    struct coverage *coverage = run->coverage;
    const struct node *node = audit_find(run, member->server);
    if (!member->voter)
        coverage->learners_given_up++;
    else if (!node)
        coverage->members_of_lost_servers_evicted++;
    else if (node->role == MASTER)
        coverage->damaged_masters_evicted += node->errand == ERRAND_NONE;
    else if (node->in_doubt)
        ++*(rest->count < (size_t)run->replicas ? &coverage->damaged_replicas_rebuilt_in_place
                                                : &coverage->damaged_replicas_rebuilt_elsewhere);
}

struct error *__wrap_raft_group_change_members(struct raft_group *group,
                                               const struct raft_members *members, void *tag) {
    struct raft_members old = *raft_group_status(group).members;
    TRY(__real_raft_group_change_members(group, members, tag));
    for (size_t i = 0; i < old.count; i++) {
        const struct raft_member *now = raft_members_find(members, old.items[i].server);
        if (!now || (old.items[i].voter && !now->voter))
            count_eviction(probes_run(), &old.items[i], members);
    }
    return NULL;
}

void __wrap_raft_group_quiesce(struct raft_group *group) {
    probes_run()->coverage->damaged_replicas_giving_way++;
    __real_raft_group_quiesce(group);
}

void __wrap_command_start_move(struct id tablet, struct id from, const struct server_record *to,
                               uint64_t pinned_wall_us, struct buffer *out) {
    probes_run()->coverage->replicas_moved_for_balance += !pinned_wall_us;
    __real_command_start_move(tablet, from, to, pinned_wall_us, out);
}

void __wrap_command_give_up_move(const struct tablet_record *tablet, struct buffer *out) {
    probes_run()->coverage->moves_given_up++;
    __real_command_give_up_move(tablet, out);
}

void __wrap_command_replace_tablet(const struct tablet_record *tablet, struct id successor,
                                   const struct server_record *founders, struct buffer *out) {
    probes_run()->coverage->stillborn_tablets_replaced++;
    __real_command_replace_tablet(tablet, successor, founders, out);
}

void __wrap_command_license_replica(struct id tablet, struct id server, uint64_t boot_id,
                                    struct buffer *out) {
    const struct catalog *catalog = audit_catalog(probes_run());
    const struct tablet_record *record =
        catalog ? map_get(&catalog->tablets, id_slice(&tablet)) : NULL;
    int index = record ? tablet_index_of(record, server) : -1;
    probes_run()->coverage->licences_passed_on += index >= 0 && record->replicas[index].licensed;
    __real_command_license_replica(tablet, server, boot_id, out);
}

void __wrap_damage_in_file(struct replica *replica, const char *name, const struct error *err) {
    probes_run()->coverage->damage_found_by_scrubs_and_copies += error_is(err, ERR_CORRUPT);
    __real_damage_in_file(replica, name, err);
}

struct error *__wrap_catalog_file_check(struct env *env, const char *path) {
    probes_run()->coverage->catalog_scrub_passes++;
    return __real_catalog_file_check(env, path);
}

size_t __wrap_wal_pins(struct wal *wal, struct arena *arena, struct wal_pin **pins) {
    size_t count = __real_wal_pins(wal, arena, pins);
    for (size_t i = 0; i < count; i++)
        probes_run()->coverage->rotten_segments_left_behind += (*pins)[i].rotten;
    return count;
}
