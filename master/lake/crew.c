#include "master/lake/crew.h"

#include "rpc/lake.h"

enum { RETRY_MS = 100, PATIENCE_MS = 10000 };
enum { LEAST_TASK_MS = 60 * 60 * 1000, CRAWL_BYTES_PER_SECOND = 4 << 20, PASSES = 16 };

static void dispatch(struct crew *crew);

size_t crew_live_servers(const struct master *master) {
    uint64_t now_ms = env_now_ms(master->env);
    size_t count = 0;
    MAP_EACH (entry, &master->roster.servers) count += can_take_orders(entry->value, now_ms);
    return MAX(count, 1);
}

/* Errands take the servers in turn, from one that their tablet chooses. */
static const struct tserver_entry *any_server(const struct master *master,
                                              const struct errand *errand) {
    uint64_t now_ms = env_now_ms(master->env);
    size_t turn = errand->crew->errands[0].tablet.bytes[0] + errand->index + errand->tries;
    turn %= crew_live_servers(master);
    MAP_EACH (entry, &master->roster.servers)
        if (can_take_orders(entry->value, now_ms) && turn-- == 0) return entry->value;
    return NULL;
}

const struct tserver_entry *crew_leading_server(const struct master *master,
                                                const struct tablet_record *tablet) {
    int leader = roster_leader(&master->roster, tablet);
    if (leader < 0) return NULL;
    const struct tserver_entry *server =
        roster_find(&master->roster, tablet->replicas[leader].server);
    return can_take_orders(server, env_now_ms(master->env)) ? server : NULL;
}

/* Only against a task that hangs for good, so it allows for a queue and a crawl. */
static uint64_t task_timeout_ms(const struct master *master, const struct tablet_record *tablet) {
    int leader = roster_last_leader(&master->roster, tablet);
    const struct report *report =
        leader < 0 ? NULL : roster_replica(&master->roster, tablet, (size_t)leader);
    uint64_t limit = settings_lake(tablet->table->traits.settings).policy.bytes_per_second
                         ?: CRAWL_BYTES_PER_SECOND;
    uint64_t bytes_per_second = MIN(limit, CRAWL_BYTES_PER_SECOND);
    uint64_t bytes = report ? report->bytes + report->cold.bytes : 0;
    uint64_t timeout_ms = LEAST_TASK_MS + bytes * PASSES * 1000 / bytes_per_second;
    return MIN(timeout_ms, INT32_MAX);
}

static void fail(struct crew *crew, struct error *err) {
    if (crew->failure)
        error_free(err);
    else
        crew->failure = err;
}

static struct error *about(const struct errand *errand, struct error *err) {
    if (error_is(err, ERR_MISMATCH))
        err->code = ERR_UNAVAILABLE; /* Not a foreign writer's doing. */
    return error_wrap(err, "tablet %s", id_format(errand->tablet).text);
}

static struct error *with_remedy(struct error *err) {
    if (err->code != ERR_CORRUPT && err->code != ERR_NOT_FOUND) return err;
    struct error *advised =
        error_new(err->code,
                  "%s; puku lake sync --afresh replaces files of the lake that are lost or damaged",
                  err->text);
    error_free(err);
    return advised;
}

static void put_off(struct errand *errand, struct error *why) {
    struct crew *crew = errand->crew;
    errand->tries++;
    error_free(crew->refusal);
    crew->refusal = about(errand, why);
    list_push(&crew->refused, &errand->link);
}

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct errand *errand = arg;
    struct crew *crew = errand->crew;
    crew->out--;
    if (!err) err = crew->ops->take(crew->arg, errand->index, reply->message);
    bool is_refusal = reply && (error_is(err, ERR_BUSY) || error_is(err, ERR_UNAVAILABLE));
    /* A server that is busy with other tables' tasks will come to this one. */
    if (!err || (is_refusal && err->code == ERR_BUSY))
        crew->moved_ms = env_now_ms(crew->keeper->master->env);
    if (is_refusal || (err && crew->ops->is_harmless))
        put_off(errand, err);
    else if (err)
        fail(crew, with_remedy(about(errand, err)));
    dispatch(crew);
}

