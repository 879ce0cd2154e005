/* A round on Hudi's timeline, where T is its wall time:
 *
 *     begin       T.ACTION.requested, with a service's plan, and T.ACTION.inflight
 *     publish     T.ACTION
 *     roll_back   a rollback at T + 1, which takes the first two away
 *
 * Only once an export's tasks have run is it known whether it ends any groups. If it does, publish
 * first makes its pending deltacommit a replacecommit, whose one file then ends those groups and
 * adds the new groups and logs. A cleaning's plan is not known before either, so all its files are
 * left to publish. */
#include "lake/hudi/hudi.h"

#include "base/text.h"
#include "lake/hudi/archive.h"
#include "lake/hudi/commit.h"
#include "lake/hudi/evolution.h"
#include "lake/hudi/plans.h"
#include "lake/hudi/tasks.h"

#define PROPERTIES HUDI_TIMELINE "/hoodie.properties"
#define PARTITION_METADATA ".hoodie_partition_metadata"
#define NOTHING ((struct slice){0})

static struct error *create(struct objects *objects, const char *path, struct slice bytes) {
    struct error *err = objects_create(objects, path, bytes);
    if (!error_is(err, ERR_EXISTS)) return err;
    error_free(err);
    return error_new(ERR_MISMATCH, "another writer has made %s", path);
}

static struct error *create_unless_there(struct objects *objects, const char *path,
                                         struct slice bytes) {
    struct error *err = objects_create(objects, path, bytes);
    if (!error_is(err, ERR_EXISTS)) return err;
    error_free(err);
    return NULL;
}

static struct error *set_pending(struct objects *objects, uint64_t wall_ms, enum hudi_action action,
                                 struct slice plan) {
    TRY(create(objects, hudi_timeline_path_of(wall_ms, action, HUDI_REQUESTED).text, plan));
    return create(objects, hudi_timeline_path_of(wall_ms, action, HUDI_INFLIGHT).text, NOTHING);
}

/* Beginning */

/* With an empty commit: were the first export's files older than every commit, readers would take
 * them for committed. */
static struct error *open_table(struct objects *objects, const struct lake_state *state,
                                uint64_t wall_ms, const char *table_name,
                                const struct schema *schema) {
    struct buffer text CLEANUP(buffer_release) = {0};
    hudi_properties(table_name, schema, &text);
    TRY(create_unless_there(objects, PROPERTIES, buffer_slice(&text)));
    text.size = 0;
    buffer_format(&text, "commitTime=%s\npartitionDepth=0\n", hudi_instant_of(wall_ms).text);
    TRY(create_unless_there(objects, PARTITION_METADATA, buffer_slice(&text)));
    text.size = 0;
    hudi_opening_json(state->id, schema, &text);
    /* The completed file first, so that no crash leaves it pending for ever. */
    TRY(create(objects, hudi_timeline_path_of(wall_ms, HUDI_DELTACOMMIT, HUDI_COMPLETED).text,
               buffer_slice(&text)));
    return set_pending(objects, wall_ms, HUDI_DELTACOMMIT, NOTHING);
}

static bool is_open(const struct hudi_timeline *timeline) {
    VEC_EACH (file, &timeline->files)
        if (hudi_is_commit(file)) return true;
    return false;
}

static struct error *begin(struct objects *objects, const struct lake_state *state,
                           const struct round *round, const char *table_name,
                           const struct schema *schema, size_t plan_count, bool may_have_rival) {
    struct hudi_timeline timeline CLEANUP(hudi_timeline_release) = {0};
    TRY(hudi_timeline_list(objects, &timeline));
    TRY(hudi_timeline_check(&timeline, objects, state, round));
    if (!is_open(&timeline))
        TRY(open_table(objects, state, round->wall_ms - 1, table_name, schema));
    if (!may_have_rival)
        TRY(error_wrap(hudi_archive(&timeline, objects, state, round),
                       "could not archive commits"));
    if (round->kind == ROUND_CLEAN) return NULL;
    struct buffer plan CLEANUP(buffer_release) = {0};
    hudi_service_plan(state, round->kind, plan_count, &plan);
    return set_pending(objects, round->wall_ms, hudi_action_of(round->kind), buffer_slice(&plan));
}

