#include "server/pages/bulletin.h"

enum { PATIENCE_MS = 1000, NEGLECT_MS = 30000 };

static void call_readers(void *arg) {
    struct bulletin *bulletin = arg;
    __typeof__(bulletin->readers) readers = bulletin->readers;
    bulletin->readers = (__typeof__(readers)){0};
    VEC_EACH (reader, &readers) reader->read(reader->arg);
    VEC_RELEASE(&readers);
}

static void throw_away(void *arg) {
    struct bulletin *bulletin = arg;
    if (bulletin->edition) bulletin->discard(bulletin->edition);
    bulletin->edition = NULL;
    bulletin->fresh_until_ms = 0;
}

void bulletin_prepare(struct bulletin *bulletin) {
    uint64_t now_ms = env_now_ms(bulletin->env);
    env_timer_start(bulletin->env, &bulletin->neglect, NEGLECT_MS, throw_away, bulletin);
    if (bulletin->is_composing || now_ms < bulletin->fresh_until_ms) return;
    bulletin->is_composing = true;
    if (bulletin->edition)
        env_timer_start(bulletin->env, &bulletin->patience, PATIENCE_MS, call_readers, bulletin);
    bulletin->compose(bulletin->arg);
}

void bulletin_read(struct bulletin *bulletin, task_fn *read, void *arg) {
    bulletin_prepare(bulletin);
    if (bulletin->is_composing && (!bulletin->edition || timer_pending(&bulletin->patience)))
        VEC_PUSH(&bulletin->readers, (struct bulletin_reader){read, arg});
    else
        read(arg);
}

void bulletin_publish(struct bulletin *bulletin, void *edition, uint64_t fresh_ms,
                      struct error *failure) {
    CHECK(bulletin->is_composing && !edition != !failure);
    uint64_t now_ms = env_now_ms(bulletin->env);
    if (edition) {
        throw_away(bulletin);
        bulletin->edition = edition;
        bulletin->as_of_ms = now_ms;
    }
    error_free(bulletin->failure);
    bulletin->failure = failure;
    bulletin->fresh_until_ms = now_ms + fresh_ms;
    bulletin->is_composing = false;
    env_timer_stop(bulletin->env, &bulletin->patience);
    env_timer_start(bulletin->env, &bulletin->neglect, NEGLECT_MS, throw_away, bulletin);
    call_readers(bulletin);
}
