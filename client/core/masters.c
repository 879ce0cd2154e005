#include "client/core/masters.h"

#include "rpc/convert.h"

enum { REVIEW_TIMEOUT_MS = 5000, INQUIRY_MS = 1000, INQUIRY_WIDTH = 16, MAX_MASTERS = 64 };

static bool is_among(const struct address *address, const struct address *list, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (address_equal(&list[i], address)) return true;
    return false;
}

/* The addresses given stay first, since a master may know itself by a name that we cannot reach.
 * A list that has none of them, and is no longer, is taken for just that. Only a leader can
 * take a master off the list, since any other may be out of date. */
static struct error *take_list(struct client *client, const Kudu__ConnectToMasterReply *reply,
                               bool leads) {
    size_t given = client->given_masters, count = leads ? given : client->masters.replicas.count;
    struct address *all AUTO_FREE = xcalloc(count + reply->n_masters, sizeof *all);
    for (size_t i = 0; i < count; i++) all[i] = client->masters.replicas.items[i].address;
    client->trusts_masters |= reply->n_masters > given;
    for (size_t i = 0; i < reply->n_masters; i++) {
        TRY(address_from_pb(reply->masters[i], &all[count]));
        client->trusts_masters |= is_among(&all[count], all, given);
        count += !is_among(&all[count], all, count);
    }
    if (client->trusts_masters && reply->n_masters) route_set(&client->masters, all, count);
    return NULL;
}

struct error *masters_learn(const struct call *call, const struct rpc_reply *reply) {
    const Kudu__ConnectToMasterReply *message = reply->message;
    bool leads = message->has_role && message->role == KUDU__ROLE__LEADER;
    TRY(take_list(call->client, message, leads));
    struct id cluster;
    if (leads && message->cluster_id && id_parse(slice_of_text(message->cluster_id), &cluster))
        call->client->cluster = cluster;
    if (message->has_token && call->client->login)
        login_take_token(call->client->login, pb_slice(message->token));
    if (leads) return NULL;
    return error_new(ERR_NOT_LEADER, "master %s is not the leader",
                     address_format(&call->server).text);
}

static struct error *read_list(void *call, const struct rpc_reply *reply) {
    return masters_learn(call, reply);
}

/* The client may be gone once the call is cancelled. */
static void on_reviewed(void *arg, struct error *err) {
    struct call *call = arg;
    if (!call->cancelled) {
        call->client->review = NULL;
        call->client->review_due_ms = env_now_ms(call->client->env) + MASTERS_REVIEW_MS;
    }
    error_free(err);
    free(call);
}

void masters_review(struct client *client) {
    uint64_t now_ms = env_now_ms(client->env);
    if (client->review || now_ms < client->review_due_ms) return;
    struct call *call = client->review = xcalloc(1, sizeof *call);
    *call = master_call(client, &RPC_CONNECT_TO_MASTER, NULL, read_list, on_reviewed, call);
    call->features = MASTER_FEATURE_CONNECT;
    call->deadline_ms = now_ms + REVIEW_TIMEOUT_MS;
    call_start(call);
}

void masters_stop_review(struct client *client) {
    if (client->review) call_cancel(client->review);
}

static void on_identified(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct client *client = arg;
    const Puku__IdentifyReply *answer = reply ? reply->message : NULL;
    error_free(err);
    if (!answer || !answer->masters) return;
    if (!id_is_zero(client->cluster) &&
        !slice_equal(pb_slice(answer->cluster_id), id_slice(&client->cluster)))
        return;
    for (size_t i = 0; i < answer->masters->n_members; i++) {
        struct address address;
        err = address_parse(slice_of_text(answer->masters->members[i]->address), 0, &address);
        if (!err && client->masters.replicas.count < MAX_MASTERS)
            route_add(&client->masters, &address);
        error_free(err);
    }
}

/* In a large cluster, each inquiry goes to a random few. */
void masters_inquire(void *arg) {
    struct client *client = arg;
    uint64_t now_ms = env_now_ms(client->env);
    if (client->is_kudu || now_ms < client->inquiry_due_ms) return;
    client->inquiry_due_ms = now_ms + INQUIRY_MS;
    size_t known = map_count(&client->pool.channels);
    MAP_EACH (entry, &client->pool.channels)
        if (env_random(client->env) % known < INQUIRY_WIDTH)
            rpc_channel_call(entry->value, &RPC_IDENTIFY, NULL,
                             (struct rpc_options){.timeout_ms = INQUIRY_MS}, on_identified, client);
}
