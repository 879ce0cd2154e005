#include "master/census.h"

#include "base/log.h"
#include "master/ops/request.h"
#include "server/cluster.h"
#include "server/members.h"

enum {
    ROUND_MS = 1000,
    QUICK_ROUND_MS = 100,
    FIRST_ROUND_MS = 20, /* A new cluster forms in three rounds. */
    FIRST_ROUNDS = 50,
    ANSWER_TIMEOUT_MS = 1000,
    MAX_INVITED = 2 * RAFT_MAX_MEMBERS,
};

static struct id own_cluster(const struct master *master) {
    return identity_cluster(master->server->identity);
}

static bool is_fellow(const struct master *master, const struct sighting *sighting) {
    return !id_is_zero(sighting->cluster) && id_equal(sighting->cluster, own_cluster(master));
}

/* Greetings */

static ProtobufCBinaryData keep(struct arena *arena, struct buffer *bytes) {
    ProtobufCBinaryData kept = pb_bytes(arena_copy(arena, buffer_slice(bytes)));
    buffer_release(bytes);
    return kept;
}

static void describe_self(const struct master *master, struct arena *arena, Puku__Greeting *out) {
    const struct catalog_group *group = &master->group;
    struct id cluster =
        catalog_group_is_formed(group) ? group->founding.cluster_id : own_cluster(master);
    struct raft_members members = cluster_masters(master->server);
    struct buffer bytes = {0};
    out->server_id = pb_id(&master->server->id);
    out->address = arena_format(arena, "%s", address_format(&master->server->address).text);
    if (!id_is_zero(cluster))
        PB_SET(out, cluster_id, pb_bytes(arena_copy(arena, id_slice(&cluster))));
    if (catalog_group_is_formed(group)) {
        founding_encode(&group->founding, &bytes);
        PB_SET(out, founding, keep(arena, &bytes));
    }
    if (members.count) {
        raft_members_encode(&members, &bytes);
        PB_SET(out, members, keep(arena, &bytes));
    }
    PB_SET(out, running, group->raft != NULL);
    PB_SET(out, leads, catalog_group_leads(group));
    PB_SET(out, pledge, master->search.pledge);
    out->levels = levelling_to_pb(master, arena);
}

static struct error *read_greeting(const Puku__Greeting *pb, struct sighting *out) {
    TRY(id_from_pb(pb->server_id, &out->server));
    TRY(address_parse(slice_of_text(pb->address), 0, &out->address));
    if (pb->has_cluster_id) TRY(id_from_pb(pb->cluster_id, &out->cluster));
    if (pb->has_founding)
        TRY(founding_decode(&(struct reader){.rest = pb_slice(pb->founding)}, &out->founding));
    if (pb->has_members)
        TRY(raft_members_decode(&(struct reader){.rest = pb_slice(pb->members)}, &out->members));
    out->running = pb->running;
    out->leads = pb->leads;
    out->pledge = pb->pledge;
    out->ticket = pb->ticket;
    out->claim = claim_from_pb(pb->levels);
    out->level = pb->levels ? pb->levels->cluster : 0;
    out->aim = pb->levels ? pb->levels->aim : 0;
    return NULL;
}

static void heed_fellow(struct master *master, const struct sighting *fellow) {
    if (id_equal(fellow->server, master->server->id)) return;
    if (!levels_heed(master->server, fellow->level, fellow->aim)) return;
    master->census.confirmed = true;
    raft_host_peer_found(master->server->raft, fellow->server, &fellow->address);
    catalog_group_learn_masters(&master->group, &fellow->members);
}

/* It is likely to have been started on a wiped folder, with a list that names nobody else. A new
 * tablet server may have joined it by now, but has nothing to lose while there is no table. */
static void heed_foreign_leader(struct master *master, const struct sighting *leader) {
    const struct catalog_group *group = &master->group;
    bool unused = catalog_group_leads(group) && !map_count(&group->catalog.tables) &&
                  !master->census.confirmed;
    if (!unused || !members_at(&leader->members, &master->server->address)) return;
    char *masters AUTO_FREE = members_format(&leader->members);
    cluster_refuse(master->server,
                   error_new(ERR_INVALID,
                             "%s holds cluster %s, which has no table, but cluster %s expects a "
                             "master at this address; empty the folder, and give --masters %s",
                             master->server->identity->dirs[0], id_format(own_cluster(master)).text,
                             id_format(leader->cluster).text, masters));
}

