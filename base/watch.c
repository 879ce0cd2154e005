#include "base/watch.h"

#include "base/mutex.h"

struct watch {
    struct watch *next;
    char *folder;
    size_t length;

    struct mutex mutex; /* Guards the rest. */
    struct list calls;  /* Oldest first. */
    uint64_t tick;
    struct watch_news news;
    struct error *bar;
};

struct watch *watch_new(struct env *env, const char *folder) {
    struct env *first = env_loop(env, 0);
    struct watch *watch =
        NEW(struct watch, first->watches, xstrdup(folder), .length = strlen(folder));
    first->watches = watch;
    return watch;
}

struct watch *watch_find(struct env *env, const char *path) {
    struct watch *best = NULL;
    for (struct watch *watch = env_loop(env, 0)->watches; watch; watch = watch->next) {
        if (strncmp(path, watch->folder, watch->length) != 0) continue;
        bool within = path[watch->length] == '/' || path[watch->length] == '\0';
        if (within && (!best || watch->length > best->length)) best = watch;
    }
    return best;
}

struct error *watch_begin(struct watched_call *call) {
    struct watch *watch = call->watch;
    if (!watch) return NULL;
    LOCK_SCOPE(&watch->mutex);
    if (watch->bar) return error_copy(watch->bar);
    call->tick = watch->tick;
    list_push(&watch->calls, &call->link);
    return NULL;
}

struct error *watch_end(struct watched_call *call, struct error *err) {
    struct watch *watch = call->watch;
    if (!watch) return err;
    LOCK_SCOPE(&watch->mutex);
    list_remove(&watch->calls, &call->link);
    watch->news.met_error |= error_is(err, ERR_IO);
    watch->news.met_no_space |= error_is(err, ERR_NO_SPACE) && !call->only_asks;
    return err;
}

struct watch_news watch_tick(struct watch *watch) {
    LOCK_SCOPE(&watch->mutex);
    struct watch_news news = watch->news;
    const struct watched_call *oldest = LIST_PEEK(&watch->calls, struct watched_call, link);
    if (oldest) news.waiting_ticks = watch->tick - oldest->tick;
    watch->news = (struct watch_news){0};
    watch->tick++;
    return news;
}

void watch_bar(struct watch *watch, struct error *cause) {
    LOCK_SCOPE(&watch->mutex);
    CHECK(!watch->bar);
    watch->bar = cause;
}
