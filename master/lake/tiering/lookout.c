/* While a table has cold rows, asks the lake now and then for one of their files, each in turn.
 * An export would not do: it may be an hour away, and it fails for other reasons too. */
#include "lake/journal.h"
#include "master/lake/tiering/internal.h"

enum { PERIOD_MS = 10000, PATIENCE_MS = 10000 };

struct look {
    struct keeper *keeper;
    struct env *env;
    char *location;
    char *path; /* NULL: the journal. */
};

static struct error *find(struct objects *objects, const char *path) {
    if (!path) return journal_check_present(objects, 0);
    bool exists;
    TRY(objects_exists(objects, path, &exists));
    return exists ? NULL : error_new(ERR_NOT_FOUND, "%s is missing", path);
}

static struct error *look(void *arg) {
    const struct look *self = arg;
    self->keeper->tiering.lookout.began_ms = env_now_ms(self->env) + 1;
    struct objects *objects;
    TRY(objects_open(self->env, self->location, NULL, &objects));
    struct error *err = find(objects, self->path);
    objects_close(objects);
    return err && !strstr(err->text, self->location) ? error_wrap(err, "%s", self->location) : err;
}

static void on_looked(void *arg, struct error *err) {
    struct look *self AUTO_FREE = arg;
    struct lookout *lookout = &self->keeper->tiering.lookout;
    error_free(lookout->trouble);
    lookout->trouble = err;
    lookout->cursor += !err;
    lookout->is_out = false;
    lookout->began_ms = 0;
    lookout->due_ms = env_now_ms(self->env) + (err ? PERIOD_MS / 5 : PERIOD_MS);
    free(self->location);
    free(self->path);
    keeper_wake(self->keeper);
}

static char *next_path(struct keeper *keeper) {
    struct tiering *tiering = &keeper->tiering;
    size_t count = keeper->state ? keeper->state->groups.count : 0;
    for (size_t tried = 0; tried < count; tried++, tiering->lookout.cursor++) {
        const struct file_group *group =
            &keeper->state->groups.items[tiering->lookout.cursor % count];
        if (passage_of(tiering, group->tablet)->verdict.phase == PHASE_COLD)
            return xstrdup(group->base.path);
    }
    return NULL;
}

void lookout_review(struct keeper *keeper) {
    struct lookout *lookout = &keeper->tiering.lookout;
    const struct lake_record *record = keeper_record(keeper);
    struct env *env = keeper->master->env;
    if (!keeper->tiering.cold_bytes || !record || lookout->is_out ||
        env_now_ms(env) < lookout->due_ms)
        return;
    lookout->is_out = true;
    env_work(env, LANE_LAKE, look, on_looked,
             NEW(struct look, keeper, env, xstrdup(record->location), next_path(keeper)));
}

const char *tiering_outage(const struct keeper *keeper, struct arena *arena) {
    const struct lookout *lookout = &keeper->tiering.lookout;
    const struct lake_record *record = keeper_record(keeper);
    if (!keeper->tiering.cold_bytes || !record) return NULL;
    if (lookout->trouble) return arena_text(arena, slice_of_text(lookout->trouble->text));
    uint64_t began_ms = lookout->began_ms;
    bool hangs = began_ms && env_now_ms(keeper->master->env) >= began_ms + PATIENCE_MS;
    return hangs ? arena_format(arena, "%s does not answer", record->location) : NULL;
}