static void invite(struct census *census, const struct address *address) {
    VEC_EACH (invited, &census->invited)
        if (address_equal(invited, address)) return;
    if (census->invited.count < MAX_INVITED) VEC_PUSH(&census->invited, *address);
}

struct error *op_greet(struct request *request) {
    struct master *master = request->master;
    struct sighting caller = {0};
    TRY(read_greeting(request->in, &caller));
    bool foreign = !id_is_zero(own_cluster(master)) && !is_fellow(master, &caller);
    if (is_fellow(master, &caller)) {
        heed_fellow(master, &caller);
        if (raft_members_find(&caller.members, caller.server) &&
            !census_find(master, caller.server))
            invite(&master->census, &caller.address);
    }
    if (foreign && caller.leads) heed_foreign_leader(master, &caller);
    Puku__Greeting *out = request->out;
    describe_self(master, request->arena, out);
    if (!foreign && !founding_awaits(master, &caller.founding))
        PB_SET(out, ticket, catalog_group_ticket(&master->group));
    return NULL;
}

/* Rounds */

static void begin_round(void *arg);

static void judge_list(struct master *master) {
    struct id cluster = own_cluster(master);
    if (id_is_zero(cluster) || master->census.confirmed || map_count(&master->roster.servers))
        return;
    struct strangers strangers = {0};
    VEC_EACH (sighting, &master->census.seen)
        if (sighting->listed && !id_equal(sighting->server, master->server->id))
            strangers_count(&strangers, cluster, &sighting->dialled, sighting->cluster);
    cluster_heed_strangers(master->server, &strangers);
}

static uint64_t pause_ms(const struct master *master) {
    if (master->census.hurried) return 0;
    if (founding_is_near(master))
        return master->census.rounds < FIRST_ROUNDS ? FIRST_ROUND_MS : QUICK_ROUND_MS;
    return seats_are_changing(master) ? QUICK_ROUND_MS : ROUND_MS;
}

static void warn_of_strangers(const struct master *master) {
    struct id cluster = own_cluster(master);
    VEC_EACH (sighting, &master->census.pending) {
        const struct sighting *last = census_at(master, &sighting->dialled);
        if (id_is_zero(cluster) || id_is_zero(sighting->cluster) || is_fellow(master, sighting) ||
            (last && id_equal(last->cluster, sighting->cluster)))
            continue;
        log_warn("the master at %s belongs to cluster %s, but this one to %s; correct --masters",
                 address_format(&sighting->dialled).text, id_format(sighting->cluster).text,
                 id_format(cluster).text);
    }
}

static void end_round(struct master *master) {
    struct census *census = &master->census;
    warn_of_strangers(master);
    VEC_EACH (sighting, &census->seen) error_free(sighting->trouble);
    VEC_RELEASE(&census->seen);
    census->seen = census->pending;
    census->pending = (sighting_list){0};
    census->rounds++;
    judge_list(master);
    founding_review(master);
    seats_review(master);
    levelling_review(master);
    summons_send(master);
    env_timer_start(master->env, &census->timer, pause_ms(master), begin_round, master);
    VEC_EACH (waiter, &census->waiting) waiter->done(waiter->arg, NULL);
    VEC_RELEASE(&census->waiting);
}

struct question {
    struct master *master;
    size_t index; /* Of its sighting. */
};

static void on_answer(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct question *question AUTO_FREE = arg;
    struct master *master = question->master;
    struct sighting *sighting = &master->census.pending.items[question->index];
    if (reply) err = read_greeting(reply->message, sighting);
    if (err)
        *sighting = (struct sighting){sighting->dialled, sighting->listed, .trouble = err};
    else if (is_fellow(master, sighting))
        heed_fellow(master, sighting);
    else if (id_is_zero(own_cluster(master)))
        levels_prepare(master->server, sighting->level);
    if (--master->census.unanswered == 0) end_round(master);
}