/* Committing */

static void add_step(struct hudi_own *own, enum hudi_step_kind kind, const char *path,
                     struct slice bytes) {
    VEC_PUSH(&own->steps, (struct hudi_step){kind, arena_text(&own->arena, slice_of_text(path)),
                                             arena_copy(&own->arena, bytes)});
}

static void prepare_cleaning(struct hudi_own *own, const struct lake_state *after) {
    uint64_t wall_ms = after->last.wall_ms;
    struct buffer file CLEANUP(buffer_release) = {0};
    hudi_cleaning_plan(after, &file);
    for (enum hudi_stage stage = HUDI_REQUESTED; stage <= HUDI_INFLIGHT; stage++)
        add_step(own, HUDI_CREATE, hudi_timeline_path_of(wall_ms, HUDI_CLEAN, stage).text,
                 buffer_slice(&file));
    /* Completed before the files go, so that readers who check are refused and not misled. */
    file.size = 0;
    hudi_cleaning_report(after, &file);
    add_step(own, HUDI_CREATE, hudi_timeline_path_of(wall_ms, HUDI_CLEAN, HUDI_COMPLETED).text,
             buffer_slice(&file));
}

static void prepare_change_of_action(struct hudi_own *own, uint64_t wall_ms, enum hudi_action from,
                                     enum hudi_action to) {
    add_step(own, HUDI_CREATE, hudi_timeline_path_of(wall_ms, to, HUDI_REQUESTED).text, NOTHING);
    add_step(own, HUDI_CREATE, hudi_timeline_path_of(wall_ms, to, HUDI_INFLIGHT).text, NOTHING);
    add_step(own, HUDI_REMOVE, hudi_timeline_path_of(wall_ms, from, HUDI_INFLIGHT).text, NOTHING);
    add_step(own, HUDI_REMOVE, hudi_timeline_path_of(wall_ms, from, HUDI_REQUESTED).text, NOTHING);
}

static void prepare_properties(struct hudi_own *own, const struct lake_commit *commit) {
    const struct lake_state *before = commit->before, *after = commit->after;
    struct buffer old CLEANUP(buffer_release) = {0}, new CLEANUP(buffer_release) = {0};
    if (before->schema) hudi_properties(before->table_name, before->schema, &old);
    hudi_properties(after->table_name, after->schema, &new);
    if (!slice_equal(buffer_slice(&old), buffer_slice(&new)))
        add_step(own, HUDI_PUT, PROPERTIES, buffer_slice(&new));
}

static struct error *prepare_commit(struct hudi_own *own, const struct lake_commit *commit) {
    const struct round *round = &commit->after->last;
    enum hudi_action begun = hudi_action_of(round->kind);
    enum hudi_action action = hudi_commit_replaces(commit) ? HUDI_REPLACECOMMIT : begun;
    if (action != begun) prepare_change_of_action(own, round->wall_ms, begun, action);
    struct buffer json CLEANUP(buffer_release) = {0};
    TRY(hudi_commit_json(commit, &json));
    add_step(own, HUDI_CREATE, hudi_timeline_path_of(round->wall_ms, action, HUDI_COMPLETED).text,
             buffer_slice(&json));
    prepare_properties(own, commit);
    hudi_retire_names(own, commit);
    return NULL;
}

static struct error *prepare(struct lake_commit *commit) {
    struct hudi_own own CLEANUP(hudi_own_release) = {0};
    TRY(hudi_own_decode(commit->before, &own));
    own.steps.count = 0;
    if (commit->after->last.kind == ROUND_CLEAN)
        prepare_cleaning(&own, commit->after);
    else
        TRY(prepare_commit(&own, commit));
    hudi_own_store(&own, commit->after);
    return NULL;
}

static struct error *take_step(struct objects *objects, const struct hudi_step *step) {
    switch (step->kind) {
    case HUDI_CREATE: return create(objects, step->path, step->bytes);
    case HUDI_PUT: return objects_put(objects, step->path, step->bytes);
    case HUDI_REMOVE: return objects_remove(objects, step->path);
    }
    UNREACHABLE();
}

