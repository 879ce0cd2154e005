#include "tserver/grants.h"

void heard_policy_report(const struct heard_policy *heard, Puku__HeartbeatRequest *request) {
    if (!heard->policy) return;
    PB_SET(request, policy_digest, policy_digest(heard->policy));
    PB_SET(request, policy_index, heard->index);
}

/* A master that was deposed may still answer. But one that was restored from an old copy would be
 * behind for good, so it is heeded once nothing better is left. */
static bool is_outdated(const struct heard_policy *heard, const Puku__HeartbeatReply *reply,
                        uint64_t sent_ms) {
    return reply->policy_index < heard->index && sent_ms < heard->as_of_ms + ACCESS_LEASE_MS;
}

struct error *heard_policy_update(struct heard_policy *heard, struct server *server,
                                  const Puku__HeartbeatReply *reply, uint64_t sent_ms,
                                  bool *should_tell) {
    *should_tell = false;
    if (!reply->has_policy_digest || is_outdated(heard, reply, sent_ms)) return NULL;
    if (reply->has_policy) {
        struct policy *policy;
        TRY(policy_decode(pb_slice(reply->policy), &policy));
        policy_unref(heard->policy);
        heard->policy = policy;
    }
    /* Another master's reply may have replaced the policy that this one takes it to have. */
    bool is_latest = heard->policy && policy_digest(heard->policy) == reply->policy_digest;
    *should_tell = reply->has_policy || !is_latest;
    if (!is_latest) return NULL;
    heard->index = reply->policy_index;
    heard->as_of_ms = sent_ms;
    access_adopt(server->access, heard->policy, sent_ms);
    return NULL;
}

struct error *shard_vet(struct shard *shard, struct rpc_call *call, enum right level,
                        struct id table) {
    TRY(access_check_by_id(shard->tserver->server->access, shard->env, call->caller, level, table));
    call->is_vetted = true;
    return NULL;
}
