#include "server/stop.h"

#include "base/log.h"

enum {
    POLL_MS = 10,
    ANSWER_SHARE = 4, /* The last calls have this share of the time, and no more. */
};

/* Belongs to the loop that it is visiting. */
struct stop {
    struct server *server;
    server_busy_fn *is_busy;
    void *busy_arg;
    task_fn *done;
    void *arg;

    struct env *loop;
    struct timer poll;
    uint64_t deadline_ms;
};

static bool may_wait(const struct stop *stop, const char *for_what) {
    if (env_now_ms(stop->loop) < stop->deadline_ms) return true;
    log_warn("stopping without waiting any longer for %s; no write is lost, but clients may have "
             "to retry",
             for_what);
    return false;
}

static void await_answers(void *arg) {
    struct stop *stop = arg;
    if (!rpc_server_is_drained(stop->server->rpc) && may_wait(stop, "calls to end")) {
        env_timer_start(stop->loop, &stop->poll, POLL_MS, await_answers, stop);
        return;
    }
    log_info("ready to exit");
    stop->done(stop->arg);
    free(stop);
}

/* What still keeps this loop, or NULL. */
static const char *duty(const struct stop *stop) {
    if (raft_host_is_handing_over(stop->server->raft, stop->loop)) return "others to lead";
    if (stop->is_busy && stop->is_busy(stop->busy_arg, stop->loop)) return "scans to end";
    return NULL;
}

/* A quiescing server takes on no new duties, so each loop is visited once. */
static void await_duties(void *arg) {
    struct stop *stop = arg;
    const char *pending = duty(stop);
    if (pending && may_wait(stop, pending)) {
        env_timer_start(stop->loop, &stop->poll, POLL_MS, await_duties, stop);
    } else if (stop->loop->loop_index + 1 < stop->loop->loop_count) {
        stop->loop = env_loop(stop->loop, stop->loop->loop_index + 1);
        env_post(stop->loop, await_duties, stop);
    } else {
        rpc_server_drain(stop->server->rpc);
        stop->deadline_ms = env_now_ms(stop->loop) + stop->server->stop_ms / ANSWER_SHARE;
        await_answers(stop);
    }
}

void server_stop(struct server *server, server_busy_fn *is_busy, void *busy_arg, task_fn *done,
                 void *arg) {
    log_info("stopping: handing leadership over and finishing calls");
    server->is_stopping = true;
    raft_host_quiesce(server->raft, true);
    struct env *loop = env_loop(server->env, 0);
    uint64_t deadline_ms = env_now_ms(loop) + server->stop_ms - server->stop_ms / ANSWER_SHARE;
    env_post(
        loop, await_duties,
        NEW(struct stop, server, is_busy, busy_arg, done, arg, loop, .deadline_ms = deadline_ms));
}