/* A deposed master may publish a commit that has been archived since. The timeline would then start
 * earlier, with a gap, and readers would drop the files of the commits in that gap. Only a commit's
 * requested file tells that it belongs there. */
static struct error *check_still_active(struct objects *objects, const struct round *commit) {
    uint64_t wall_ms = commit->wall_ms;
    enum hudi_action begun = hudi_action_of(commit->kind);
    const enum hudi_action in_order_of_making[] = {begun, HUDI_REPLACECOMMIT};
    for (size_t i = 0; i < COUNT_OF(in_order_of_making); i++) {
        bool exists;
        TRY(objects_exists(
            objects, hudi_timeline_path_of(wall_ms, in_order_of_making[i], HUDI_REQUESTED).text,
            &exists));
        if (exists) return NULL;
    }
    TRY(objects_remove(objects, hudi_timeline_path_of(wall_ms, begun, HUDI_COMPLETED).text));
    return hudi_commit_is_gone(slice_of_text(hudi_instant_of(wall_ms).text));
}

static struct error *publish(struct objects *objects, const struct lake_state *state) {
    struct hudi_own own CLEANUP(hudi_own_release) = {0};
    TRY(hudi_own_decode(state, &own));
    TRY(check_still_active(objects, &VEC_LAST(&state->commits)));
    VEC_EACH (step, &own.steps) TRY(take_step(objects, step));
    return check_still_active(objects, &VEC_LAST(&state->commits));
}

/* Rolling back */

static struct error *record_rollback(struct objects *objects, const struct round *round) {
    uint64_t wall_ms = round->wall_ms + 1;
    struct buffer file CLEANUP(buffer_release) = {0};
    hudi_rollback_plan(round, &file);
    TRY(set_pending(objects, wall_ms, HUDI_ROLLBACK, buffer_slice(&file)));
    file.size = 0;
    hudi_rollback_report(round, wall_ms, &file);
    return create(objects, hudi_timeline_path_of(wall_ms, HUDI_ROLLBACK, HUDI_COMPLETED).text,
                  buffer_slice(&file));
}

/* The round's requested file goes last, and so says whether there is anything left to do. */
static struct error *roll_back(struct objects *objects, const struct lake_state *state UNUSED,
                               const struct round *round) {
    if (round->kind == ROUND_CLEAN) return NULL;
    enum hudi_action action = hudi_action_of(round->kind);
    struct hudi_timeline_path requested =
        hudi_timeline_path_of(round->wall_ms, action, HUDI_REQUESTED);
    bool is_pending;
    TRY(objects_exists(objects, requested.text, &is_pending));
    if (is_pending) TRY(record_rollback(objects, round));
    TRY(objects_remove(objects, hudi_timeline_path_of(round->wall_ms, action, HUDI_INFLIGHT).text));
    return is_pending ? objects_remove(objects, requested.text) : NULL;
}

/* A late request may bring back a pending file from before an instant became a replacecommit. */
static struct error *settle(struct objects *objects) {
    struct hudi_timeline timeline CLEANUP(hudi_timeline_release) = {0};
    TRY(hudi_timeline_list(objects, &timeline));
    const char *replace = hudi_action_name(HUDI_REPLACECOMMIT, HUDI_COMPLETED), *replaced = "";
    for (size_t i = timeline.files.count; i-- > 0;) {
        const struct hudi_timeline_file *file = &timeline.files.items[i];
        bool replaces = slice_is(file->action, replace);
        if (replaces && file->is_completed) replaced = file->instant.text;
        if (!replaces && !file->is_completed && strcmp(file->instant.text, replaced) == 0)
            TRY(objects_remove(objects, file->path));
    }
    return NULL;
}

const struct lake_format hudi_format = {
    .name = "hudi",
    .can_follow = hudi_can_follow,
    .begin = begin,
    .export = hudi_export,
    .rewrite = hudi_rewrite,
    .prepare = prepare,
    .publish = publish,
    .is_of_round = hudi_is_of_round,
    .is_scratch = hudi_is_scratch,
    .roll_back = roll_back,
    .settle = settle,
};
