/* Who is in the cluster. Any master answers these, so they work while there is no leader. */
#include "master/ops/request.h"
#include "rpc/tls.h"
#include "server/operator.h"

enum { PEER_TIMEOUT_MS = 1000, KUDU_STATE_IN_SERVICE = 1, KUDU_STATE_MAINTENANCE = 2 };

static Kudu__Role role_of(const struct master *master) {
    return catalog_group_leads(&master->group) ? KUDU__ROLE__LEADER : KUDU__ROLE__FOLLOWER;
}

static char *cluster_text(const struct request *request) {
    const struct catalog_group *group = &request->master->group;
    if (!catalog_group_is_formed(group)) return NULL;
    return arena_format(request->arena, "%s", id_format(group->founding.cluster_id).text);
}

static Kudu__Registration *new_registration(const struct address *address, struct arena *arena) {
    Kudu__Registration *pb = pb_new(arena, &kudu__registration__descriptor);
    pb->n_addresses = 1;
    pb->addresses = ARENA_NEW(arena, Kudu__Address *, 1);
    pb->addresses[0] = address_to_pb(address, arena);
    return pb;
}

static void give_credentials(const struct request *request, Kudu__ConnectToMasterReply *out) {
    const struct server *server = request->master->server;
    const struct slice *authorities;
    out->n_authorities = tls_authorities(server->gate.tls, request->arena, &authorities);
    out->authorities = ARENA_NEW(request->arena, ProtobufCBinaryData, out->n_authorities);
    for (size_t i = 0; i < out->n_authorities; i++) out->authorities[i] = pb_bytes(authorities[i]);
    struct slice token = auth_issue_token(server->auth, request->call->caller, request->arena);
    if (token.size) PB_SET(out, token, pb_bytes(token));
}

struct error *op_connect(struct request *request) {
    const struct master *master = request->master;
    Kudu__ConnectToMasterReply *out = request->out;
    PB_SET(out, role, role_of(master));
    out->cluster_id = cluster_text(request);
    if (master->server->auth && out->role == KUDU__ROLE__LEADER) give_credentials(request, out);
    struct raft_members masters = census_masters(master);
    out->masters = ARENA_NEW(request->arena, Kudu__Address *, masters.count);
    for (size_t i = 0; i < masters.count; i++)
        if (masters.items[i].voter)
            out->masters[out->n_masters++] =
                address_to_pb(&masters.items[i].address, request->arena);
    return NULL;
}

static void describe_self(const struct request *request, Kudu__GetMasterRegistrationReply *out) {
    const struct master *master = request->master;
    struct raft_members masters = census_masters(master);
    bool member = master->group.raft != NULL;
    bool voter = member && masters.index >= master->group.joined &&
                 raft_members_is_voter(&masters, master->server->id);
    out->instance =
        instance_to_pb(master->server->id, master->server->started_wall_us, request->arena);
    out->registration = new_registration(&master->server->address, request->arena);
    out->registration->version = SERVER_VERSION;
    PB_SET(out->registration, start_time_s, (int64_t)(master->server->started_wall_us / 1000000));
    PB_SET(out, role,
           voter    ? role_of(master)
           : member ? KUDU__ROLE__LEARNER
                    : KUDU__ROLE__OUTSIDER);
    PB_SET(out, voter, voter);
    out->cluster_id = cluster_text(request);
}

struct error *op_get_registration(struct request *request) {
    describe_self(request, request->out);
    return NULL;
}

struct error *op_list_tservers(struct request *request) {
    const struct master *master = request->master;
    TRY(catalog_group_check_formed(&master->group));
    Kudu__ListTabletServersReply *out = request->out;
    out->servers = pb_new_list(request->arena, &kudu__list_tablet_servers_reply__server__descriptor,
                               map_count(&master->roster.servers));
    uint64_t now_ms = env_now_ms(master->env);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        if (server->replaced || server_is_retired(master, server->id, now_ms)) continue;
        Kudu__ListTabletServersReply__Server *pb = out->servers[out->n_servers++];
        pb->instance = instance_to_pb(server->id, server->boot_id, request->arena);
        pb->registration = new_registration(&server->address, request->arena);
        pb->rack = server->rack[0] ? server->rack : NULL;
        PB_SET(pb, silent_ms, (int32_t)MIN(now_ms - server->heard_ms, INT32_MAX));
        bool rests = catalog_mode(&master->group.catalog, server->id) == MODE_MAINTENANCE;
        PB_SET(pb, state, rests ? KUDU_STATE_MAINTENANCE : KUDU_STATE_IN_SERVICE);
    }
    return NULL;
}

