#include "master/founding.h"

#include "base/log.h"
#include "master/ops/request.h"

enum { ASK_TIMEOUT_MS = 1000, RETRY_MS = 50, ROUNDS_PER_NOTICE = 100 };

void founding_encode(const struct founding *founding, struct buffer *out) {
    put_id(out, founding->cluster_id);
    raft_members_encode(&founding->members, out);
}

struct error *founding_decode(struct reader *in, struct founding *out) {
    out->cluster_id = read_id(in);
    return raft_members_decode(in, &out->members);
}

struct error *op_get_founding(struct request *request) {
    struct master *master = request->master;
    Puku__GetFoundingReply *out = request->out;
    out->server_id = pb_id(&master->server->id);
    out->address =
        arena_format(request->arena, "%s", address_format(&master->server->address).text);
    if (!catalog_group_is_formed(&master->group)) return NULL;
    struct buffer founding CLEANUP(buffer_release) = {0};
    founding_encode(&master->group.founding, &founding);
    PB_SET(out, founding, pb_bytes(arena_copy(request->arena, buffer_slice(&founding))));
    return NULL;
}

struct search {
    struct master *master;
    struct timer timer;
    size_t rounds;
    /* Of the present round: */
    size_t unanswered;
    struct raft_members answered;
    struct founding found; /* Zero if nobody has one. */
    struct error *trouble;
};

static void ask_all(void *arg);

static void retry(struct search *search, struct error *why) {
    bool notice = ++search->rounds % ROUNDS_PER_NOTICE == ROUNDS_PER_NOTICE / 5;
    log_failure(notice ? LOG_INFO : LOG_DEBUG, why, "waiting to form the cluster");
    env_timer_start(search->master->env, &search->timer, RETRY_MS, ask_all, search);
}

static void on_formed(void *arg, struct error *err) {
    struct search *search = arg;
    if (err) {
        retry(search, err);
        return;
    }
    search->master->formed_ms = env_now_ms(search->master->env);
    const struct founding *founding = &search->found;
    log_info("formed cluster %s with %zu master%s", id_format(founding->cluster_id).text,
             founding->members.count, founding->members.count == 1 ? "" : "s");
    free(search);
}

/* Makes the founding, if that falls to this master. */
static struct error *found(struct search *search) {
    struct master *master = search->master;
    const struct raft_members *members = &search->answered;
    TRY(error_copy(search->trouble));
    TRY(error_wrap(raft_members_check(members), "the list of masters is wrong"));
    if (!raft_members_find(members, master->server->id))
        return error_new(ERR_INVALID, "no address in the list of masters leads to this one, %s",
                         address_format(&master->server->address).text);
    for (size_t i = 0; i < members->count; i++) {
        struct address_text other = address_format(&members->items[i].address);
        int order = strcmp(other.text, address_format(&master->server->address).text);
        if (order < 0) return error_new(ERR_UNAVAILABLE, "%s is to found it", other.text);
        if (order == 0 && !id_equal(members->items[i].server, master->server->id))
            return error_new(ERR_INVALID, "two masters advertise %s", other.text);
    }
    search->found = (struct founding){id_random(master->env), *members};
    return NULL;
}

static void conclude(struct search *search) {
    struct master *master = search->master;
    struct error *err = id_is_zero(search->found.cluster_id) ? found(search) : NULL;
    error_free(search->trouble);
    if (err) {
        retry(search, err);
    } else if (raft_members_find(&search->found.members, master->server->id)) {
        catalog_group_form(&master->group, &search->found, on_formed, search);
    } else {
        log_error("cluster %s was formed without this master, whose folder is new or was wiped; "
                  "it will not take part. If its own folder still exists, start it on that",
                  id_format(search->found.cluster_id).text);
        free(search);
    }
}

static struct error *take_answer(struct search *search, const Puku__GetFoundingReply *reply) {
    struct raft_member member = {.voter = true};
    TRY(id_from_pb(reply->server_id, &member.server));
    TRY(address_parse(slice_of_text(reply->address), 0, &member.address));
    search->answered.items[search->answered.count++] = member;
    if (!reply->has_founding) return NULL;
    struct founding founding;
    TRY(founding_decode(&(struct reader){.rest = pb_slice(reply->founding)}, &founding));
    search->found = founding;
    return NULL;
}

static void on_answer(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct search *search = arg;
    if (reply) err = take_answer(search, reply->message);
    if (err) {
        error_free(search->trouble);
        search->trouble = err;
    }
    if (--search->unanswered == 0) conclude(search);
}

static void ask_all(void *arg) {
    struct search *search = arg;
    struct master *master = search->master;
    /* A founding that failed to be saved may be on disk all the same, so it is kept. */
    *search = (struct search){.master = master, .rounds = search->rounds, .found = search->found};
    for (size_t i = 0; i < master->master_count; i++) {
        if (address_equal(&master->masters[i], &master->server->address)) {
            search->answered.items[search->answered.count++] =
                (struct raft_member){master->server->id, master->server->address, .voter = true};
            continue;
        }
        search->unanswered++;
        rpc_channel_call(master_channel(master, &master->masters[i]), &RPC_GET_FOUNDING, NULL,
                         (struct rpc_options){.timeout_ms = ASK_TIMEOUT_MS}, on_answer, search);
    }
    if (search->unanswered == 0) conclude(search);
}

void founding_start(struct master *master) {
    ask_all(NEW(struct search, .master = master));
}
