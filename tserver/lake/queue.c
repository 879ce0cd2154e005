/* Which tasks run. There are few places, and services get only one of them, so that a long one
 * never keeps the lake from being fresh. */
#include "base/mutex.h"
#include "tserver/lake.h"
#include "tserver/lake/internal.h"

enum {
    MIN_PLACES = 2,
    MAX_PLACES = 4,
    MAX_WAITING_EXPORTS = 16,
    MAX_WAITING_SERVICES = 1,
    MEMORY_SHARE = 4, /* Of the server's for rows, for all places together. */
};

struct lake_queue {
    size_t places, task_bytes;
    struct mutex lock;
    struct list waiting, running;
    bool is_stopped;
};

static size_t count_services(const struct list *errands) {
    size_t count = 0;
    LIST_EACH (errand, errands, struct errand, in_queue) count += !errand_is_export(errand);
    return count;
}

/* One that is cancelled needs no place, since it will only be refused. */
static void advance(struct lake_queue *queue) {
    LIST_EACH (errand, &queue->waiting, struct errand, in_queue) {
        bool has_place = queue->running.count < queue->places &&
                         (errand_is_export(errand) || count_services(&queue->running) == 0);
        if (!has_place && !errand->cancelled) continue;
        list_remove(&queue->waiting, &errand->in_queue);
        list_push(&queue->running, &errand->in_queue);
        env_post(errand->shard->env, errand_begin, errand);
    }
}

struct error *lake_queue_join(struct lake_queue *queue, struct errand *errand) {
    LOCK_SCOPE(&queue->lock);
    size_t services = count_services(&queue->waiting), exports = queue->waiting.count - services;
    if (queue->is_stopped) return error_new(ERR_UNAVAILABLE, "the tablet server is stopping");
    if (errand_is_export(errand) ? exports >= MAX_WAITING_EXPORTS
                                 : services >= MAX_WAITING_SERVICES)
        return error_new(ERR_BUSY, "the tablet server is busy with other tasks for the lake");
    errand->task.memory_bytes = MIN(errand->task.memory_bytes ?: UINT64_MAX, queue->task_bytes);
    list_push(&queue->waiting, &errand->in_queue);
    advance(queue);
    return NULL;
}

void lake_queue_leave(struct lake_queue *queue, struct errand *errand) {
    LOCK_SCOPE(&queue->lock);
    list_remove(&queue->running, &errand->in_queue);
    advance(queue);
}

/* The exports of a tablet, or with NULL all. */
static void cancel(struct lake_queue *queue, const struct id *tablet) {
    const struct list *lists[] = {&queue->waiting, &queue->running};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        LIST_EACH (errand, lists[i], struct errand, in_queue)
            if (!tablet || (errand_is_export(errand) && id_equal(errand->task.tablet, *tablet)))
                errand->cancelled = true;
    advance(queue);
}

void lake_cancel_exports(struct tserver *tserver, struct id tablet) {
    LOCK_SCOPE(&tserver->lake->lock);
    cancel(tserver->lake, &tablet);
}

void lake_stop(struct tserver *tserver) {
    LOCK_SCOPE(&tserver->lake->lock);
    tserver->lake->is_stopped = true;
    cancel(tserver->lake, NULL);
}

void lake_add_service(struct tserver *tserver) {
    static const struct rpc_handler handlers[] = {
        {&RPC_PROBE_CHANGES, changes_handle},
        {&RPC_RUN_LAKE_TASK, errand_handle},
    };
    /* The lake's lane has as many threads as there are loops, but at least two. */
    size_t places = MIN(MAX(tserver->server->env->loop_count, MIN_PLACES), MAX_PLACES);
    tserver->lake =
        NEW(struct lake_queue, places, .task_bytes = tserver->memory.limit / MEMORY_SHARE / places);
    rpc_server_add(tserver->server->rpc, handlers, COUNT_OF(handlers), 0, tserver);
}