struct error *op_get_consensus_state(struct request *request) {
    const struct master *master = request->master;
    const Kudu__GetConsensusStateRequest *in = request->in;
    Kudu__GetConsensusStateReply *out = request->out;
    TRY(operator_check_addressee(master->server, in->server_id));
    if (!master->group.raft)
        return error_new(ERR_UNAVAILABLE, "this master's replica of the catalog is not running");
    out->groups = ARENA_NEW(request->arena, Kudu__GroupState *, 1);
    if (operator_asks_for(in, CATALOG_GROUP_ID))
        out->groups[out->n_groups++] =
            group_state_to_pb(master->server, CATALOG_GROUP_ID, master->group.raft, request->arena);
    return NULL;
}

/* A survey asks every master to describe itself. */

struct question;
/* Gets either answer, which lasts as long as the request, or err, which it borrows. */
typedef void answer_fn(const struct question *question,
                       const Kudu__GetMasterRegistrationReply *answer, const struct error *err);

struct question {
    struct request *request;
    size_t index; /* In the list of masters. */
    struct raft_member member;
    answer_fn *take;
};

/* Another master may be at its address: one whose folder was wiped, say. */
static struct error *check_answerer(const struct question *question,
                                    const Kudu__GetMasterRegistrationReply *answer) {
    struct id id, expected = question->member.server;
    if (answer->instance && id_parse(pb_slice(answer->instance->id), &id) &&
        (id_is_zero(expected) || id_equal(id, expected)))
        return NULL;
    return error_new(ERR_NOT_FOUND, "another server than master %s answers at %s",
                     id_format(expected).text, address_format(&question->member.address).text);
}

static void on_answer(void *arg, const struct rpc_reply *reply, struct error *err) {
    const struct question *question = arg;
    struct arena *arena = question->request->arena;
    void *answer = NULL;
    if (reply) {
        struct slice bytes = arena_copy(arena, blob_whole(reply->frame).bytes);
        err = pb_decode(RPC_GET_MASTER_REGISTRATION.reply, bytes, arena, &answer);
    }
    if (answer && !err) err = check_answerer(question, answer);
    question->take(question, err ? NULL : answer, err);
    error_free(err);
    request_release(question->request, NULL);
}

static void survey(struct request *request, const struct raft_members *masters, answer_fn *take) {
    struct master *master = request->master;
    struct question *questions = ARENA_NEW(request->arena, struct question, masters->count);
    for (size_t i = 0; i < masters->count; i++) {
        questions[i] = (struct question){request, i, masters->items[i], take};
        if (id_equal(masters->items[i].server, master->server->id)) {
            void *own = pb_new(request->arena, RPC_GET_MASTER_REGISTRATION.reply);
            describe_self(request, own);
            take(&questions[i], own, NULL);
            continue;
        }
        request_hold(request);
        rpc_channel_call(
            master_channel(master, &masters->items[i].address), &RPC_GET_MASTER_REGISTRATION, NULL,
            (struct rpc_options){.timeout_ms = PEER_TIMEOUT_MS}, on_answer, &questions[i]);
    }
}

static void list_master(const struct question *question,
                        const Kudu__GetMasterRegistrationReply *answer, const struct error *err) {
    struct request *request = question->request;
    Kudu__ListMastersReply__Master *pb =
        ((Kudu__ListMastersReply *)request->out)->masters[question->index];
    if (err) {
        pb->error = status_to_pb(err, request->arena);
        pb->instance = instance_to_pb(question->member.server, 0, request->arena);
        pb->registration = new_registration(&question->member.address, request->arena);
        return;
    }
    pb->instance = answer->instance;
    pb->registration = answer->registration;
    pb->cluster_id = answer->cluster_id;
    PB_SET(pb, role, answer->role);
    PB_SET(pb, voter, answer->voter);
}

