#include "lake/hudi/timeline.h"

#include "base/text.h"
#include "lake/hudi/commit.h"

/* Other writers' names too: an instant may lack milliseconds or be followed by a second one, and a
 * pending commit has no action in its name. */
static bool parse_name(const char *path, struct hudi_timeline_file *out) {
    struct slice rest = slice_of_text(path);
    if (!slice_skip(&rest, HUDI_TIMELINE "/")) return false;
    size_t digits = strspn((const char *)rest.data, "0123456789");
    if (digits == 0) return false;
    *out = (struct hudi_timeline_file){.path = path};
    memcpy(out->instant.text, rest.data, MIN(digits, HUDI_INSTANT_SIZE));
    slice_take_until(&rest, '.');
    out->action = slice_take_until(&rest, '.');
    out->is_completed = rest.size == 0 && !slice_is(out->action, "inflight");
    out->is_write = !slice_is(out->action, "clean") && !slice_is(out->action, "rollback") &&
                    !slice_is(out->action, "savepoint");
    return true;
}

static int compare_files(const void *left, const void *right) {
    const struct hudi_timeline_file *a = left, *b = right;
    int order = strcmp(a->instant.text, b->instant.text);
    if (!order) order = COMPARE(a->is_completed, b->is_completed);
    return order ?: strcmp(a->path, b->path);
}

struct error *hudi_timeline_list(struct objects *objects, struct hudi_timeline *out) {
    struct names paths;
    TRY(objects_list(objects, HUDI_TIMELINE, LIST_SHALLOW, &out->arena, &paths));
    struct hudi_timeline_file file;
    for (size_t i = 0; i < paths.count; i++)
        if (parse_name(paths.items[i], &file)) VEC_PUSH(&out->files, file);
    if (out->files.count) qsort(out->files.items, out->files.count, sizeof file, compare_files);
    return NULL;
}

void hudi_timeline_release(struct hudi_timeline *timeline) {
    VEC_RELEASE(&timeline->files);
    arena_release(&timeline->arena);
}

struct error *hudi_commit_is_gone(struct slice instant) {
    return error_new(ERR_MISMATCH, "another writer has removed commit %.*s from the timeline",
                     SLICE_ARGS(instant));
}

static struct error *foreign(const struct hudi_timeline_file *file) {
    return error_new(ERR_MISMATCH, "another writer has %s %s",
                     file->is_completed ? "committed" : "begun", file->path);
}

/* Before the first commit, there may be the openings of rounds that the state has forgotten. */
static struct error *check_openings(const struct hudi_timeline *timeline, struct objects *objects,
                                    struct id table) {
    struct buffer json CLEANUP(buffer_release) = {0};
    VEC_EACH (file, &timeline->files) {
        if (!hudi_is_commit(file)) continue;
        TRY(objects_get(objects, file->path, HUDI_MAX_COMMIT_BYTES, &json));
        if (!hudi_commit_is_of(buffer_slice(&json), table)) return foreign(file);
    }
    return NULL;
}

static void note(struct map *instants, const struct round *round) {
    map_put(instants, slice_of_text(hudi_instant_of(round->wall_ms).text), instants);
}

struct error *hudi_timeline_check(const struct hudi_timeline *timeline, struct objects *objects,
                                  const struct lake_state *state, const struct round *round) {
    if (state->commits.count == 0) return check_openings(timeline, objects, state->id);
    struct map committed CLEANUP(map_release) = {0}, pending CLEANUP(map_release) = {0};
    VEC_EACH (commit, &state->commits) note(&committed, commit);
    VEC_EACH (abandoned, &state->abandoned) note(&pending, abandoned);
    note(&pending, round);

    struct hudi_instant oldest = hudi_instant_of(state->commits.items[0].wall_ms);
    const struct hudi_timeline_file *begun = NULL;
    VEC_EACH (file, &timeline->files) {
        struct slice instant = slice_of_text(file->instant.text);
        if (!file->is_write || strcmp(file->instant.text, oldest.text) < 0) continue;
        if (file->is_completed && !map_remove(&committed, instant)) return foreign(file);
        if (!file->is_completed && !map_get(&committed, instant) && !map_get(&pending, instant))
            begun = file;
    }
    MAP_EACH (missing, &committed) return hudi_commit_is_gone(missing->key);
    return begun ? foreign(begun) : NULL;
}