static struct error *send_errand(struct crew *crew, struct errand *errand) {
    struct master *master = crew->keeper->master;
    if (!keeper_table(crew->keeper)) return keeper_lost_table();
    const struct tablet_record *tablet =
        catalog_live_tablet(&master->group.catalog, errand->tablet);
    if (!tablet) return about(errand, error_new(ERR_UNAVAILABLE, "its range has been dropped"));
    const struct tserver_entry *server =
        crew->ops->needs_leader ? crew_leading_server(master, tablet) : any_server(master, errand);
    if (!server && !crew->has_volunteer) {
        const char *why = crew->ops->needs_leader ? "it has no leader" : "no tablet server is live";
        put_off(errand, error_new(ERR_UNAVAILABLE, "%s", why));
        return NULL;
    }
    struct arena arena CLEANUP(arena_release) = {0};
    const void *request = crew->ops->request(crew->arg, errand->index, tablet, &arena);
    crew->out++;
    if (crew->has_volunteer)
        volunteer_call(&crew->keeper->volunteer, request, on_reply, errand);
    else
        rpc_channel_call(master_channel(master, &server->address), crew->ops->method, request,
                         (struct rpc_options){.timeout_ms = crew->ops->timeout_ms
                                                                ?: task_timeout_ms(master, tablet)},
                         on_reply, errand);
    return NULL;
}

/* A task that is out is at work, so the others may wait for it however long it takes. */
static void retry(void *arg) {
    struct crew *crew = arg;
    bool is_stuck = (crew->out == 0 || crew->ops->is_harmless) &&
                    env_now_ms(crew->keeper->master->env) - crew->moved_ms >= PATIENCE_MS;
    if (is_stuck && crew->refusal) fail(crew, error_copy(crew->refusal));
    for (struct link *link; (link = list_pop(&crew->refused));) list_push(&crew->ready, link);
    dispatch(crew);
}

static void dispatch(struct crew *crew) {
    struct master *master = crew->keeper->master;
    crew->has_volunteer =
        !crew->ops->needs_leader && volunteer_is_present(&crew->keeper->volunteer);
    size_t width = crew->has_volunteer ? 1 : crew->ops->per_server * crew_live_servers(master);
    while (!crew->failure && crew->ready.count && crew->out < width)
        crew->failure = send_errand(crew, LIST_POP(&crew->ready, struct errand, link));
    bool waits = !crew->failure && crew->refused.count;
    if (waits && !timer_pending(&crew->timer))
        env_timer_start(master->env, &crew->timer, RETRY_MS, retry, crew);
    if (waits || crew->out) return;
    env_timer_stop(master->env, &crew->timer);
    error_free(crew->refusal);
    free(crew->errands);
    env_post_done(master->env, crew->done, crew->arg, crew->failure);
}

void crew_start(struct crew *crew, struct keeper *keeper, const struct crew_ops *ops,
                const struct id *tablets, size_t count, done_fn *done, void *arg) {
    *crew = (struct crew){keeper,
                          ops,
                          done,
                          arg,
                          .errands = xcalloc(count, sizeof(struct errand)),
                          .moved_ms = env_now_ms(keeper->master->env)};
    for (size_t i = 0; i < count; i++) {
        crew->errands[i] = (struct errand){.crew = crew, .index = i, .tablet = tablets[i]};
        list_push(&crew->ready, &crew->errands[i].link);
    }
    dispatch(crew);
}

const void *crew_task_request(struct lake_task task, const struct tablet_record *tablet,
                              struct arena *arena) {
    task.range_columns = tablet->table->partitioning.range;
    task.range = tablet->partition.range;
    struct buffer bytes CLEANUP(buffer_release) = {0};
    lake_task_encode(&task, &bytes);
    Puku__RunLakeTaskRequest *request = pb_new(arena, &puku__run_lake_task_request__descriptor);
    request->task = pb_bytes(arena_copy(arena, buffer_slice(&bytes)));
    return request;
}

struct error *crew_take_outcome(const void *reply, struct task_outcome *outcome) {
    const Puku__RunLakeTaskReply *answer = reply;
    if (answer->refusal)
        return error_new(answer->is_busy ? ERR_BUSY : ERR_UNAVAILABLE, "%s", answer->refusal);
    return task_outcome_decode(pb_slice(answer->outcome), outcome);
}