struct error *op_list_masters(struct request *request) {
    Kudu__ListMastersReply *out = request->out;
    struct raft_members masters = census_masters(request->master);
    out->n_masters = masters.count;
    out->masters =
        pb_new_list(request->arena, &kudu__list_masters_reply__master__descriptor, out->n_masters);
    survey(request, &masters, list_master);
    return NULL;
}

static void set_identity(Puku__ClusterStatusReply__Server *pb, Puku__ServerRole role, struct id id,
                         const struct address *address, struct arena *arena) {
    pb->role = role;
    pb->id = pb_bytes(arena_copy(arena, id_slice(&id)));
    pb->address = arena_format(arena, "%s", address_format(address).text);
}

static void add_master_status(const struct question *question,
                              const Kudu__GetMasterRegistrationReply *answer,
                              const struct error *err UNUSED) {
    struct request *request = question->request;
    Puku__ClusterStatusReply__Server *pb =
        ((Puku__ClusterStatusReply *)request->out)->servers[question->index];
    set_identity(pb, PUKU__SERVER_ROLE__MASTER, question->member.server, &question->member.address,
                 request->arena);
    pb->live = answer && answer->role != KUDU__ROLE__OUTSIDER;
    pb->replicas = question->member.voter;
    pb->leaders = pb->live && answer->role == KUDU__ROLE__LEADER;
}

static Puku__ClusterStatusReply__Server *tserver_status(struct request *request, struct map *listed,
                                                        struct id id) {
    Puku__ClusterStatusReply__Server *pb = map_get(listed, id_slice(&id));
    if (pb) return pb;
    const struct master *master = request->master;
    const struct tserver_entry *heard = roster_find(&master->roster, id);
    Puku__ClusterStatusReply *out = request->out;
    pb = out->servers[out->n_servers++];
    map_put(listed, id_slice(&id), pb);
    set_identity(pb, PUKU__SERVER_ROLE__TSERVER, id, master_address_of(master, id), request->arena);
    pb->live = tserver_is_live(heard, env_now_ms(master->env));
    if (heard && heard->rack[0]) pb->rack = arena_text(request->arena, slice_of_text(heard->rack));
    if (pb->live) pb->replicas = (uint32_t)map_count(&heard->reports);
    return pb;
}

/* A live server's replicas are those that it reports, a dead one's those that the catalog lists. */
struct error *op_cluster_status(struct request *request) {
    const struct master *master = request->master;
    const struct catalog *catalog = &master->group.catalog;
    TRY(catalog_group_check_formed(&master->group));
    Puku__ClusterStatusReply *out = request->out;
    out->cluster_id = pb_id(&master->group.founding.cluster_id);
    struct raft_members masters = census_masters(master);
    out->n_servers = masters.count;
    out->servers = pb_new_list(request->arena, &puku__cluster_status_reply__server__descriptor,
                               out->n_servers + map_count(&master->roster.servers) +
                                   map_count(&catalog->servers));
    struct map listed CLEANUP(map_release) = {0};
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        if (!server->replaced && !server_is_retired(master, server->id, env_now_ms(master->env)))
            tserver_status(request, &listed, server->id);
    }
    MAP_EACH (entry, &catalog->tablets) {
        const struct tablet_record *tablet = entry->value;
        int leader = roster_leader(&master->roster, tablet);
        for (size_t i = 0; i < tablet->replica_count; i++) {
            Puku__ClusterStatusReply__Server *pb =
                tserver_status(request, &listed, tablet->replicas[i].server);
            pb->replicas += !pb->live;
            pb->leaders += pb->live && (int)i == leader;
        }
    }
    survey(request, &masters, add_master_status);
    return NULL;
}
