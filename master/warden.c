#include "master/warden.h"

#include "master/state.h"

enum { RENEW_MS = 1000 };

static struct policy *policy_of(const struct catalog *catalog) {
    struct arena arena CLEANUP(arena_release) = {0};
    Puku__Policy pb = PUKU__POLICY__INIT;
    pb.grants = ARENA_NEW(&arena, Puku__Grant *, map_count(&catalog->grants.all));
    MAP_EACH (entry, &catalog->grants.all) pb.grants[pb.n_grants++] = entry->value;
    pb.tables = pb_new_list(&arena, &puku__policy__table__descriptor, map_count(&catalog->tables));
    MAP_EACH (entry, &catalog->tables) {
        const struct table *table = entry->value;
        Puku__Policy__Table *named = pb.tables[pb.n_tables++];
        named->id = pb_id(&table->id);
        named->name = (char *)table->traits.name;
    }
    struct buffer encoded CLEANUP(buffer_release) = {0};
    pb_encode(&pb, &encoded);
    struct policy *policy;
    CHECK(!policy_decode(buffer_slice(&encoded), &policy));
    return policy;
}

static void remake(struct master *master) {
    struct warden *warden = &master->warden;
    struct policy *old = warden->policy;
    warden->policy = policy_of(&master->group.catalog);
    master->group.catalog.is_policy_made = true;
    if (!old || policy_digest(old) != policy_digest(warden->policy)) {
        warden->changed_index = master->group.applied.index;
        summons_ask_for_beats(master);
    }
    policy_unref(old);
}

/* As far as it can tell without asking. */
static bool is_up_to_date(const struct catalog_group *group) {
    if (!group->raft) return false;
    struct raft_status status = raft_group_status(group->raft);
    if (status.role == RAFT_LEADER) return status.ready;
    return !id_is_zero(status.leader) && group->applied.index >= status.commit_index;
}

static void renew(void *master) {
    warden_review(master);
}

void warden_review(struct master *master) {
    if (!master->server->gate.tls) return;
    env_timer_start(master->env, &master->warden.renewal, RENEW_MS, renew, master);
    if (!is_up_to_date(&master->group)) return;
    if (!master->group.catalog.is_policy_made) remake(master);
    access_adopt(master->server->access, master->warden.policy, env_now_ms(master->env));
}

void warden_brief(struct master *master, struct tserver_entry *server,
                  const Puku__HeartbeatRequest *request, Puku__HeartbeatReply *reply) {
    server->policy_index = request->policy_index;
    const struct policy *policy = master->warden.policy;
    if (!policy || !catalog_group_leads(&master->group)) return;
    PB_SET(reply, policy_digest, policy_digest(policy));
    PB_SET(reply, policy_index, master->group.applied.index);
    if (request->policy_digest != reply->policy_digest)
        PB_SET(reply, policy, pb_bytes(policy_encoded(policy)));
}
