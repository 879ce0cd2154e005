#include "tserver/scan/turns.h"

#include "tserver/cold/lake_rowset.h"
#include "tserver/shard.h"

enum {
    SERVER_PLACES = 16,
    MIN_PLACES = 4, /* Of a shard. */
    CALLS_SHARE = 4,
    WATCH_MS = 1000,
    PATIENCE_MS = (LAKE_PATIENCE_S + 2) * 1000, /* By then a holder has usually said why. */
};

static size_t places(const struct shard *shard) {
    return MAX(SERVER_PLACES / shard->env->loop_count, (size_t)MIN_PLACES);
}

size_t turn_bytes(const struct shard *shard) {
    return shard->tserver->server->calls.limit / CALLS_SHARE / shard->env->loop_count /
           places(shard);
}

static struct error *why_stuck(const struct turns *turns) {
    if (turns->failure) return error_copy(turns->failure);
    return error_new(ERR_UNAVAILABLE, "the range is cold, and the lake has not answered for %d s",
                     PATIENCE_MS / 1000);
}

static void watch(void *arg) {
    struct shard *shard = arg;
    struct turns *turns = &shard->turns;
    uint64_t now_ms = env_now_ms(shard->env);
    LIST_EACH (turn, &turns->waiting, struct turn, link) {
        if (now_ms - MAX(turn->asked_ms, turns->succeeded_ms) < PATIENCE_MS) break;
        list_remove(&turns->waiting, &turn->link);
        env_post_done(shard->env, turn->begin, turn->arg, why_stuck(turns));
    }
    if (turns->waiting.count) env_timer_start(shard->env, &turns->watch, WATCH_MS, watch, shard);
}

static void advance(struct shard *shard) {
    struct turns *turns = &shard->turns;
    for (; turns->waiting.count && turns->held < places(shard); turns->held++) {
        struct turn *turn = LIST_POP(&turns->waiting, struct turn, link);
        turn->is_held = true;
        env_post_done(shard->env, turn->begin, turn->arg, NULL);
    }
    if (turns->waiting.count && !timer_pending(&turns->watch))
        env_timer_start(shard->env, &turns->watch, WATCH_MS, watch, shard);
}

void turn_await(struct shard *shard, struct turn *turn, done_fn *begin, void *arg) {
    *turn = (struct turn){
        .shard = shard, .begin = begin, .arg = arg, .asked_ms = env_now_ms(shard->env)};
    list_push(&shard->turns.waiting, &turn->link);
    advance(shard);
}

void turn_end(struct turn *turn, const struct error *outcome) {
    if (!turn->is_held) return;
    struct turns *turns = &turn->shard->turns;
    turn->is_held = false;
    turns->held--;
    if (!outcome) turns->succeeded_ms = env_now_ms(turn->shard->env);
    if (!outcome || outcome->code == ERR_UNAVAILABLE) {
        error_free(turns->failure);
        turns->failure = error_copy(outcome);
    }
    advance(turn->shard);
}
