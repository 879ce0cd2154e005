/* The fence is the sealed file "fence" beside the log. Its payload is the index (u64). */
#include "tserver/fence.h"

#include <inttypes.h>

#include "base/files.h"

static const struct file_format format = {"PUKUFNCE", 1};

struct fence {
    struct env *env;
    char *path;
    _Atomic uint64_t index;
    uint64_t writing; /* The index on its way to the disk, or 0. */
    struct list waiters;
};

/* Lives in the call's arena. */
struct waiter {
    struct link link;
    struct fence *fence;
    uint64_t index;
    struct rpc_call *call;
    rpc_handler_fn *then;
    void *arg;
};

static struct error *read_index(struct env *env, const char *path, uint64_t *index) {
    struct buffer payload CLEANUP(buffer_release) = {0};
    struct error *err = files_read_sealed(env, path, &format, &payload);
    if (error_is(err, ERR_NOT_FOUND)) {
        error_free(err);
        return NULL;
    }
    TRY(err);
    struct reader in = {.rest = buffer_slice(&payload)};
    *index = read_u64le(&in);
    return in.overrun ? error_new(ERR_CORRUPT, "%s is cut short", path) : NULL;
}

struct error *fence_open(struct server *server, struct fence **out) {
    char *path AUTO_FREE = xformat("%s/fence", server->identity->log_dir);
    uint64_t index = 0;
    TRY(read_index(server->env, path, &index));
    *out = NEW(struct fence, env_loop(server->env, 0), xstrdup(path), .index = index);
    return NULL;
}

struct error *fence_check(const struct fence *fence, uint64_t catalog_index) {
    uint64_t index = fence->index;
    if (catalog_index >= index) return NULL;
    return error_new(ERR_BUSY,
                     "the order goes by entry %" PRIu64 " of the catalog, and this server has "
                     "obeyed entry %" PRIu64,
                     catalog_index, index);
}

static struct error *write_index(void *arg) {
    const struct fence *fence = arg;
    struct buffer payload CLEANUP(buffer_release) = {0};
    put_u64le(&payload, fence->writing);
    return files_write_sealed(fence->env, fence->path, &format, buffer_slice(&payload));
}

static void on_written(void *arg, struct error *err);

/* Lets through those that the fence is high enough for. The rest share one write. */
static void advance(struct fence *fence) {
    uint64_t wanted = 0;
    LIST_EACH (waiter, &fence->waiters, struct waiter, link) {
        if (waiter->index > fence->index) {
            wanted = MAX(wanted, waiter->index);
            continue;
        }
        list_remove(&fence->waiters, &waiter->link);
        waiter->then(waiter->arg, waiter->call);
    }
    if (!wanted || fence->writing) return;
    fence->writing = wanted;
    env_work(fence->env, LANE_BACKGROUND, write_index, on_written, fence);
}

static void on_written(void *arg, struct error *err) {
    struct fence *fence = arg;
    if (!err) fence->index = fence->writing;
    fence->writing = 0;
    for (struct waiter *waiter; err && (waiter = LIST_POP(&fence->waiters, struct waiter, link));)
        rpc_call_fail(waiter->call, error_copy(err));
    error_free(err);
    advance(fence);
}

static void enlist(void *arg) {
    struct waiter *waiter = arg;
    list_push(&waiter->fence->waiters, &waiter->link);
    advance(waiter->fence);
}

void fence_raise(struct fence *fence, uint64_t catalog_index, struct rpc_call *call,
                 rpc_handler_fn *then, void *arg) {
    struct waiter *waiter = ARENA_NEW(&call->arena, struct waiter, 1);
    *waiter = (struct waiter){.fence = fence, catalog_index, call, then, arg};
    env_post(fence->env, enlist, waiter);
}