static void add_target(struct master *master, const struct address *address, bool listed) {
    if (address_equal(address, &master->server->address)) return;
    VEC_EACH (sighting, &master->census.pending) {
        if (!address_equal(&sighting->dialled, address)) continue;
        sighting->listed |= listed;
        return;
    }
    VEC_PUSH(&master->census.pending, (struct sighting){.dialled = *address, .listed = listed});
}

static void choose_targets(struct master *master) {
    struct census *census = &master->census;
    const struct server *server = master->server;
    const struct catalog_group *group = &master->group;
    struct raft_members members = cluster_masters(server);
    bool all_found = group->raft && (census->confirmed || map_count(&master->roster.servers));
    for (size_t i = 0; i < members.count; i++) {
        const struct raft_member *member = &members.items[i];
        if (id_equal(member->server, server->id)) continue;
        const struct sighting *last = census_find(master, member->server);
        add_target(master, &member->address, false);
        if (last && !address_equal(&last->address, &member->address))
            add_target(master, &last->dialled, false);
        all_found &= last && address_equal(&last->address, &member->address);
    }
    for (size_t i = 0; !all_found && i < server->master_count; i++)
        add_target(master, &server->masters[i], true);
    VEC_EACH (address, &census->invited) add_target(master, address, false);
    VEC_RELEASE(&census->invited);
}

static void begin_round(void *arg) {
    struct master *master = arg;
    struct census *census = &master->census;
    census->hurried = false;
    census->waiting = census->next_waiting;
    census->next_waiting = (census_waiter_list){0};
    choose_targets(master);

    struct arena arena CLEANUP(arena_release) = {0};
    Puku__Greeting greeting = PUKU__GREETING__INIT;
    describe_self(master, &arena, &greeting);
    census->unanswered = census->pending.count;
    for (size_t i = 0; i < census->pending.count; i++)
        rpc_channel_call(master_channel(master, &census->pending.items[i].dialled), &RPC_GREET,
                         &greeting, (struct rpc_options){.timeout_ms = ANSWER_TIMEOUT_MS},
                         on_answer, NEW(struct question, master, i));
    if (census->unanswered == 0) end_round(master);
}

void census_start(struct master *master) {
    begin_round(master);
}

void census_hurry(struct master *master) {
    struct census *census = &master->census;
    census->hurried = true;
    if (timer_pending(&census->timer))
        env_timer_start(master->env, &census->timer, 0, begin_round, master);
}

void census_follow_role(struct master *master) {
    bool led = master->census.leads;
    master->census.leads = catalog_group_leads(&master->group);
    if (master->census.leads && !led) census_hurry(master);
}

void census_refresh(struct master *master, const struct address *extra, done_fn *done, void *arg) {
    if (extra) invite(&master->census, extra);
    VEC_PUSH(&master->census.next_waiting, (struct census_waiter){done, arg});
    census_hurry(master);
}

/* Findings */

const struct sighting *census_find(const struct master *master, struct id server) {
    VEC_EACH (sighting, &master->census.seen)
        if (!sighting->trouble && id_equal(sighting->server, server)) return sighting;
    return NULL;
}

const struct sighting *census_at(const struct master *master, const struct address *dialled) {
    VEC_EACH (sighting, &master->census.seen)
        if (!sighting->trouble && address_equal(&sighting->dialled, dialled)) return sighting;
    return NULL;
}

struct raft_members census_masters(const struct master *master) {
    const struct server *server = master->server;
    struct raft_members masters = cluster_masters(server);
    for (size_t i = 0; i < masters.count; i++) {
        struct raft_member *member = &masters.items[i];
        const struct sighting *sighting = census_find(master, member->server);
        if (sighting) member->address = sighting->address;
        if (id_equal(member->server, server->id)) member->address = server->address;
    }
    if (masters.count) return masters;
    masters.count = MAX(server->master_count, 1);
    for (size_t i = 0; i < masters.count; i++)
        masters.items[i] = (struct raft_member){
            .address = server->master_count ? server->masters[i] : server->address, .voter = true};
    return masters;
}
