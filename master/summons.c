#include "master/summons.h"

#include "master/state.h"
#include "server/cluster.h"
#include "server/members.h"

enum { PERIOD_MS = 900, TIMEOUT_MS = 2000 };

static void on_answer(void *arg, const struct rpc_reply *reply UNUSED, struct error *err) {
    ((struct summons *)arg)->in_flight--;
    error_free(err); /* Most are simply down. */
}

static void on_beat_asked(void *arg UNUSED, const struct rpc_reply *reply UNUSED,
                          struct error *err) {
    error_free(err); /* It will beat within a second anyway. */
}

static Puku__SummonRequest *request_new(struct master *master, struct arena *arena) {
    struct raft_members *masters = ARENA_NEW(arena, struct raft_members, 1);
    *masters = cluster_masters(master->server);
    Puku__SummonRequest *request = pb_new(arena, &puku__summon_request__descriptor);
    request->cluster_id = pb_id(&master->group.founding.cluster_id);
    request->masters = masters_to_pb(masters, arena);
    return request;
}

void summons_send(struct master *master) {
    struct summons *summons = &master->summons;
    uint64_t now_ms = env_now_ms(master->env);
    if (!catalog_group_leads(&master->group) || summons->in_flight ||
        now_ms < summons->sent_ms + PERIOD_MS)
        return;
    summons->sent_ms = now_ms;
    struct arena arena CLEANUP(arena_release) = {0};
    const Puku__SummonRequest *request = request_new(master, &arena);
    MAP_EACH (entry, &master->group.catalog.servers) {
        const struct server_record *server = entry->value;
        if (tserver_is_live(roster_find(&master->roster, server->id), now_ms)) continue;
        summons->in_flight++;
        rpc_channel_call(master_channel(master, master_address_of(master, server->id)), &RPC_SUMMON,
                         request, (struct rpc_options){.timeout_ms = TIMEOUT_MS}, on_answer,
                         summons);
    }
}

void summons_ask_for_beats(struct master *master) {
    if (!catalog_group_leads(&master->group)) return;
    struct arena arena CLEANUP(arena_release) = {0};
    Puku__SummonRequest *request = request_new(master, &arena);
    PB_SET(request, wants_beat, true);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        if (tserver_is_live(server, env_now_ms(master->env)))
            rpc_channel_call(master_channel(master, &server->address), &RPC_SUMMON, request,
                             (struct rpc_options){.timeout_ms = TIMEOUT_MS}, on_beat_asked, NULL);
    }
}
