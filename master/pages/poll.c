/* Asks every live tablet server what it is doing, and sums the answers on a worker. */
#include "master/pages/internal.h"

enum { ANSWER_MS = 1500 };

struct poll {
    struct api *api;
    struct doings *doings;
    struct question *questions;
    size_t count;
};

static void note_silent(struct doings *doings, const struct address *address) {
    doings->silent.items[doings->silent.count++] =
        arena_format(&doings->arena, "%s", address_format(address).text);
}

static uint64_t last_end_ms(const Puku__ActivityReply *reply) {
    return reply->n_periods ? reply->periods[reply->n_periods - 1]->end_ms : 0;
}

/* If servers were asked on either side of a period's end, only some have the newest, and only the
 * others still have the oldest. Each would look like a slump. */
static void drop_partial_periods(Puku__ActivityReply *sum,
                                 const Puku__ActivityReply *const *replies, size_t count) {
    bool is_partial = false;
    for (size_t i = 0; i < count; i++)
        is_partial |= last_end_ms(replies[i]) + ACTIVITY_PERIOD_MS == last_end_ms(sum);
    if (!is_partial) return;
    bool is_full = sum->n_periods > ACTIVITY_PERIODS;
    sum->periods += is_full;
    sum->n_periods -= 1 + is_full;
}

static struct error *merge(void *arg) {
    struct poll *poll = arg;
    struct doings *doings = poll->doings;
    const Puku__ActivityReply **replies =
        ARENA_NEW(&doings->arena, const Puku__ActivityReply *, poll->count);
    size_t count = 0;
    for (struct question *each = poll->questions; each < poll->questions + poll->count; each++) {
        if (each->reply)
            replies[count++] = each->reply;
        else
            note_silent(doings, each->server);
        error_free(each->err);
    }
    activity_merge(&doings->request, replies, count, &doings->arena, &doings->activity);
    drop_partial_periods(&doings->activity, replies, count);
    return NULL;
}

static void on_merged(void *arg, struct error *err) {
    struct poll *poll AUTO_FREE = arg;
    bulletin_publish(&poll->api->sources[SOURCE_ACTIVITY], poll->doings, DOINGS_FRESH_MS, err);
}

static void on_answered(void *arg) {
    struct poll *poll = arg;
    env_work(poll->api->sources[SOURCE_ACTIVITY].env, LANE_FOREGROUND, merge, on_merged, poll);
}

void poll_compose(void *arg) {
    struct api *api = arg;
    struct master *master = api->owner;
    struct doings *doings = doings_new();
    size_t most = map_count(&master->roster.servers);
    uint64_t now_ms = env_now_ms(master->env);
    struct address *addresses = ARENA_NEW(&doings->arena, struct address, most);
    struct poll *poll = NEW(struct poll, api, doings,
                            .questions = ARENA_NEW(&doings->arena, struct question, most));
    doings->silent.items = ARENA_NEW(&doings->arena, const char *, most);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        if (tserver_is_live(server, now_ms)) {
            *addresses = server->address;
            poll->questions[poll->count++] = (struct question){
                addresses++, &RPC_ACTIVITY, &doings->request, .timeout_ms = ANSWER_MS};
        } else if (!server->replaced && !server_is_lost(master, server->id, now_ms)) {
            note_silent(doings, &server->address);
        }
    }
    master_ask(master, poll->questions, poll->count, &doings->arena, on_answered, poll);
}
